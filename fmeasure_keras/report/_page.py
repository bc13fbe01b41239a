"""`report.html`: one page, with nothing outside it, for someone who has not read the papers."""

import base64
import html
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fmeasure_keras.inputs import Usage
from fmeasure_keras.report._mistakes import Predictions, worst_mistakes
from fmeasure_keras.rules import LabelScore, Standings, percentages


class Picture(NamedTuple):
    """A PNG file, and what to see in it."""

    png: bytes
    caption: str


class DisplayedReport(dict[str, Any]):
    """A report, which a notebook shows as its page."""

    page = ""
    standings: Standings

    def _repr_html_(self) -> str | None:
        # A frame keeps the page's style and the notebook's apart.
        frame = '<iframe sandbox srcdoc="{}" style="width: 100%; height: 45em; border: 0"></iframe>'
        return frame.format(html.escape(self.page)) if self.page else None


def write_page(
    report: Mapping[str, Any],
    standings: Standings,
    predictions: Predictions,
    usage: Usage,
    pictures: Sequence[Picture],
    path: Path,
) -> None:
    """Write the page of a report from `compare` or from `select`."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda data: base64.b64encode(data).decode(),
        "percent": lambda share: f"{100 * share:.1f}",
        "percentages": lambda label: percentages(LabelScore(**label), 1),
        "points": lambda share: f"{100 * share:+z.1f}".replace("-", "−"),
        "thousands": "{:,}".format,
    }
    is_comparison = standings.are_test_rows
    page = environment.get_template("page.html").render(
        report=report,
        standings=standings,
        is_comparison=is_comparison,
        rows=len(predictions.ids),
        labels=sorted(report["labels"].items(), key=lambda item: -item[1]["support"]),
        mistakes=worst_mistakes(predictions),
        usage=usage,
        takes=report["data"]["input"] if is_comparison else "scores",
        pictures=pictures,
    )
    path.write_text(page, "utf-8", errors="backslashreplace")
