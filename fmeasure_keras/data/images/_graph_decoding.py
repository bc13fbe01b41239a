"""From a file's bytes to pixels in TensorFlow ops, for a SavedModel, which cannot call Pillow.

It gives the pixels of `_decoding`, or fails: TensorFlow alone would misread some files.
"""

import functools
from typing import Any

import tensorflow as tf

from fmeasure_keras._backend import Tensor
from fmeasure_keras.data.images import _decoding

_JPEG_START = b"\xff\xd8\xff"
_EXIF_MARKER = b"Exif\0\0"
_EXIF_LONG = 4
_GIF_CONTROL = b"\x21\xf9\x04"
_BMP_FILE_HEADER = 14
_BMP_INFO_HEADER = 40
_BMP_BITFIELDS = 3
_BMP_USUAL_MASKS = (0xFF0000, 0xFF00, 0xFF)
_RIFF_HEADER = 12
_RIFF_CHUNK_HEADER = 8
_WEBP_HAS_ANIMATION = 0x02


@functools.cache
def graph_decoder(size: tuple[int, int] | None) -> Any:
    """Return a function from bytes to upright RGB float32 in [0, 255], at this size or its own."""
    decoders = {
        (0, _JPEG_START): _decode_jpeg,
        (0, _decoding.PNG_SIGNATURE): _decode_png,
        (0, b"GIF8"): _decode_gif,
        (0, b"BM"): _decode_bmp,
        (8, b"WEBP"): _decode_webp,
    }

    @tf.function(input_signature=[tf.TensorSpec((), tf.string)], autograph=False)
    def decode(contents: Tensor) -> Tensor:
        matches = tf.stack([_has(contents, start, magic) for start, magic in decoders])
        problem = "It is not JPEG, PNG, BMP, GIF or WebP, the formats that a SavedModel reads"
        contents = _checked(contents, tf.reduce_any(matches), problem)
        branches = [functools.partial(decoder, contents) for decoder in decoders.values()]
        image, exif = tf.switch_case(tf.argmax(matches, output_type="int32"), branches)
        image = _upright(tf.ensure_shape(image, (None, None, 3)), _orientation(exif))
        return _decoding.resized(image, size)

    return decode


# Each of these returns the pixels, and the EXIF block or an empty string.


def _decode_jpeg(contents: Tensor) -> tuple[Tensor, Tensor]:
    contents = _within_limit(contents, tf.io.extract_jpeg_shape(contents, tf.int64)[:2])
    # Pillow's method. The default is off by a few levels.
    image = tf.io.decode_jpeg(contents, channels=3, dct_method="INTEGER_ACCURATE")
    # An image that is appended to this one has its own EXIF.
    own_part = _partition(_from(contents, 1), _JPEG_START)[0]
    has_exif = tf.strings.length(_partition(own_part, _EXIF_MARKER)[1]) > 0
    return image, tf.where(has_exif, _partition(contents, _EXIF_MARKER)[1], "")


