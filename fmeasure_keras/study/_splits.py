"""Training, validation and test rows, from files, tensorflow-datasets or composed digits."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.frames import numbers_as_names
from fmeasure_keras._utils.matrices import Matrix, dense, is_mostly_zero, is_sparse, stacked
from fmeasure_keras._utils.messages import listing, option, tell
from fmeasure_keras.data._doubts import one_error
from fmeasure_keras.data._labels import Labels, rows_of
from fmeasure_keras.data._readers import options_of
from fmeasure_keras.data._training_files import TrainingFiles
from fmeasure_keras.data.digits import DIGIT_NAMES, compose_digits
from fmeasure_keras.data.formats._choice import existing
from fmeasure_keras.data.formats._objects import find_voc_root
from fmeasure_keras.data.formats._tfds import read_tfds
from fmeasure_keras.data.images._image_files import find_images
from fmeasure_keras.data.inference._ids import TEST, TRAINING, VALIDATION
from fmeasure_keras.data.tables._features import flag_words
from fmeasure_keras.inputs._features import FEATURES
from fmeasure_keras.inputs._images import IMAGES
from fmeasure_keras.inputs._kind import InputKind, Rows
from fmeasure_keras.inputs._text import TEXT
from fmeasure_keras.study._holding_out import check_positives, hold_out
from fmeasure_keras.study._leaks import find_related
from fmeasure_keras.study._memory import check_room_for_features, check_room_for_labels
from fmeasure_keras.study._settings import Settings

_FEWEST_ROWS = 20
_DIGIT_COUNTS = (4000, 1500, 1500)
_TFDS = "tfds:"
_MOST_DENSE_FEATURES = 8192
_MOST_DENSE_ENTRIES = 2**25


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
    is_copy: np.ndarray | None = None  # For each row of the training file, if many are
    for_floor: Rows | None = None  # Rows that only set a floor's threshold
    notes: Sequence[str] = ()  # On how the rows were split
    flags: dict[str, str] | None = None  # As `flag_words` gives them

    @property
    def unseen_labels(self) -> list[str]:
        """The labels that test rows have and no other row has."""
        seen = self.train.y.any(axis=0) | self.validation.y.any(axis=0)
        unseen = self.test.y.any(axis=0) & ~np.pad(seen, (0, len(self.extra_labels)))
        return np.array(self.label_names + self.extra_labels, object)[unseen].tolist()


def load_splits(settings: Settings) -> Splits:
    if settings.data is None:
        return _digit_splits(settings)
    if isinstance(settings.data, str | os.PathLike) and os.fspath(settings.data).startswith(_TFDS):
        return _tfds_splits(os.fspath(settings.data), settings)
    return _table_splits(settings)


def with_rows_for_a_floor(splits: Splits, seed: int) -> Splits:
    """Set training rows aside. The model suits the validation rows too well: they stop training."""
    train = splits.train
    parts = hold_out(np.arange(len(train.y)), train.y, train.groups, np.random.default_rng(seed))
    kept, held = map(train.take, parts)
    return replace(splits, train=kept, for_floor=held)


def _digit_splits(settings: Settings) -> Splits:
    if settings.images is not None or settings.test is not None or settings.read_options:
        raise ValueError("--images, --test and reading options need a data file. Give it first.")
    if settings.is_multiclass:
        raise ValueError("The composed digits have several labels a row. For classes, give a file.")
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
    for rows in (train, validation, test) if settings.is_multiclass else ():
        rows_of(Labels(numbers_as_names(len(rows.y), 1), label_names, rows.y)).check_one_class()
    return Splits(train, validation, test, label_names)


def _table_splits(settings: Settings) -> Splits:
    images, test = _images_and_test_file(settings)
    files, named_groups, parts = _read_files(settings, test, images is not None)
    names = files.train.names
    check_room_for_labels(len(files.ids), len(names))
    y, extra_labels = files.labels()
    inputs = (
        _inputs_in_tables(files, settings)
        if images is None
        else _images_of(files, images, settings)
    )
    related = find_related(
        files, inputs.x, inputs.contents, y, named_groups, parts, inputs.is_usable
    )

    def rows_in(part: int) -> np.ndarray:
        return np.flatnonzero(related.is_used & (parts == part))

    kept, validated, held = map(rows_in, (TRAINING, VALIDATION, TEST))
    if len(kept) < _FEWEST_ROWS:
        raise ValueError(
            f"{files.train.table.path} has {len(kept)} rows to train on. A comparison needs "
            f"{_FEWEST_ROWS} or more."
        )
    trained_on, groups = y[:, : len(names)], related.groups
    rng = np.random.default_rng(settings.seed)
    split = partial(hold_out, y=trained_on, groups=groups, rng=rng, by_class=settings.is_multiclass)
    if TEST not in parts:
        kept, held = split(kept)
    if not len(held):
        raise ValueError("No test row has an image that can be read.")
    kept, validated = (rng.permutation(kept), validated) if len(validated) else split(kept)
    validated = related.without_copies_of(held, validated)
    kept = related.without_copies_of(np.r_[validated, held], kept)
    left_out = inputs.is_usable.sum() - sum(map(len, (kept, validated, held)))
    note = f"Rows that are copies of held-out ones were left out of training: {left_out:,}."

    train, validation = map(Rows(inputs.x, trained_on, inputs.kind, groups).take, (kept, validated))
    test = Rows(inputs.x, y, inputs.kind, groups).take(held)
    if len(names) == 1:
        check_positives({"training": train.y, "validation": validation.y, "test": test.y})
    ids = np.array(files.ids, object)
    return Splits(
        train,
        validation,
        test,
        list(names),
        inputs.names,
        extra_labels,
        skipped_ids=ids[~inputs.is_usable].tolist(),
        test_ids=ids[held].tolist(),
        is_copy=related.is_copy,
        notes=[*files.notes(), *[note] * bool(left_out)],
        flags=flag_words(files.train.table, files.train.schema.features)
        if inputs.kind is FEATURES
        else None,
    )


def _images_and_test_file(settings: Settings) -> tuple[StrPath | None, Any]:
    """Return what the user gave, or else what a VOC folder brings."""
    data = existing(settings.data) if isinstance(settings.data, str | os.PathLike) else None
    if data is None or (root := find_voc_root(data)) is None:
        return settings.images, settings.test
    test, own = settings.test, root / "ImageSets" / "Main" / "test.txt"
    if (
        test is None
        and own.is_file()
        and "test" not in (settings.read_options.get("split"), data.stem)
    ):
        test = own
    return settings.images or root / "JPEGImages", test


def _read_files(
    settings: Settings, test: Any, has_images: bool
) -> tuple[TrainingFiles, list[str] | None, np.ndarray]:
    """Also return each row's group, and the part that its file puts it in."""
    # The test file may still need an encoding.
    if isinstance(settings.data, Labels) and (
        unused := [*settings.read_options.keys() - {"encoding"}]
    ):
        raise ValueError(
            "This `Labels` object has already been read, so reading options cannot apply. Give "
            f"{listing(unused)} to `read_labels`."
        )
    options = options_of(**settings.read_options, is_multiclass=settings.is_multiclass)
    if has_images and options.text_column is not None:
        raise ValueError(f"A model reads images or text. Give --images or {option('text_column')}.")
    with one_error():
        files = TrainingFiles.read(
            settings.data, test, options, has_images, test is not settings.test
        )
        groups, parts = files.groups(), files.parts()
        if settings.needs_one_f:
            files.train.doubt_two_classes()
    if any(rows.has_unknown.any() for rows in files.each):
        raise ValueError(
            f"A comparison needs every label. Set {option('unknown_labels')} to 'absent' or 'drop'."
        )
    for rows in files.each:
        tell(f"{rows.table.path}: {rows}", settings.verbose)
    path = files.train.table.path
    if not files.train.sizes.any():
        raise ValueError(f"No row of {path} has a label, so there is nothing to learn.")
    if settings.is_multiclass and len(files.train.names) == 1:
        raise ValueError(f"Every row of {path} has the same class.")
    return files, groups, parts


