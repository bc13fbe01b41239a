"""Runs every cell of the notebooks."""

import json
import re
import shutil
import subprocess
import sys

import nbformat
import pytest
from nbclient import NotebookClient

from support import REPOSITORY, TESTS, public_callables, write_voc

FOLDER = REPOSITORY / "notebooks"


def assert_shows_pictures(notebook, stand_ins, folder, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    shorter = "import fmeasure_keras; fmeasure_keras.study.recipes._training._MAX_EPOCHS = 3"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(shorter + stand_ins))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_on_public_names_and_shows_pictures(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, 4)
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    assert set(re.findall(r"\bfk\.([\w.]+)", code)) <= set(public_callables())
    assert "from fmeasure_keras" not in code

    monkeypatch.setenv("FMEASURE_OFFLINE", "1")
    assert_shows_pictures(notebook, "", tmp_path, monkeypatch)


@pytest.mark.slow
@pytest.mark.colab
def test_the_voc_notebook_runs_through_the_real_builder(rng, tmp_path, monkeypatch):
    pytest.importorskip("tensorflow_datasets")
    sizes = {"train": 30, "val": 10, "test": 5}
    write_voc(tmp_path / "download", {k: rng.integers(-1, 2, (n, 2)) for k, n in sizes.items()})
    monkeypatch.delenv("FMEASURE_OFFLINE", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    # An archive and one convolution stand in for the two downloads.
    stand_ins = """
import pathlib, keras, pytest, support
support.serve_archive(pytest.MonkeyPatch(), pathlib.Path("download").resolve())
stack = [keras.Input((None, None, 3)), keras.layers.Conv2D(8, 8, 8), keras.layers.GlobalMaxPool2D()]
keras.applications.VGG16 = lambda **options: keras.Sequential(stack)
"""
    notebook = nbformat.read(FOLDER / "3_vgg16_on_voc.ipynb", 4)
    assert_shows_pictures(notebook, stand_ins, tmp_path, monkeypatch)
    report = json.loads((tmp_path / "voc/report.json").read_text())
    assert (report["settings"]["data"], report["settings"]["backbone"]) == (
        "tfds:voc/2007",
        "vgg16",
    )
    assert report["settings"]["backbone_weights"] == "Keras' ImageNet weights"
    assert (len(report["data"]["label_names"]), report["data"]["test"]["rows"]) == (20, 5)
    assert all("fine_tuning" in history for history in report["training"].values())
    assert "The chosen method" in notebook.cells[-1].outputs[0].data["text/html"]


def test_the_text_notebook_runs_on_goemotions(real_data, tmp_path, monkeypatch):
    # Keras downloads nothing that is in its cache. The first rows are enough.
    cache = tmp_path / "keras/goemotions"
    cache.mkdir(parents=True)
    files = {"train.tsv": "train.tsv", "test.tsv": "test.tsv", "emotions.txt": "labels.txt"}
    for name, source in files.items():
        lines = (real_data / "text/goemotions" / source).read_bytes().splitlines(keepends=True)
        (cache / name).write_bytes(b"".join(lines[:1000]))
    monkeypatch.setenv("KERAS_HOME", str(cache.parent))
    monkeypatch.delenv("FMEASURE_OFFLINE", raising=False)
    assert_shows_pictures(nbformat.read(FOLDER / "5_text.ipynb", 4), "", tmp_path, monkeypatch)
    data = json.loads((tmp_path / "text/report.json").read_text())["data"]
    assert (data["input"], data["test"]["rows"]) == ("text", 1000)
    assert (len(data["label_names"]), data["label_names"][0]) == (28, "admiration")


def test_one_command_sets_the_repository_everywhere(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "notebooks")
    subprocess.run([sys.executable, folder / "set_repository.py", "file:///a"], check=True)
    (first_cell,) = {nbformat.read(path, 4).cells[0].source for path in folder.glob("*.ipynb")}
    assert 'REPOSITORY = "file:///a"' in first_cell
