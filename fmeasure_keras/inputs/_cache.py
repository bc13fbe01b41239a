"""Frozen features on disk, keyed by the bytes of each image or text, and by the backbone."""

import hashlib
import json
import os
import sqlite3
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.messages import option

# Well above what a GPU's rounding changes from run to run.
_PROBE_TOLERANCE = 0.01
_IRRELEVANT_KEYS = ("shared_object_id", "trainable", "compile_config")
_KEYS_WITH_LAYER_NAMES = ("name", "keras_history", "input_layers", "output_layers")

# Raise this when decoding, resizing or the tables change, so that old features are never used.
_FORMAT = 3
_TABLES = """
CREATE TABLE IF NOT EXISTS backbones (id INTEGER PRIMARY KEY, probe BLOB);
CREATE TABLE IF NOT EXISTS features (backbone, image BLOB, x BLOB, PRIMARY KEY (backbone, image));
"""


class Fingerprint(NamedTuple):
    """A digest of the weights and config, and the output for fixed inputs.

    A config lacks the code of custom layers, which the output stands for. That cannot be digested,
    because its last bits vary.
    """

    digest: str
    probe: np.ndarray

    def gives(self, probe: np.ndarray) -> bool:
        """Whether this is the backbone's own output, up to rounding."""
        if probe.shape != self.probe.shape:
            return False
        distance = np.linalg.norm(probe - self.probe)
        return bool(distance <= _PROBE_TOLERANCE * np.linalg.norm(self.probe))


def fingerprint_of(backbone: keras.Model, inputs: np.ndarray) -> Fingerprint:
    config = _numbered(_config_of(backbone), {})
    digest = hashlib.sha256(json.dumps([inputs.shape, config], default=repr).encode())
    for weight in backbone.get_weights():
        digest.update(weight.tobytes())
    tensor = keras.ops.convert_to_tensor(inputs, backbone.input.dtype)
    probe = keras.ops.convert_to_numpy(backbone(tensor, training=False))
    return Fingerprint(digest.hexdigest(), probe.astype("float32").ravel())


def _config_of(backbone: keras.Model) -> Any:
    try:
        with warnings.catch_warnings():
            # Keras warns of what could not be loaded again, and this never is.
            warnings.simplefilter("ignore")
            return backbone.get_config()
    except (NotImplementedError, TypeError, ValueError):
        return None


def _numbered(config: Any, numbers: dict[str, int], holds_names: bool = False) -> Any:
    """Number the layers' names, which depend on how many layers the process made before."""
    if isinstance(config, dict):
        if "DTypePolicy" in str(config.get("class_name")):
            # This name is the precision.
            return config["config"]
        return {
            key: _numbered(value, numbers, holds_names or key in _KEYS_WITH_LAYER_NAMES)
            for key, value in config.items()
            if key not in _IRRELEVANT_KEYS
        }
    if isinstance(config, list | tuple):
        return [_numbered(item, numbers, holds_names) for item in config]
    if holds_names and isinstance(config, str):
        return numbers.setdefault(config, len(numbers))
    return config


class FeatureCache:
    """One backbone's features. Each call's are kept whole or not at all."""

    def __init__(self, database: sqlite3.Connection, fingerprint: Fingerprint) -> None:
        self.hits = 0
        self._database = database
        database.executescript(_TABLES)
        self._backbone = self._find_or_add(fingerprint)

    def features_of(
        self, items: Sequence[bytes], compute: Callable[[list[bytes]], np.ndarray]
    ) -> np.ndarray:
        """Return each item's features, and keep those that had to be computed."""
        found = [self._get(item) for item in items]
        new = [item for item, x in zip(items, found, strict=True) if x is None]
        self.hits += len(items) - len(new)
        computed = compute(new) if new else np.empty(0)
        self._put(new, computed)
        fresh = iter(computed)
        return np.stack([next(fresh) if x is None else x for x in found])

    def _get(self, item: bytes) -> np.ndarray | None:
        query = "SELECT x FROM features WHERE backbone = ? AND image = ?"
        row = self._database.execute(query, [self._backbone, _key(item)]).fetchone()
        return row and _from_blob(row[0])

    def _put(self, items: Sequence[bytes], features: np.ndarray) -> None:
        pairs = zip(items, features, strict=True)
        rows = [(self._backbone, _key(item), _to_blob(x)) for item, x in pairs]
        with self._database:
            self._database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", rows)

    def _find_or_add(self, fingerprint: Fingerprint) -> int | None:
        """Tell apart the backbones of one file, which differ in custom code alone."""
        for id_, probe in self._database.execute("SELECT id, probe FROM backbones").fetchall():
            if fingerprint.gives(_from_blob(probe)):
                return id_
        with self._database:
            insert = "INSERT INTO backbones (probe) VALUES (?)"
            return self._database.execute(insert, [_to_blob(fingerprint.probe)]).lastrowid


@contextmanager
def open_cache(folder: StrPath | None, fingerprint: Fingerprint) -> Iterator[FeatureCache]:
    if folder is None:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fmeasure_keras")
    path = Path(folder, f"features-{_FORMAT}-{fingerprint.digest[:32]}.sqlite").expanduser()
    advice = f"Delete it, or choose another {option('cache_dir')}."
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OSError(
            f"The feature cache {path.parent} cannot be made ({error}). {advice}"
        ) from error
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            yield FeatureCache(database, fingerprint)
    except sqlite3.Error as error:
        raise OSError(f"The feature cache {path} cannot be used ({error}). {advice}") from error


def _key(item: bytes) -> bytes:
    return hashlib.sha256(item).digest()


def _to_blob(x: np.ndarray) -> bytes:
    return x.astype("<f4").tobytes()


def _from_blob(blob: bytes) -> np.ndarray:
    return np.frombuffer(blob, "<f4")
