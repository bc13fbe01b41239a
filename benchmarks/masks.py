"""Measure the rules for masks, and print the tables of docs/results.md and docs/performance.md.

python benchmarks/masks.py [SECTION ...] [--figure docs/masks.png]

All but `losses` and `memory` need FMEASURE_DATA. `speed` times the rankseg package, if installed.
"""

import importlib.util
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage, special

import fmeasure_keras as fk
from fmeasure_keras.contest._request import Request

from _tables import parse_sections, print_table
from _timing import graph, in_new_processes, peak_megabytes, seconds

# Side, images and classes.
SHAPES = [(96, 96, 1), (384, 16, 1), (256, 4, 21)]
# A data set, and the tiles along each side. In tiles, classes are often absent.
PROBLEMS = [("kvasir", 1), ("kvasir", 3), ("camvid", 1), ("camvid", 2)]
VOID = 11
COLUMNS = {
    "untuned": "0.5 or argmax",
    "tuned": "Tuned thresholds",
    "rankseg": "RankSEG's rule",
    "lfp": "With `min_peak=0`",
    "lfp_peak": "`MaskDecoder()`",
    "selected": "Selected rule",
}


def real(split: str, name: str = "kvasir", tiles: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return the truth and a network's probabilities, with each image cut into tiles × tiles."""

    def cut(x: np.ndarray) -> np.ndarray:
        return np.concatenate([t for row in np.split(x, tiles, 1) for t in np.split(row, tiles, 2)])

    with np.load(Path(os.environ["FMEASURE_DATA"], "masks", name, "masks.npz")) as data:
        return cut(data[f"y_{split}"]), cut(data[f"p_{split}"].astype("float32"))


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


def dice(y: np.ndarray, masks: Any) -> float:
    """Return the mean Dice over images and classes, in percent. Two empty masks score 100."""
    masks = np.asarray(masks) > 0
    if y.ndim < masks.ndim:
        masks &= y[..., None] != VOID
        y = y[..., None] == np.arange(masks.shape[-1])
    hits, sizes = (x.sum(axis=(1, 2)) for x in (y * masks, y + 1.0 * masks))
    return 100 * np.divide(2 * hits, sizes, out=np.ones_like(sizes), where=sizes > 0).mean()


def scores_of_rules(task: str, held: tuple[Any, Any], test: tuple[Any, Any]) -> dict[str, float]:
    """Fit each rule on the held-out images, and score its decoder on the test images."""
    contest, held_out = Request(task=task, ignore_label=VOID).read(*held)
    rules = contest.task.suitable_rules(held_out, contest.objective)
    y, p = test
    decoders = {key: rule.fit(held_out, contest.objective).layer() for key, rule in rules.items()}
    scores = {key: dice(y, decoder(p)["labels"]) for key, decoder in decoders.items()}
    selected = fk.select_decoder(*held, task=task, ignore_label=VOID).report.selected
    return scores | {
        "untuned": scores[contest.task.baseline.key],
        "tuned": scores.get("per_class", scores.get("global", np.nan)),
        "rankseg": dice(y, approximate_masks(p) & (p.max(axis=(1, 2), keepdims=True) > 0.5)),
        "selected": scores[selected],
    }


def gain() -> None:
    """Each half of the images is held out in turn, and the other is scored."""
    for task, problems in (("masks", PROBLEMS), ("class_map", PROBLEMS[2:])):
        keys = [key for key in COLUMNS if key != "rankseg" or task == "masks"]
        rows = []
        for name, tiles in problems:
            halves = [real(split, name, tiles) for split in ("held", "test")]
            scores = [scores_of_rules(task, *pair) for pair in (halves, halves[::-1])]
            means = (f"{np.mean([x[key] for x in scores]):.1f}" for key in keys)
            rows.append([f"{name}, {tiles} × {tiles}", *means])
        print_table([task, *(COLUMNS[key] for key in keys)], rows)


def iou() -> None:
    """Mean IoU, with each half of the images held out in turn."""
    rows = []
    for name in ("camvid", "acdc"):
        halves, scores = [real(split, name) for split in ("held", "test")], []
        options = {"average": "macro", "ignore_label": VOID}
        for held, (y, p) in (halves, halves[::-1]):
            (task, objective, *_), held_out = Request(**options).read(*held)
            decoders = [task.rules[x.key].fit(held_out, objective).layer() for x in task.opponents]
            decoders.append(fk.select_decoder(*held, **options).decoder)
            maps = (decoder(p)["labels"] for decoder in decoders)
            scores.append([float(fk.ops.fbeta_score(y, x, as_iou=True, **options)) for x in maps])
        rows.append([name, *(f"{100 * x:.1f}" for x in np.mean(scores, axis=0))])
    print_table(["Mean IoU", "Argmax", "Tuned thresholds", "Selected rule"], rows)


def rectangles(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return noisy images and their pixels' classes. Each of four shapes is in 40% of them."""
    classes = np.zeros((count, 24, 24), int)
    for image, shape in np.argwhere(rng.random((count, 4)) < 0.4):
        top, left = rng.integers(0, 17, 2)
        height, width = rng.integers(4, 8, 2)
        classes[image, top : top + height, left : left + width] = shape + 1
    colours = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [0.6, 0.6, 0]])
    return colours[classes] + rng.normal(0, 0.45, (count, 24, 24, 3)), classes


