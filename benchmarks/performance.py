"""Measure the decoders, and print the tables of docs/performance.md.

python benchmarks/performance.py [SECTION ...] [--figure docs/speed.png]

The `real` section needs FMEASURE_DATA, and `jax` needs JAX.
"""

import importlib.util
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

import fmeasure_keras as fk
from fmeasure_keras.ops.decoding import _gfm, _sorting
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study._splits import load_splits

import _inputs
from _rivals import dense_gfm, packaged_gfm, quadratic_lfp
from _tables import parse_sections, print_table
from _timing import graph, in_new_processes, peak_megabytes, seconds

# Rows, labels, largest set size (0 for LFP), and kind of input.
CASES = [
    (20000, 17, 9, "sparse"),
    (10000, 80, 18, "sparse"),
    (1000, 1000, 20, "sparse"),
    (100, 10000, 20, "sparse"),
    (2000, 80, 18, "flat"),
    (20000, 17, 0, "sparse"),
    (10000, 80, 0, "sparse"),
    (1000, 1000, 0, "sparse"),
    (100, 10000, 0, "sparse"),
    (10000, 17, 0, "flat"),
    (1000, 1000, 0, "flat"),
]
SERVED_CASES = [CASES[1], CASES[6]]


def prepare(rows: int, labels: int, sizes: int, kind: str) -> tuple[str, Any, np.ndarray]:
    if sizes:
        return "GFM", fk.ops.gfm, _inputs.joint(rows, labels, sizes, kind)
    return "LFP", fk.ops.lfp, _inputs.marginals(rows, labels, kind)


def check_exact(decision: Any, expected_f: Any) -> None:
    exact = np.minimum(expected_f, 1)
    np.testing.assert_allclose(decision.expected_f[: len(exact)], exact, atol=1e-5)


