"""No run, however it ends, harms another run's results, a user's files, or its own model."""

import json
import os
import shutil
import signal
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import keras
import pytest

import fmeasure_keras as fk
from fmeasure_keras._utils import files
from fmeasure_keras.cli import main
from fmeasure_keras.runs import _results
from fmeasure_keras.runs._folder import run_folder
from fmeasure_keras.study import _compare

from processes import forked
from support import STORED, write_arff

STORED_REPORT = STORED / "report.json"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's links, pipes and signals")


def contents_of(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The data, the trained heads and the folder of one real run."""
    folder, trained = tmp_path_factory.mktemp("finished"), []
    x = keras.ops.convert_to_numpy(keras.random.normal((60, 3), seed=0))
    data = write_arff(folder / "toy.arff", x, x[:, :2] > 0)

    def recording(*args, recipe=_compare.RECIPES["paper"]):
        trained.append(recipe(*args))
        return trained[0]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fmeasure_keras.study.recipes._training._MAX_EPOCHS", 2)
        patch.setitem(_compare.RECIPES, "paper", recording)
        fk.compare(data, average="micro", out=folder / "run", verbose=False)
    return data, trained[0], folder / "run"


@pytest.fixture
def compare(finished, monkeypatch):
    """Return the command, which calls `meanwhile` in place of training."""
    data, trained, _ = finished

    def run(*arguments, meanwhile=lambda: None):
        def recipe(*args):
            meanwhile()
            return trained

        monkeypatch.setitem(_compare.RECIPES, "paper", recipe)
        return main(["compare", str(data), "--average=micro", "--quiet", *arguments])

    return run


@pytest.fixture
def earlier_run(finished):
    return Path(shutil.copytree(finished[2], "run"))


def never():
    raise AssertionError("Training has started.")


def fail(*args, **kwargs):
    raise RuntimeError("no such op")


def test_a_users_figures_are_no_earlier_run(compare):
    write("out/figures/mine.png", "mine")
    assert compare("--out", "out") == 0
    assert Path("out/figures/mine.png").read_text() == "mine"
    assert Path("out/figures/methods.png").exists()


def test_only_an_earlier_runs_files_are_replaced(earlier_run, compare):
    mine = ["notes.txt", "figures/mine.png", "saved_model/assets.extra/warmup"]
    for name in mine:
        write(earlier_run / name, "mine")
    assert compare("--out", "run", meanwhile=never) == 1
    assert compare("--out", "run", "--overwrite", "--beta", "2") == 0
    after, report = contents_of("run"), json.loads(Path("run/report.json").read_text())
    assert report["beta"] == 2
    assert after.keys() == {"report.json", *report["files"], *mine}
    assert {after[name] for name in mine} == {b"mine"}


@pytest.mark.parametrize("within_a_run", [False, True])
@pytest.mark.parametrize(
    "name", ["model.keras", "report.json", "figures/methods.png", "saved_model/saved_model.pb"]
)
def test_a_users_file_in_the_way_is_refused_at_once(name, within_a_run, compare, request, capsys):
    if within_a_run:
        request.getfixturevalue("earlier_run")
    write(f"run/{name}", '{"mine": 1}')
    before = contents_of("run")
    assert compare("--out", "run", "--overwrite", meanwhile=never) == 1
    assert "which no run wrote" in capsys.readouterr().err
    assert contents_of("run") == before


def test_files_that_a_report_has_no_digests_for_are_kept(earlier_run, compare, capsys):
    shutil.copy(STORED_REPORT, earlier_run)
    before = contents_of("run")
    assert compare("--out", "run", "--overwrite", meanwhile=never) == 1
    assert "holds 'model.keras'" in capsys.readouterr().err
    assert contents_of("run") == before


@posix
@pytest.mark.parametrize("moves", [1, 3, 4])
def test_ctrl_c_waits_until_files_are_replaced(moves, monkeypatch, request):
    # A shell's background job starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    names = ["model.keras", "report.json"]
    for name in names:
        write(f"old/{name}", "old")
        write(f"new/{name}", "new")
    done = []

    def interrupted(source, target, move=shutil.move):
        done.append(move(source, target))
        if len(done) == moves:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(shutil, "move", interrupted)
    with pytest.raises(KeyboardInterrupt):
        files.move_into(Path("old"), Path("new"), names, replaced=names)
    assert contents_of("old") == dict.fromkeys(names, b"new")


def test_runs_that_start_together_take_their_own_folders():
    with run_folder(None, False) as first, run_folder(None, False) as second:
        assert (first.path.name, second.path.name) == ("fmeasure-run-1", "fmeasure-run-2")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_a_run_whose_folder_was_taken_meanwhile_is_kept(flags, compare, finished, capsys):
    def finish_first():
        shutil.copytree(finished[2], "run", dirs_exist_ok=True)

    assert compare("--out", "run", "--beta", "2", *flags, meanwhile=finish_first) == 1
    assert f"kept in {Path('run/fmeasure-run-1')}" in capsys.readouterr().err
    assert json.loads(Path("run/fmeasure-run-1/report.json").read_text())["beta"] == 2
    assert contents_of(finished[2]).items() <= contents_of("run").items()


def test_a_move_that_meets_another_file_is_undone():
    for name in ("new/a/1", "new/2", "new/3", "out/2", "out/3"):
        write(name, name)
    before = contents_of(".")
    with pytest.raises(FileExistsError):
        files.move_into(Path("out"), Path("new"), ["a/1", "2", "3"], replaced=["2"])
    assert contents_of(".") == before
    assert sorted(path.name for path in Path("out").iterdir()) == ["2", "3"]


@posix
@pytest.mark.parametrize("out", ["file/run", "loop", f"new/{'x' * 300}", "/proc/run", "blocked"])
def test_an_unusable_folder_fails_before_training(out, compare, capsys):
    write("file", "mine")
    write("blocked/figures", "mine")
    Path("loop").symlink_to("loop")
    before = set(Path().rglob("*"))
    assert compare("--out", out, meanwhile=never) == 1
    assert "error: Nothing can be written in" in capsys.readouterr().err
    assert set(Path().rglob("*")) == before


@posix
def test_a_folder_may_be_a_new_link_with_an_odd_name(compare):
    Path("link").symlink_to("runs/β [1]*")
    assert compare("--out", "link") == 0
    assert Path("link").is_symlink()
    assert Path("runs/β [1]*/saved_model/saved_model.pb").exists()


@pytest.mark.parametrize(
    ("owner", "name", "lost"),
    [(_results, "export_saved_model", "saved_model"), (fk.plots, "method_scores", "figures")],
)
def test_a_part_that_fails_leaves_the_model(owner, name, lost, compare, monkeypatch, capsys):
    monkeypatch.setattr(owner, name, fail)
    assert compare() == 1
    assert capsys.readouterr().err.endswith(
        f"fmeasure-keras: error: {lost} could not be written (RuntimeError: no such op). "
        "The rest of this run is kept in fmeasure-run-1.\n"
    )
    written = {path.name for path in Path("fmeasure-run-1").iterdir()}
    assert written == {
        "model.keras",
        "saved_model",
        "figures",
        "report.json",
        "report.html",
        "mistakes.html",
        "test_predictions.csv",
    } - {lost}
    assert keras.saving.load_model("fmeasure-run-1/model.keras").label_names == ["a", "b"]


def test_part_of_a_run_never_replaces_a_whole_one(earlier_run, compare, monkeypatch):
    before = contents_of("run")
    monkeypatch.setattr(_results, "export_saved_model", fail)
    assert compare("--out", "run", "--overwrite") == 1
    assert before.items() <= contents_of("run").items()
    assert Path("run/fmeasure-run-1/model.keras").exists()


@pytest.fixture
def predict(finished):
    data, _, folder = finished
    return lambda *arguments: main(["predict", str(folder), str(data), "--quiet", *arguments])


@posix
@pytest.mark.parametrize("exists", [False, True])
def test_predictions_go_through_a_link(exists, predict):
    Path("link.csv").symlink_to("far/tags.csv")
    if exists:
        write("far/tags.csv", "old")
        Path("far/tags.csv").chmod(0o600)
    assert predict("--out", "link.csv", "--overwrite") == 0
    assert Path("link.csv").is_symlink()
    assert len(Path("far/tags.csv").read_text().splitlines()) == 61
    assert not exists or stat.S_IMODE(Path("far/tags.csv").stat().st_mode) == 0o600


@posix
def test_predictions_go_through_a_pipe(predict):
    os.mkfifo("pipe")
    # Opening without blocking lets the test fail, where it would otherwise hang.
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert predict("--out", "pipe", "--overwrite") == 0
        assert len(reader.readlines()) == 61
    assert Path("pipe").is_fifo()


@posix
def test_the_name_of_standard_output_is_appended_to(predict, monkeypatch):
    write("log", "old\n")
    with Path("log").open("a") as log:
        monkeypatch.setattr(sys, "stdout", log)
        assert predict("--out", f"/dev/fd/{log.fileno()}") == 0
    assert Path("log").read_text().startswith("old\nid,labels")


def test_standard_output_may_be_any_writer(predict, monkeypatch):
    write("tags.csv", "old")
    monkeypatch.setattr(sys, "stdout", SimpleNamespace(write=len, flush=lambda: None))
    assert predict("--out", "tags.csv", "--overwrite") == 0


def test_predictions_never_replace_the_model(earlier_run, finished):
    with pytest.raises(FileExistsError, match="is the model"):
        fk.predict("run", finished[0], out="run/model.keras", overwrite=True)


def test_a_file_that_appears_while_predicting_is_kept():
    with pytest.raises(FileExistsError), files.whole_text(Path("tags.csv"), overwrite=False):
        write("tags.csv", "mine")
    assert contents_of(".") == {"tags.csv": b"mine"}


def test_writing_works_outside_the_main_thread(predict):
    with ThreadPoolExecutor() as pool:
        assert pool.submit(predict, "--out", "tags.csv").result() == 0


@posix
@pytest.mark.parametrize(("command", "name"), [("predict", "SIGTERM"), ("compare", "SIGHUP")])
def test_a_signal_leaves_nothing_behind(command, name, finished):
    data, _, folder = finished
    script = f"""
import signal, sys, keras
from fmeasure_keras.cli import main
signal.signal(signal.{name}, signal.SIG_DFL)
class Finalised:
    # An exception would be lost here.
    def __del__(self):
        signal.raise_signal(signal.{name})
keras.Model.fit = keras.Model.predict_on_batch = lambda *a, **k: Finalised() and print("Survived")
main(sys.argv[1:])
"""
    arguments = [folder, data, "--out", "new/tags.csv"] if command == "predict" else [data]
    ended = forked(script, command, *arguments)
    assert (ended.returncode, ended.stdout) == (-getattr(signal, name), ""), ended.stderr
    assert not list(Path().iterdir())
