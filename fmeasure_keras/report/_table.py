"""A comparison's report, as a table on standard output."""

from collections.abc import Iterator
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from fmeasure_keras.ops import Objective
from fmeasure_keras.report._gains import compared_methods

_NUMBER_HEADINGS = (
    "validation",
    "test",
    "gain over br,\n95% interval",
    "labels\na row",
    "empty\nrows",
)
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
        gain = "" if name == "br" else f"{100 * low:+z.1f} to {100 * high:+z.1f}"
        style = "bold" if name == report["selected"] else None
        table.add_row(name, result["description"], *scores, gain, *_set_sizes(result), style=style)
    true_sizes = _set_sizes(report["data"]["test"])
    table.add_row("", "true test labels", "", "", "", *true_sizes, style="dim")

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    console.print(table)
    console.print(f"Selected on validation data: {report['selected']}")
    for sentence in _verdicts(report):
        console.print(sentence)
    for note in report["notes"]:
        console.print(f"Note: {note}")
    written = "the model, report.html and the other results"
    console.print(f"Wrote {written} to {report['settings']['out']}", soft_wrap=True)


def _verdicts(report: dict[str, Any]) -> Iterator[str]:
    best = compared_methods(report)[report["selected"]]
    if best.over_half is None:
        return
    gains = {"0.5": best.over_half, "the best single threshold": best.over_threshold}
    for rival, gain in gains.items():
        if gain is not None:
            low, high = gain.interval
            doubt = ", which may be noise" if low <= 0 <= high else ""
            yield f"On test rows, its gain over {rival} is {100 * gain.points:+z.2f} points{doubt}."


def _set_sizes(sets: dict[str, Any]) -> tuple[str, str]:
    return f"{sets['mean_labels']:.2f}", f"{sets['empty_share']:.0%}"
