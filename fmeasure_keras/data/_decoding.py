"""The one graph from a file's bytes to pixels, for training, `predict` and the SavedModel."""

import functools
from typing import Any

from fmeasure_keras._backend import Tensor

MOST_PIXELS = 150_000_000

_EXIF_WITHIN = 2**17
_ORIENTATION_TAG = 0x0112


@functools.cache
def image_decoder(size: tuple[int, int] | None) -> Any:
    """Return a function from bytes to upright RGB float32 in [0, 255], at this size or its own."""
    import tensorflow as tf

    @tf.function(input_signature=[tf.TensorSpec((), tf.string)], autograph=False)
    def decode(contents: Tensor) -> Tensor:
        message = f"The image has more than {MOST_PIXELS:,} pixels."
        with tf.control_dependencies(
            [tf.Assert(_count_pixels(contents) <= MOST_PIXELS, [message])]
        ):
            image = tf.io.decode_image(tf.identity(contents), channels=3, expand_animations=False)
        image = _upright(tf.ensure_shape(image, (None, None, 3)), _orientation(contents))
        # This is what `keras.layers.Resizing` does, so a model's own resizing then changes nothing.
        return tf.cast(image, "float32") if size is None else tf.image.resize(image, size)

    return decode


def _bytes_of(contents: Tensor, count: int) -> Tensor:
    import tensorflow as tf

    return tf.cast(tf.io.decode_raw([contents], "uint8", fixed_length=count)[0], "int64")


def _integers(data: Tensor, starts: Tensor, width: int, little_endian: Tensor) -> Tensor:
    """Read unsigned integers. Beyond the end of `data`, its last byte repeats."""
    import tensorflow as tf

    places = tf.range(width, dtype="int64")
    positions = tf.minimum(tf.cast(starts, "int64")[..., None] + places, tf.size(data, "int64") - 1)
    powers = 256 ** tf.where(little_endian, places, width - 1 - places)
    return tf.reduce_sum(tf.gather(data, positions) * powers, axis=-1)


def _count_pixels(contents: Tensor) -> Tensor:
    """Read the size from the header, because a small compressed file can fill memory."""
    import tensorflow as tf

    start, kind = _bytes_of(contents, 24), tf.strings.substr(contents, 0, 3)
    png, gif = _integers(start, [16, 20], 4, False), _integers(start, [6, 8], 2, True)
    sides = tf.cond(
        tf.equal(kind, b"\xff\xd8\xff"),
        lambda: tf.io.extract_jpeg_shape(contents, tf.int64)[:2],
        lambda: tf.where(
            tf.equal(kind, b"\x89PN"), png, gif * tf.cast(tf.equal(kind, b"GIF"), "int64")
        ),
    )
    return tf.reduce_prod(tf.cast(sides, "float64"))


def _orientation(contents: Tensor) -> Tensor:
    """Return the EXIF orientation, 1 to 8, of a JPEG or PNG file, or 0 if it has none."""
    import tensorflow as tf

    start = tf.strings.substr(contents, 0, _EXIF_WITHIN)
    marker = tf.where(tf.equal(tf.strings.substr(start, 0, 4), b"\x89PNG"), b"eXIf", b"Exif\0\0")
    parts = tf.raw_ops.StringSplitV2(input=[start], sep=marker, maxsplit=1).values
    tiff = tf.concat([parts, ["", ""]], axis=0)[1]
    order = tf.strings.substr(tiff, 0, 4)
    little = tf.equal(order, b"II*\0")

    def read() -> Tensor:
        data = _bytes_of(tiff, 2**16)
        directory = _integers(data, 4, 4, little)
        entries = directory + 2 + 12 * tf.range(_integers(data, directory, 2, little))
        found = tf.boolean_mask(entries, _integers(data, entries, 2, little) == _ORIENTATION_TAG)
        return tf.reduce_sum(_integers(data, found[:1] + 8, 2, little))

    return tf.cond(little | tf.equal(order, b"MM\0*"), read, lambda: tf.zeros((), "int64"))


def _upright(image: Tensor, orientation: Tensor) -> Tensor:
    import tensorflow as tf

    def is_any(*values: int) -> Tensor:
        return tf.reduce_any(tf.equal(orientation, tf.constant(values, "int64")))

    def turn() -> Tensor:
        turned = tf.cond(is_any(5, 6, 7, 8), lambda: tf.transpose(image, (1, 0, 2)), lambda: image)
        return tf.reverse(turned, tf.where([is_any(3, 4, 7, 8), is_any(2, 3, 6, 7)])[:, 0])

    return tf.ensure_shape(tf.cond(orientation > 1, turn, lambda: image), (None, None, 3))
