"""What a selection or a comparison found: its figures, their text, and a way to its page."""

import html
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import InitVar, asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from fmeasure_keras._utils.files import StrPath, whole_text
from fmeasure_keras.contest._model_choice import ModelScore
from fmeasure_keras.contest._standings import RuleScore, Standings
from fmeasure_keras.contest._tasks import TASKS
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.report._label_scores import Confusion, LabelScore, MaskScore
from fmeasure_keras.report._tables import (
    as_text,
    confusion_table,
    label_columns,
    label_table,
    model_table,
    rule_table,
)
from fmeasure_keras.report._wording import sentence_on_thresholds, verdict_on, verdict_on_models
from fmeasure_keras.rules._floors import FloorCut, KeptFloor

_MOST_LABELS_SHOWN = 30

# The page to hand on, and the page with the worst rows.
PAGES = ("report", "mistakes")


@dataclass
class Report:
    """What `select_decoder` found. Print it for its tables and a verdict, or `save` its page.

    `thresholds` has the probability above which each label is predicted. It is None if the rule
    reads more than a label's own probability. For scores such as margins, which are too far from 0
    for a probability to state the cut, it is None too, and `logit_thresholds` has the cuts.

    For several models, `models` ranks them and their blend, and all else is of `selected_model`.
    """

    selected: str
    rules: dict[str, RuleScore]
    beta: float
    average: str
    rows: int
    zero_division: float = 1.0
    labels: dict[str, LabelScore] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    task: str = "labels"
    confusions: tuple[Confusion, ...] = ()
    floor: KeptFloor | None = None
    thresholds: dict[str, float] | None = None
    logit_thresholds: dict[str, float] | None = None
    beats_guessing: bool = True
    ignore_classes: tuple[int, ...] = ()
    as_iou: bool = False
    max_labels: int | None = None
    thresholds_only: bool = False
    models: dict[str, ModelScore] = field(default_factory=dict)
    selected_model: str | None = None
    # This is no field, so that `asdict` gives only the figures.
    write_pages: InitVar[Callable[[str], str] | None] = None

    def __post_init__(self, write_pages: Callable[[str], str] | None) -> None:
        self._page = write_pages

    @property
    def has_gain(self) -> bool:
        """Whether the selected rule clearly beats 0.5, or argmax, and also ignoring the scores."""
        return self._standings.has_gain

    def save(self, path: StrPath, *, title: str | None = None, overwrite: bool = False) -> None:
        """Write the report as a self-contained HTML page, and the worst rows on a page beside it.

        The report holds no row's id, text or image, so you can hand it on. The other page holds
        those. Beside `report.html` it is `mistakes.html`, and beside `a.html`, `a-mistakes.html`.

        Args:
            path: The file, such as `"report.html"`.
            title: What the page is about, such as the data set and the model.
            overwrite: Whether the two files may be replaced.
        """
        if self._page is None:
            raise ValueError("Only a report that a selection returned has a page.")
        path = Path(path).expanduser()
        if path.suffix.lower() not in ("", ".htm", ".html"):
            raise ValueError(f"The page is HTML, so its name must end in .html. Received: {path}")
        prefix = "" if path.stem == "report" else f"{path.stem}-"
        files = {"report": path, "mistakes": path.with_name(f"{prefix}mistakes.html")}
        if path.exists() and not path.is_file():
            # Nothing can lie beside a pipe.
            del files["mistakes"]
        if not overwrite and (taken := [x for x in files.values() if x.exists()]):
            raise FileExistsError(
                f"{taken[0]} exists. Choose another path, or pass overwrite=True."
            )
        with ExitStack() as stack:
            for name, target in files.items():
                file = stack.enter_context(whole_text(target, overwrite))
                file.write(with_title(self._page(name), title))

    def _repr_html_(self) -> str | None:
        return for_notebook(self._page("report"), str(self)) if self._page else None

    def __str__(self) -> str:
        return text_of(self, self._standings)

    __repr__ = __str__

    def __reduce__(self) -> tuple[Any, ...]:
        return Report._of_plain_data, (self._as_plain_data(),)

    def _as_plain_data(self) -> dict[str, Any]:
        """Return the figures, and the finished pages in place of the rows that they come from."""
        return {**asdict(self), "pages": self._page and {x: self._page(x) for x in PAGES}}

    @classmethod
    def _of_plain_data(cls, data: dict[str, Any]) -> Self:
        kind = MaskScore if objective_of(data).is_segmentation else LabelScore
        data = dict(data)
        floor, pages = data["floor"], data.pop("pages")
        if floor:
            cuts = {name: FloorCut(**cut) for name, cut in floor["cuts"].items()}
            floor = KeptFloor(**floor | {"cuts": cuts})
        parts = {
            "rules": {key: RuleScore(**rule) for key, rule in data["rules"].items()},
            "labels": {name: kind(**label) for name, label in data["labels"].items()},
            "confusions": tuple(Confusion(**confusion) for confusion in data["confusions"]),
            "floor": floor,
            "models": {name: ModelScore(**model) for name, model in data["models"].items()},
            "write_pages": pages and pages.get,
        }
        return cls(**data | parts)

    @property
    def _standings(self) -> Standings:
        return Standings(
            objective_of(vars(self)),
            TASKS[self.task].opponents,
            self.selected,
            self.rules,
            floor=self.floor,
            beats_guessing=self.beats_guessing,
        )


