"""Frozen features on disk, keyed by the bytes of each image and by the backbone."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import keras
import numpy as np

from fmeasure_keras._files import StrPath
from fmeasure_keras.data._text import option
from fmeasure_keras.models._image_inputs import image_size_of

# Raise this when decoding or resizing changes, so that old features are never used.
_FORMAT = 1


class FeatureCache:
    """One backbone's features. Each `put` is kept whole or not at all."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("CREATE TABLE IF NOT EXISTS features (image BLOB PRIMARY KEY, x BLOB)")

    def get(self, image: bytes) -> np.ndarray | None:
        query = "SELECT x FROM features WHERE image = ?"
        row = self._database.execute(query, [hashlib.sha256(image).digest()]).fetchone()
        return row and np.frombuffer(row[0], "<f4")

    def put(self, images: Iterable[bytes], features: np.ndarray) -> None:
        keys = (hashlib.sha256(image).digest() for image in images)
        rows = zip(keys, map(np.ndarray.tobytes, features.astype("<f4")), strict=True)
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", rows)


def cache_file(folder: StrPath | None, backbone: keras.Model) -> Path:
    if folder is None:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fmeasure_keras")
    # A config has arbitrary names and lacks custom code, so the output for fixed images stands in.
    shape = (2, *(image_size_of(backbone) or ()), 3)
    probe = np.random.default_rng(0).integers(256, size=shape).astype("float32")
    digest = hashlib.sha256(repr((_FORMAT, shape)).encode())
    for array in (*backbone.weights, backbone(probe, training=False)):
        digest.update(keras.ops.convert_to_numpy(array).tobytes())
    return Path(folder, f"features-{digest.hexdigest()[:32]}.sqlite")


@contextmanager
def open_cache(path: Path) -> Iterator[FeatureCache]:
    advice = f"Delete it, or choose another {option('cache_dir')}."
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OSError(
            f"The feature cache {path.parent} cannot be made ({error}). {advice}"
        ) from error
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            yield FeatureCache(database)
    except sqlite3.Error as error:
        raise OSError(f"The feature cache {path} cannot be used ({error}). {advice}") from error
