"""Tagging a folder of images or a table of features with a saved model."""

import itertools
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import keras
import numpy as np

from fmeasure_keras._arguments import check_choice
from fmeasure_keras._files import StrPath, staged
from fmeasure_keras._progress import stage
from fmeasure_keras.data._image_files import FORMATS, are_readable, report_bad, walk_images
from fmeasure_keras.data._images import image_batches
from fmeasure_keras.data._readers import feature_blocks
from fmeasure_keras.data._text import quoted
from fmeasure_keras.data._writers import WRITERS
from fmeasure_keras.models._image_inputs import image_size_of, in_channels_of, takes_images
from fmeasure_keras.models._predictor import Predictor, names_or_numbers

__all__ = ["predict"]

_BATCH_SIZE = 32
_CHUNK = 2048

_Batches = Iterator[tuple[list[str], np.ndarray]]


def predict(
    model: StrPath | keras.Model,
    inputs: StrPath,
    *,
    out: StrPath | None = None,
    format: str | None = None,
    id_column: str | int | None = None,
    skip_bad_images: bool = False,
    overwrite: bool = False,
    verbose: bool = True,
) -> int:
    """Write each row's id, label names and expected F, in constant memory.

    Args:
        model: A predictor from `with_decoder`, its `.keras` file, or the folder of a `compare` run.
            For images it takes RGB in [0, 255], and for a table it has `feature_names`.
        inputs: A folder of images or one image, or a table or ARFF file of features, which are
            matched by name.
        out: The file to write, whole or not at all. `None` means standard output.
        format: `"csv"`, `"jsonl"`, or `"kaggle"` for `image_name,tags`. `None` means JSON Lines if
            `out` ends in `.jsonl` or `.ndjson`, and otherwise CSV.
        id_column: The table's column of ids, if it is not plain which that is.
        skip_bad_images: Whether to leave out corrupt images, instead of raising.
        overwrite: Whether `out` may be replaced.
        verbose: Whether to show progress on standard error.

    Returns:
        The number of rows written.
    """
    source, target = Path(inputs), None if out is None else Path(out)
    is_jsonl = target is not None and target.suffix.lower() in (".jsonl", ".ndjson")
    format = check_choice("format", format or ("jsonl" if is_jsonl else "csv"), WRITERS)
    if not source.exists():
        raise FileNotFoundError(f"{source} does not exist.")
    if target is not None and target.exists():
        if target.is_dir() or target.samefile(source):
            raise FileExistsError(f"{target} is a folder or the input. Choose another --out.")
        if not overwrite:
            raise FileExistsError(f"{target} exists. Choose another --out, or pass --overwrite.")
    predictor = _load(model)
    names = names_or_numbers(predictor)

    total, count = None, 0
    with _output(target) as file:
        writer = WRITERS[format](file, names, takes_images(predictor))
        if takes_images(predictor):
            bad, total = _check_images(source, skip_bad_images, verbose)
            batches = _image_batches(predictor, source, bad)
        elif predictor.feature_names is not None and not source.is_dir():
            batches = feature_blocks(source, predictor.feature_names, id_column)
        else:
            raise ValueError(
                "This model takes no images, so it needs a table as input, and the `feature_names` "
                "of `with_decoder` to match its columns by."
            )
        with stage("Predicting", verbose) as reporter:
            for ids, x in batches:
                outputs = predictor.predict_on_batch(x)
                if (is_invalid := np.isnan(outputs["labels"]).any(axis=1)).any():
                    raise ValueError(
                        f"The model gives no probabilities for {quoted(ids[is_invalid.argmax()])}. "
                        "It may give logits, or the row may have a missing value."
                    )
                writer.write(ids, outputs["labels"], outputs.get("expected_f"))
                reporter.show(count := count + len(ids), total)
            reporter.description = f"Predicted {count:,} rows"
    return count


def _load(model: StrPath | keras.Model) -> Predictor:
    if not isinstance(model, keras.Model):
        path = Path(model, "model.keras") if Path(model).is_dir() else Path(model)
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
            cause = " ".join(str(error).split())[:200]
            raise ValueError(f"{path} could not be loaded: {cause}") from error
    if not isinstance(model, Predictor):
        raise ValueError("The model has no decoder. Save the result of `with_decoder` instead.")
    return model


@contextmanager
def _output(target: Path | None) -> Iterator[TextIO]:
    """Yield a file whose text reaches `target`, or standard output, only if all goes well."""
    if target is None:
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="backslashreplace") as spool:
            yield spool
            spool.seek(0)
            shutil.copyfileobj(spool, sys.stdout)
        return
    with (
        staged(target.parent, [target.name]) as scratch,
        (scratch / target.name).open(
            "w", encoding="utf-8", errors="backslashreplace", newline=""
        ) as file,
    ):
        yield file


def _chunks(source: Path) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield some ids, which are paths within the folder, and their files."""
    folder = source if source.is_dir() else source.parent
    names = walk_images(source) if source.is_dir() else iter([source.name])
    while ids := list(itertools.islice(names, _CHUNK)):
        yield ids, np.array([str(folder / id_) for id_ in ids])


def _check_images(source: Path, skip_bad: bool, verbose: bool) -> tuple[set[str], int]:
    """Return the files that cannot be read, and the number that can."""
    bad, total = [], 0
    with stage("Checking the images", verbose) as reporter:
        for _, paths in _chunks(source):
            bad += paths[~are_readable(paths)].tolist()
            reporter.show(total := total + len(paths), None)
    if len(bad) == total:
        raise ValueError(f"This model takes images, and {source} holds no readable {FORMATS} file.")
    report_bad([], bad, skip_bad)
    return set(bad), total - len(bad)


def _image_batches(predictor: keras.Model, source: Path, bad: set[str]) -> _Batches:
    size = image_size_of(predictor)
    for ids, paths in _chunks(source):
        rows = np.flatnonzero([path not in bad for path in paths])
        if not len(rows):
            continue
        # Images that keep their own sizes cannot share a batch.
        batches = image_batches(paths[rows], rows, size, _BATCH_SIZE if size else 1)
        for images, indices in batches.as_numpy_iterator():
            yield [ids[index] for index in indices], in_channels_of(predictor, images)
