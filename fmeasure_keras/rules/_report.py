"""What `select_decoder` found."""

from dataclasses import dataclass

from fmeasure_keras.ops import Objective
from fmeasure_keras.rules._catalogue import BASELINE


@dataclass(frozen=True)
class RuleScore:
    """A rule's cross-validated F, its gain over 0.5, and that gain's 95% interval."""

    description: str
    fbeta: float
    gain: float
    gain_interval: tuple[float, float]


@dataclass(frozen=True)
class Report:
    """What `select_decoder` found. Print it for a table and a verdict."""

    selected: str
    rules: dict[str, RuleScore]
    beta: float
    average: str
    rows: int

    @property
    def has_gain(self) -> bool:
        """Whether the selected rule's interval lies above 0."""
        return self.rules[self.selected].gain_interval[0] > 0

    def __str__(self) -> str:
        title = Objective(self.beta, self.average).title
        lines = [
            f"{title} (%), cross-validated on {self.rows:,} rows",
            f"  {'rule':<24}{'F':>7}{'gain':>8}   95% interval",
        ]
        for name, rule in self.rules.items():
            low, high = (f"{100 * end:+.2f}" for end in rule.gain_interval)
            gain = "" if name == BASELINE else f"{100 * rule.gain:+8.2f}   {low} to {high}"
            mark = "*" if name == self.selected else " "
            lines.append(f"{mark} {rule.description:<24}{100 * rule.fbeta:7.2f}{gain}")
        best = self.rules[self.selected]
        if self.selected == BASELINE:
            verdict = "No gain: no rule beats a threshold of 0.5, so that is selected."
        elif self.has_gain:
            verdict = (
                f"Selected {best.description}, which gains {100 * best.gain:.2f} points over 0.5."
            )
        else:
            verdict = f"No clear gain: {best.description} is selected, but its lead may be noise."
        return "\n".join([*lines, verdict])

    __repr__ = __str__
