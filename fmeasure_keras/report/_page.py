"""What a page holds, and how it becomes HTML."""

import base64
import datetime
import functools
import hashlib
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from fmeasure_keras._version import __version__
from fmeasure_keras.contest._standings import Standings
from fmeasure_keras.inputs._kind import Usage
from fmeasure_keras.report._label_scores import LabelScore, weak_classes
from fmeasure_keras.report._mask_mistakes import MaskMistake
from fmeasure_keras.report._mistakes import Mistakes
from fmeasure_keras.report._report import Report, columns_of, conclusions_of, with_title
from fmeasure_keras.report._trade_off import Point, TradeOff
from fmeasure_keras.report._wording import (
    headline_of,
    meaning_of,
    points,
    threshold_text,
    title_of,
)

_WEAKEST = 5
# Of the chart's height, which a line of its text takes.
_LINE = 0.06
_MOST_NAMED_IN_CHART = 12

_Value = TypeVar("_Value")


class Lazy(Generic[_Value]):
    """A part that is worked out only if the page is shown."""

    def __init__(self, compute: Callable[..., _Value], *arguments: Any) -> None:
        self._compute = functools.partial(compute, *arguments)

    @functools.cached_property
    def value(self) -> _Value:
        return self._compute()


class Picture(NamedTuple):
    """A PNG file, and what to see in it."""

    png: bytes
    caption: str


class Shipped(NamedTuple):
    """What a run wrote beside its page."""

    takes: str  # The kind of input
    usage: Usage
    has_backbone: bool
    has_onnx: bool
    has_saved_model: bool
    # If some features come from columns of words or categories, the words that mean "0" and "1".
    flags: Mapping[str, str] | None = None
    models: Sequence[str] = ()  # Those whose scores it reads, if it was selected among several


@dataclass(frozen=True, kw_only=True)
class Page:
    """A report, with the evidence that only its page shows."""

    report: Report
    standings: Standings
    chosen: Point  # Of all entries together
    trade_off: Lazy[TradeOff | None]
    mistakes: Lazy[Mistakes] | Lazy[list[MaskMistake] | None]
    is_weighted: bool = False
    subject: str | None = None
    # What the page is about, such as the data and the model.
    facts: Mapping[str, str] = field(default_factory=dict)
    date: datetime.date = field(default_factory=datetime.date.today)
    pictures: Sequence[Picture] = ()
    shipped: Shipped | None = None

    def html(self, name: str) -> str:
        """Return the page "report", which holds nothing of any one row, or "mistakes"."""
        report, objective, floor = self.report, self.standings.objective, self.standings.floor
        own = (
            {"mistakes": self.mistakes.value}
            if name == "mistakes"
            else {"trade_off": self.trade_off.value}
        )
        page = (
            _environment()
            .get_template(f"{name}.html")
            .render(
                vars(self) | own,
                headline=headline_of(
                    self.standings, getattr(self.chosen, floor.other) if floor else None
                ),
                title=title_of(objective),
                meaning=meaning_of(objective),
                columns=columns_of(report, decimals=1),
                commonest_first=sorted(
                    report.labels, key=lambda name: -report.labels[name].support
                ),
                conclusions=conclusions_of(report, self.standings),
                weakest=_weakest(report.labels),
                weak_classes=weak_classes(report.labels),
                name_heights=_heights_of_names(report.labels),
                version=__version__,
            )
        )
        return with_title(page, self.subject)


def _weakest(labels: Mapping[str, LabelScore]) -> list[str]:
    """If a table is too long to scan, name its labels with the lowest F, the commonest first."""
    present = [name for name, label in labels.items() if label.support]
    ranked = sorted(present, key=lambda name: (labels[name].fbeta, -labels[name].support))
    return ranked[:_WEAKEST] if len(ranked) > 2 * _WEAKEST else []


def _heights_of_names(labels: Mapping[str, LabelScore]) -> dict[str, float]:
    """Give each class's name a line of its own in the chart, as near to its precision as can be."""
    heights = {name: x.precision if x.recall else 0 for name, x in labels.items() if x.support}
    if len(heights) > _MOST_NAMED_IN_CHART:
        return {}
    names = sorted(heights, key=heights.__getitem__)
    steps = _LINE * np.arange(len(names))
    lowest = np.maximum.accumulate([heights[name] for name in names] - steps)
    spread = np.minimum(lowest, 1 - steps.max(initial=0)) + steps
    return dict(zip(names, spread.tolist(), strict=True))


@functools.cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda data: base64.b64encode(data).decode(),
        "percent": lambda share: "-" if share is None else f"{100 * share:.1f}",
        "points": lambda share: points(share, 1).replace("-", "−"),
        "shell": shlex.quote,
        "thousands": "{:,}".format,
        "threshold": threshold_text,
    }
    # The page lets this script run, and no other.
    script = resources.files(__package__).joinpath("templates", "page.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {"script": script, "script_digest": digest}
    return environment
