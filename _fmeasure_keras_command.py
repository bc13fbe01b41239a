"""The arguments of the `fmeasure-keras` command.

Importing `fmeasure_keras` loads Keras, which takes seconds. This stands outside the package, so
that help and a mistyped flag or path are answered at once.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

# The prefix of the options that go to a reader.
READ = "read_"

_ENCODING_HELP = "that of any file which is not Unicode, such as cp1251 or gbk"
_COLUMNS: dict[str, Any] = {
    "type": lambda text: [name.strip() for name in text.split(",")],
    "metavar": "A,B",
}
_INPUT_PATHS = (
    "data",
    "test",
    "images",
    "labels",
    "scores",
    "predictions",
    "model",
    "inputs",
    "like",
    "read_label_names",
)


def main() -> int:
    options = vars(parser().parse_args())
    try:
        if missing := next(_missing_paths(options), None):
            return fail(f"{missing} does not exist.")
        cli = _import_quietly("fmeasure_keras.cli")
    except (ImportError, OSError) as error:
        return fail(error)
    return cli.run(**options)


def fail(cause: object) -> int:
    print(f"fmeasure-keras: error: {cause}", file=sys.stderr)
    return 1


def _missing_paths(options: dict[str, Any]) -> Iterator[str]:
    paths = (options[name] for name in _INPUT_PATHS if name in options)
    return (
        path for path in paths if not (path.startswith("tfds:") or Path(path).expanduser().exists())
    )


def _import_quietly(module: str) -> Any:
    """Keep TensorFlow's start-up log out of the output, unless TF_CPP_MIN_LOG_LEVEL is 0."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0":
        return importlib.import_module(module)
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    # Some lines are written before TensorFlow reads that level.
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            return importlib.import_module(module)
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


