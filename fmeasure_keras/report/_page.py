"""`report.html`: one page, with nothing outside it, for someone who has not read the papers."""

import base64
import html
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fmeasure_keras.ops import Objective
from fmeasure_keras.report._gains import compared_methods, selected_rules
from fmeasure_keras.report._mistakes import Predictions, worst_mistakes
from fmeasure_keras.rules import LabelScore, percentages

_MEANINGS = {
    "samples": "It is computed for each row, and then averaged over the rows.",
    "micro": "It is computed once, over every label of every row.",
    "macro": "It is computed for each label, and then averaged, so rare labels count fully.",
    "binary": "It is computed for the one label.",
}


class Picture(NamedTuple):
    """A PNG file, and what to see in it."""

    png: bytes
    caption: str


class DisplayedReport(dict[str, Any]):
    """A report, which a notebook shows as its page."""

    page = ""

    def _repr_html_(self) -> str | None:
        # A frame keeps the page's style and the notebook's apart.
        frame = '<iframe sandbox srcdoc="{}" style="width: 100%; height: 45em; border: 0"></iframe>'
        return frame.format(html.escape(self.page)) if self.page else None


def write_page(
    report: Mapping[str, Any], predictions: Predictions, pictures: Sequence[Picture], path: Path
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
    is_comparison = "methods" in report
    methods = compared_methods(report) if is_comparison else selected_rules(report)
    mistakes = worst_mistakes(predictions)
    page = environment.get_template("page.html").render(
        report=report,
        is_comparison=is_comparison,
        measure=Objective(report["beta"], report["average"]).title,
        meaning=_MEANINGS[report["average"]],
        rows=len(predictions.ids),
        methods=methods.values(),
        best=methods[report["selected"]],
        labels=sorted(report["labels"].items(), key=lambda item: -item[1]["support"]),
        mistakes=mistakes,
        takes=report["data"]["input"] if is_comparison else "scores",
        pictures=pictures,
    )
    path.write_text(page, "utf-8", errors="backslashreplace")
