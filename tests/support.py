"""Inputs and ways of running that several test files share."""

import functools
import html
import inspect
import io
import re
import shutil
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fmeasure_keras as fk
from fmeasure_keras.contest._request import Request
from fmeasure_keras.data._doubts import one_error
from fmeasure_keras.data._readers import options_of
from fmeasure_keras.data.formats._choice import read_table
from fmeasure_keras.data.outputs._scores import read_scored_labels
from fmeasure_keras.inputs._recognition import rows_of
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study.recipes._training import Trainer

from processes import run_with_tensorflow

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
ON_TORCH = keras.backend.backend() == "torch"
needs_graphs = pytest.mark.skipif(ON_TORCH, reason="PyTorch runs eagerly, where bad values raise")
each_recipe = pytest.mark.parametrize(
    "recipe", ["paper", pytest.param("tuned", marks=pytest.mark.slow)]
)
# Only TensorFlow has graphs both with XLA and without it.
XLA_CHOICES = [False, True] if ON_TENSORFLOW else [True]
TESTS = Path(__file__).parent
STORED = TESTS / "stored"
REPOSITORY = TESTS.parent
RESNET = "hf://timm/resnet18.a1_in1k"
GRADIENT = np.dstack([*np.mgrid[0:240:10, 0:240:6], np.full((24, 40), 90)]).astype("uint8")


def to_numpy(structure):
    return keras.tree.map_structure(keras.ops.convert_to_numpy, structure)


def _as_array(x):
    return to_numpy(x) if keras.ops.is_tensor(x) else np.asarray(x)


def assert_close(first, second):
    keras.tree.map_structure(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6, equal_nan=False),
        *(keras.tree.map_structure(_as_array, x) for x in (first, second)),
    )


def public_callables():
    """Return every public function and class, by its name within the package."""
    found = {}
    for name in fk.__all__:
        member = getattr(fk, name)
        if inspect.ismodule(member):
            found |= {f"{name}.{inner}": getattr(member, inner) for inner in member.__all__}
        elif callable(member):
            found[name] = member
    return found


_graph_calls = []


def _counting_calls(graph, _):
    return lambda *args: _graph_calls.append(graph) or graph(*args)


def _compiled_by_torch(function):
    import torch

    traced = torch.compile(function, backend=_counting_calls, dynamic=False)

    def run(*args):
        _graph_calls.clear()
        # Past its limit of compilations, PyTorch would run a function eagerly.
        with torch.compiler.config.patch(recompile_limit=1000, accumulated_recompile_limit=10**5):
            outputs = traced(*map(keras.ops.convert_to_tensor, args))
        assert _graph_calls
        return to_numpy(outputs)

    return run


def compiled(function, xla=False):
    """Return `function` as a graph, traced once. On TensorFlow it has a dynamic batch size."""
    if ON_TORCH:
        return _compiled_by_torch(function)
    if not ON_TENSORFLOW:
        import jax

        jitted = jax.jit(function)
        return lambda *args: to_numpy(jitted(*args))
    import tensorflow as tf

    @functools.cache
    def graph(*signature):
        return tf.function(function, input_signature=signature, jit_compile=xla)

    def run(*args):
        signature = [tf.TensorSpec((None, *x.shape[1:]), x.dtype) for x in args]
        return to_numpy(graph(*signature)(*args))

    return run


def serve_without_the_package(saved_model, x, scratch):
    """Return a SavedModel's outputs and label names, from a process with TensorFlow alone."""
    np.save(scratch / "x.npy", x)
    script = """
import sys, numpy as np, tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
outputs = model.signatures["serving_default"](tf.constant(np.load(sys.argv[2]), "float32"))
names = [name.decode() for name in model.signatures["label_names"]()["label_names"].numpy()]
assert "fmeasure_keras" not in sys.modules
np.savez(sys.argv[3], label_names=names, **outputs)
"""
    run_with_tensorflow(script, saved_model, scratch / "x.npy", scratch / "served.npz")
    with np.load(scratch / "served.npz") as served:
        return dict(served)


def page_text(page):
    """Return the words of a page's body."""
    body = re.sub(
        r"</?(bdi|span|small|b|i)\b[^>]*>", "", re.search("<main>.*</main>", page, re.S)[0]
    )
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