class _Version(argparse.Action):
    """Looks the version up only if it is asked for, since a checkout may not be installed."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(version("fmeasure-keras"))
        parser.exit()


def parser() -> argparse.ArgumentParser:
    program = argparse.ArgumentParser(
        prog="fmeasure-keras", description="Bayes-optimal F-measure decisions for Keras models."
    )
    program.add_argument(
        "--version",
        action=_Version,
        nargs=0,
        default=argparse.SUPPRESS,
        help="show the version and exit",
    )
    commands = program.add_subparsers(required=True, metavar="COMMAND")
    for name, add_arguments, summary in (
        ("select", _select_arguments, "Find the best rule for any model's scores."),
        ("compare", _compare_arguments, "Train, score each method, and save the best."),
        ("predict", _predict_arguments, "Tag images, texts, features or scores."),
        ("score", _score_arguments, "Measure the F of a file of predicted tags."),
    ):
        # Options that are left out take the defaults of the function.
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        command.set_defaults(command=name)
        add_arguments(command)
        add = command.add_argument
        if name in ("select", "compare"):
            add("--onnx", action="store_true", help="also write model.onnx, for ONNX Runtime")
        if name in ("compare", "predict"):
            add("--skip-bad-images", action="store_true", help="go on without unreadable images")
        if name != "score":
            add("--overwrite", action="store_true", help="replace earlier results in --out")
        add("--quiet", action="store_false", dest="verbose", help="show no progress")
    return program


def _compare_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "data",
        nargs="?",
        metavar="DATA",
        help="a label file, a VOC folder, or tfds:NAME (default: composed digits)",
    )
    add("--images", metavar="DIR", help="the folder that holds the images")
    add(
        "--text-column",
        metavar="COLUMN",
        help="the column of text to learn from (default: the only one)",
    )
    add("--test", metavar="DATA", help="the test rows (default: a fifth of DATA)")
    _objective_arguments(command)
    _floor_arguments(command)
    add(
        "--recipe",
        choices=("paper", "tuned"),
        help="how to train; tuned is slower and better (default: paper)",
    )
    add(
        "--unknown-labels",
        dest=f"{READ}unknown_labels",
        choices=("absent", "drop"),
        help="read -1 and blanks beside 0 as absent, or drop their rows",
    )
    add("--seed", type=int, metavar="N", help="seeds the split and the training (default: 0)")
    add("--out", metavar="DIR", help="the folder for results (default: a new fmeasure-run-N)")

    add = command.add_argument_group("training").add_argument
    add(
        "--backbone",
        metavar="NAME",
        help="a keras-hub preset, a .keras model, or VGG16 weights (default: vgg16, or TF-IDF)",
    )
    add(
        "--image-size",
        type=int,
        metavar="N",
        help="the side that images are resized to (default: the backbone's, or 224)",
    )
    add(
        "--fine-tune-epochs",
        type=int,
        metavar="N",
        help="how many epochs to train the backbone too; the best one is kept (default: 0)",
    )
    add(
        "--device",
        metavar="NAME",
        help="where to run: auto (default), cpu, gpu, gpu:N, or all GPUs",
    )
    add("--mixed-precision", action="store_true", help="compute hidden layers in 16 bits")
    add(
        "--cache-dir",
        metavar="DIR",
        help="where a backbone's features are kept (default: ~/.cache/fmeasure_keras)",
    )

    _reading_arguments(command)


def _select_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("labels", metavar="LABELS", help="held-out rows' labels, in any label file")
    add(
        "scores",
        nargs="?",
        metavar="SCORES",
        help="a table with a column for each label, or .npy (default: LABELS has them too)",
    )
    add(
        "--score-columns",
        **_COLUMNS,
        help="the scores, in the labels' order; only their labels are scored; A..B is a range",
    )
    add("--from-logits", action="store_true", help="the scores are logits, not probabilities")
    add(
        "--trust-scores",
        action="store_true",
        help="accept scores that seem inverted, in another order, or not to be logits",
    )
    _objective_arguments(command)
    _floor_arguments(command)
    _truth_arguments(command)
    add("--folds", type=int, metavar="N", help="the folds of cross-validation (default: 5)")
    add("--seed", type=int, metavar="N", help="seeds the folds and the bootstrap (default: 0)")
    add("--out", metavar="DIR", help="the folder for the rule (default: a new fmeasure-run-N)")
    _reading_arguments(command)


def _score_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("labels", metavar="LABELS", help="the true labels, in any label file")
    add(
        "predictions",
        nargs="?",
        metavar="PREDICTIONS",
        help="what predict wrote, or any other label file (default: LABELS has them too)",
    )
    add(
        "--predicted-columns",
        **_COLUMNS,
        help="in PREDICTIONS, the column of tags or classes, or the columns of 0 and 1",
    )
    add(
        "--skip-unpredicted",
        action="store_true",
        help="leave out the rows of LABELS that PREDICTIONS lacks",
    )
    _objective_arguments(command)
    _truth_arguments(command)
    add("--seed", type=int, metavar="N", help="seeds the bootstrap (default: 0)")
    _reading_arguments(command)


def _truth_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("which entries count").add_argument
    add(
        "--unknown-labels",
        choices=("keep", "absent", "drop"),
        help="count -1 and blanks beside 0 nowhere, read them as absent, or drop their rows",
    )
    add(
        "--weight-column",
        dest=f"{READ}weight_column",
        metavar="COLUMN",
        help="each row's weight, in LABELS",
    )


def _objective_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("which F").add_argument
    add(
        "--task",
        choices=("auto", "labels", "classes"),
        help="classes for exactly one a row, from a column of them (default: as the data show)",
    )
    add("--beta", type=float, metavar="B", help="2 for F2; above 1 favours recall (default: 1)")
    add(
        "--average",
        choices=("auto", "samples", "micro", "macro", "weighted", "binary"),
        help="which F is meant (default: samples; macro for classes; binary for one label)",
    )
    add(
        "--zero-division",
        type=lambda text: text if text == "auto" else float(text),
        metavar="auto|0|1",
        help="F where nothing is true or predicted (default: 1 for samples, and otherwise 0)",
    )


def _floor_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("keeping a floor").add_argument
    add("--min-precision", type=float, metavar="P", help="keep this floor, with the most recall")
    add("--min-recall", type=float, metavar="R", help="keep this floor, with the most precision")
    add("--confidence", type=float, metavar="C", help="that the floor holds (default: 0.9)")


def _reading_arguments(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("reading label files, where that is ambiguous")

    def add_read(flag: str, **settings: Any) -> None:
        group.add_argument(f"--{flag}", dest=READ + flag.replace("-", "_"), **settings)

    add_read("header", action=argparse.BooleanOptionalAction, help="whether there are headings")
    add_read("id-column", metavar="COLUMN", help="the ids, or none to number the rows")
    add_read("label-columns", **_COLUMNS, help="the columns of 0 and 1; A..B is a range")
    add_read("tag-column", metavar="COLUMN", help="the column of tags or classes, or A..B")
    add_read("tag-separator", metavar="TEXT", help="what is between tags, or space, list or none")
    add_read("ignore-columns", **_COLUMNS, help="columns that are neither labels nor features")
    add_read("positive-label", metavar="CLASS", help="in a column of classes, the one that matters")
    add_read(
        "group-column",
        metavar="COLUMN",
        help="the column that says which rows belong together, or none",
    )
    add_read(
        "label-names",
        metavar="FILE",
        help="the labels' order, or numbered labels' names, one a line",
    )
    add_read("encoding", metavar="NAME", help=_ENCODING_HELP)
    add_read("split", metavar="NAME", help="VOC's split to train on (default: trainval)")
    add_read("include-difficult", action="store_true", help="count VOC's difficult objects")


def _predict_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help="a .keras file, or the folder of a select or compare run")
    add("inputs", metavar="INPUT", help="a folder of images, or a file of features or texts")
    add("--out", metavar="FILE", help="where to write (default: standard output)")
    add(
        "--format",
        choices=("csv", "jsonl", "kaggle"),
        help="how to write each row (default: by the suffix of --out, or csv)",
    )
    add("--probabilities", action="store_true", help="add each label's probability")
    add("--headings", **_COLUMNS, help="those of --format kaggle (default: image_name,tags)")
    add(
        "--like",
        metavar="FILE",
        help="write the headings, ids and form of labels of this sample submission",
    )
    add("--trust-scores", action="store_true", help="accept scores that seem to be of another kind")
    add("--id-column", metavar="COLUMN", help="the table's ids: a heading, or a number from 1")
    add(
        "--text-column",
        metavar="COLUMN",
        help="the table's texts, if they are headed otherwise than in training",
    )
    add("--encoding", metavar="NAME", help=_ENCODING_HELP)
