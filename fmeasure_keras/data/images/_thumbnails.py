"""Small copies of a few images, for a report."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fmeasure_keras.data.images._decoding import decode_pixels
from fmeasure_keras.data.images._pipelines import Images, are_pixels

_SIDE = 160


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
