"""Runs the examples in the README, the manual and the docstrings."""

import contextlib
import doctest
import inspect
import re
import runpy
import shlex
import shutil
from fractions import Fraction
from pathlib import Path

import keras
import numpy as np
import pytest
from matplotlib import pyplot

import fmeasure_keras as fk
from fmeasure_keras import cli
from fmeasure_keras.rules import _label_rules

import oracles
from support import (
    ON_TENSORFLOW,
    REPOSITORY,
    comments,
    parameters_of,
    public_callables,
    serve_archive,
    write_arff,
    write_images,
    write_voc,
)

PAGES = {
    path: path.read_text("utf-8")
    for path in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]
}
CONTRIBUTING = REPOSITORY / "docs/contributing.md"
# Its Python and its commands use each other's files.
IN_ORDER = REPOSITORY / "docs/scikit-learn.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def commands_in(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("fmeasure-keras")]


def each_page(has_examples):
    pages = sorted(page for page in PAGES if has_examples(page) and page != IN_ORDER)
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def example_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    with contextlib.chdir(folder):
        write_examples(np.random.default_rng(0))
    return folder


@pytest.fixture
def example_files(example_folder, unoptimised_graphs, tmp_path, monkeypatch):
    monkeypatch.setattr("fmeasure_keras.study.recipes._training._MAX_EPOCHS", 2)
    monkeypatch.setattr("fmeasure_keras.study.recipes._mlp._MAX_EPOCHS", 1)
    shutil.copytree(example_folder, tmp_path, dirs_exist_ok=True)


def write_examples(rng):
    write_images(Path(), rng, side=4)
    keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Conv2D(2, 1)]).save("backbone.keras")
    stack = [keras.Input((4, 4, 3)), keras.layers.Flatten(), keras.layers.Dense(3, "sigmoid")]
    names = {"label_names": ["red", "green", "blue"]}
    fk.with_decoder(keras.Sequential(stack), fk.layers.ThresholdDecoder(), **names).save(
        "tagger.keras"
    )
    Path("sample_submission.csv").write_text("id,tags\n001,red\n000,red blue")
    Path("oof.csv").write_text("churn,p\n" + "".join(f"{i % 2},{i / 40}\n" for i in range(40)))
    rows = [
        f"{row:03},{r:.2f},{g:.2f},{b:.2f}" for row, (r, g, b) in enumerate(rng.random((40, 3)))
    ]
    for name in ("scores", "new-scores", "cnn", "trees", "new-cnn", "new-trees"):
        Path(f"{name}.csv").write_text("\n".join(["id,red,green,blue", *rows]))
    classes = [
        f"{row:03},{name}" for row, name in enumerate(rng.choice(["red", "green", "blue"], 40))
    ]
    Path("classes.csv").write_text("\n".join(["id,label", *classes]))
    comments(rng, 40).to_csv("comments.csv", index=False)
    Path("new-comments.txt").write_text("What a wonderful day!")
    for part in ("train", "test"):
        write_arff(Path(f"scene-{part}.arff"), rng.random((30, 3)), rng.random((30, 2)) < 0.5)


# The LiteRT and ONNX converters warn of their own deprecations.
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.slow
@each_page(lambda page: blocks(page, "python") and page != CONTRIBUTING)
def test_python_examples(page, example_files):
    examples = [x for x in blocks(page, "python") if ON_TENSORFLOW or "litert" not in x]
    if page.name == "README.md":
        # It starts from the reader's own model and rows, and points to these.
        examples.insert(0, blocks(REPOSITORY / "docs/trained-model.md", "python")[0])
    exec(compile("\n".join(examples), page, "exec"), {})


@pytest.mark.slow
@pytest.mark.skipif(not ON_TENSORFLOW, reason="the converter reads TensorFlow")
def test_a_pipeline_becomes_an_onnx_rule():
    variables = {}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", PAGES[IN_ORDER], re.S | re.M):
        if language == "sh":
            assert cli.main(shlex.split(code)[1:]) == 0
        else:
            exec(code, variables)
    assert variables["is_fraud"].sum() > 100


@pytest.mark.slow
@each_page(commands_in)
def test_command_examples(page, example_files):
    for arguments in commands_in(page):
        assert cli.main(arguments) == 0, arguments


