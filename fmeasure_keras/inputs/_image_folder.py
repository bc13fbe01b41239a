"""Reading a folder of images for `predict`."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np

from fmeasure_keras._extras import require_tensorflow
from fmeasure_keras._messages import warn
from fmeasure_keras._progress import stage
from fmeasure_keras.data.images import (
    FORMATS,
    describe_other_files,
    describe_unreadable,
    find_unreadable,
    image_batches,
    report_bad,
    walk_images,
)
from fmeasure_keras.inputs._kind import BATCH_SIZE, Source, Stream
from fmeasure_keras.models import image_size_of, in_channels_of

_CHUNK = 2048


def read_image_folder(predictor: keras.Model, source: Source) -> Stream:
    """Check every file at once, and then stream those that can be read."""
    require_tensorflow("Tagging a folder of images")
    unreadable, total = _check_images(source.path, source.skip_bad_images, source.verbose)
    return Stream(_image_batches(predictor, source.path, unreadable), total)


def _chunks(source: Path) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield some ids, which are paths within the folder, and their files."""
    folder = source if source.is_dir() else source.parent
    names = walk_images(source) if source.is_dir() else iter([source.name])
    while ids := list(itertools.islice(names, _CHUNK)):
        yield ids, np.array([str(folder / id_) for id_ in ids])


def _check_images(source: Path, skip_bad: bool, verbose: bool) -> tuple[set[str], int]:
    """Return the files that cannot be read, and the number that can."""
    unreadable: dict[str, str] = {}
    total = 0
    with stage("Checking the images", verbose) as reporter:
        for _, paths in _chunks(source):
            unreadable |= find_unreadable(paths)
            total += len(paths)
            reporter.show(total, None)
    faults = describe_unreadable(unreadable)
    others = describe_other_files(source) if source.is_dir() else ""
    if len(unreadable) == total:
        problem = f"This model takes images, and {source} holds no {FORMATS} file that can be read."
        raise ValueError(" ".join([problem, *faults, others]).strip())
    report_bad(faults, skip_bad)
    if others:
        warn(others)
    return set(unreadable), total - len(unreadable)


def _image_batches(
    predictor: keras.Model, source: Path, bad: set[str]
) -> Iterator[tuple[list[str], np.ndarray]]:
    size = image_size_of(predictor)
    for ids, paths in _chunks(source):
        rows = np.flatnonzero([path not in bad for path in paths])
        if not len(rows):
            continue
        # Images that keep their own sizes cannot share a batch.
        batches = image_batches(paths[rows], rows, size, BATCH_SIZE if size else 1)
        for images, indices in batches.as_numpy_iterator():
            yield [ids[index] for index in indices], in_channels_of(predictor, images)
