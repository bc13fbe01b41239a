"""Inputs and ways of running that several test files share."""

import os
import subprocess
import sys

import keras
import numpy as np

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"


def to_numpy(structure):
    return keras.tree.map_structure(keras.ops.convert_to_numpy, structure)


def compiled(function, xla=False):
    """Return `function` as a graph. On TensorFlow the graph has a dynamic batch size."""
    if not ON_TENSORFLOW:
        import jax

        return lambda *args: to_numpy(jax.jit(function)(*args))
    import tensorflow as tf

    def run(*args):
        signature = [tf.TensorSpec((None, *x.shape[1:]), x.dtype) for x in args]
        return to_numpy(tf.function(function, input_signature=signature, jit_compile=xla)(*args))

    return run


def run_python(script, *args, cwd=None):
    result = subprocess.run(
        [sys.executable, "-c", script, *map(str, args)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env={**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3"},
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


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
    run_python(script, saved_model, scratch / "x.npy", scratch / "served.npz")
    with np.load(scratch / "served.npz") as served:
        return dict(served)


def head_output(rng, n, m, largest):
    logits = rng.normal(0, 2, (n, m + 1, largest + 1))
    logits[:, :-1, 0] += 2
    return (np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)).astype("float32")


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


def write_arff(path, x, y, order=range(5)):
    header = [f"@attribute f{i} numeric" for i in range(3)] + [
        f"@attribute {name} {{0,1}}" for name in "ab"
    ]
    rows = [[*features, *labels] for features, labels in zip(x, y.astype(int), strict=True)]
    lines = [header[i] for i in order] + ["@data"]
    path.write_text("\n".join(lines + [",".join(str(row[i]) for i in order) for row in rows]))
    path.with_name("toy.xml").write_text('<labels><label name="b"/><label name="a"/></labels>')
    return path
