"""Training, validation and test rows, from files, tensorflow-datasets or composed digits."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from fmeasure_keras._files import StrPath
from fmeasure_keras._matrices import Matrix, dense
from fmeasure_keras._messages import listing, option, warn
from fmeasure_keras.data import Labels, check_hand_made, name_of, read_like
from fmeasure_keras.data.formats import find_voc_root, labelled_test_list, read_tfds
from fmeasure_keras.data.images import find_images
from fmeasure_keras.data.synthetic import DIGIT_NAMES, compose_digits
from fmeasure_keras.inputs import IMAGES, Rows
from fmeasure_keras.study._holding_out import check_positives, hold_out
from fmeasure_keras.study._memory import check_room_for_labels
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study._table_inputs import inputs_of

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
    test_ids: list[str] | None = None  # None where the source has no ids

    @property
    def unseen_labels(self) -> list[str]:
        """The labels that test rows have and no other row has."""
        seen = self.train.y.any(axis=0) | self.validation.y.any(axis=0)
        unseen = self.test.y.any(axis=0) & ~np.pad(seen, (0, len(self.extra_labels)))
        return np.array(self.label_names + self.extra_labels, object)[unseen].tolist()


def load_splits(settings: Settings) -> Splits:
    if settings.data is None:
        return _digit_splits(settings)
    if str(name_of(settings.data)).startswith(_TFDS):
        return _tfds_splits(os.fspath(settings.data), settings)
    return _table_splits(settings)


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


def _table_splits(settings: Settings) -> Splits:
    options = dict(settings.read_options)
    if settings.images is not None and options.get("text_column") is not None:
        raise ValueError(f"A model reads images or text. Give --images or {option('text_column')}.")
    if options.get("unknown_labels") == "keep":
        raise ValueError(
            f"A comparison needs every label. Set {option('unknown_labels')} to 'absent' or 'drop'."
        )
    data = name_of(settings.data)
    labels = _read(settings.data, None, options, settings)
    images, test_source = _images_and_test_file(data, settings)
    test = None
    test_labels = None
    if test_source is not None:
        options.pop("split", None)
        test = name_of(test_source)
        test_labels = _read(test_source, labels, options, settings)
    if not labels.y.any():
        raise ValueError(f"No row of {data} has a label, so there is nothing to learn.")

    # Both files' rows go through together, so that all bad images are listed at once.
    ids = labels.ids + (test_labels.ids if test_labels else [])
    is_test = np.arange(len(ids)) >= len(labels.ids)
    check_room_for_labels(len(ids), len(labels.names))
    y, extra_labels = _stack_labels(labels, test_labels, test)
    if extra_labels and len(labels.names) == 1:
        raise ValueError(f"{data} has one label, and {test} has more: {listing(extra_labels)}.")
    if images is None:
        x, kind, feature_names = inputs_of(labels, test_labels, data, test)
        usable = np.ones(len(ids), bool)
        is_leak = test is not None and _are_same(settings.data, test_source)
    else:
        kind = IMAGES
        feature_names = None
        x, usable = find_images(Path(images), ids, settings.skip_bad_images, settings.verbose)
        is_leak = bool(set(x[usable & is_test]) & set(x[usable & ~is_test]))
    if is_leak:
        raise ValueError(f"{test} shares rows with {data}. Test rows must not be trained on.")

    if test_labels is not None and images is None and labels._reading.has_ids:
        _warn_of_copies(ids, x, is_test)

    kept = np.flatnonzero(usable & ~is_test)
    if len(kept) < _FEWEST_ROWS:
        raise ValueError(f"{data} has {len(kept)} rows. A comparison needs {_FEWEST_ROWS} or more.")
    rng = np.random.default_rng(settings.seed)
    known = y[:, : len(labels.names)]
    groups = _numbered_groups(labels, test_labels)
    if test is None:
        kept, held = hold_out(kept, known, groups, rng)
    else:
        held = np.flatnonzero(usable & is_test)
    if not len(held):
        raise ValueError(f"No row of {test} has an image that can be read.")

    def part(rows: np.ndarray, y: np.ndarray) -> Rows:
        return Rows(x[rows], y[rows], kind, None if groups is None else groups[rows])

    train, validation = (part(rows, known) for rows in hold_out(kept, known, groups, rng))
    if len(labels.names) == 1:
        check_positives({"training": train.y, "validation": validation.y, "test": known[held]})
    return Splits(
        train,
        validation,
        part(held, y),
        list(labels.names),
        feature_names,
        extra_labels,
        skipped_ids=np.array(ids, object)[~usable].tolist(),
        test_ids=[ids[row] for row in held],
    )


def _read(source: Any, like: Labels | None, options: dict[str, Any], settings: Settings) -> Labels:
    if not isinstance(source, Labels):
        reading = like._reading if like else None
        has_inputs = settings.images is None
        return read_like(
            reading, source, **options, has_inputs=has_inputs, verbose=settings.verbose
        )
    if options and like is None:
        raise ValueError(
            f"`Labels` are read already. Give {listing(list(options))} to `read_labels`."
        )
    check_hand_made(source)
    return replace(source, ids=list(map(str, source.ids)), y=np.asarray(source.y, "int32"))


def _warn_of_copies(ids: list[str], x: Matrix, is_test: np.ndarray) -> None:
    trained_on = {ids[row]: row for row in np.flatnonzero(~is_test).tolist()}
    pairs = ((row, trained_on.get(ids[row])) for row in np.flatnonzero(is_test).tolist())

    def content(row: int) -> str:
        return repr(dense(x[[row]]).tolist())

    copies = [ids[a] for a, b in pairs if b is not None and content(a) == content(b)]
    if copies:
        warn(f"Test rows have the ids and features of training rows: {listing(copies)}.")


def _are_same(data: Any, test: Any) -> bool:
    are_files = all(isinstance(source, str | os.PathLike) for source in (data, test))
    return Path(data).samefile(test) if are_files else data is test


def _images_and_test_file(data: Path, settings: Settings) -> tuple[StrPath | None, Any]:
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


def _numbered_groups(labels: Labels, test_labels: Labels | None) -> np.ndarray | None:
    if (groups := labels._reading.groups) is None:
        return None
    test_groups = test_labels._reading.groups if test_labels else []
    if test_groups is None:
        raise ValueError("The training rows have groups, so read the test rows with theirs too.")
    if shared := sorted(set(groups) & set(test_groups)):
        raise ValueError(
            f"The training and test rows share groups: {listing(shared)}. Keep each on one side."
        )
    return np.unique([*groups, *test_groups], return_inverse=True)[1]
