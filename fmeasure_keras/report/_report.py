"""What `select_decoder` found: a view of the standings and of each label's scores."""

import html
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from fmeasure_keras._utils.files import StrPath, whole_text
from fmeasure_keras.contest._standings import RuleScore, Standings
from fmeasure_keras.contest._tasks import LABELS, TASKS
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.report._label_scores import (
    NAME_WIDTH,
    Confusion,
    LabelScore,
    confusion_table,
    label_columns,
    label_table,
)
from fmeasure_keras.report._thresholds import sentence_on
from fmeasure_keras.rules._floors import KeptFloor

_WIDTH = 92
_GAIN_WIDTH = 28
_MOST_LABELS_SHOWN = 30


@dataclass(frozen=True)
class Report:
    """What `select_decoder` found. Print it for its tables and a verdict, or `save` its page.

    `thresholds` has the probability above which each label is predicted. It is None if the rule
    reads more than a label's own probability. For scores such as margins, which are too far from 0
    for a probability to state the cut, it is None too, and `logit_thresholds` has the cuts.
    """

    selected: str
    rules: dict[str, RuleScore]
    beta: float
    average: str
    rows: int
    zero_division: float = 1.0
    labels: dict[str, LabelScore] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    task: str = LABELS.name
    confusions: tuple[Confusion, ...] = ()
    floor: KeptFloor | None = None
    thresholds: dict[str, float] | None = None
    logit_thresholds: dict[str, float] | None = None
    beats_guessing: bool = True

    # This is no field, so that `asdict` gives only the figures.
    _page: ClassVar[Any] = None

    @property
    def has_gain(self) -> bool:
        """Whether the selected rule clearly beats 0.5, or argmax, and also ignoring the scores."""
        return self._standings.has_gain

    def save(self, path: StrPath, *, title: str | None = None, overwrite: bool = False) -> None:
        """Write the report as one self-contained HTML page.

        Args:
            path: The file, such as `"report.html"`.
            title: What the page is about, such as the data set and the model.
            overwrite: Whether the file may be replaced.
        """
        if self._page is None:
            raise ValueError("Only a report that a selection returned has a page.")
        path = Path(path).expanduser()
        if path.suffix.lower() not in ("", ".htm", ".html"):
            raise ValueError(f"The page is HTML, so its name must end in .html. Received: {path}")
        if path.exists() and not overwrite:
            raise FileExistsError(f"{path} exists. Choose another path, or pass overwrite=True.")
        with whole_text(path, overwrite) as file:
            file.write(self._page.html(title))

    def _repr_html_(self) -> str | None:
        return framed(self._page.html()) if self._page else None

    def __str__(self) -> str:
        sentences = [f"Note: {note}" for note in self.notes]
        sentences += [f"Selected: {self.rules[self.selected].description}."]
        sentences += [sentence_on_thresholds(self)]
        sentences += self._standings.verdict()
        tables = (self._rule_table(), self._label_table(), confusion_table(self.confusions))
        return as_text(*tables, wrapped(sentences))

    __repr__ = __str__

    @property
    def _standings(self) -> Standings:
        task = TASKS[self.task]
        opponents = (task.baseline, task.rival)
        objective = Objective.of_report(vars(self))
        findings: dict[str, Any] = {"floor": self.floor, "beats_guessing": self.beats_guessing}
        return Standings(objective, opponents, self.selected, self.rules, **findings)

    def _rule_table(self) -> list[str]:
        standings = self._standings

        def line(mark: str, name: str, score: str, gains: Sequence[object]) -> str:
            cells = "".join(f"{gain or ''!s:<{_GAIN_WIDTH}}" for gain in gains)
            return f"{mark} {name:<{NAME_WIDTH}}{score:>7}    {cells}"

        title = standings.objective.title
        unit = "images" if standings.objective.has_positions else "rows"
        how = "measured" if self.floor else "cross-validated"
        lines = [
            f"{title} (%), {how} on {self.rows:,} {unit}, with 95% intervals",
            line(" ", "rule", "F", [f"gain over {x.name}" for x in standings.opponents]),
        ]
        for key, rule in self.rules.items():
            mark = "*" if key == self.selected else " "
            lines.append(
                line(mark, rule.description, f"{100 * rule.fbeta:.2f}", standings.gains(key))
            )
        return lines

    def _label_table(self) -> list[str]:
        names = list(self.labels)
        if len(names) > _MOST_LABELS_SHOWN:
            names = sorted(names, key=lambda name: -self.labels[name].support)[:_MOST_LABELS_SHOWN]
        objective = self._standings.objective
        lines = label_table(names, columns_of(self, decimals=2), objective)
        if hidden := len(self.labels) - len(names):
            lines.append(f"  The report's page has these and the {hidden:,} rarer ones.")
        return lines


def sentence_on_thresholds(report: Report) -> str:
    cuts = report.thresholds or report.logit_thresholds
    return sentence_on(cuts, Objective.of_report(vars(report)), are_logits=not report.thresholds)


def columns_of(report: Report, decimals: int) -> dict[str, dict[str, str]]:
    cuts = report.thresholds or report.logit_thresholds
    objective = Objective.of_report(vars(report))
    return label_columns(report.labels, objective, cuts, report.floor, decimals=decimals)


def with_page(page: Any) -> Report:
    """Return a page's report, made to show as that page."""
    report = replace(page.report)
    object.__setattr__(report, "_page", page)
    return report


def framed(page: str) -> str:
    """Return what a notebook shows of a page. A frame keeps their styles and scripts apart."""
    style = "width: 100%; height: 45em; border: 0"
    return f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(page)}" style="{style}"></iframe>'


def wrapped(sentences: Iterable[str]) -> list[str]:
    return [textwrap.fill(sentence, _WIDTH) for sentence in sentences]


def as_text(*blocks: list[str]) -> str:
    return "\n\n".join("\n".join(line.rstrip() for line in block) for block in blocks if block)
