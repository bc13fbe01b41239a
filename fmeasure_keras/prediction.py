"""Tagging a folder of images or a table of features with a saved model."""

import itertools
import zipfile
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np

from fmeasure_keras._arguments import check_choice
from fmeasure_keras._files import StrPath, whole_text
from fmeasure_keras._progress import stage, summary_of, tell
from fmeasure_keras.data import _image_files
from fmeasure_keras.data._categories import reporting_unseen
from fmeasure_keras.data._decoding import FORMATS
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
        out: The file to write, whole or not at all. A link or a pipe is written through.
            `None` means standard output.
        format: `"csv"`, `"jsonl"`, or `"kaggle"` for `image_name,tags`. `None` means JSON Lines if
            `out` ends in `.jsonl` or `.ndjson`, and otherwise CSV.
        id_column: The table's column of ids, if it is not plain which that is.
        skip_bad_images: Whether to leave out images that cannot be read, instead of raising.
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
        _check_target(target, source, model)

    total, count = None, 0
    with whole_text(target, overwrite) as file, reporting_unseen(source) as unseen:
        predictor = _load(model)
        names = names_or_numbers(predictor)
        writer = WRITERS[format](file, names, takes_images(predictor))
        if takes_images(predictor):
            bad, total = _check_images(source, skip_bad_images, verbose)
            batches = _image_batches(predictor, source, bad)
        elif predictor.feature_names is not None and not source.is_dir():
            batches = feature_blocks(source, predictor.feature_names, id_column, unseen)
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


def _check_target(target: Path, source: Path, model: StrPath | keras.Model) -> None:
    if target.is_dir() or target.samefile(source):
        raise FileExistsError(f"{target} is a folder or the input. Choose another --out.")
    if not isinstance(model, keras.Model) and target.resolve() == _model_file(model).resolve():
        raise FileExistsError(f"{target} is the model. Choose another --out.")


def _model_file(model: StrPath) -> Path:
    return Path(model, "model.keras") if Path(model).is_dir() else Path(model)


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
    return model


def _chunks(source: Path) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield some ids, which are paths within the folder, and their files."""
    folder = source if source.is_dir() else source.parent
    names = _image_files.walk_images(source) if source.is_dir() else iter([source.name])
    while ids := list(itertools.islice(names, _CHUNK)):
        yield ids, np.array([str(folder / id_) for id_ in ids])


def _check_images(source: Path, skip_bad: bool, verbose: bool) -> tuple[set[str], int]:
    """Return the files that cannot be read, and the number that can."""
    unreadable: dict[str, str] = {}
    total = 0
    with stage("Checking the images", verbose) as reporter:
        for _, paths in _chunks(source):
            unreadable |= _image_files.find_unreadable(paths)
            reporter.show(total := total + len(paths), None)
    faults = _image_files.describe_unreadable(unreadable)
    others = _image_files.describe_other_files(source) if source.is_dir() else ""
    if len(unreadable) == total:
        problem = f"This model takes images, and {source} holds no {FORMATS} file that can be read."
        raise ValueError(" ".join([problem, *faults, others]).strip())
    _image_files.report_bad(faults, skip_bad)
    if others:
        tell(f"Warning: {others}")
    return set(unreadable), total - len(unreadable)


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