def rivals(figure_path: str | None = None) -> None:
    rows, curves = [], {}
    for case in CASES:
        (name, op, x), m, kind = prepare(*case), case[1], case[3]
        few = x[: max(2, 10**7 // m**2)]
        calls = {name: graph(op, x), "read": x.max}
        if name == "LFP":
            calls["Quadratic LFP"] = partial(quadratic_lfp, few)
        elif m <= 1000:
            calls["Dense GFM"] = graph(dense_gfm, few)
        for rival in list(calls)[2:]:
            check_exact(calls[name](), calls[rival]())
        counts = dict.fromkeys(calls, len(few)) | {name: len(x), "read": len(x)}
        if name == "GFM" and m <= 1000 and (call := packaged_gfm(few[: len(few) // 50 + 1])):
            calls["example-wise-f1-maximizer"] = call
            counts["example-wise-f1-maximizer"] = len(few) // 50 + 1
        # Each takes its own turn: a rival's huge temporaries would leave the heap to be regrown.
        times = {key: 1e6 * seconds({key: calls[key]})[key] / counts[key] for key in calls}
        read = times.pop("read")
        gains = [f"{time / times[name]:,.1f}×" for time in list(times.values())[1:]]
        cells = [name, f"{m:,}", kind, f"{times[name]:.3g}", f"{times[name] / read:,.1f}"]
        rows.append([*cells, *gains, "", ""][:7])
        for key, time in times.items() if kind == "sparse" else ():
            curves.setdefault(key, []).append((m, time))
    speed_ups = ["Speed-up over the published algorithm", "Speed-up over example-wise-f1-maximizer"]
    passes = "Time, in passes over the input"
    print_table(["Decoder", "Labels", "Rows", "µs a row", passes, *speed_ups], rows)
    if figure_path:
        draw(curves).savefig(figure_path, dpi=110)


def draw(curves: dict[str, list[tuple[int, float]]]) -> Figure:
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes = figure.add_subplot(xlabel="Labels, m", ylabel="Microseconds a row")
    for name, points in curves.items():
        ours = name in ("GFM", "LFP")
        style = "o-" if ours else "s:" if name.startswith("example") else "o--"
        label = f"{name}, fmeasure_keras" if ours else name
        axes.loglog(*zip(*points, strict=True), style, color=f"C{int('LFP' in name)}", label=label)
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def real() -> None:
    if "FMEASURE_DATA" not in os.environ:
        print("Skipped: FMEASURE_DATA is not set.\n")
        return
    folder = Path(os.environ["FMEASURE_DATA"], "multilabel/bibtex")
    data = load_splits(
        Settings(data=folder / "bibtex-train.arff", test=folder / "bibtex-test.arff")
    )
    keras.utils.set_random_seed(0)
    models = fk.train_taggers(
        data.train.x,
        data.train.y,
        validation_data=(data.validation.x, data.validation.y),
        heads=["gfm_mr", "gfm_or"],
        verbose=False,
    )
    rows = []
    for head, model in models.items():
        joint = model.predict(data.test.x, batch_size=512, verbose=0)[:, :-1, 1:].copy()
        dense = graph(dense_gfm, joint[:400])
        check_exact(fk.ops.gfm(joint), dense())
        dense_time = seconds({"": dense})[""] / 400
        calls = {str(beta): graph(partial(fk.ops.gfm, beta=beta), joint) for beta in (1, 2)}
        for beta, time in seconds(calls).items():
            time /= len(joint)
            rows.append([f"`{head}`", beta, f"{1e6 * time:.1f}", f"{dense_time / time:.0f}×"])
    print_table(["Head", "β", "µs a row", "Speed-up over the published algorithm"], rows)


def ways_to_run(case: tuple[int, int, int, str], folder: str) -> Callable[[int], dict[str, Any]]:
    name, op, x = prepare(*case)
    if keras.backend.backend() == "jax":
        return lambda rows: {"JAX": graph(op, x[:rows])}
    output = _inputs.head_output(x) if name == "GFM" else x
    model = keras.Sequential([keras.Input(output.shape[1:]), keras.layers.Identity()])
    predictor = fk.with_decoder(model, getattr(fk.layers, f"{name}Decoder")())
    fk.export_saved_model(predictor, folder)
    served = tf.saved_model.load(folder)
    # What `predict` takes to hand over two outputs of this size, with nothing decoded.
    column = keras.ops.reshape(model.outputs[0], (-1, np.prod(output.shape[1:]).item()))[:, :1]
    idle = keras.Model(model.inputs[0], [column + np.full(case[1], i, "float32") for i in (1, 2)])

    def calls(rows: int) -> dict[str, Any]:
        batch = tf.constant(output[:rows])
        # Ten batches in one call, so that setting up `predict` is not taken for decoding.
        batches = tf.data.Dataset.from_tensors(batch).repeat(10)
        return {
            "`tf.function`": graph(op, x[:rows]),
            "`predict`": partial(predictor.predict, batches, verbose=0),
            "`predict`, no decoder": partial(idle.predict, batches, verbose=0),
            "SavedModel": partial(
                lambda loaded: loaded.signatures["serving_default"](batch), served
            ),
            "XLA": graph(op, x[:rows], xla=True),
            "Eager": partial(op, tf.constant(x[:rows])),
        }

    return calls


def serving() -> None:
    table: dict[str, list[str]] = {}
    for case in SERVED_CASES:
        with tempfile.TemporaryDirectory() as folder:
            calls = ways_to_run(case, folder)
            for rows in (1, 32, case[0]):
                for way, call in calls(rows).items():
                    time = seconds({way: call}, 15)[way] / (10 if "predict" in way else 1)
                    table.setdefault(way, []).append(f"{1e3 * time:.2f}")
    header = [
        f"{name}, {rows}" for name in ("GFM", "LFP") for rows in ("1 row", "32 rows", "10,000 rows")
    ]
    print_table(["Called through", *header], [[way, *cells] for way, cells in table.items()])


def jax() -> None:
    if importlib.util.find_spec("jax") is None:
        print("Skipped: JAX is not installed.\n")
        return
    environment = {**os.environ, "KERAS_BACKEND": "jax"}
    subprocess.run([sys.executable, __file__, "serving"], env=environment, check=True)


def memory_costs(case: tuple[int, int, int, str]) -> list[str]:
    name, op, x = prepare(*case)
    call = graph(op, x)
    peak = peak_megabytes(call)
    size = " × ".join(f"{length:,}" for length in x.shape)
    return [name, size, case[3], f"{peak:.0f}", f"{seconds({'': call}, 1)['']:.2f}"]


def memory() -> None:
    shapes = [(256, 10000, 20), (8, 10**6, 0)]
    cases = [(*shape, kind) for shape in shapes for kind in ("sparse", "flat")]
    rows = in_new_processes(memory_costs, cases)
    print_table(["Decoder", "Shape", "Input", "Peak MB above the input", "Seconds"], rows)


def shortcuts() -> None:
    """Time GFM without each of two pieces of code that exist only for speed."""
    removals = [(_sorting, "_FEWEST_COLUMNS", math.inf), (_gfm, "_WIDEST_SQUARE", 0)]
    rows = []
    for case in [(20000, 17, 9, "sparse"), (10000, 80, 18, "sparse"), (2000, 80, 18, "flat")]:
        x = _inputs.joint(*case)
        calls = {"": graph(partial(fk.ops.gfm), x)}
        for module, name, value in removals:
            calls[name] = graph(partial(fk.ops.gfm), x)
            with mock.patch.object(module, name, value):
                calls[name]()
        whole, *others = seconds(calls).values()
        rows.append([str(case[1]), case[3], *(f"{other / whole:.2f}×" for other in others)])
    without = ["Time without the sorting network", "Time without the bound on all sizes"]
    print_table(["Labels", "Rows", *without], rows)


def thresholds() -> None:
    rows = []
    for n in (10**4, 10**5, 10**6):
        p = _inputs.marginals(n, 80, "sparse")
        y = np.random.default_rng(2).random(p.shape, "float32") < p
        calls = {"": partial(fk.thresholds.fit_global, y, p), "sort": partial(np.argsort, p, None)}
        fit, sort = seconds(calls, 1).values()
        rows.append([f"{n:,} × 80", f"{fit:.2f}", f"{sort:.2f}", f"{fit / sort:.2f}×"])
    print_table(
        ["Rows × labels", "Seconds for `fit_global`", "Seconds to sort the scores", "Ratio"], rows
    )


def training() -> None:
    m, largest, steps, rng = 80, 18, 30, np.random.default_rng(0)
    x = rng.standard_normal((256 * steps, 512), "float32")
    learnable = x[:, :m] + 0.3 * rng.standard_normal((len(x), m)) > 1.85

    def epoch(head: list[keras.Layer], loss: Any, y: np.ndarray, with_metric: bool = True) -> Any:
        model = keras.Sequential([keras.Input((512,)), keras.layers.Dense(128, "relu"), *head])
        model.compile("adam", loss, metrics=[fk.metrics.FBeta()] if with_metric else None)
        batches = tf.data.Dataset.from_tensor_slices((x, y.astype("int32"))).batch(256).cache()
        # An epoch would wait for the tuner's thread, which sleeps for tenths of a second.
        options = tf.data.Options()
        options.autotune.enabled = False
        return partial(model.fit, batches.with_options(options), shuffle=False, verbose=0)

    rows = []
    for title, y in {"Learnable": learnable, "Random": rng.permutation(learnable)}.items():
        shape = (m + 1, largest + 1)
        bare = [keras.layers.Dense(np.prod(shape).item()), keras.layers.Reshape(shape)]
        classes = rng.integers(shape[1], size=(len(x), shape[0]))
        calls = {
            "bare": epoch(
                [*bare, keras.layers.Softmax()], "sparse_categorical_crossentropy", classes, False
            ),
            "BR": epoch([keras.layers.Dense(m, "sigmoid")], "binary_crossentropy", y),
            "GFM-MR": epoch(
                [fk.layers.GFMMultinomial(m, largest)], fk.losses.GFMMultinomialLoss(), y
            ),
            "GFM-OR": epoch([fk.layers.GFMOrdinal(m, largest)], fk.losses.GFMOrdinalLoss(), y),
        }
        times = seconds(calls)
        for head in ("GFM-MR", "GFM-OR"):
            ratios = [f"{times[head] / times[other]:.2f}×" for other in ("bare", "BR")]
            rows.append([head, title, f"{1e3 * times[head] / steps:.1f}", *ratios])
    against = ["Time, against the bare model", "Time, against sigmoids"]
    print_table(["Head", "Labels", "Milliseconds a step", *against], rows)


def main() -> None:
    functions = (rivals, real, serving, jax, memory, shortcuts, thresholds, training)
    sections = {function.__name__: function for function in functions}
    arguments = parse_sections(__doc__, sections)
    sections["rivals"] = partial(rivals, arguments.figure)
    for name in arguments.sections:
        print(f"## {name}\n", flush=True)
        sections[name]()


if __name__ == "__main__":
    main()
