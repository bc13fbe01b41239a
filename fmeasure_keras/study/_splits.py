"""Training, validation and test rows, from files, tensorflow-datasets or composed digits."""

import math
import os
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.matrices import Matrix, dense, is_mostly_zero, is_sparse, stacked
from fmeasure_keras._utils.messages import listing, option, warn
from fmeasure_keras.data._labels import check_one_class, row_numbers
from fmeasure_keras.data._readers import name_of
from fmeasure_keras.data._training_files import TrainingFiles
from fmeasure_keras.data.digits import DIGIT_NAMES, compose_digits
from fmeasure_keras.data.formats._objects import find_voc_root, labelled_test_list
from fmeasure_keras.data.formats._tfds import read_tfds
from fmeasure_keras.data.images._image_files import find_images
from fmeasure_keras.inputs._features import FEATURES
from fmeasure_keras.inputs._images import IMAGES
from fmeasure_keras.inputs._kind import InputKind, Rows
from fmeasure_keras.inputs._text import TEXT
from fmeasure_keras.rules._related_rows import first_copies
from fmeasure_keras.study._memory import check_room_for_features, check_room_for_labels
from fmeasure_keras.study._settings import Settings

_FEWEST_ROWS = 20
_DIGIT_COUNTS = (4000, 1500, 1500)
_TFDS = "tfds:"
_MOST_DENSE_FEATURES = 8192
_MOST_DENSE_ENTRIES = 2**25

_PARTS = 5
_FEWEST_GROUPS = 10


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


def with_rows_for_a_floor(splits: Splits, seed: int) -> Splits:
    """Set training rows aside. The model suits the validation rows too well: they stop training."""
    train = splits.train
    parts = hold_out(np.arange(len(train.y)), train.y, train.groups, np.random.default_rng(seed))
    kept, held = (
        Rows(
            train.x[rows],
            train.y[rows],
            train.kind,
            None if train.groups is None else train.groups[rows],
        )
        for rows in parts
    )
    return replace(splits, train=kept, for_floor=held)


def _digit_splits(settings: Settings) -> Splits:
    if settings.images is not None or settings.test is not None or settings.read_options:
        raise ValueError("--images, --test and reading options need a data file. Give it first.")
    if settings.has_one_class:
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
    for rows in (train, validation, test) if settings.has_one_class else ():
        check_one_class(rows.y, row_numbers(len(rows.y)), data)
    return Splits(train, validation, test, label_names)


def _table_splits(settings: Settings) -> Splits:
    files, images = _read_files(settings)
    names = files.train.names
    check_room_for_labels(len(files.ids), len(names))
    y, extra_labels = files.labels()
    inputs = _inputs_in_tables(files) if images is None else _images_of(files, images, settings)

    kept = np.flatnonzero(inputs.is_usable & ~files.is_test)
    if len(kept) < _FEWEST_ROWS:
        raise ValueError(
            f"{files.train_path} has {len(kept)} rows. A comparison needs {_FEWEST_ROWS} or more."
        )
    rng = np.random.default_rng(settings.seed)
    trained_on = y[:, : len(names)]
    groups, is_copy = files.group_numbers(), None
    if groups is None:
        groups, is_copy = _groups_of_copies(inputs.x, y, kept)
    split = partial(hold_out, y=trained_on, groups=groups, rng=rng, by_class=settings.has_one_class)
    if files.test is None:
        kept, held = split(kept)
    else:
        held = np.flatnonzero(inputs.is_usable & files.is_test)
    if not len(held):
        raise ValueError(f"No row of {files.test_path} has an image that can be read.")

    def part(rows: np.ndarray, y: np.ndarray) -> Rows:
        return Rows(inputs.x[rows], y[rows], inputs.kind, None if groups is None else groups[rows])

    train, validation = (part(rows, trained_on) for rows in split(kept))
    test = part(held, y)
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
        is_copy=is_copy,
    )


