"""Keeps TensorFlow's start-up log out of the command's output.

Importing this package loads TensorFlow before `cli` can run, so this has to happen on import. Any
other program that imports the package keeps its own logging, and TF_CPP_MIN_LOG_LEVEL=0 brings
the log back.
"""

import importlib
import os
import sys
from pathlib import Path


def _load_keras_quietly() -> None:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    # Some lines are written before TensorFlow reads that level.
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            importlib.import_module("keras")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


_is_command = Path(next(iter(sys.argv), "")).stem == "fmeasure-keras"
if _is_command and os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "0":
    _load_keras_quietly()
