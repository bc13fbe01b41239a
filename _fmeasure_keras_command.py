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

_ENCODING_HELP = "the encoding of any file that is not Unicode, such as cp1252 or gbk"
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
    "new_predictions",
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
    given = (options[name] for name in _INPUT_PATHS if name in options)
    paths = (path for x in given for path in (x if isinstance(x, list) else [x]))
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
        ("select", _select_arguments, "Find the best way to turn any model's scores into labels."),
        ("compare", _compare_arguments, "Train models, compare ways to decide, and save the best."),
        ("predict", _predict_arguments, "Apply a saved model or rule to new data."),
        ("score", _score_arguments, "Measure the F of predictions, or compare two sets of them."),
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
            add(
                "--skip-bad-images",
                action="store_true",
                help="skip images that cannot be read, instead of stopping",
            )
            add(
                "--allow-new-categories",
                action="store_true",
                help="accept categories that training never saw, instead of stopping",
            )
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
        help="a file of labels, a VOC folder, or tfds:NAME (default: a demo on digits)",
    )
    add("--images", metavar="DIR", help="the folder that holds the images")
    add(
        "--text-column",
        metavar="COLUMN",
        help="the column of text to learn from (default: the only one)",
    )
    add("--test", metavar="DATA", help="a file of test rows (default: a fifth of DATA is held out)")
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
        help="treat unknown labels (-1 or blank) as absent, or drop their rows",
    )
    add(
        "--seed",
        type=int,
        metavar="N",
        help="the random seed for splitting and training (default: 0)",
    )
    add("--out", metavar="DIR", help="the folder for results (default: a new fmeasure-run-N)")

    add = command.add_argument_group("training").add_argument
    add(
        "--backbone",
        metavar="NAME",
        help="the pretrained network: a keras-hub preset, a .keras file or VGG16 weights "
        "(default: vgg16 for images, TF-IDF for text)",
    )
    add(
        "--image-size",
        type=int,
        metavar="N",
        help="resize images to N by N pixels (default: the backbone's size, or 224)",
    )
    add(
        "--fine-tune-epochs",
        type=int,
        metavar="N",
        help="fine-tune the backbone for N epochs, and keep the best epoch (default: 0)",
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
    add(
        "labels", metavar="LABELS", help="the true labels of rows that the model was not trained on"
    )
    add(
        "scores",
        nargs="*",
        metavar="SCORES",
        help="the model's scores, as a table or .npy file; give several files to compare and "
        "blend several models (default: the scores are in LABELS)",
    )
    add(
        "--score-columns",
        **_COLUMNS,
        help="the columns that hold the scores, in the labels' order; A..B is a range",
    )
    add(
        "--from-logits", action="store_true", help="read the scores as logits, not as probabilities"
    )
    add(
        "--trust-scores",
        action="store_true",
        help="accept scores that seem inverted, in another order, or not to be logits",
    )
    _objective_arguments(command)
    _floor_arguments(command)
    add(
        "--rules",
        choices=("all", "thresholds"),
        help="try all rules (default), or only thresholds that any system can apply",
    )
    _truth_arguments(command)
    add(
        "--folds",
        type=int,
        metavar="N",
        help="the number of folds for cross-validation (default: 5)",
    )
    add(
        "--seed",
        type=int,
        metavar="N",
        help="the random seed for the folds and the intervals (default: 0)",
    )
    add("--out", metavar="DIR", help="the folder for the rule (default: a new fmeasure-run-N)")
    _reading_arguments(command)


def _score_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("labels", metavar="LABELS", help="a file of true labels")
    add(
        "predictions",
        nargs="?",
        metavar="PREDICTIONS",
        help="a file of predicted labels (default: the predictions are in LABELS)",
    )
    add(
        "new_predictions",
        nargs="?",
        metavar="NEW",
        help="a second file of predictions, to measure how much better it is than the first",
    )
    add(
        "--predicted-columns",
        **_COLUMNS,
        help="the columns of PREDICTIONS that hold the predicted labels",
    )
    add(
        "--skip-unpredicted",
        action="store_true",
        help="leave out the rows of LABELS that PREDICTIONS lacks",
    )
    _objective_arguments(command)
    _truth_arguments(command)
    add("--seed", type=int, metavar="N", help="the random seed for the intervals (default: 0)")
    _reading_arguments(command)


def _truth_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("unknown labels and weights").add_argument
    add(
        "--unknown-labels",
        choices=("keep", "absent", "drop"),
        help="leave unknown labels (-1 or blank) out of F, treat them as absent, or drop rows",
    )
    add(
        "--weight-column",
        dest=f"{READ}weight_column",
        metavar="COLUMN",
        help="the column of LABELS that gives each row a weight",
    )


def _objective_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("which F-measure").add_argument
    add(
        "--task",
        choices=("auto", "labels", "classes"),
        help="whether a row has any number of labels, or exactly one class (default: auto)",
    )
    add(
        "--beta",
        type=float,
        metavar="B",
        help="how many times more recall matters than precision, such as 2 for F2 (default: 1)",
    )
    add(
        "--average",
        choices=("auto", "samples", "micro", "macro", "weighted", "binary"),
        help="how F is averaged (default: samples; macro for classes; binary for one label)",
    )
    add("--ignore-classes", **_COLUMNS, help="leave these classes out of F, such as no_relation")
    add(
        "--zero-division",
        type=lambda text: text if text == "auto" else float(text),
        metavar="auto|0|1",
        help="the value of F where nothing is true or predicted (default: 1 for samples, else 0)",
    )


def _floor_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("constraints").add_argument
    add(
        "--min-precision",
        type=_floors,
        metavar="P",
        help="get the most recall at this precision or more; for a floor on each label, "
        "write spam=0.99,rude=0.8",
    )
    add(
        "--min-recall",
        type=_floors,
        metavar="R",
        help="get the most precision at this recall or more, for all labels or each",
    )
    add(
        "--confidence",
        type=float,
        metavar="C",
        help="how sure you need to be that new rows reach that precision or recall (default: 0.9)",
    )
    add("--max-labels", type=int, metavar="K", help="give each row at most this many labels")


def _floors(text: str) -> float | list[float] | dict[str, float]:
    """Read `0.8`, `0.99,0.8` or `spam=0.99,rude=0.8`."""
    parts = [part.rpartition("=") for part in text.split(",")]
    names = [name.strip() for name, _, _ in parts]
    try:
        floors = [float(value) for _, _, value in parts]
    except ValueError:
        floors = []
    if floors and not any(names):
        return floors if len(floors) > 1 else floors[0]
    if floors and all(names) and len(set(names)) == len(names):
        return dict(zip(names, floors, strict=True))
    raise argparse.ArgumentTypeError(
        "give a number such as 0.8, or one for each label, as in spam=0.99,rude=0.8"
    )


def _reading_arguments(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("how to read files, if that is ambiguous")

    def add_read(flag: str, **settings: Any) -> None:
        group.add_argument(f"--{flag}", dest=READ + flag.replace("-", "_"), **settings)

    add_read(
        "header", action=argparse.BooleanOptionalAction, help="whether the first row holds headings"
    )
    add_read("id-column", metavar="COLUMN", help="the column of ids, or none to number the rows")
    add_read(
        "label-columns",
        **_COLUMNS,
        help="the columns that hold the labels as 0 and 1; A..B is a range",
    )
    add_read(
        "tag-column",
        metavar="COLUMN",
        help="the column that lists each row's tags or class; A..B is a range",
    )
    add_read(
        "tag-separator",
        metavar="TEXT",
        help="the text between tags, or one of the words space, list and none",
    )
    add_read("ignore-columns", **_COLUMNS, help="columns that are neither labels nor features")
    add_read(
        "positive-label",
        metavar="CLASS",
        help="the class to detect, such as fraud; F is computed for that class alone",
    )
    add_read(
        "group-column",
        metavar="COLUMN",
        help="the column that marks related rows, such as a patient id, or none",
    )
    add_read(
        "label-names",
        metavar="FILE",
        help="a file with one label name a line, to order the labels or name numbered ones",
    )
    add_read("encoding", metavar="NAME", help=_ENCODING_HELP)
    add_read("split", metavar="NAME", help="VOC's split to train on (default: trainval)")
    add_read(
        "include-difficult",
        action="store_true",
        help="count the objects that VOC marks as difficult",
    )


def _predict_arguments(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help="a .keras file, or the folder of a select or compare run")
    add(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a folder of images, or a file of features, texts or scores; "
        "for a rule on several models, a file for each",
    )
    add("--out", metavar="FILE", help="where to write (default: standard output)")
    add(
        "--format",
        choices=("csv", "jsonl", "kaggle"),
        help="how to write each row (default: by the suffix of --out, or csv)",
    )
    add("--probabilities", action="store_true", help="add each label's probability")
    add(
        "--headings",
        **_COLUMNS,
        help="the two headings for --format kaggle (default: image_name,tags)",
    )
    add(
        "--like",
        metavar="FILE",
        help="write the headings, ids and form of labels of this sample submission",
    )
    add(
        "--trust-scores",
        action="store_true",
        help="accept scores that do not look like those the rule was selected on",
    )
    add(
        "--id-column",
        metavar="COLUMN",
        help="the column of ids, by its heading or its number from 1",
    )
    add(
        "--text-column",
        metavar="COLUMN",
        help="the column of text, if its heading differs from that in training",
    )
    add("--encoding", metavar="NAME", help=_ENCODING_HELP)
