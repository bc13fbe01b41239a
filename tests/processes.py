"""Scripts that need a process of their own. This file imports neither Keras nor the package."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# TensorFlow takes seconds to import, so a server does that once, and forks for each script.
_CONTEXT = multiprocessing.get_context("spawn" if os.name == "nt" else "forkserver")
_CONTEXT.set_forkserver_preload(["tensorflow"])


def run_python(script, *args, cwd=None):
    """Return what a script prints in a new interpreter."""
    command = [sys.executable, "-c", script, *map(str, args)]
    return _output_of(subprocess.run(command, capture_output=True, text=True, cwd=cwd))


def run_with_tensorflow(script, *args, cwd="."):
    """Return what a script prints in a process that has imported only TensorFlow."""
    return _output_of(forked(script, *args, cwd=cwd))


def forked(script, *args, cwd="."):
    """Run a script in such a process, and return how it ended, as `subprocess.run` does."""
    with tempfile.TemporaryDirectory() as scratch:
        logs = [Path(scratch, name) for name in ("stdout", "stderr")]
        setting = [*map(str, args)], Path(cwd).resolve(), dict(os.environ), logs
        process = _CONTEXT.Process(target=_run, args=(script, *setting))
        process.start()
        process.join()
        printed = (log.read_text("utf-8") for log in logs)
        return subprocess.CompletedProcess(args, process.exitcode, *printed)


def _run(script, args, cwd, environment, logs):
    for stream, log in zip((sys.stdout, sys.stderr), logs, strict=True):
        with log.open("w") as file:
            os.dup2(file.fileno(), stream.fileno())
        stream.reconfigure(encoding="utf-8", write_through=True)
    assert "fmeasure_keras" not in sys.modules
    os.chdir(cwd)
    os.environ.update(environment)
    sys.argv = ["-c", *args]
    exec(script, {"__name__": "__main__"})


def _output_of(ended):
    assert ended.returncode == 0, ended.stderr
    return ended.stdout