def head_output(rng, n, m, largest):
    logits = rng.normal(0, 2, (n, m + 1, largest + 1))
    logits[:, :-1, 0] += 2
    return (np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)).astype("float32")


def softmax_outputs(rng, n, k=4, sharpness=1.0):
    """Return the classes of rows, of which the later are rare, and a model's probabilities."""
    logits = rng.normal(0, 1.5, (n, k)) - np.linspace(0, 3, k)
    classes = (logits + rng.gumbel(size=(n, k))).argmax(axis=1)
    odds = np.exp(sharpness * (logits - logits.max(axis=1, keepdims=True)))
    return classes, (odds / odds.sum(axis=1, keepdims=True)).astype("float32")


def segmentations(rng, n, shape=(16, 20), k=3, sharpness=1.0):
    """Return class maps in which each class but 0 is a box or absent, and a model's softmax."""
    classes = np.zeros((n, *shape), "uint8")
    for image, number in np.argwhere(rng.random((n, k - 1)) < 0.5):
        top, left = rng.integers(0, np.multiply(shape, 0.7))
        height, width = rng.integers(np.multiply(shape, 0.15), np.multiply(shape, 0.35))
        classes[image, top : top + height, left : left + width] = number + 1
    logits = 3 * np.eye(k)[classes] + rng.normal(0, 0.8, (n, *shape, k))
    logits += rng.normal(0, 0.6, (n, 1, 1, k)) + 2.5 * np.eye(k)[0]
    odds = np.exp(sharpness * (logits - logits.max(axis=-1, keepdims=True)))
    return classes, (odds / odds.sum(axis=-1, keepdims=True)).astype("float32")


def encode(mode, format, **options):
    file = io.BytesIO()
    Image.fromarray(GRADIENT).convert(mode).save(file, format, **options)
    return file.getvalue()


def write_images(folder, rng, count=40, side=32):
    """Write PNG files whose labels say which colour channels are bright, and their table."""
    y = rng.random((count, 3)) < 0.5
    pixels = (160 * y[:, None, None] + rng.integers(0, 90, (count, side, side, 3))).astype("uint8")
    lines = ["id,red,green,blue"]
    for index, image in enumerate(pixels):
        path = folder / "images" / f"part{index % 2}" / f"{index:03}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        keras.utils.save_img(path, image, scale=False)
        lines.append(",".join([path.stem, *map(str, y[index].astype(int))]))
    (folder / "labels.csv").write_text("\n".join(lines))
    return pixels, y


def comments(rng, count=300):
    """Return a table of texts, most of which have a word for each of their labels."""
    filler = ["the", "café", "was", "<script>", "open,", "today", '"so"', "and\nthen", "we", "left"]
    y = rng.random((count, 2)) < 0.4
    cues = np.array(["wonderful", "furious"])
    shown = y & (rng.random(y.shape) < 0.9)
    texts = [" ".join(rng.permutation([*rng.choice(filler, 5), *cues[row]])) + "." for row in shown]
    ids = [f"c{row}" for row in range(count)]
    return pd.DataFrame({"id": ids, "comment": texts, "praise": y[:, 0], "anger": y[:, 1]})


def downloaded(preset):
    """Return the preset, or skip the test if Hugging Face cannot be reached."""
    huggingface_hub = pytest.importorskip("huggingface_hub")
    try:
        huggingface_hub.hf_hub_download(preset.removeprefix("hf://"), "model.safetensors")
    except OSError:
        pytest.skip("Hugging Face cannot be reached")
    return preset


def read_content(content, name="labels.csv", **options):
    """Write text or bytes in the current folder, and read them as labels."""
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return fk.data.read_labels(name, **options)


def needed(encoding):
    """Return the option that a file in this encoding needs."""
    return None if encoding.startswith("utf") else encoding


def read_scores(labels, scores, score_columns=(), from_logits=False, trust_scores=False, **options):
    """Read two files as `select` does."""
    with one_error():
        options, arguments = options_of(**options), (score_columns, from_logits, trust_scores)
        return read_scored_labels(read_table(labels, options), scores, options, *arguments)


