"""What a page holds, and how it becomes HTML."""

import base64
import datetime
import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, Generic, NamedTuple, TypeVar

from fmeasure_keras._version import __version__
from fmeasure_keras.contest._standings import Standings
from fmeasure_keras.inputs._kind import Usage
from fmeasure_keras.report._label_scores import LabelScore
from fmeasure_keras.report._mask_mistakes import MaskMistake
from fmeasure_keras.report._mistakes import Mistakes
from fmeasure_keras.report._report import Report, columns_of, conclusions_of, with_title
from fmeasure_keras.report._trade_off import Point, TradeOff
from fmeasure_keras.report._wording import (
    meaning_of,
    points,
    threshold_text,
    title_of,
)

_WEAKEST = 5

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

    def html(self) -> str:
        report, objective = self.report, self.standings.objective
        page = _template().render(
            vars(self),
            title=title_of(objective),
            meaning=meaning_of(objective),
            trade_off=self.trade_off.value,
            mistakes=self.mistakes.value,
            columns=columns_of(report, decimals=1),
            commonest_first=sorted(report.labels, key=lambda name: -report.labels[name].support),
            conclusions=conclusions_of(report, self.standings),
            weakest=_weakest(report.labels),
            version=__version__,
        )
        return with_title(page, self.subject)


def _weakest(labels: Mapping[str, LabelScore]) -> list[str]:
    """If a table is too long to scan, name its labels with the lowest F, the commonest first."""
    present = [name for name, label in labels.items() if label.support]
    ranked = sorted(present, key=lambda name: (labels[name].fbeta, -labels[name].support))
    return ranked[:_WEAKEST] if len(ranked) > 2 * _WEAKEST else []


@functools.cache
def _template() -> Any:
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
        "thousands": "{:,}".format,
        "threshold": threshold_text,
    }
    # The page lets this script run, and no other.
    script = resources.files(__package__).joinpath("templates", "page.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template(
        "page.html", globals={"script": script, "script_digest": digest}
    )
