"""Training, validation and test rows, from files, tensorflow-datasets or composed digits."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fmeasure_keras._files import StrPath
from fmeasure_keras._messages import listing
from fmeasure_keras.data import Labels, read_labels, read_like
from fmeasure_keras.data.formats import find_voc_root, labelled_test_list, read_tfds
from fmeasure_keras.data.images import find_images
from fmeasure_keras.data.synthetic import DIGIT_NAMES, compose_digits
from fmeasure_keras.inputs import FEATURES, IMAGES, Rows
from fmeasure_keras.study._settings import Settings

_HELD_OUT = 0.2
_FEWEST_ROWS = 20
_DIGIT_COUNTS = (4000, 1500, 1500)
_TFDS = "tfds:"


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


def load_splits(settings: Settings) -> Splits:
    if settings.data is None:
        return _digit_splits(settings)
    if os.fspath(settings.data).startswith(_TFDS):
        return _tfds_splits(os.fspath(settings.data), settings)
    return _file_splits(Path(settings.data), settings)


def _digit_splits(settings: Settings) -> Splits:
    if settings.images is not None or settings.test is not None or settings.read_options:
        raise ValueError("--images, --test and reading options need a data file. Give it first.")
    parts = compose_digits(_DIGIT_COUNTS, settings.seed)
    train, validation, test = (Rows(x, y, IMAGES) for x, y in parts)
    return Splits(train, validation, test, DIGIT_NAMES)


def _tfds_splits(data: str, settings: Settings) -> Splits:
    options = dict(settings.read_options)
    label_feature = options.pop("tag_column", None)
    include_difficult = options.pop("include_difficult", False)
    if settings.images is not None or settings.test is not None or options:
        raise ValueError(f"{data} has its own images and splits. Leave those options out.")
    name = data.removeprefix(_TFDS)
    parts, label_names = read_tfds(name, label_feature, include_difficult, None, settings.verbose)
    train, validation, test = (Rows(x, y, IMAGES) for x, y in parts)
    return Splits(train, validation, test, label_names)


def _file_splits(data: Path, settings: Settings) -> Splits:
    options = dict(settings.read_options)
    labels = read_labels(data, **options, verbose=settings.verbose)
    images, test = _images_and_test_file(data, settings)
    test_labels = None
    if test is not None:
        options.pop("split", None)
        test_labels = read_like(labels._reading, test, **options, verbose=settings.verbose)
    if not labels.y.any():
        raise ValueError(f"No row of {data} has a label, so there is nothing to learn.")

    # Both files' rows go through together, so that all bad images are listed at once.
    ids = labels.ids + (test_labels.ids if test_labels else [])
    is_test = np.arange(len(ids)) >= len(labels.ids)
    y, extra_labels = _stack_labels(labels, test_labels, test)
    if images is None:
        kind = FEATURES
        feature_names = labels.feature_names
        x = _stack_features(labels, test_labels, data, test)
        usable = np.ones(len(ids), bool)
        is_leak = test is not None and data.samefile(test)
    else:
        kind = IMAGES
        feature_names = None
        x, usable = find_images(Path(images), ids, settings.skip_bad_images, settings.verbose)
        is_leak = bool(set(x[usable & is_test]) & set(x[usable & ~is_test]))
    if is_leak:
        raise ValueError(f"{test} shares rows with {data}. Test rows must not be trained on.")

    kept = np.flatnonzero(usable & ~is_test)
    if len(kept) < _FEWEST_ROWS:
        raise ValueError(f"{data} has {len(kept)} rows. A comparison needs {_FEWEST_ROWS} or more.")
    rng = np.random.default_rng(settings.seed)
    known = y[:, : len(labels.names)]
    if test is None:
        kept, held = _hold_out(kept, known, rng)
    else:
        held = np.flatnonzero(usable & is_test)
    if not len(held):
        raise ValueError(f"No row of {test} has an image that can be read.")
    train, validation = (Rows(x[rows], known[rows], kind) for rows in _hold_out(kept, known, rng))
    if len(labels.names) == 1:
        _check_positives({"training": train.y, "validation": validation.y, "test": known[held]})
    skipped = np.array(ids, object)[~usable].tolist()
    test_rows = Rows(x[held], y[held], kind)
    return Splits(train, validation, test_rows, labels.names, feature_names, extra_labels, skipped)


def _images_and_test_file(data: Path, settings: Settings) -> tuple[StrPath | None, StrPath | None]:
    """Return what the user gave, or else what a VOC folder brings."""
    images = settings.images
    test = settings.test
    root = find_voc_root(data)
    if root is not None and images is None:
        images = root / "JPEGImages"
    trains_on_test = "test" in (settings.read_options.get("split"), data.stem)
    if root is not None and test is None and not trains_on_test:
        test = labelled_test_list(root)
    return images, test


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
