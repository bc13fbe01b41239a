"""Loading a backbone from a `.keras` file or a keras-hub preset."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import keras

from fmeasure_keras._extras import import_extra
from fmeasure_keras._messages import summary_of

_HUGGING_FACE = "hf://"


def check_exists(path: str) -> None:
    if not Path(path).is_file():
        raise FileNotFoundError(f"The backbone file {path} does not exist.")


def load_file(path: str) -> keras.Model:
    check_exists(path)
    return keras.saving.load_model(path, compile=False, safe_mode=True)


@contextmanager
def loading_preset(preset: str, role: str) -> Iterator[Any]:
    """Yield keras-hub, and name the preset in any error."""
    purpose = f"The backbone {preset!r} is not 'vgg16' or an .h5 or .keras file. As a preset, it"
    keras_hub = import_extra("keras_hub", "hub", purpose)
    try:
        # Downloads report on standard output, which is for results.
        with redirect_stdout(sys.stderr):
            yield keras_hub
    except ImportError:
        raise
    # Each model host has its own exceptions.
    except Exception as error:
        raise OSError(
            f"The keras-hub preset {preset!r} could not be loaded as {role} ({summary_of(error)}). "
            "Check its name, or give the path of a downloaded preset or of a .keras model."
        ) from error


def read_config(preset: str, name: str) -> dict[str, Any]:
    """Read one of the JSON files of a Transformers model, which keras-hub converts only in part."""
    path = Path(preset, name)
    if preset.startswith(_HUGGING_FACE):
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download(preset.removeprefix(_HUGGING_FACE), name))
    return json.loads(path.read_text("utf-8"))
