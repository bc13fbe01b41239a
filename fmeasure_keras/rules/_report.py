"""What `select_decoder` found: a view of the standings, each label's scores, and caveats."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from fmeasure_keras._utils.messages import listing, printable
from fmeasure_keras.ops._objective import Counts, Objective
from fmeasure_keras.rules._held_out import Truth
from fmeasure_keras.rules._standings import RuleScore, Standings
from fmeasure_keras.rules._tasks import LABELS, TASKS, Task

_WIDTH = 92
_NAME_WIDTH = 24
_GAIN_WIDTH = 28
_MOST_LABELS_SHOWN = 30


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
    task: str = LABELS.name

    @property
    def has_gain(self) -> bool:
        """Whether the interval of the selected rule's gain over 0.5 lies above 0."""
        return self._standings.has_gain

    def __str__(self) -> str:
        sentences = [f"Note: {note}" for note in self.notes]
        sentences += [f"Selected: {self.rules[self.selected].description}."]
        sentences += self._standings.verdict()
        paragraphs = [textwrap.fill(sentence, _WIDTH) for sentence in sentences]
        parts = [self._rule_table(), self._label_table(), paragraphs]
        return "\n\n".join("\n".join(line.rstrip() for line in part) for part in parts if part)

    __repr__ = __str__

    @property
    def _standings(self) -> Standings:
        task = TASKS[self.task]
        opponents = (task.baseline, task.rival)
        return Standings(Objective.of_report(vars(self)), opponents, self.selected, self.rules)

    def _rule_table(self) -> list[str]:
        standings = self._standings

        def line(mark: str, name: str, score: str, gains: Sequence[object]) -> str:
            cells = "".join(f"{gain or ''!s:<{_GAIN_WIDTH}}" for gain in gains)
            return f"{mark} {name:<{_NAME_WIDTH}}{score:>7}    {cells}"

        title = standings.objective.title
        lines = [
            f"{title} (%), cross-validated on {self.rows:,} rows, with 95% intervals",
            line(" ", "rule", "F", [f"gain over {x.name}" for x in standings.opponents]),
        ]
        for key, rule in self.rules.items():
            mark = "*" if key == self.selected else " "
            lines.append(
                line(mark, rule.description, f"{100 * rule.fbeta:.2f}", standings.gains(key))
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


def percentages(label: LabelScore, decimals: int) -> list[str]:
    """Return precision, recall and F, with a dash for a ratio of 0/0 that would show as 100."""
    has_hits = label.support > 0 and label.recall > 0
    ratios = [x if has_hits or x == 0 else None for x in (label.precision, label.recall)]
    return ["-" if x is None else f"{100 * x:.{decimals}f}" for x in (*ratios, label.fbeta)]


def label_scores(
    truth: Truth, names: Sequence[str], counts: Counts, objective: Objective
) -> dict[str, LabelScore]:
    """Score each label that is known in any row."""
    totals = truth.totals(counts)

    def share_of_hits(sizes: np.ndarray) -> np.ndarray:
        undefined = np.full_like(sizes, objective.zero_division)
        return np.divide(totals.hits, sizes, out=undefined, where=sizes > 0)

    columns = zip(
        (counts.true_size > 0).sum(axis=0).tolist(),
        share_of_hits(totals.predicted_size).tolist(),
        share_of_hits(totals.true_size).tolist(),
        objective.fbeta(totals).tolist(),
        strict=True,
    )
    entries = zip(names, columns, truth.known_labels, strict=True)
    return {name: LabelScore(*scores) for name, scores, is_known in entries if is_known}


def notes_on(
    task: Task, truth: Truth, labels: dict[str, LabelScore], objective: Objective
) -> Iterator[str]:
    yield from task.notes(truth, objective)
    free = [name for name, label in labels.items() if not label.support and label.fbeta]
    if objective.averages_labels and free:
        overall = np.mean([label.fbeta for label in labels.values()])
        present = np.mean([label.fbeta for label in labels.values() if label.support])
        yield (
            f"Labels with no positives score 100 by never being predicted: {listing(free)}. Macro "
            f"F is {100 * overall:.2f}, but {100 * present:.2f} over the labels that have "
            "positives. With zero_division 0, such labels score 0."
        )
