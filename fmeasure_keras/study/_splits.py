"""Training, validation and test rows, from files or from composed digits."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fmeasure_keras._files import StrPath
from fmeasure_keras.data import _digits
from fmeasure_keras.data._images import find_images
from fmeasure_keras.data._readers import read_file
from fmeasure_keras.data._text import listing

_HELD_OUT = 0.2
_FEWEST_ROWS = 20
_DIGIT_COUNTS = (4000, 1500, 1500)


@dataclass(frozen=True, eq=False)
class Rows:
    """Inputs and labels. `x` is features `(n, d)`, paths `(n,)` or pixels `(n, h, w, 3)`."""

    x: np.ndarray
    y: np.ndarray

    @property
    def are_images(self) -> bool:
        return self.x.ndim != 2


@dataclass(frozen=True)
class Splits:
    """A data set, ready for a comparison."""

    train: Rows
    validation: Rows
    test: Rows
    label_names: list[str]
    feature_names: list[str] | None = None


def digit_splits(seed: int) -> Splits:
    train, validation, test = (Rows(*part) for part in _digits.compose_digits(_DIGIT_COUNTS, seed))
    return Splits(train, validation, test, _digits.NAMES)


def file_splits(data: StrPath, images: StrPath | None, test: StrPath | None, seed: int) -> Splits:
    rows, label_names, feature_names = _read(data, images)
    if len(rows.y) < _FEWEST_ROWS:
        raise ValueError(
            f"{data} has {len(rows.y)} rows. A comparison needs {_FEWEST_ROWS} or more."
        )
    if not rows.y.any():
        raise ValueError(f"No row of {data} has a label, so there is nothing to learn.")
    rng = np.random.default_rng(seed)
    if test is None:
        rows, test_rows = _hold_out(rows, rng)
    else:
        test_rows = _read_like(test, images, label_names, feature_names)
        if Path(test).samefile(data) or (rows.are_images and set(rows.x) & set(test_rows.x)):
            raise ValueError(f"{test} shares rows with {data}. Test rows must not be trained on.")
    return Splits(*_hold_out(rows, rng), test_rows, label_names, feature_names)


def _read(path: StrPath, images: StrPath | None) -> tuple[Rows, list[str], list[str] | None]:
    labels, features = read_file(path)
    if features is None:
        if images is None:
            raise ValueError(f"{path} holds labels only. Give its image folder with --images.")
        return Rows(find_images(Path(images), labels.ids), labels.y), labels.names, None
    if images is not None:
        raise ValueError(f"--images goes with a label table, but {path} is an ARFF file.")
    if not features.names:
        raise ValueError(f"Every attribute of {path} is a label, so there are no features.")
    return Rows(features.x, labels.y), labels.names, features.names


def _read_like(
    path: StrPath, images: StrPath | None, label_names: list[str], feature_names: list[str] | None
) -> Rows:
    """Read test rows, with their columns in the order of the training file's."""
    rows, own_labels, own_features = _read(path, images)

    def reordered(columns: np.ndarray, own: list[str], wanted: list[str], what: str) -> np.ndarray:
        if different := sorted(set(own) ^ set(wanted)):
            raise ValueError(
                f"{path} must have the training file's {what}. "
                f"Only one of them has: {listing(different)}."
            )
        position = {name: index for index, name in enumerate(own)}
        return columns[:, [position[name] for name in wanted]]

    x = rows.x
    if feature_names and own_features:
        x = reordered(x, own_features, feature_names, "features")
    return Rows(x, reordered(rows.y, own_labels, label_names, "labels"))


def _hold_out(rows: Rows, rng: np.random.Generator) -> tuple[Rows, Rows]:
    held, kept = np.split(rng.permutation(len(rows.y)), [round(_HELD_OUT * len(rows.y))])
    return Rows(rows.x[kept], rows.y[kept]), Rows(rows.x[held], rows.y[held])
