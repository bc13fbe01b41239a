"""A comparison's report, as a table on standard output."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from fmeasure_keras.ops import Objective

_NUMBER_HEADINGS = ("validation", "test", "gain, 95%", "labels", "empty")
_LOG_WIDTH = 100


def print_report(report: dict[str, Any]) -> None:
    title = f"{Objective(report['beta'], report['average']).title} (%)"
    table = Table(
        "method", "rule", title=title, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True
    )
    table.columns[0].no_wrap = True
    for heading in _NUMBER_HEADINGS:
        table.add_column(heading, justify="right")
    for name, result in report["methods"].items():
        scores = [f"{100 * result[split]:.2f}" for split in ("validation", "test")]
        low, high = result["gain_interval"]
        gain = "" if name == "br" else f"{100 * low:+.1f} to {100 * high:+.1f}"
        style = "bold" if name == report["selected"] else None
        table.add_row(name, result["description"], *scores, gain, *_set_sizes(result), style=style)
    true_sizes = _set_sizes(report["data"]["test"])
    table.add_row("", "true test labels", "", "", "", *true_sizes, style="dim")

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    console.print(table)
    console.print(f"Selected on validation data: {report['selected']}")
    for note in report["notes"]:
        console.print(f"Note: {note}")
    written = "the model, report.html and the other results"
    console.print(f"Wrote {written} to {report['settings']['out']}", soft_wrap=True)


def _set_sizes(sets: dict[str, Any]) -> tuple[str, str]:
    return f"{sets['mean_labels']:.2f}", f"{sets['empty_share']:.0%}"