def _groups_of_copies(
    x: Matrix, y: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | tuple[None, None]:
    """Return every row's group, and which of the rows to be split are copies."""
    inputs = x if len(rows) == len(y) else x[rows]
    firsts = first_copies(inputs, y[rows], y[rows].any(axis=1))
    if firsts is None:
        return None, None
    groups = np.arange(len(y))
    groups[rows] = rows[firsts]
    return groups, groups[rows] != rows


def _read_files(settings: Settings) -> tuple[TrainingFiles, StrPath | None]:
    """Also return the folder of images, if there is one."""
    options = {**settings.read_options, "has_one_class": settings.has_one_class}
    if settings.images is not None and options.get("text_column") is not None:
        raise ValueError(f"A model reads images or text. Give --images or {option('text_column')}.")
    if options.get("unknown_labels") == "keep":
        raise ValueError(
            f"A comparison needs every label. Set {option('unknown_labels')} to 'absent' or 'drop'."
        )
    has_inputs = settings.images is None
    files = TrainingFiles.read(settings.data, options, has_inputs, settings.verbose)
    images, test = _images_and_test_file(files.train_path, settings)
    if test is not None:
        files = files.with_test(test, options, has_inputs, settings.verbose)
    if not files.train.y.any():
        raise ValueError(f"No row of {files.train_path} has a label, so there is nothing to learn.")
    if settings.has_one_class and len(files.train.names) == 1:
        raise ValueError(f"Every row of {files.train_path} has the same class.")
    if images is None and test is not None and _are_same(settings.data, test):
        raise _leak(files)
    return files, images


class _Inputs(NamedTuple):
    """Those of the training file's rows and then of the test file's."""

    x: Matrix
    kind: InputKind
    names: list[str] | None
    is_usable: np.ndarray


def _images_of(files: TrainingFiles, folder: StrPath, settings: Settings) -> _Inputs:
    # Both files' rows go through together, so that all bad images are listed at once.
    paths, is_usable = find_images(
        Path(folder), files.ids, settings.skip_bad_images, settings.verbose
    )
    if set(paths[is_usable & files.is_test]) & set(paths[is_usable & ~files.is_test]):
        raise _leak(files)
    return _Inputs(paths, IMAGES, None, is_usable)


def _inputs_in_tables(files: TrainingFiles) -> _Inputs:
    is_usable = np.ones(len(files.ids), bool)
    if texts := files.texts():
        inputs = _Inputs(np.array(texts.cells, object), TEXT, [texts.heading], is_usable)
    else:
        parts = files.features()
        stays_sparse = _stays_sparse(parts[0])
        check_room_for_features(parts, stays_sparse)
        x = stacked(parts) if stays_sparse else dense(stacked(parts))
        inputs = _Inputs(x, FEATURES, files.train.feature_names, is_usable)
    if files.test is not None and files.has_ids:
        _warn_of_copies(files.ids, inputs.x, files.is_test)
    return inputs


def _stays_sparse(x: Matrix) -> bool:
    """Dense features can be centred, and every kind of model can read all of them."""
    is_large = x.shape[1] > _MOST_DENSE_FEATURES or math.prod(x.shape) > _MOST_DENSE_ENTRIES
    return is_sparse(x) and is_large and is_mostly_zero(x)


def _leak(files: TrainingFiles) -> ValueError:
    return ValueError(
        f"{files.test_path} shares rows with {files.train_path}. Test rows must not be trained on."
    )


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


def hold_out(
    rows: np.ndarray,
    y: np.ndarray,
    groups: np.ndarray | None,
    rng: np.random.Generator,
    by_class: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to keep and those to hold out, both shuffled."""
    shuffled = rng.permutation(rows)
    if groups is not None:
        is_held = _by_groups(
            _strata(y[shuffled], groups[shuffled], by_class), groups[shuffled], rng
        )
    elif by_class:
        is_held = _every_fifth(y[shuffled].argmax(axis=1))
    elif y.shape[1] == 1:
        is_held = _by_class(y[shuffled, 0])
    else:
        is_held = np.arange(len(rows)) < round(len(rows) / _PARTS)
    return shuffled[~is_held], shuffled[is_held]


def check_positives(parts: dict[str, np.ndarray]) -> None:
    for name, y in parts.items():
        if not y.any():
            raise ValueError(
                f"None of the {len(y):,} {name} rows has the label, so binary F would say nothing. "
                "Add rows that have it."
            )


def _strata(y: np.ndarray, groups: np.ndarray, by_class: bool) -> np.ndarray:
    """Return each row's class if groups have one each, or else whether its group has a label."""
    classes = y.argmax(axis=1)
    if by_class and len(set(zip(groups, classes, strict=True))) == len(set(groups)):
        return classes
    return np.isin(groups, groups[y.any(axis=1)])


def _by_groups(strata: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Hold out about a fifth of each stratum's rows."""
    ids, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    if len(ids) < _FEWEST_GROUPS:
        raise ValueError(
            f"Only {len(ids)} groups are left to train and validate on, and a comparison needs "
            f"{_FEWEST_GROUPS} or more."
        )
    held: list[int] = []
    for stratum in np.unique(strata)[::-1]:
        members = rng.permutation(np.flatnonzero(strata[firsts] == stratum))
        held += members[_about_a_fifth(sizes[members])].tolist()
    # Rules are cross-validated on what is held out, which one group would not allow.
    smallest_first = (group for group in np.argsort(sizes).tolist() if group not in held)
    while len(held) < 2:
        held.append(next(smallest_first))
    return np.isin(groups, ids[held])


def _about_a_fifth(sizes: np.ndarray) -> np.ndarray:
    """Take each group that brings the total nearer to a fifth, and of several at least one."""
    is_taken = np.zeros(len(sizes), bool)
    wanted = sizes.sum() / _PARTS
    for place, size in enumerate(sizes):
        if size < 2 * wanted:
            is_taken[place] = True
            wanted -= size
    if len(sizes) > 1 and not is_taken.any():
        is_taken[sizes.argmin()] = True
    return is_taken


def _every_fifth(classes: np.ndarray) -> np.ndarray:
    """Give each class its share. One with a single row keeps it, to be trained on."""
    order = np.argsort(classes, kind="stable")
    is_held = np.zeros(len(classes), bool)
    is_held[order[_PARTS - 1 :: _PARTS]] = True
    return is_held & (np.bincount(classes)[classes] > 1)


def _by_class(y: np.ndarray) -> np.ndarray:
    """Binary F rests on the positives, so each part gets its share of them."""
    is_held = np.zeros(len(y), bool)
    for value in (0, 1):
        places = np.flatnonzero(y == value)
        is_held[places[: round(len(places) / _PARTS)]] = True
    return is_held
