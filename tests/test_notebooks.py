"""Runs every cell of the notebooks."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from support import public_callables

FOLDER = Path(__file__).parents[1] / "notebooks"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_on_public_names_and_shows_pictures(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, 4)
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    assert set(re.findall(r"\bfk\.([\w.]+)", code)) <= set(public_callables())
    assert "from fmeasure_keras" not in code

    monkeypatch.setenv("FMEASURE_OFFLINE", "1")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    shorter = "import fmeasure_keras; fmeasure_keras.study._training._MAX_EPOCHS = 3"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(shorter))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)


def test_one_command_sets_the_repository_everywhere(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "notebooks")
    subprocess.run([sys.executable, folder / "set_repository.py", "file:///a"], check=True)
    (first_cell,) = {nbformat.read(path, 4).cells[0].source for path in folder.glob("*.ipynb")}
    assert 'REPOSITORY = "file:///a"' in first_cell
