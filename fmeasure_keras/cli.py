"""The `fmeasure-keras` command."""

import argparse
import logging
import sys
from collections.abc import Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from fmeasure_keras._version import __version__
from fmeasure_keras.study import compare

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = vars(_parser().parse_args(argv))
    # TensorFlow takes the tracing of three separate heads for needless retracing.
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    try:
        report = compare(**options)
    except (ValueError, OSError, ImportError) as error:
        print(f"fmeasure-keras: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("fmeasure-keras: interrupted", file=sys.stderr)
        return 130
    _print_report(report)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fmeasure-keras", description="Bayes-optimal F-measure decisions for Keras models."
    )
    parser.add_argument("--version", action="version", version=__version__)
    summary = "Train three heads, score seven methods, and save the best on validation data."
    # Options that are left out take the defaults of `compare`.
    command = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "compare",
        help=summary,
        description=summary,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    add = command.add_argument
    add(
        "data",
        nargs="?",
        metavar="DATA",
        help="a label table or a Mulan ARFF file (default: composed handwritten digits)",
    )
    add("--images", metavar="DIR", help="the folder that holds the table's images")
    add("--test", metavar="DATA", help="the test rows (default: a fifth of DATA)")
    add(
        "--backbone",
        metavar="NAME",
        help="vgg16 (default), a file of VGG16 weights, a .keras model, or a keras-hub preset",
    )
    add("--image-size", type=int, metavar="N", help="in pixels (default: the backbone's, or 224)")
    add(
        "--fine-tune-epochs",
        type=int,
        metavar="N",
        help="fine-tune the backbone for up to N epochs with each head (default: 0)",
    )
    add("--beta", type=float, metavar="B", help="above 1 favours recall (default: 1)")
    add("--seed", type=int, metavar="N", help="seeds the split and the training (default: 0)")
    add("--out", metavar="DIR", help="the folder for results (default: a new fmeasure-run-N)")
    add("--overwrite", action="store_true", help="replace an earlier run in --out")
    add("--quiet", action="store_false", dest="verbose", help="show no progress")
    return parser


def _print_report(report: dict[str, Any]) -> None:
    title = f"Instance-wise F{report['beta']:g} (%)"
    table = Table("method", "rule", title=title, box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("validation", "test", "labels/row", "empty rows"):
        table.add_column(heading, justify="right")

    def sizes(figures: dict[str, Any]) -> tuple[str, str]:
        return f"{figures['mean_labels']:.2f}", f"{figures['empty_share']:.0%}"

    for name, figures in report["methods"].items():
        scores = (f"{100 * figures[split]:.2f}" for split in ("validation", "test"))
        style = "bold" if name == report["selected"] else None
        table.add_row(name, figures["description"], *scores, *sizes(figures), style=style)
    table.add_row("", "true test labels", "", "", *sizes(report["data"]["test"]), style="dim")

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(table)
    console.print(f"Selected on validation data: {report['selected']}")
    folder = report["settings"]["out"]
    console.print(f"Wrote report.json, model.keras and saved_model/ to {folder}", soft_wrap=True)
