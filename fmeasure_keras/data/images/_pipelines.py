"""Streaming images through `tf.data`, and small copies of a few for a report."""

import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import keras
import numpy as np

from fmeasure_keras._backend import Tensor
from fmeasure_keras._utils.arguments import check_integer
from fmeasure_keras._utils.extras import require_tensorflow
from fmeasure_keras._utils.files import StrPath
from fmeasure_keras.data._labels import Labels
from fmeasure_keras.data.images._decoding import decode_pixels, resized
from fmeasure_keras.data.images._image_files import find_images

# Paths `(n,)`, pixels `(n, height, width, 3)`, or a dataset of encoded images in a fixed order.
Images: TypeAlias = Any

_SIDE = 160
# As a share of an image's side.
_MOST_SHIFT = 0.1
# Encoded images wait in the shuffle buffer, where paths would cost nothing.
_SHUFFLED_IMAGES = 1024


def image_dataset(
    labels: Labels,
    images: StrPath,
    *,
    image_size: int = 224,
    batch_size: int = 32,
    shuffle: bool = False,
    skip_bad_images: bool = False,
    verbose: bool = True,
) -> Any:
    """Return a `tf.data.Dataset` of `(images, multi-hot)` batches, read from disk as it runs.

    Images are upright RGB float32 in [0, 255]. Every file is checked first.

    Args:
        labels: The result of `read_labels`. An id is a file's name or its path in `images`, with or
            without the suffix.
        images: The folder that holds the images, at any depth.
        image_size: The side that they are resized to.
        batch_size: The number of rows in a batch.
        shuffle: Whether each pass takes the rows in a new order.
        skip_bad_images: Whether to leave out missing and unreadable images, instead of raising.
        verbose: Whether to show progress on standard error.

    Example:
        >>> labels = fk.data.read_labels("labels.csv")
        >>> batches = fk.data.image_dataset(labels, "images", image_size=64, batch_size=8)
        >>> images, y = next(iter(batches))
        >>> print(images.shape, y.shape)
        (8, 64, 64, 3) (8, 3)
    """
    require_tensorflow("`image_dataset`")
    side = check_integer("image_size", image_size, 1)
    batch_size = check_integer("batch_size", batch_size, 1)
    paths, digests = find_images(Path(images), labels.ids, skip_bad_images, verbose)
    usable = digests != ""
    return image_batches(paths[usable], labels.y[usable], (side, side), batch_size, shuffle=shuffle)


def are_pixels(images: Images) -> bool:
    return isinstance(images, np.ndarray) and images.ndim == 4


def image_batches(
    images: Images,
    y: np.ndarray,
    size: tuple[int, int] | None,
    batch_size: int,
    *,
    shuffle: bool = False,
    multiple_of: int = 1,
) -> Any:
    """Return batches of `(images, y)`, without the last rows beyond a multiple of `multiple_of`."""
    import tensorflow as tf

    are_arrays = isinstance(images, np.ndarray)

    @tf.autograph.experimental.do_not_convert
    def load(image: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        if not are_pixels(images):
            contents = tf.io.read_file(image) if are_arrays else image
            image = tf.numpy_function(decode_pixels, [contents], tf.uint8, stateful=False)
            image = tf.ensure_shape(image, (None, None, 3))
        return resized(image, size), labels

    rows = tf.data.Dataset.zip(_as_dataset(images), tf.data.Dataset.from_tensor_slices(y))
    if shuffle:
        rows = rows.shuffle(len(y) if are_arrays else _SHUFFLED_IMAGES)
    rows = rows.take(len(y) - len(y) % multiple_of)
    return rows.map(load, tf.data.AUTOTUNE).batch(batch_size).prefetch(2)


def encoded(images: Images) -> Any:
    """Return a dataset of the files' bytes."""
    import tensorflow as tf

    if not isinstance(images, np.ndarray):
        return images
    return _as_dataset(images).map(tf.autograph.experimental.do_not_convert(tf.io.read_file))


def _as_dataset(images: Images) -> Any:
    import tensorflow as tf

    if not isinstance(images, np.ndarray):
        return images
    rows = images if are_pixels(images) else [os.fsencode(path) for path in images]
    return tf.data.Dataset.from_tensor_slices(rows)


def thumbnails(images: Images, rows: Sequence[int]) -> list[bytes]:
    """Return these rows' images as JPEG files."""
    if are_pixels(images):
        return [_jpeg(images[row]) for row in rows]
    if isinstance(images, np.ndarray):
        return [_jpeg(decode_pixels(Path(images[row]).read_bytes())) for row in rows]
    wanted = set(rows)
    files = {row: file for row, file in enumerate(images.as_numpy_iterator()) if row in wanted}
    return [_jpeg(decode_pixels(files[row])) for row in rows]


def _jpeg(pixels: np.ndarray) -> bytes:
    from PIL import Image

    image = Image.fromarray(np.clip(pixels, 0, 255).astype("uint8"))
    file = io.BytesIO()
    size = [max(round(side * _SIDE / max(image.size)), 1) for side in image.size]
    image.resize((size[0], size[1])).save(file, "JPEG", quality=85)
    return file.getvalue()


def augmented(batches: Any, may_mirror: bool) -> Any:
    """Shift each image of these batches a little, and perhaps mirror half of them, at random."""
    options: dict[str, Any] = {"data_format": "channels_last", "dtype": "float32"}
    shift = keras.layers.RandomTranslation(
        _MOST_SHIFT, _MOST_SHIFT, "reflect", "nearest", **options
    )
    mirror = keras.layers.RandomFlip("horizontal", **options)
    batches = _with_images(batches, shift)
    return (_with_images(batches, mirror) if may_mirror else batches).prefetch(1)


def mirrored(batches: Any) -> Any:
    return _with_images(batches, lambda images: images[:, :, ::-1])


def _with_images(batches: Any, change: Callable[[Tensor], Tensor]) -> Any:
    import tensorflow as tf

    return batches.map(tf.autograph.experimental.do_not_convert(lambda x, y: (change(x), y)))
