"""Runs the examples in the README and the manual."""

import re
import shlex
from pathlib import Path

import keras
import pytest

from fmeasure_keras.cli import main

from support import write_arff, write_images

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


@pytest.fixture
def example_files(rng, tmp_path, monkeypatch):
    monkeypatch.setattr("fmeasure_keras.study._training._MAX_EPOCHS", 2)
    monkeypatch.chdir(tmp_path)
    write_images(tmp_path, rng, side=4)
    keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Conv2D(2, 1)]).save("backbone.keras")
    for part in ("train", "test"):
        write_arff(tmp_path / f"scene-{part}.arff", rng.random((30, 3)), rng.random((30, 2)) < 0.5)


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "python")))
def test_python_examples(page, example_files):
    exec(compile("\n".join(blocks(page, "python")), page, "exec"), {})


@pytest.mark.parametrize("line", blocks("compare.md", "sh")[0].splitlines())
def test_command_examples(line, example_files):
    assert main(shlex.split(line)[1:]) == 0


def test_ci_runs_the_readme_test_command():
    command = blocks("README.md", "sh")[0].splitlines()[1].partition("#")[0].strip()
    assert command in (ROOT / ".ci/run").read_text()