def soft_dice_loss(y: Any, p: Any) -> Any:
    hits, sizes = (keras.ops.sum(x, axis=(0, 1, 2)) for x in (y * p, y + p))
    return 1 - keras.ops.mean(2 * hits / sizes)


def losses() -> None:
    """A Dice loss leaves a model too sure, which calibrating its pixels is meant to mend."""
    rng = np.random.default_rng(0)
    (images, classes), *others = (rectangles(rng, count) for count in (600, 300, 300))
    keys = ["untuned", "tuned", "lfp_peak", "lfp_present", "lfp_present_cal", "selected"]
    rows = []
    for name, loss in {"Cross-entropy": "categorical_crossentropy", "Dice": soft_dice_loss}.items():
        keras.utils.set_random_seed(0)
        hidden = [keras.layers.Conv2D(16, 3, padding="same", activation="relu") for _ in range(2)]
        model = keras.Sequential([*hidden, keras.layers.Conv2D(5, 1, activation="softmax")])
        model.compile(keras.optimizers.Adam(0.005), loss)
        model.fit(images, np.eye(5)[classes], epochs=15, verbose=0)
        scores = scores_of_rules("masks", *((y, model.predict(x, verbose=0)) for x, y in others))
        rows.append([name, *(f"{scores[key]:.1f}" for key in keys)])
    print_table(["Loss", *(COLUMNS.get(key, f"`{key}`") for key in keys)], rows)


def street_scenes(count: int, side: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Enlarge CamVid's outputs, and merge its later classes into one."""
    y, p = real("test", "camvid")
    p = np.concatenate([p[..., : classes - 1], p[..., classes - 1 :].sum(-1, keepdims=True)], -1)
    y = np.where(y == VOID, y, np.minimum(y, classes - 1))
    rows, columns = (np.arange(side) * length // side for length in y.shape[1:])
    scenes = np.arange(count) % len(y)
    large = np.empty((count, side, side, classes), "float32")
    for image, scene in zip(large, scenes, strict=True):
        image[:] = np.clip(keras.ops.image.resize(p[scene], (side, side)), 0, 1)
    return y[scenes][:, rows][:, :, columns], large


def exclusive() -> None:
    rows = []
    for shape in [(4, 512, 2), (4, 512, 4), (4, 256, 11)]:
        _, p = street_scenes(*shape)
        decoders = {str(x): fk.layers.MaskDecoder(exclusive=x) for x in (False, True)}
        apart, shared = seconds({key: graph(x, p) for key, x in decoders.items()}).values()
        cells = (f"{1e3 * apart / len(p):.1f}", f"{1e3 * shared / len(p):.1f}")
        rows.append([" × ".join(map(str, p.shape)), *cells, f"{shared / apart:.1f}"])
    print_table(["Milliseconds an image", "Separate", "Exclusive", "Ratio"], rows)


def selection_costs(task: str) -> list[str]:
    y, p = street_scenes(500, 512, 4)
    select = partial(fk.select_decoder, y, p, task=task, ignore_label=VOID)
    start = time.perf_counter()
    megabytes = peak_megabytes(select)
    selecting = time.perf_counter() - start

    decoder = fk.layers.MaskDecoder()
    decoder(p[:4])
    start = time.perf_counter()
    for batch in np.split(p, len(p) // 4):
        decoder(batch)
    decoding = time.perf_counter() - start
    return [task, f"{selecting:.0f}", f"{selecting / decoding:.1f}", f"{megabytes:.0f}"]


def selection() -> None:
    rows = in_new_processes(selection_costs, ["masks", "class_map"])
    columns = ["Seconds", "Times one decoding", "Peak MB above the input"]
    print_table(["500 × 512 × 512 × 4", *columns], rows)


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
        calls = [graph(fk.layers.MaskDecoder(), p), partial(approximate_masks, p)]
        if importlib.util.find_spec("rankseg"):
            calls.append(packaged_masks(p))
        ours, *rivals = (1e3 * seconds({"": call})[""] / images for call in calls)
        cells = [f"{theirs:.2f} ({theirs / ours:.1f}×)" for theirs in rivals]
        rows.append([f"{images} × {side} × {side} × {classes}", f"{ours:.2f}", *cells, ""][:4])
    print(f"On {keras.backend.backend()}:\n")
    columns = ["`MaskDecoder`", "The approximate rule in NumPy", "The rankseg package"]
    print_table(["Milliseconds an image, for images × height × width × classes", *columns], rows)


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
    sections = {f.__name__: f for f in (gain, iou, losses, speed, exclusive, memory, selection)}
    arguments = parse_sections(__doc__, sections)
    if arguments.figure:
        picture().savefig(arguments.figure, dpi=90)
    for name in arguments.sections:
        print(f"## {name}\n", flush=True)
        if name in ("losses", "memory") or "FMEASURE_DATA" in os.environ:
            sections[name]()
        else:
            print("Skipped: FMEASURE_DATA is not set.\n")


if __name__ == "__main__":
    main()