def write_arff(path, x, y, order=range(5)):
    header = [f"@attribute f{i} numeric" for i in range(3)] + [
        f"@attribute {name} {{0,1}}" for name in "ab"
    ]
    rows = [[*features, *labels] for features, labels in zip(x, y.astype(int), strict=True)]
    lines = [header[i] for i in order] + ["@data"]
    path.write_text("\n".join(lines + [",".join(str(row[i]) for i in order) for row in rows]))
    path.with_name("toy.xml").write_text('<labels><label name="b"/><label name="a"/></labels>')
    return path


def write_voc(folder, splits, class_lists=True, year=2007):
    """Write a VOC folder from each split's marks for cat and dog: 1, -1, or 0 for difficult."""
    root = folder / "VOCdevkit" / f"VOC{year}"
    for name in ("ImageSets/Main", "Annotations", "JPEGImages"):
        (root / name).mkdir(parents=True, exist_ok=True)
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>3</xmax><ymax>3</ymax></bndbox>"
    for split, marks in splits.items():
        ids = [f"{split}{row:03}" for row in range(len(marks))]
        (root / f"ImageSets/Main/{split}.txt").write_text("\n".join(ids))
        for name, column in zip(["cat", "dog"], marks.T, strict=True) if class_lists else ():
            lines = (f"{id_} {mark:2}\r\n" for id_, mark in zip(ids, column, strict=True))
            (root / f"ImageSets/Main/{name}_{split}.txt").write_text("".join(lines))
        for id_, row in zip(ids, marks, strict=True):
            objects = "".join(
                f"<object><name>{name}</name><pose>Left</pose><truncated>0</truncated>{box}"
                f"<difficult>{1 - mark}</difficult><part><name>head</name></part></object>"
                for name, mark in zip(["cat", "dog"], row, strict=True)
                if mark >= 0
            )
            size = "<size><width>8</width><height>6</height></size>"
            (root / f"Annotations/{id_}.xml").write_text(
                f"<annotation>{size}{objects}</annotation>"
            )
            colour = (*(200 * (row > 0)).tolist(), 0)
            # Equal images would count as copies.
            noise = np.random.default_rng([*id_.encode()]).integers(50, size=(6, 8, 3))
            Image.fromarray((colour + noise).astype("uint8")).save(root / f"JPEGImages/{id_}.jpg")
    return root


def serve_archive(monkeypatch, folder):
    """Keep tfds off the network: every URL is an archive of `folder`, and its data go beside it."""
    import tensorflow_datasets as tfds

    archive = shutil.make_archive(folder.with_name("archive"), "tar", folder)

    def extract(manager, urls):
        return manager.extract(dict.fromkeys(urls, archive))

    monkeypatch.setattr(tfds.download.DownloadManager, "download_and_extract", extract)
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setenv("TFDS_DATA_DIR", str(folder.with_name("tfds")))
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(folder.with_name("tfds")))


def parameters_of(function):
    """Return the text of each public parameter, with "*" before those that are keyword-only."""
    if inspect.isclass(function) and issubclass(function, keras.Layer):
        # Python 3.11.2 would give the signature of Keras' `__new__`.
        function = functools.partial(function.__init__, None)
    texts = []
    for parameter in inspect.signature(function).parameters.values():
        if not parameter.name.startswith("_"):
            texts += ["*"] * (parameter.kind == parameter.KEYWORD_ONLY and "*" not in texts)
            texts.append(str(parameter.replace(annotation=parameter.empty)))
    return texts


def key_paths(value, path=()):
    """Return the keys that lead to each value of a report. A list's items share theirs."""
    if isinstance(value, dict):
        return {path}.union(*(key_paths(inner, (*path, key)) for key, inner in value.items()))
    items = value if isinstance(value, list) else []
    return {path}.union(*(key_paths(item, path) for item in items))


def fine_tuned(train, validation, backbone, epochs, head="br", task="labels"):
    """Return a head's tagger after both stages, and the frozen backbone."""
    settings = Settings(backbone=backbone, fine_tune_epochs=epochs)
    contest = Request().contest(task, train[1].shape[1])
    keras.utils.set_random_seed(0)
    trainer = Trainer(rows_of(*train), rows_of(*validation), settings, contest)
    return trainer.fit(head), trainer.backbone
