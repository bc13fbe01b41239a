"""Tagging a folder of images or a table with a saved model."""

import os
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fmeasure_keras._utils.files import StrPath, whole_text
from fmeasure_keras._utils.messages import counted, option, quoted, stage, summary_of
from fmeasure_keras.data.formats._choice import existing, read_table
from fmeasure_keras.data.outputs._submissions import write_like
from fmeasure_keras.data.outputs._writers import (
    WRITERS,
    Layout,
    Prediction,
    choose_format,
    predictions_of,
)
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.inputs._features import SCORES
from fmeasure_keras.inputs._kind import InputKind, Source
from fmeasure_keras.inputs._recognition import kind_taken_by
from fmeasure_keras.layers._blends import BlendedDecoder
from fmeasure_keras.models._predictor import Predictor, gives_masks, names_or_numbers


def predict(
    model: StrPath | keras.Model,
    inputs: StrPath | Sequence[StrPath],
    *,
    out: StrPath | None = None,
    format: str | None = None,
    probabilities: bool = False,
    headings: Sequence[str] | None = None,
    like: StrPath | None = None,
    id_column: str | int | None = None,
    text_column: str | int | None = None,
    encoding: str | None = None,
    skip_bad_images: bool = False,
    allow_new_categories: bool = False,
    trust_scores: bool = False,
    overwrite: bool = False,
    verbose: bool = True,
) -> int:
    """Tag a folder of images or a table, and write each row's id, label names and expected F.

    A model for one class a row also gets a column of those classes.

    Args:
        model: A predictor from `with_decoder`, its `.keras` file, or the folder of a `compare` or
            `select` run. For images it takes RGB in [0, 255], and for a table it has
            `feature_names`.
        inputs: A folder of images or one image, or a table or ARFF file of features or scores,
            which are matched by name. A `.npy` file must have them in order. A model of text takes
            a table, or a `.txt` file with one text a line. A rule that `select` chose among several
            models takes a list of files, one for each.
        out: The file to write, whole or not at all. A link or a pipe is written through.
            `None` means standard output.
        format: `"csv"`, `"jsonl"`, or `"kaggle"` for `image_name,tags`. `None` means JSON Lines if
            `out` ends in `.jsonl` or `.ndjson`, and otherwise CSV, with tabs for `.tsv`.
        probabilities: Whether to add each label's probability, as the rule corrected it.
        headings: For `"kaggle"`, the submission's two headings.
        like: A sample submission. The result then has its headings, its order and spelling of ids,
            and its form of labels.
        id_column: The table's column of ids, if it is not clear which that is.
        text_column: The table's column of text, if its heading differs from that in training.
        encoding: The encoding of a file that is not Unicode, such as `"cp1251"` or `"gbk"`.
        skip_bad_images: Whether to leave out images that cannot be read, instead of raising.
        allow_new_categories: Whether to accept values that a column of categories never had in
            training. They then match no category. Otherwise they are refused as likely typos.
        trust_scores: Whether a rule from `select` accepts scores that seem to be of another kind.
        overwrite: Whether `out` may be replaced.
        verbose: Whether to show progress on standard error.

    Returns:
        The number of rows written.

    Example:
        >>> with open("new.csv", "w") as file:
        ...     print("id,p,q", file=file)
        ...     print("a,0.9,0.1", file=file)
        >>> model = keras.Sequential([keras.Input((2,)), keras.layers.Identity()])
        >>> names = {"label_names": ["cat", "dog"], "feature_names": ["p", "q"]}
        >>> predictor = fk.with_decoder(model, fk.layers.ThresholdDecoder(), **names)
        >>> rows = fk.predict(predictor, "new.csv", format="jsonl")
        {"id": "a", "labels": ["cat"], "expected_f": null}
    """
    given: Sequence[Any] = inputs if isinstance(inputs, list | tuple) and inputs else [inputs]
    if not all(isinstance(x, str | os.PathLike) for x in given):
        raise TypeError(
            "`inputs` must be the path of a file or folder. For data in memory, call the "
            f"predictor's own `predict`. Received: {type(inputs).__name__}"
        )
    options = Options(
        id_column=id_column,
        text_column=text_column,
        encoding=encoding,
        allow_new_categories=allow_new_categories,
    )
    path, *more = map(existing, given)
    source = Source(path, options, skip_bad_images, trust_scores, verbose, more)
    target = None if out is None else Path(out).expanduser()
    if like is not None and (format or probabilities or headings):
        raise ValueError(
            f"{option('like')} takes the format from the sample, so leave out --format, "
            "--probabilities and --headings."
        )
    format = choose_format(target, "csv" if like else format, probabilities, headings)
    sample = None if like is None else read_table(like, Options(header=True, encoding=encoding))
    if target is not None and target.exists():
        _check_target(target, [path, *more], model)

    with whole_text(target, overwrite) as file:
        predictor = _load(model)
        kind = kind_taken_by(predictor)
        if more and not (kind is SCORES and isinstance(predictor.decoder, BlendedDecoder)):
            raise ValueError(f"This model takes one file or folder. Received: {len(given)}")
        if text_column is not None and not kind.has_text_column:
            raise ValueError(f"This model takes {kind.name}, so leave {option('text_column')} out.")
        layout = Layout(
            names=names_or_numbers(predictor),
            has_classes=predictor.decoder.task == "classes",
            has_probabilities=probabilities,
            ids_are_paths=kind.ids_are_paths,
            headings=headings,
            delimiter="\t" if target and target.suffix.lower() == ".tsv" else ",",
        )
        batches, total = kind.read(predictor, source)
        count = 0

        def rows() -> Iterator[Prediction]:
            nonlocal count
            for ids, x in batches:
                yield from predictions_of(layout, ids, *_outputs_of(predictor, kind, ids, x))
                count += len(ids)
                reporter.show(count, total)

        write = WRITERS[format] if sample is None else partial(write_like, sample)
        with stage("Predicting", verbose) as reporter:
            write(file, rows(), layout)
            reporter.description = f"Predicted {counted(count, 'row')}"
    return count if sample is None else len(sample.lines)