def _decode_png(contents: Tensor) -> tuple[Tensor, Tensor]:
    contents = _within_limit(contents, _integers(_bytes_of(contents, 24), [16, 20], 4, False))

    def deep() -> Tensor:
        values = tf.cast(tf.io.decode_png(contents, channels=4, dtype="uint16"), "int32")
        limits = tf.constant([2**depth for depth in _decoding.DEPTHS])
        limit = tf.reduce_min(limits[limits > tf.reduce_max(values[:, :, :3])])
        return tf.cast(values // tf.stack([limit // 256] * 3 + [256]), "uint8")

    is_deep = _bytes_of(contents, _decoding.PNG_BITS + 1)[-1] == _decoding.DEPTHS[-1]
    rgba = tf.cond(is_deep, deep, lambda: tf.io.decode_png(contents, channels=4))
    return _on_a_background(rgba), _partition(contents, b"eXIf")[1]


def _decode_gif(contents: Tensor) -> tuple[Tensor, Tensor]:
    sides = _integers(_bytes_of(contents, 10), [8, 6], 2, True)
    image = tf.io.decode_image(_within_limit(contents, sides), 3, expand_animations=False)
    fills_canvas = tf.reduce_all(tf.shape(image, "int64")[:2] == sides)
    # TensorFlow makes transparent pixels black, which cannot then be told from black ink.
    may_be_transparent = _bytes_of(_partition(contents, _GIF_CONTROL)[1], 1)[0] % 2 == 1
    is_opaque = ~(may_be_transparent & tf.reduce_any(tf.reduce_max(image, axis=2) == 0))
    problem = "A SavedModel reads a GIF only if it is opaque, and its frames fill its canvas"
    return _checked(image, fills_canvas & is_opaque, problem), tf.constant("")


def _decode_bmp(contents: Tensor) -> tuple[Tensor, Tensor]:
    header = _bytes_of(contents, 66)
    info_size, compression = tf.unstack(_integers(header, [14, 30], 4, True))
    bits = _integers(header, 28, 2, True)
    masks_are_usual = tf.reduce_all(_integers(header, [54, 58, 62], 4, True) == _BMP_USUAL_MASKS)
    is_plain = (compression == 0) | ((compression == _BMP_BITFIELDS) & masks_are_usual)
    is_readable = is_plain & (info_size >= _BMP_INFO_HEADER) & _is_any(bits, (8, 24, 32))
    problem = "A SavedModel reads a BMP only if it is uncompressed, with 8, 24 or 32 bits a pixel"
    contents = _checked(contents, is_readable, problem)
    # A negative height means that rows run from the top.
    sides = tf.abs(tf.cast(_integers(header, [18, 22], 4, True), "int32"))
    width, height = tf.unstack(tf.cast(sides, "int64"))
    # Rows are padded to 4 bytes, and TensorFlow refuses anything after the last.
    row_bytes = (width * bits + 31) // 32 * 4
    end = _integers(header, 10, 4, True) + row_bytes * height
    stored = tf.io.decode_bmp(
        tf.strings.substr(_within_limit(contents, sides), tf.zeros_like(end), end)
    )

    def look_up_palette() -> Tensor:
        entries = tf.strings.substr(contents, _BMP_FILE_HEADER + info_size, tf.cast(1024, "int64"))
        blue_green_red = tf.reshape(_bytes_of(entries, 1024), (256, 4))[:, :3]
        palette = tf.cast(blue_green_red[:, ::-1], "uint8")
        return tf.gather(palette, tf.cast(stored[:, :, 0], "int32"))

    return tf.cond(bits == 8, look_up_palette, lambda: stored[:, :, :3]), tf.constant("")


def _decode_webp(contents: Tensor) -> tuple[Tensor, Tensor]:
    header = _bytes_of(contents, 30)
    is_extended = _has(contents, _RIFF_HEADER, b"VP8X")
    # TensorFlow would hold every frame in memory.
    is_animated = is_extended & (tf.bitwise.bitwise_and(header[20], _WEBP_HAS_ANIMATION) > 0)
    contents = _checked(contents, ~is_animated, "A SavedModel reads no animated WebP")
    packed = _integers(header, 21, 4, True)
    lossless_sides = tf.stack([packed, packed // 2**14]) % 2**14 + 1
    lossy_sides = _integers(header, [26, 28], 2, True) % 2**14
    extended_sides = _integers(header, [24, 27], 3, True) + 1
    simple_sides = tf.where(_has(contents, _RIFF_HEADER, b"VP8L"), lossless_sides, lossy_sides)
    contents = _within_limit(contents, tf.where(is_extended, extended_sides, simple_sides))
    return _on_a_background(tf.io.decode_webp(contents)[0]), _webp_exif(contents)


def _on_a_background(image: Tensor) -> Tensor:
    """Take RGB or RGBA."""

    def blend() -> Tensor:
        alpha = tf.cast(image[:, :, 3:], "float32") / 255
        visible = tf.cast(image[:, :, :3], "float32") * alpha
        is_light = tf.reduce_mean(visible) > _decoding.LIGHT * tf.reduce_mean(alpha)
        return tf.cast(tf.round(visible + tf.where(is_light, 0.0, 255.0) * (1 - alpha)), "uint8")

    has_alpha = tf.reduce_max(image[:, :, 3:]) > tf.reduce_min(image[:, :, 3:])
    return tf.cond(has_alpha, blend, lambda: image[:, :, :3])


def _webp_exif(contents: Tensor) -> Tensor:
    def is_another_chunk(rest: Tensor) -> Tensor:
        return (tf.strings.length(rest) > 0) & ~_has(rest, 0, b"EXIF")

    def skip_chunk(rest: Tensor) -> list[Tensor]:
        length = _integers(_bytes_of(rest, _RIFF_CHUNK_HEADER), 4, 4, True)
        return [_from(rest, _RIFF_CHUNK_HEADER + length + length % 2)]

    (chunk,) = tf.while_loop(is_another_chunk, skip_chunk, [_from(contents, _RIFF_HEADER)])
    exif = _from(chunk, _RIFF_CHUNK_HEADER)
    # Some writers keep JPEG's marker.
    return tf.where(_has(exif, 0, _EXIF_MARKER), _from(exif, len(_EXIF_MARKER)), exif)


def _orientation(exif: Tensor) -> Tensor:
    """Return the orientation, 1 to 8, or 0 if there is none."""
    little = _has(exif, 0, b"II*\0")

    def read() -> Tensor:
        data = _bytes_of(exif, 2**16)
        directory = _integers(data, 4, 4, little)
        entries = directory + 2 + 12 * tf.range(_integers(data, directory, 2, little))
        tags = _integers(data, entries, 2, little)
        found = tf.boolean_mask(entries, tags == _decoding.ORIENTATION_TAG)
        entry = found[:1]
        is_long = _integers(data, entry + 2, 2, little) == _EXIF_LONG
        as_long, as_short = (_integers(data, entry + 8, width, little) for width in (4, 2))
        return tf.reduce_sum(tf.where(is_long, as_long, as_short))

    return tf.cond(little | _has(exif, 0, b"MM\0*"), read, lambda: tf.zeros((), "int64"))


def _upright(image: Tensor, orientation: Tensor) -> Tensor:
    def turn() -> Tensor:
        is_transposed = _is_any(orientation, _decoding.TRANSPOSED)
        turned = tf.cond(is_transposed, lambda: tf.transpose(image, (1, 0, 2)), lambda: image)
        flips = [_is_any(orientation, x) for x in (_decoding.UPSIDE_DOWN, _decoding.MIRRORED)]
        return tf.reverse(turned, tf.where(flips)[:, 0])

    return tf.ensure_shape(tf.cond(orientation > 1, turn, lambda: image), (None, None, 3))


def _within_limit(contents: Tensor, sides: Tensor) -> Tensor:
    """Check the size in the header, because a small compressed file can fill memory."""
    pixels = tf.reduce_prod(tf.cast(sides, "float64"))
    return _checked(contents, pixels <= _decoding.MOST_PIXELS, _decoding.TOO_LARGE)


def _checked(value: Tensor, condition: Tensor, problem: str) -> Tensor:
    with tf.control_dependencies([tf.Assert(condition, [f"An image is refused. {problem}."])]):
        return tf.identity(value)


def _is_any(value: Tensor, choices: tuple[int, ...]) -> Tensor:
    return tf.reduce_any(value == tf.constant(choices, "int64"))


def _from(contents: Tensor, start: Tensor) -> Tensor:
    """Return `contents[start:]`."""
    length = tf.cast(tf.strings.length(contents), "int64")
    return tf.strings.substr(contents, tf.minimum(tf.cast(start, "int64"), length), length)


def _has(contents: Tensor, start: int, magic: bytes) -> Tensor:
    return tf.reduce_all(_bytes_of(contents, start + len(magic))[start:] == list(magic))


def _partition(contents: Tensor, marker: bytes) -> Tensor:
    """Return what comes before the first `marker`, and what comes after it or an empty string."""
    parts = tf.raw_ops.StringSplitV2(input=[contents], sep=marker, maxsplit=1).values
    return tf.concat([parts, ["", ""]], axis=0)[:2]


def _bytes_of(contents: Tensor, count: int) -> Tensor:
    return tf.cast(tf.io.decode_raw([contents], "uint8", fixed_length=count)[0], "int64")


def _integers(data: Tensor, starts: Tensor, width: int, little_endian: Tensor) -> Tensor:
    """Read unsigned integers. Beyond the end of `data`, its last byte repeats."""
    places = tf.range(width, dtype="int64")
    positions = tf.minimum(tf.cast(starts, "int64")[..., None] + places, tf.size(data, "int64") - 1)
    powers = 256 ** tf.where(little_endian, places, width - 1 - places)
    return tf.reduce_sum(tf.gather(data, positions) * powers, axis=-1)
