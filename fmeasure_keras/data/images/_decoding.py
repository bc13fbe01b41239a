"""From a file's bytes to pixels, for training and `predict`."""

import io
import struct
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from fmeasure_keras._backend import Tensor

if TYPE_CHECKING:
    from PIL import Image

MOST_PIXELS = 150_000_000
TOO_LARGE = f"It has more than {MOST_PIXELS:,} pixels"
ORIENTATION_TAG = 0x0112
# For each EXIF orientation, what turns an image upright, in this order.
TRANSPOSED = (5, 6, 7, 8)
UPSIDE_DOWN = (3, 4, 7, 8)
MIRRORED = (2, 3, 6, 7)

# Sensors fill only some of 16 bits. An image is scaled from the fewest of these that hold it.
DEPTHS = (8, 10, 12, 14, 16)
# What is transparent becomes white, or black if the rest is on average lighter than this.
LIGHT = 224

FORMATS = "JPEG, PNG, BMP, GIF, WebP, TIFF, AVIF, JPEG 2000 or PNM"
# Pillow knows more, but hands some of them to other programs.
PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "AVIF", "JPEG2000", "PPM")

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_BITS = 24  # The place of the byte that gives the depth
# A chunk's length, kind and checksum.
_PNG_CHUNK_FRAME = 12
_TIFF_BITS = 258
_TIFF_PHOTOMETRIC = 262
_TIFF_SAMPLE_FORMAT = 339
_TIFF_SIGNED = 2


def decode_pixels(contents: bytes) -> np.ndarray:
    """Return an image's first frame as upright RGB uint8, or raise a `ValueError` that says why."""
    from PIL import Image

    if contents.startswith(PNG_SIGNATURE):
        contents = _without_png_metadata(contents)
    try:
        with Image.open(io.BytesIO(contents), formats=PILLOW_FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise ValueError(TOO_LARGE)
            return _upright(_as_rgb(image, contents), _orientation(image))
    except Image.UnidentifiedImageError as error:
        if contents.startswith((b"II", b"MM")):
            raise ValueError("It is a TIFF of floats or of many bands, or is cut short") from error
        raise ValueError(f"It is not a kind of {FORMATS} that can be read") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ValueError(TOO_LARGE) from error
    except ValueError:
        raise
    # Each of Pillow's formats fails in its own way.
    except Exception as error:
        raise ValueError(f"Decoding stopped: {error}") from error


def resized(image: Tensor, size: tuple[int, int] | None) -> Tensor:
    """Return a TensorFlow image as float32, at this size or its own."""
    import tensorflow as tf

    # This is what `keras.layers.Resizing` does, so a model's own resizing then changes nothing.
    return tf.cast(image, "float32") if size is None else tf.image.resize(image, size)


def _without_png_metadata(contents: bytes) -> bytes:
    """Keep the pixels and EXIF. Pillow refuses a whole file for a large profile or faulty text."""
    kept = [PNG_SIGNATURE]
    start = len(PNG_SIGNATURE)
    while start + _PNG_CHUNK_FRAME <= len(contents):
        length, kind = struct.unpack_from(">I4s", contents, start)
        end = start + _PNG_CHUNK_FRAME + length
        if kind in (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND", b"eXIf"):
            kept.append(contents[start:end])
        start = end
    return b"".join(kept)


def _as_rgb(image: "Image.Image", contents: bytes) -> np.ndarray:
    from PIL import ImageChops

    tiff_tags = getattr(image, "tag_v2", {})
    is_deep = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")
    is_signed = _TIFF_SIGNED in tiff_tags.get(_TIFF_SAMPLE_FORMAT, ())
    if is_signed or (image.mode in ("I", "F") and not is_deep):
        raise ValueError("Its pixels are signed or 32-bit numbers, whose range is not known")
    if is_deep:
        # Pillow would clip these to 255, which turns nearly every pixel white.
        values = np.asarray(image)
        brightest = values.max()
        depth = next(depth for depth in DEPTHS if brightest < 2**depth)
        grey = (values >> (depth - 8)).astype("uint8")
        is_white_zero = tiff_tags.get(_TIFF_PHOTOMETRIC) == 0
        return np.dstack([255 - grey if is_white_zero else grey] * 3)
    if (image.format, image.mode) == ("JPEG", "CMYK") and "adobe" not in image.info:
        # Pillow takes every such file to be inverted, as Adobe's are.
        image = ImageChops.invert(image)
    has_alpha = image.has_transparency_data and image.format != "BMP"
    pixels = np.asarray(image.convert("RGBA" if has_alpha else "RGB"))
    bits = contents[PNG_BITS] if image.format == "PNG" else tiff_tags.get(_TIFF_BITS, (8,))[0]
    # Of 16-bit colour, Pillow gives only the upper 8 bits.
    if bits == DEPTHS[-1] and pixels[:, :, :3].max() < 2 ** (DEPTHS[-2] - 8):
        raise ValueError(
            "It has 16-bit colour, and is too dim to be cut to 8 bits. Stretch it first"
        )
    return _on_a_background(pixels) if has_alpha else pixels


def _on_a_background(rgba: np.ndarray) -> np.ndarray:
    """Black ink on transparency is stored as all black. A constant alpha shows nothing."""
    if np.ptp(rgba[:, :, 3]) == 0:
        return rgba[:, :, :3]
    alpha = rgba[:, :, 3:] / np.float32(255)
    visible = rgba[:, :, :3] * alpha
    background = 0 if visible.mean() > LIGHT * alpha.mean() else 255
    return np.round(visible + background * (1 - alpha)).astype("uint8")


def _orientation(image: "Image.Image") -> int | None:
    from PIL import Image

    # Not `getexif`, which also obeys XMP, as browsers do not. Pillow turns a TIFF by itself.
    exif = Image.Exif()
    with suppress(SyntaxError, ValueError, struct.error):
        exif.load(image.info.get("exif", b""))
    return exif.get(ORIENTATION_TAG)


def _upright(pixels: np.ndarray, orientation: int | None) -> np.ndarray:
    if orientation in TRANSPOSED:
        pixels = pixels.swapaxes(0, 1)
    if orientation in UPSIDE_DOWN:
        pixels = pixels[::-1]
    if orientation in MIRRORED:
        pixels = pixels[:, ::-1]
    return pixels