@pytest.mark.slow
# tfds has deprecations of its own, and leaves files open.
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
@pytest.mark.parametrize("name", public_callables())
def test_docstring_examples(name, example_files, tmp_path, monkeypatch):
    if name == "data.load_tfds":
        pytest.importorskip("tensorflow_datasets")
        marks = dict.fromkeys(["train", "val", "test"], np.ones((2, 2), int))
        write_voc(tmp_path / "voc", marks)
        serve_archive(monkeypatch, tmp_path / "voc")
    names = {"fk": fk, "keras": keras, "np": np}
    text = inspect.getdoc(public_callables()[name])
    examples = doctest.DocTestParser().get_doctest(text, names, name, None, None)
    report = []
    results = doctest.DocTestRunner().run(examples, out=report.append)
    pyplot.close("all")
    assert results.attempted
    assert not results.failed, "".join(report)


@pytest.mark.parametrize("name", public_callables())
def test_a_docstring_describes_each_argument_in_place(name):
    function = public_callables()[name]
    text = inspect.getdoc(function)
    arguments = {parameter.partition("=")[0] for parameter in parameters_of(function)}
    assert arguments - {"*", "**kwargs"} <= set(re.findall(r"^    (\w+): ", text, re.MULTILINE))
    assert "as for" not in text.lower()


@pytest.mark.slow
def test_the_manuals_new_rule_competes_everywhere(example_files, rng, monkeypatch):
    catalogue = dict(vars(_label_rules), LABEL_RULES={})
    exec(blocks(CONTRIBUTING, "python")[0], catalogue)
    ((key, rule),) = catalogue["LABEL_RULES"].items()
    monkeypatch.setitem(_label_rules.LABEL_RULES, key, rule)

    p = rng.random((100, 3))
    decoder, report = fk.select_decoder(p == p.max(axis=1, keepdims=True), p)
    assert (report.selected, report.rules[key].fbeta, decoder.max_labels) == (key, 1, 1)
    assert key not in fk.select_decoder(p > 0.5, p, average="macro").report.rules
    methods = fk.compare("scene-train.arff", test="scene-test.arff")["methods"]
    assert (methods[key]["description"], methods[key]["mean_labels"]) == (rule.description, 1)


def test_ci_runs_the_readme_test_command():
    command = blocks(REPOSITORY / "README.md", "sh")[0].splitlines()[1].partition("#")[0].strip()
    assert command in (REPOSITORY / ".ci/run").read_text()


def test_the_generated_pages_are_current_and_complete():
    for name, write in runpy.run_path(REPOSITORY / "docs/generate.py")["PAGES"].items():
        assert PAGES[REPOSITORY / "docs" / name] == write(), "Run python docs/generate.py"
    listed = re.findall(r"^\| `([\w.]+)\(", PAGES[REPOSITORY / "docs/api.md"], re.M)
    assert sorted(listed) == sorted(public_callables())


def test_the_worked_example_adds_up():
    def marked(text):
        return [label in text for label in ("beach", "boat", "dog")]

    tables = re.findall(r"^\| If the truth.*?\n\n", PAGES[REPOSITORY / "docs/idea.md"], re.M | re.S)
    assert len(tables) == 2
    for table in tables:
        lines = table.replace("*", "").strip().splitlines()
        header, _, *rows, totals = (line.split("|")[1:-1] for line in lines)
        truths = np.array([marked(row[0]) for row in rows])
        numbers = np.array([[float(Fraction(cell)) for cell in row[1:]] for row in rows])
        chances, scores = numbers[:, 0], numbers[:, 1:].T
        np.testing.assert_allclose([chances.sum(), *chances @ truths], [1, 0.4, 0.4, 0.1])
        for heading, column, total in zip(header[2:], scores, totals[2:], strict=True):
            predicted = np.broadcast_to(marked(heading), truths.shape)
            np.testing.assert_allclose(column, oracles.f_measure(truths, predicted, 1))
            assert chances @ column == pytest.approx(float(total), abs=5e-4)


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", PAGES[REPOSITORY / "README.md"]))
    assert linked == {page.name for page in PAGES} - {"README.md"}


def test_every_flag_is_in_the_manual():
    commands = cli.parser()._subparsers._group_actions[0].choices.values()
    flags = {flag for command in commands for flag in command._option_string_actions}
    assert flags - set(re.findall(r"--[\w-]+", " ".join(PAGES.values()))) == {"-h"}


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", text):
            target = (page.parent / file).resolve() if file else page
            assert target.exists(), (page, file)
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.M)
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in ["", *anchors], (page, anchor)


def test_each_row_of_a_table_has_its_headings_cells():
    for page, text in PAGES.items():
        for table in re.findall(r"(?:^\|.*\n)+", text, re.M):
            widths = {row.replace("\\|", "").count("|") for row in table.splitlines()}
            assert len(widths) == 1, (page, table)
