"""What `select_decoder` found."""

import textwrap
from dataclasses import dataclass, field

from fmeasure_keras._messages import printable
from fmeasure_keras.ops import Objective
from fmeasure_keras.rules._catalogue import BASELINE, ONE_THRESHOLD

_WIDTH = 92
_NAME_WIDTH = 24
_GAIN_WIDTH = 28
_MOST_LABELS_SHOWN = 30


@dataclass(frozen=True)
class RuleScore:
    """A rule's cross-validated F, and its gains over 0.5 and over the best single threshold.

    Each interval is the middle 95% of paired bootstrap resamples.
    """

    description: str
    fbeta: float
    gain: float
    gain_interval: tuple[float, float]
    gain_over_threshold: float = 0.0
    gain_over_threshold_interval: tuple[float, float] = (0.0, 0.0)


@dataclass(frozen=True)
class LabelScore:
    """The number of rows that have a label, and how the selected rule finds them out of fold."""

    support: int
    precision: float
    recall: float
    fbeta: float


@dataclass(frozen=True)
class Report:
    """What `select_decoder` found. Print it for two tables and a verdict."""

    selected: str
    rules: dict[str, RuleScore]
    beta: float
    average: str
    rows: int
    zero_division: float = 1.0
    labels: dict[str, LabelScore] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def has_gain(self) -> bool:
        """Whether the interval of the selected rule's gain over 0.5 lies above 0."""
        return self.rules[self.selected].gain_interval[0] > 0

    def __str__(self) -> str:
        notes = [textwrap.fill(f"Note: {note}", _WIDTH) for note in self.notes]
        parts = [self._rule_table(), self._label_table(), [*notes, *self._verdict()]]
        return "\n\n".join("\n".join(line.rstrip() for line in part) for part in parts if part)

    __repr__ = __str__

    def _rule_table(self) -> list[str]:
        title = Objective(self.beta, self.average).title
        gains = f"{'gain over 0.5':<{_GAIN_WIDTH}}over the best single threshold"
        lines = [
            f"{title} (%), cross-validated on {self.rows:,} rows, with 95% intervals",
            f"  {'rule':<{_NAME_WIDTH}}{'F':>7}    {gains}",
        ]
        for key, rule in self.rules.items():
            gains = ""
            if key != BASELINE:
                gains += _gain_text(rule.gain, rule.gain_interval)
            if key not in (BASELINE, ONE_THRESHOLD):
                gains += _gain_text(rule.gain_over_threshold, rule.gain_over_threshold_interval)
            mark = "*" if key == self.selected else " "
            lines.append(
                f"{mark} {rule.description:<{_NAME_WIDTH}}{100 * rule.fbeta:7.2f}   {gains}"
            )
        return lines

    def _label_table(self) -> list[str]:
        if not self.labels:
            return []
        names = list(self.labels)
        if len(names) > _MOST_LABELS_SHOWN:
            names = sorted(names, key=lambda name: -self.labels[name].support)[:_MOST_LABELS_SHOWN]
        width = max(_NAME_WIDTH, *(len(printable(name)) for name in names))
        lines = [f"  {'label':<{width}}{'support':>9}{'precision':>11}{'recall':>8}{'F':>8}"]
        for name in names:
            label = self.labels[name]
            scores = "{:>11}{:>8}{:>8}".format(*percentages(label, 2))
            lines.append(f"  {printable(name):<{width}}{label.support:9,}{scores}")
        if hidden := len(self.labels) - len(names):
            lines.append(f"  The report's `labels` has these and the {hidden:,} rarer ones.")
        return lines

    def _verdict(self) -> list[str]:
        best = self.rules[self.selected]
        if self.selected == BASELINE:
            return ["No gain: no rule beats a threshold of 0.5, so that is selected."]
        verdict = f"No clear gain: {best.description} is selected, but its lead may be noise."
        if self.has_gain:
            verdict = (
                f"Selected {best.description}, which gains {100 * best.gain:.2f} points over 0.5."
            )
        if self.selected == ONE_THRESHOLD:
            return [verdict]
        doubt = "" if best.gain_over_threshold_interval[0] > 0 else ", which may be noise"
        lead = f"{100 * best.gain_over_threshold:.2f} points{doubt}"
        return [f"The best rule leads the best single threshold by {lead}.", verdict]


def percentages(label: LabelScore, decimals: int) -> list[str]:
    """Return precision, recall and F, with a dash for a ratio of 0/0 that would show as 100."""
    has_hits = label.support > 0 and label.recall > 0
    ratios = [x if has_hits or x == 0 else None for x in (label.precision, label.recall)]
    return ["-" if x is None else f"{100 * x:.{decimals}f}" for x in (*ratios, label.fbeta)]


def _gain_text(gain: float, interval: tuple[float, float]) -> str:
    low, high = interval
    return f"{100 * gain:+z6.2f} ({100 * low:+z.2f} to {100 * high:+z.2f})".ljust(_GAIN_WIDTH)
