"""What identifies a backbone, in any process and on any device."""

import hashlib
import json
import warnings
from typing import Any, NamedTuple

import keras
import numpy as np

# Well above what a GPU's rounding changes from run to run.
_PROBE_TOLERANCE = 0.01
_IRRELEVANT_KEYS = ("shared_object_id", "trainable", "compile_config")
_KEYS_WITH_LAYER_NAMES = ("name", "keras_history", "input_layers", "output_layers")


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