def _outputs_of(
    predictor: Predictor, kind: InputKind, ids: list[str], x: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    outputs = predictor.predict_on_batch(x)
    if (is_invalid := np.isnan(outputs["labels"]).any(axis=1)).any():
        row = is_invalid.argmax()
        raise ValueError(
            f"The model gives no probabilities for {quoted(ids[row])}. "
            f"{kind.describe_fault(predictor, x[row])}"
        )
    return outputs["labels"], outputs["marginals"], outputs.get("expected_f")


def _check_target(target: Path, sources: Sequence[Path], model: StrPath | keras.Model) -> None:
    if target.is_dir() or any(map(target.samefile, sources)):
        raise FileExistsError(f"{target} is a folder or the input. Choose another --out.")
    if not isinstance(model, keras.Model) and target.resolve() == _model_file(model).resolve():
        raise FileExistsError(f"{target} is the model. Choose another --out.")


def _model_file(model: StrPath) -> Path:
    path = Path(model).expanduser()
    return path / "model.keras" if path.is_dir() else path


def _load(model: StrPath | keras.Model) -> Predictor:
    if not isinstance(model, keras.Model):
        path = _model_file(model)
        if not path.exists():
            raise FileNotFoundError(
                f"{path} does not exist. Give a .keras file, or a run's folder."
            )
        # Keras' older formats have no safe mode.
        if path.suffix != ".keras" or not zipfile.is_zipfile(path):
            raise ValueError(f"{path} is not a whole .keras file.")
        try:
            model = keras.saving.load_model(path, compile=False, safe_mode=True)
        except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} could not be loaded: {summary_of(error)}") from error
    if not isinstance(model, Predictor):
        raise ValueError("The model has no decoder. Save the result of `with_decoder` instead.")
    if gives_masks(model):
        raise ValueError(
            "This model predicts masks, which cannot be written as rows. In Python, call its own "
            "`predict`."
        )
    return model
