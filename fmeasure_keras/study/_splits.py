"""Training, validation and test rows, from files, tensorflow-datasets or composed digits."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fmeasure_keras._files import StrPath
from fmeasure_keras.data import _digits, _voc
from fmeasure_keras.data._image_files import find_images
from fmeasure_keras.data._images import Images
from fmeasure_keras.data._labels import Labels
from fmeasure_keras.data._readers import read_labels, read_like
from fmeasure_keras.data._text import listing
from fmeasure_keras.data._tfds import read_tfds

_HELD_OUT = 0.2
_FEWEST_ROWS = 20
_DIGIT_COUNTS = (4000, 1500, 1500)
_TFDS = "tfds:"


@dataclass(frozen=True, eq=False)
class Rows:
    """Inputs and labels. `x` is features, `(n, d)`, or images."""

    x: np.ndarray | Images
    y: np.ndarray

    @property
    def are_images(self) -> bool:
        return getattr(self.x, "ndim", None) != 2


@dataclass(frozen=True)
class Splits:
    """A data set, ready for a comparison. The test rows' last columns are `extra_labels`."""

    train: Rows
    validation: Rows
    test: Rows
    label_names: list[str]
    feature_names: list[str] | None = None
    extra_labels: list[str] = field(default_factory=list)
    skipped_ids: list[str] = field(default_factory=list)

    @property
    def unseen_labels(self) -> list[str]:
        """The labels that test rows have and no other row has."""
        seen = self.train.y.any(axis=0) | self.validation.y.any(axis=0)
        unseen = self.test.y.any(axis=0) & ~np.pad(seen, (0, len(self.extra_labels)))
        return np.array(self.label_names + self.extra_labels, object)[unseen].tolist()


def load_splits(
    data: StrPath | None,
    images: StrPath | None = None,
    test: StrPath | None = None,
    seed: int = 0,
    read_options: Mapping[str, Any] | None = None,
    skip_bad_images: bool = False,
    verbose: bool = False,
) -> Splits:
    options = dict(read_options or {})
    if data is None:
        if images is not None or test is not None or options:
            raise ValueError(
                "--images, --test and reading options need a data file. Give it first."
            )
        parts, names = _digits.compose_digits(_DIGIT_COUNTS, seed), _digits.NAMES
    elif os.fspath(data).startswith(_TFDS):
        feature, difficult = (
            options.pop("tag_column", None),
            options.pop("include_difficult", False),
        )
        if images is not None or test is not None or options:
            raise ValueError(f"{data} has its own images and splits. Leave those options out.")
        parts, names = read_tfds(
            os.fspath(data).removeprefix(_TFDS), feature, difficult, None, verbose
        )
    else:
        return _file_splits(Path(data), images, test, seed, options, skip_bad_images, verbose)
    train, validation, test_rows = (Rows(*part) for part in parts)
    return Splits(train, validation, test_rows, names)


def _file_splits(
    data: Path,
    images: StrPath | None,
    test: StrPath | None,
    seed: int,
    options: dict[str, Any],
    skip_bad_images: bool,
    verbose: bool,
) -> Splits:
    labels = read_labels(data, **options, verbose=verbose)
    if (root := _voc.find_root(data)) is not None:
        images = root / "JPEGImages" if images is None else images
        if test is None and "test" not in (options.get("split"), data.stem):
            test = _voc.labelled_test_list(root)
    test_labels = None
    if test is not None:
        options.pop("split", None)
        test_labels = read_like(labels._reading, test, **options, verbose=verbose)
    if not labels.y.any():
        raise ValueError(f"No row of {data} has a label, so there is nothing to learn.")

    # Both files' rows go through together, so that all bad images are listed at once.
    ids = labels.ids + (test_labels.ids if test_labels else [])
    is_test = np.arange(len(ids)) >= len(labels.ids)
    y, extra_labels = _stack_labels(labels, test_labels, test)
    if images is None:
        x, usable = _stack_features(labels, test_labels, data, test), np.ones(len(ids), bool)
        is_leak = test is not None and data.samefile(test)
    else:
        x, usable = find_images(Path(images), ids, skip_bad_images, verbose)
        is_leak = bool(set(x[usable & is_test]) & set(x[usable & ~is_test]))
    if is_leak:
        raise ValueError(f"{test} shares rows with {data}. Test rows must not be trained on.")

    rng, kept = np.random.default_rng(seed), np.flatnonzero(usable & ~is_test)
    if len(kept) < _FEWEST_ROWS:
        raise ValueError(f"{data} has {len(kept)} rows. A comparison needs {_FEWEST_ROWS} or more.")
    known = y[:, : len(labels.names)]
    if test is None:
        kept, held = _hold_out(kept, known, rng)
    else:
        held = np.flatnonzero(usable & is_test)
    if not len(held):
        raise ValueError(f"No row of {test} has an image that can be read.")
    train, validation = (Rows(x[rows], known[rows]) for rows in _hold_out(kept, known, rng))
    if len(labels.names) == 1:
        _check_positives({"training": train.y, "validation": validation.y, "test": known[held]})
    feature_names = labels.feature_names if images is None else None
    skipped = np.array(ids, object)[~usable].tolist()
    test_rows = Rows(x[held], y[held])
    return Splits(train, validation, test_rows, labels.names, feature_names, extra_labels, skipped)


def _stack_labels(
    labels: Labels, test_labels: Labels | None, test: StrPath | None
) -> tuple[np.ndarray, list[str]]:
    """Return both files' labels, matched by name, and the names that only the test file has."""
    if test_labels is None:
        return labels.y, []
    absent = sorted(set(labels.names) - set(test_labels.names))
    if absent and (test_labels._reading.names_every_label or len(absent) == len(labels.names)):
        raise ValueError(f"{test} lacks labels of the training file: {listing(absent)}.")
    extra = sorted(set(test_labels.names) - set(labels.names))
    position = {name: index for index, name in enumerate(labels.names + extra)}
    y = np.pad(labels.y, ((0, len(test_labels.y)), (0, len(extra))))
    y[len(labels.y) :, [position[name] for name in test_labels.names]] = test_labels.y
    return y, extra


def _stack_features(
    labels: Labels, test_labels: Labels | None, data: Path, test: StrPath | None
) -> np.ndarray:
    if not labels.feature_names:
        raise ValueError(f"{data} has labels but no features. Give its image folder with --images.")
    if test_labels is None:
        return labels.x
    if test_labels._reading.features is None:
        raise ValueError(f"{test} has no features, and {data} has.")
    return np.vstack([labels.x, test_labels._reading.features(labels.feature_names).x])


def _hold_out(
    rows: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to keep and those to hold out, both shuffled."""
    shuffled = rng.permutation(rows)
    if y.shape[1] > 1:
        held, kept = np.split(shuffled, [round(_HELD_OUT * len(rows))])
        return kept, held
    # Binary F rests on the positives, so each part gets its share of them.
    is_held = np.zeros(len(rows), bool)
    for value in (0, 1):
        places = np.flatnonzero(y[shuffled, 0] == value)
        is_held[places[: round(_HELD_OUT * len(places))]] = True
    return shuffled[~is_held], shuffled[is_held]


def _check_positives(parts: dict[str, np.ndarray]) -> None:
    for name, y in parts.items():
        if not y.any():
            raise ValueError(
                f"None of the {len(y):,} {name} rows has the label, so binary F would say nothing. "
                "Add rows that have it."
            )
