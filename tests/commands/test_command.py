"""The installed command, which answers what it can before it loads Keras."""

import json
import subprocess
import sysconfig
from pathlib import Path

import pytest

import fmeasure_keras as fk

from processes import run_python

pytestmark = pytest.mark.smoke


@pytest.mark.parametrize(
    ("arguments", "status", "answer"),
    [
        ("--help", 0, "usage: fmeasure-keras"),
        ("--version", 0, fk.__version__),
        ("compare --bta 2", 2, "unrecognized arguments"),
        ("compare absent.csv", 1, "error: absent.csv does not exist."),
        ("select . absent.npy", 1, "error: absent.npy does not exist."),
        ("predict absent .", 1, "error: absent does not exist."),
    ],
)
def test_keras_is_not_loaded_for(arguments, status, answer):
    script = """
import contextlib, io, json, sys
from importlib.metadata import entry_points
(command,) = entry_points(name="fmeasure-keras")
with contextlib.redirect_stdout(said := io.StringIO()), contextlib.redirect_stderr(said):
    try:
        status = command.load()()
    except SystemExit as exit:
        status = exit.code
print(json.dumps([status, said.getvalue(), "keras" in sys.modules]))
"""
    found, said, has_keras = json.loads(run_python(script, *arguments.split()))
    assert (found, has_keras) == (status, False)
    assert answer in said


def test_a_backend_that_is_refused_gets_one_line(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "numpy")
    command = Path(sysconfig.get_path("scripts"), "fmeasure-keras")
    ended = subprocess.run([command, "compare"], capture_output=True, text=True)
    assert ended.returncode == 1
    (line,) = ended.stderr.splitlines()
    assert line.startswith("fmeasure-keras: error: fmeasure_keras does not run on Keras' numpy")
