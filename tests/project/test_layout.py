"""The package's imports."""

import ast
import graphlib
import importlib
import json
import re
from pathlib import Path

import keras

import fmeasure_keras as fk

from processes import run_python

ROOT = Path(fk.__file__).parent
# From the bottom up, as docs/contributing.md draws them.
LAYOUT = """
_utils _backend _version
ops data
layers losses metrics
models
inputs
export
held_out
rules thresholds
contest
report plots
selection
runs callbacks wrappers
study
commands _old_pickles
cli
"""
TIERS = {name: tier for tier, line in enumerate(LAYOUT.splitlines()) for name in line.split()}
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text("utf-8"))
    )
    for path in ROOT.rglob("*.py")
}
FOLDERS = {
    ".".join(path.parent.relative_to(ROOT.parent).parts) for path in ROOT.rglob("__init__.py")
}


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in MODULES else node.module


def tier(module):
    return len(TIERS) if module == "fmeasure_keras" else TIERS[module.split(".")[1]]


def test_imports_never_point_up_or_run_in_a_circle():
    graph = {name: set(imports(ast.walk(tree))) & set(MODULES) for name, tree in MODULES.items()}
    upward = [(name, other) for name in graph for other in graph[name] if tier(other) > tier(name)]
    assert not upward
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def from_imports(tree):
    """Yield the module and the alias of each name that is imported from within the package."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module in MODULES:
            yield from ((node.module, alias) for alias in node.names)


def test_no_file_imports_anothers_private_names():
    imported = [pair for tree in MODULES.values() for pair in from_imports(tree)]
    names = [f"{module}.{x.name}" for module, x in imported if re.match(r"_[^_]", x.name)]
    assert not {*names} - {*MODULES}


def test_a_folder_offers_only_its_public_names():
    for folder in FOLDERS - {"fmeasure_keras._backend"}:
        offered = {alias.name for _, alias in from_imports(MODULES[folder])}
        public = getattr(importlib.import_module(folder), "__all__", ())
        assert offered - {"_old_pickles"} == set(public), folder


def test_the_manual_draws_this_layout():
    manual = (ROOT.parent / "docs/contributing.md").read_text("utf-8")
    drawing = manual.partition("```text\n")[2].partition("```")[0]
    tiers = [line.split("  ")[0].replace("/", "") for line in drawing.splitlines()]
    assert tiers[::-1] == LAYOUT.strip().splitlines()


def test_heavy_libraries_load_only_when_used():
    # Keras may have loaded a library already, so this records each request for one as well.
    script = """
import builtins, importlib, json, sys
import keras
requests = set()
def recording(load):
    def record(name, *args, **kwargs):
        requests.add((sys._getframe(1).f_globals.get("__name__", ""), name))
        return load(name, *args, **kwargs)
    return record
builtins.__import__ = recording(builtins.__import__)
importlib.import_module = recording(importlib.import_module)
before = set(sys.modules)
import fmeasure_keras.cli
print(json.dumps([list(requests), list(sys.modules.keys() - before)]))
"""
    requests, added = json.loads(run_python(script))
    heavy = {"pandas", "matplotlib", "sklearn", "scipy", "keras_hub", "jax", "tensorflow"}
    heavy |= {"PIL", "openpyxl", "pyarrow", "tensorflow_datasets", "torch"}
    backend = keras.backend.backend()
    assert {
        (importer, library)
        for importer, name in requests
        if "fmeasure_keras" in importer and (library := name.partition(".")[0]) in heavy
    } == {(f"fmeasure_keras._backend._{backend}", backend), ("fmeasure_keras.wrappers", "sklearn")}
    # Keras has loaded both of those, and no other comes in by way of a light library.
    assert not heavy & {*added}


def test_keras_is_used_through_its_public_api():
    nodes = [node for tree in MODULES.values() for node in ast.walk(tree)]
    names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    names |= {node.name for node in nodes if isinstance(node, ast.alias)}
    names |= {node.id for node in nodes if isinstance(node, ast.Name)}
    assert "src" not in {part for name in [*imports(nodes), *names] for part in name.split(".")}
    of_keras = {*dir(keras.Sequential), *dir(keras.Metric), *dir(keras.Loss), "_direction"}
    private = {name for name in names & of_keras if re.match("_[^_]", name)}
    assert private | {name for name in names if name.startswith("_keras_")} == {"_direction"}
