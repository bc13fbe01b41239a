"""Pictures of the true and predicted masks of the images that a rule got most wrong."""

import io
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from fmeasure_keras.held_out._mask_summaries import as_array
from fmeasure_keras.held_out._reading_masks import are_batches
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.layers import Decoder
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.ops._targets import masked_as_unknown
from fmeasure_keras.ops._tasks import holds_class_numbers

_MOST_SHOWN = 6
_MOST_KEPT_BYTES = 2**26
_LONGEST_SIDE = 256
# Paul Tol's muted and bright schemes, which most colour-blind readers can tell apart.
_COLOURS = (
    *("#88ccee", "#ddcc77", "#cc6677", "#44aa99", "#aa4499", "#999933", "#4477aa", "#117733"),
    *("#882255", "#ee7733", "#332288", "#ffaabb"),
)
_NOTHING, _VOID = "#1c2430", "#ffffff"


class MaskSource(NamedTuple):
    """A user's masks and outputs, as arrays or lists of batches, which can be read again."""

    y_true: Any
    y_prob: Any
    ignore_label: float | None

    @property
    def can_be_read_again(self) -> bool:
        return all(isinstance(x, Sequence) or not are_batches(x) for x in self[:2])

    def image(self, place: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a copy of an image's truth, with NaN for void, and of its output."""
        batches = zip(*self[:2], strict=True) if are_batches(self.y_prob) else [self[:2]]
        for y_true, y_prob in batches:
            if place < len(y_prob):
                truth, void = masked_as_unknown(as_array(y_true[place]), self.ignore_label)
                truth = np.where(truth == void, np.nan, truth.astype("float32"))
                return truth, np.array(as_array(y_prob[place]))
            place -= len(y_prob)
        raise IndexError(place)


class _Kept(NamedTuple):
    place: int
    score: float
    of_classes: dict[int, float]  # The Dice of each scored class that is true or predicted
    truth: np.ndarray
    output: np.ndarray
    # Each list that it is in, by its class or None for all classes, and its place there.
    ranks: dict[int | None, int]


class Key(NamedTuple):
    """A class in a picture."""

    name: str
    colour: str
    score: float | None  # None if it is not scored


class MaskMistake(NamedTuple):
    """An image's number, its mean Dice, and two PNG files."""

    place: int
    score: float
    keys: list[Key]
    true: bytes
    predicted: bytes
    layer: int | None  # Of a volume, along its first axis
    weak_class: str | None = None  # The class that it is one of the worst for, or None for all


def worst_images(
    source: MaskSource | None,
    held_out: HeldOut,
    counts: Counts,
    objective: Objective,
    weak: Sequence[int],
) -> list[_Kept] | None:
    """Copy the few images that a page would show, so that the others need not be kept."""
    if source is None or not source.can_be_read_again:
        return None
    of_masks = Counts(*(count.toarray() for count in counts))
    scores = objective.fbeta(of_masks)
    is_scored = held_out.where_known(np.ones(scores.shape, bool))
    means = np.mean(scores, axis=1, where=is_scored)
    is_shown = is_scored & (of_masks.true_size + of_masks.predicted_size > 0)
    wrong_pixels = of_masks.true_size + of_masks.predicted_size - 2 * of_masks.hits

    def worst(dice: np.ndarray, errors: np.ndarray) -> np.ndarray:
        # A weak class scores 0 in many images, of which those with large errors show the most.
        order = np.lexsort((-errors, dice))
        return order[errors[order] > 0][:_MOST_SHOWN]

    lists: dict[int | None, np.ndarray] = {None: worst(means, wrong_pixels.sum(axis=1))}
    lists |= {i: worst(scores[:, i], wrong_pixels[:, i]) for i in weak}
    kept: dict[int, _Kept] = {}
    # Each list gets its worst image before any gets a second, in case they do not all fit.
    for rank, rows in enumerate(itertools.zip_longest(*lists.values())):
        for owner, row in zip(lists, rows, strict=True):
            is_full = (
                sum(x.truth.nbytes + x.output.nbytes for x in kept.values()) > _MOST_KEPT_BYTES
            )
            if row is not None and row not in kept and not is_full:
                place = int(held_out.places[row])
                of_classes = {int(i): float(scores[row, i]) for i in np.flatnonzero(is_shown[row])}
                kept[row] = _Kept(place, float(means[row]), of_classes, *source.image(place), {})
            if row in kept:
                kept[row].ranks[owner] = rank
    return list(kept.values())


def draw_masks(
    images: list[_Kept] | None, decoder: Decoder, names: Sequence[str]
) -> list[MaskMistake] | None:
    """Return the pictures of every list, each list's worst first."""
    if images is None:
        return None
    ranked = []
    for image in images:
        drawn = _drawn(image, decoder, names)
        for owner, rank in image.ranks.items():
            ranked.append(
                (rank, drawn._replace(weak_class=None if owner is None else names[owner]))
            )
    return [mistake for _, mistake in sorted(ranked, key=lambda pair: pair[0])]


def _drawn(image: _Kept, decoder: Decoder, names: Sequence[str]) -> MaskMistake:
    predicted = ops.convert_to_numpy(decoder(image.output[None])["labels"])[0] > 0
    truth = image.truth.reshape(*predicted.shape[:-1], -1)
    is_void = np.isnan(truth).all(axis=-1)
    has_numbers = holds_class_numbers(image.truth.shape, predicted.shape)
    true = truth == (np.arange(len(names)) if has_numbers else 1)

    layer = None
    if true.ndim > 3:
        errors = (true != predicted) & ~is_void[..., None]
        layer = int(errors.reshape(len(errors), -1).sum(axis=1).argmax())
        true, predicted, is_void = (x[layer] for x in (true, predicted, is_void))
    rows = 1 if true.ndim == 2 else len(true)
    true, predicted = (x.reshape(rows, -1, len(names)) for x in (true, predicted))
    is_void = is_void.reshape(rows, -1)

    areas = (true | predicted).sum(axis=(0, 1))
    # Where masks overlap, the smaller is on top.
    classes = [int(i) for i in np.argsort(-areas, kind="stable") if areas[i]]
    # With more classes than colours, a picture's own classes get different ones.
    places = classes if len(names) <= len(_COLOURS) else range(len(classes))
    colours = {i: _COLOURS[place % len(_COLOURS)] for i, place in zip(classes, places, strict=True)}
    keys = [Key(names[i], colours[i], image.of_classes.get(i)) for i in classes]
    pictures = (_png(masks, is_void, colours) for masks in (true, predicted))
    return MaskMistake(image.place, image.score, keys, next(pictures), next(pictures), layer)


def _png(masks: np.ndarray, is_void: np.ndarray, colours: dict[int, str]) -> bytes:
    from PIL import Image, ImageColor

    step = math.ceil(max(is_void.shape) / _LONGEST_SIDE)
    height, width = (math.ceil(side / step) for side in is_void.shape)

    def shrunk(flags: np.ndarray) -> np.ndarray:
        """Keep every speck, since one pixel of an absent class costs its whole mask."""
        rows, columns = np.nonzero(flags)
        small = np.zeros((height, width), bool)
        small[rows // step, columns // step] = True
        return small

    pixels = np.full((height, width, 3), ImageColor.getrgb(_NOTHING), "uint8")
    for number, colour in colours.items():
        pixels[shrunk(masks[..., number])] = ImageColor.getrgb(colour)
    pixels[is_void[::step, ::step]] = ImageColor.getrgb(_VOID)
    if height == 1:
        # A sequence is a strip.
        pixels = pixels.repeat(math.ceil(width / 8), axis=0)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()
