"""A comparison's report, as a table on standard output."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from fmeasure_keras.contest._standings import points
from fmeasure_keras.report._thresholds import sentence_on
from fmeasure_keras.runs._results import DisplayedReport

_LOG_WIDTH = 100
_SET_HEADINGS = ("labels\na row", "empty\nrows")


def print_report(report: DisplayedReport) -> None:
    standings = report.standings
    baseline, _ = standings.opponents
    title = f"{standings.objective.title} (%)"
    table = Table(
        "method", "rule", title=title, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True
    )
    table.columns[0].no_wrap = True
    gain_heading = f"gain over {baseline.name},\n95% interval"
    # With one class a row, every method predicts as many.
    has_sets = not standings.objective.has_one_class
    for heading in ("validation", "test", gain_heading, *(_SET_HEADINGS if has_sets else ())):
        table.add_column(heading, justify="right")
    for key, rule in standings.rules.items():
        result = report["methods"][key]
        scores = [f"{100 * score:.2f}" for score in (result["validation"], rule.fbeta)]
        gain, _ = standings.gains(key)
        ends = " to ".join(points(end, 1) for end in gain.interval) if gain else ""
        style = "bold" if key == standings.selected else None
        sizes = _set_sizes(result) if has_sets else ()
        table.add_row(key, rule.description, *scores, ends, *sizes, style=style)
    if has_sets:
        true_sizes = _set_sizes(report["data"]["test"])
        table.add_row("", "true test labels", "", "", "", *true_sizes, style="dim")

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    console.print(table)
    console.print(f"Selected on validation data: {report['selected']}")
    thresholds = sentence_on(report["thresholds"], standings.objective, "in report.html")
    for sentence in (thresholds, *standings.verdict()):
        console.print(sentence, soft_wrap=True)
    for note in report["notes"]:
        console.print(f"Note: {note}")
    written = "the model, report.html and the other results"
    console.print(f"Wrote {written} to {report['settings']['out']}", soft_wrap=True)


def _set_sizes(sets: dict[str, Any]) -> tuple[str, str]:
    return f"{sets['mean_labels']:.2f}", f"{sets['empty_share']:.0%}"