class _Inputs(NamedTuple):
    """Those of the training file's rows and then of the test file's."""

    x: Matrix
    kind: InputKind
    names: list[str] | None
    is_usable: np.ndarray
    contents: np.ndarray | None = None  # A digest of each image


def _images_of(files: TrainingFiles, folder: StrPath, settings: Settings) -> _Inputs:
    # Both files' rows go through together, so that all bad images are listed at once.
    paths, contents = find_images(
        Path(folder), files.ids, settings.skip_bad_images, settings.verbose
    )
    return _Inputs(paths, IMAGES, None, contents != "", contents)


def _inputs_in_tables(files: TrainingFiles, settings: Settings) -> _Inputs:
    is_usable = np.ones(len(files.ids), bool)
    if texts := files.texts():
        heading = files.train.table.headings[files.train.schema.texts[0]]
        return _Inputs(np.array(texts, object), TEXT, [heading], is_usable)
    parts = files.features(settings.allow_new_categories)
    stays_sparse = _stays_sparse(parts[0])
    check_room_for_features(parts, stays_sparse)
    x = stacked(parts) if stays_sparse else dense(stacked(parts))
    return _Inputs(x, FEATURES, files.train.feature_names, is_usable)


def _stays_sparse(x: Matrix) -> bool:
    """Dense features can be centred, and every kind of model can read all of them."""
    is_large = x.shape[1] > _MOST_DENSE_FEATURES or math.prod(x.shape) > _MOST_DENSE_ENTRIES
    return is_sparse(x) and is_large and is_mostly_zero(x)