def objective_of(report: Mapping[str, Any]) -> Objective:
    """Read it from a report's fields. The first reports had only β."""
    return Objective(**{x.name: report[x.name] for x in fields(Objective) if x.name in report})


def text_of(report: Report, standings: Standings) -> str:
    """Return what is printed of a selection, or of a comparison."""
    names = list(report.labels)
    if len(names) > _MOST_LABELS_SHOWN:
        names = sorted(names, key=lambda name: -report.labels[name].support)[:_MOST_LABELS_SHOWN]
    labels = label_table(names, columns_of(report, decimals=2), standings.objective)
    if hidden := len(report.labels) - len(names):
        labels.append(f"  The report's page has these and the {hidden:,} rarer ones.")
    tables = (
        model_table(report.models, report.selected_model),
        rule_table(standings, report.rows),
        labels,
        confusion_table(report.confusions),
    )
    selected = f"Selected: {report.rules[report.selected].description}."
    return as_text(tables, report.notes, [selected, *conclusions_of(report, standings)])


def conclusions_of(report: Report, standings: Standings) -> list[str]:
    cuts = report.thresholds or report.logit_thresholds
    how = sentence_on_thresholds(
        cuts, standings.objective, not report.thresholds, report.thresholds_only
    )
    return [*verdict_on_models(report.models, report.selected_model), how, *verdict_on(standings)]


def columns_of(report: Report, decimals: int) -> dict[str, dict[str, str]]:
    cuts = report.thresholds or report.logit_thresholds
    objective = objective_of(vars(report))
    return label_columns(
        report.labels,
        objective,
        cuts,
        report.floor,
        decimals=decimals,
        are_exact=report.thresholds_only,
    )


def with_title(page: str, title: str | None) -> str:
    """Put what a page is about before its headline."""
    if not title:
        return page
    title = html.escape(title)
    page = page.replace("<title>", f"<title>{title}: ", 1)
    return page.replace("<h1>", f"<h1><bdi>{title}</bdi>: ", 1)


def for_notebook(page: str, text: str) -> str:
    """Return what a notebook shows. A frame keeps its styles and scripts apart from the page's.

    A notebook that is not trusted drops the frame and the style, which leaves the text showing.
    """
    size = "width: 100%; height: 45em; border: 0"
    return (
        "<div><style>.fmeasure-text { display: none }</style>"
        f'<pre class="fmeasure-text">{html.escape(text)}</pre>'
        f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(page)}" style="{size}"></iframe>'
        "</div>"
    )
