"""Measure `MaskDecoder`, and print the tables of docs/results.md and docs/performance.md.

python benchmarks/masks.py [SECTION ...] [--figure docs/masks.png]

`gain` and `speed` need FMEASURE_DATA, and `speed` times the rankseg package if it is installed.
"""

import importlib.util
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage, special

import fmeasure_keras as fk

from _tables import parse_sections, print_table
from _timing import graph, in_new_processes, peak_megabytes, seconds

# Side, images and classes.
SHAPES = [(96, 96, 1), (384, 16, 1), (256, 4, 21)]


def real(split: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the true masks and a U-Net's probabilities, `(100, 96, 96, 1)`."""
    with np.load(Path(os.environ["FMEASURE_DATA"], "masks/kvasir/masks.npz")) as data:
        return data[f"y_{split}"], data[f"p_{split}"].astype("float32")


def exact_masks(p: Any) -> Any:
    return fk.ops.lfp(p, axis=range(1, len(p.shape) - 1)).labels


def approximate_masks(p: np.ndarray) -> np.ndarray:
    """Take the top k with the best 2 Σ_top p / (Σ p + k + 1) (Wang and Dai, 2025), in NumPy."""
    rows = np.moveaxis(p, -1, 1).reshape(len(p) * p.shape[-1], -1)
    ranked = -np.sort(-rows, axis=1)
    hits = ranked.cumsum(axis=1)
    ratios = hits / (hits[:, -1:] + np.arange(2, rows.shape[1] + 2, dtype="float32"))
    cuts = np.take_along_axis(ranked, ratios.argmax(axis=1)[:, None], axis=1)
    return p >= cuts.reshape(len(p), 1, 1, -1)


def packaged_masks(p: np.ndarray) -> Callable[[], Any]:
    import torch
    from rankseg import RankSEG

    rule = RankSEG(metric="dice", output_mode="multilabel", solver="RMA")
    return partial(rule.predict, torch.tensor(p).permute(0, 3, 1, 2).contiguous())


def dice(y: np.ndarray, masks: Any) -> np.ndarray:
    """Return each image's mean Dice over the classes, in percent. Two empty masks score 100."""
    y, masks = np.asarray(y, float), np.asarray(masks, float)
    hits, sizes = (x.sum(axis=(1, 2)) for x in (y * masks, y + masks))
    return 100 * np.divide(2 * hits, sizes, out=np.ones_like(sizes), where=sizes > 0).mean(axis=1)


def likely_masks(p: np.ndarray) -> np.ndarray:
    outputs = keras.tree.map_structure(np.asarray, fk.layers.MaskDecoder()(p))
    return outputs["labels"] * (outputs["expected_f"] > 0.5)[:, None, None]


def gain() -> None:
    halves = [real("held"), real("test")]
    cuts = np.arange(0.05, 0.96, 0.01)
    tuned = [max(cuts, key=lambda cut: dice(y, p > cut).mean()) for y, p in halves]
    y, p = map(np.concatenate, zip(*halves, strict=True))
    # Each half gets the threshold that is best for the other.
    thresholds = np.repeat(tuned[::-1], len(y) // 2).reshape(-1, 1, 1, 1)
    rules = {
        "A cut at 0.5": p > 0.5,
        "A tuned threshold": p > thresholds,
        "RankSEG's approximate rule": approximate_masks(p),
        "`MaskDecoder`": exact_masks(p),
        "`MaskDecoder`, without its doubtful masks": likely_masks(p),
    }
    rows = []
    for name, masks in rules.items():
        gains = dice(y, masks) - dice(y, p > 0.5)
        error = gains.std(ddof=1) / np.sqrt(len(gains))
        change = f"{gains.mean():+.1f} ± {error:.1f}" if gains.any() else ""
        rows.append([name, f"{dice(y, masks).mean():.1f}", change])
    print_table(["Rule", "Mean Dice (%)", "Gain over 0.5"], rows)
    expected = np.asarray(fk.layers.MaskDecoder()(p)["expected_f"])[:, 0]
    correlation = np.corrcoef(expected, dice(y, rules["`MaskDecoder`"]))[0, 1]
    print(f"Expected Dice: mean {100 * expected.mean():.1f}, correlation {correlation:.2f}\n")


def rectangles(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return noisy images and their pixels' classes. Each of four shapes is in 40% of them."""
    classes = np.zeros((count, 24, 24), int)
    for image, shape in np.argwhere(rng.random((count, 4)) < 0.4):
        top, left = rng.integers(0, 17, 2)
        height, width = rng.integers(4, 8, 2)
        classes[image, top : top + height, left : left + width] = shape + 1
    colours = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [0.6, 0.6, 0]])
    return colours[classes] + rng.normal(0, 0.45, (count, 24, 24, 3)), classes


def absent() -> None:
    rng = np.random.default_rng(0)
    training, (images, classes) = rectangles(rng, 600), rectangles(rng, 300)
    rows = []
    for epochs in (4, 10, 25):
        keras.utils.set_random_seed(0)
        hidden = [keras.layers.Conv2D(16, 3, padding="same", activation="relu") for _ in range(2)]
        model = keras.Sequential([*hidden, keras.layers.Conv2D(5, 1, activation="softmax")])
        model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
        model.fit(*training, epochs=epochs, verbose=0)
        p = model.predict(images, verbose=0)
        rules = (p > 0.5, exact_masks(p), likely_masks(p))
        rows.append([str(epochs), *(f"{dice(np.eye(5)[classes], x).mean():.1f}" for x in rules)])
    print_table(["Epochs", "A cut at 0.5", "`MaskDecoder`", "Without its doubtful masks"], rows)


def enlarged(side: int, images: int, classes: int) -> np.ndarray:
    """Resize real outputs. Each class after the third is made faint, as an absent one is."""
    rng = np.random.default_rng(0)
    p = real("test")[1][: images * classes, :, :, 0]
    p = ndimage.zoom(p, (1, side / p.shape[1], side / p.shape[2]), order=1).clip(0, 1)
    p = p.reshape(images, classes, side, side)
    p[:, 3:] *= 10 ** rng.uniform(-6, -2, p[:, 3:, :1, :1].shape)
    return np.ascontiguousarray(np.moveaxis(p, 1, -1))


def speed() -> None:
    rows = []
    for side, images, classes in SHAPES:
        p = enlarged(side, images, classes)
        calls = [graph(exact_masks, p), partial(approximate_masks, p)]
        if importlib.util.find_spec("rankseg"):
            calls.append(packaged_masks(p))
        ours, *rivals = (1e3 * seconds({"": call})[""] / images for call in calls)
        cells = [f"{time:.2f} ({time / ours:.1f}×)" for time in rivals]
        rows.append([f"{images} × {side} × {side} × {classes}", f"{ours:.2f}", *cells, ""][:4])
    print(f"On {keras.backend.backend()}:\n")
    columns = ["`MaskDecoder`", "The approximate rule in NumPy", "The rankseg package"]
    print_table(["Milliseconds an image, for a batch of", *columns], rows)


def volume_costs(name: str) -> list[str]:
    noise = np.random.default_rng(0).random((1, 256, 256, 256, 1), "float32")
    speck = noise * 1e-7
    speck[:, :3, :3, :3] = 0.9
    p = {"Noise": noise, "All 0.1": np.full_like(noise, 0.1), "A speck": speck}[name]
    call = graph(exact_masks, p)
    if keras.backend.backend() == "jax":
        # This leaves the compiler's memory out.
        call()
    inputs = peak_megabytes(call) / (p.nbytes / 1e6)
    return [name, f"{inputs:.1f}×", f"{seconds({'': call}, 3)['']:.2f}"]


def memory() -> None:
    rows = in_new_processes(volume_costs, ["Noise", "All 0.1", "A speck"])
    print_table(["A 256³ volume", "Peak memory, over the input's", "Seconds"], rows)


def picture() -> Figure:
    """Draw made-up probabilities: one object that the model is sure of, and one that it is not."""
    rng = np.random.default_rng(3)
    y, x = np.mgrid[-1:1:160j, -1:1:160j]
    figure = Figure(figsize=(7.2, 4.8), layout="constrained")
    for row, (peak, slope) in zip(figure.subplots(2, 3), [(1, 25), (0.55, 7)], strict=True):
        distance = np.hypot(x, 1.3 * y) + ndimage.gaussian_filter(rng.normal(0, 2, x.shape), 9)
        p = (peak * special.expit(slope * (0.55 - distance))).astype("float32")
        mask = np.asarray(exact_masks(p[None, :, :, None]))[0, :, :, 0]
        titles = {"Probabilities": p, "Cut at 0.5": p > 0.5, "MaskDecoder": mask}
        for axes, (title, image) in zip(row, titles.items(), strict=True):
            axes.imshow(image, cmap="Blues", vmin=0, vmax=1)
            axes.set(title=title if peak == 1 else "", xticks=[], yticks=[])
        row[0].set_ylabel("A sure model" if peak == 1 else "An unsure one")
    return figure


def main() -> None:
    sections = {f.__name__: f for f in (gain, absent, speed, memory)}
    arguments = parse_sections(__doc__, sections)
    if arguments.figure:
        picture().savefig(arguments.figure, dpi=90)
    for name in arguments.sections:
        print(f"## {name}\n", flush=True)
        if name in ("absent", "memory") or "FMEASURE_DATA" in os.environ:
            sections[name]()
        else:
            print("Skipped: FMEASURE_DATA is not set.\n")


if __name__ == "__main__":
    main()
