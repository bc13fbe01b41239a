"""Finding image files, and streaming them through `tf.data`."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fmeasure_keras._backend import Tensor
from fmeasure_keras.data._text import listing

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif")


def find_images(folder: Path, ids: Sequence[str]) -> np.ndarray:
    """Return each id's file. An id is a file name or a path in `folder`, with or without suffix."""
    if not folder.is_dir():
        raise NotADirectoryError(f"The image folder {folder} does not exist, or is not a folder.")
    by_path, by_name = defaultdict(list), defaultdict(list)
    for parent, subfolders, files in os.walk(folder, followlinks=True):
        # Hidden folders, such as Jupyter's checkpoints, hold copies.
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        for path in (Path(parent, name) for name in files if name.lower().endswith(_SUFFIXES)):
            relative = path.relative_to(folder)
            for key in (relative, relative.with_suffix("")):
                by_path[key.as_posix()].append(str(path))
                by_name[key.name].append(str(path))

    matches = {id_: by_path.get(id_.replace("\\", "/")) or by_name.get(id_, []) for id_ in ids}
    if missing := [id_ for id_, paths in matches.items() if not paths]:
        raise FileNotFoundError(
            f"{folder} has no JPEG, PNG, BMP or GIF file for these ids: {listing(missing)}."
        )
    for id_, paths in matches.items():
        if len(paths) > 1:
            raise ValueError(
                f"The id {id_!r} matches several images: {listing(sorted(paths))}. "
                "Use paths within the image folder as ids."
            )
    return np.array([matches[id_][0] for id_ in ids])


def image_batches(
    images: np.ndarray, y: np.ndarray, size: tuple[int, int], batch_size: int, *, shuffle: bool
) -> Any:
    """Return a dataset of `(images, y)` batches, from paths `(n,)` or pixels `(n, h, w, 3)`."""
    import tensorflow as tf

    def load(image: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        # This is the resizing that a backbone does itself, so doing it first changes nothing.
        return tf.image.resize(_decode(image) if images.ndim == 1 else image, size), labels

    dataset = tf.data.Dataset.from_tensor_slices((images, y))
    if shuffle:
        dataset = dataset.shuffle(len(images))
    load = tf.autograph.experimental.do_not_convert(load)
    return dataset.map(load, num_parallel_calls=tf.data.AUTOTUNE).batch(batch_size).prefetch(2)


def check_readable(paths: Sequence[str]) -> None:
    """Raise an error that names the files that cannot be decoded, if there are any."""
    import tensorflow as tf

    unreadable = []
    for path in paths:
        try:
            _decode(path)
        except tf.errors.OpError:
            unreadable.append(path)
    if unreadable:
        raise ValueError(f"These images cannot be read: {listing(unreadable)}.")


def _decode(path: Tensor) -> Tensor:
    import tensorflow as tf

    return tf.io.decode_image(tf.io.read_file(path), channels=3, expand_animations=False)
