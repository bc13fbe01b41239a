"""The rules that compete at masks, and at one class a pixel."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from fmeasure_keras._utils.matrices import Matrix
from fmeasure_keras._utils.once import once
from fmeasure_keras.held_out._masks import (
    CELLS,
    EDGES,
    NUM_STATES,
    TRUE,
    VALUES,
    VOID,
    HeldOutMasks,
    above_edges,
)
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.ops._counts import Counts, fbeta_ratio
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.rules._calibrating import beta_calibration
from fmeasure_keras.rules._class_calibration import calibrate_classes, calibrate_classes_in_context
from fmeasure_keras.rules._class_rules import ARGMAX, CLASS_RULES, expected_lines, shows_every_class
from fmeasure_keras.rules._fitted import FittedRule
from fmeasure_keras.rules._fitted_masks import (
    BestMasks,
    CalibratedPixels,
    GatedMasks,
    MaskThresholds,
    PixelLines,
)
from fmeasure_keras.rules._mask_search import search
from fmeasure_keras.rules._regression import Entries, Prior, fit_each_label
from fmeasure_keras.rules._rule import Rule, for_instance_wise

_HALF = int(np.searchsorted(EDGES, 0.5))
_LEAST_SCALE = 1e-8
# Scores this close differ by rounding alone.
_TIE = 1e-12
# An image's pixels are far from independent, so against a prior they count as this many.
_PIXELS_AN_IMAGE = 1000
_MOST_ENTRIES_OF_PIXELS = 2**19
# Without evidence, a mask is drawn where its peak passes 0.5.
_PEAK_ABOVE_HALF = (1.0, 0.0, 0.0, 0.0)
_GATE_PRIOR = Prior(
    start=_PEAK_ABOVE_HALF,
    mean=_PEAK_ABOVE_HALF,
    shared_spreads=(2, 2, 2, 5),
    own_spreads=(0.15, 0.15, 0.15, 1.5),
)


def _half(held_out: HeldOutMasks, objective: Objective) -> FittedRule:
    return MaskThresholds(0.5)


@once
def _totals_at_cuts(held_out: HeldOutMasks, objective: Objective) -> np.ndarray:
    """Return each class's sums of `mask_terms` under each cut: `(terms, m, cuts)`."""
    weights = held_out.weighted(np.ones(held_out.labels.shape))
    num_scored = np.tile(weights.sum(axis=0)[:, None], len(EDGES))
    if not objective.is_instance_wise:
        return np.stack([*held_out.counts_at_cuts(), num_scored])

    of_nothing = objective.zero_division * ~held_out.labels
    changes = np.zeros(held_out.num_labels * CELLS)
    for images, masks in held_out.blocks():
        of_masks = (x[images].ravel() for x in (held_out.true_size, of_nothing, weights))
        np.add.at(changes, masks.indices, _changes_in_f(masks, objective.beta, *of_masks))
    of_bins = changes.reshape(held_out.num_labels, -1, NUM_STATES).sum(axis=-1)
    sums_of_f = np.sum(weights * of_nothing, axis=0)[:, None] + above_edges(of_bins)
    return np.stack([sums_of_f, num_scored])


def _changes_in_f(
    masks: Matrix, beta: float, true_size: np.ndarray, of_nothing: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return what each cell adds to its mask's weighted F, once all higher cells are drawn."""
    lengths, states = np.diff(masks.indptr), masks.indices % NUM_STATES
    lasts = masks.indptr[1:] - 1

    def from_the_top(x: np.ndarray) -> np.ndarray:
        totals = np.cumsum(x)
        return totals[lasts].repeat(lengths) - totals + x

    hits, sizes = (from_the_top(masks.data * x) for x in (states == TRUE, states != VOID))
    scores = fbeta_ratio(hits, np.maximum(true_size, 1).repeat(lengths), sizes, beta)
    scores = np.where(sizes > 0, scores, of_nothing.repeat(lengths))
    before = np.roll(scores, -1)
    before[lasts] = of_nothing
    return (scores - before) * weights.repeat(lengths)


def _best_cuts(scores: np.ndarray) -> np.ndarray:
    """Of the best cuts along the last axis, return the one nearest to 0.5."""
    nearest_first = np.argsort(np.abs(np.arange(len(EDGES)) - _HALF), kind="stable")
    is_best = scores >= scores.max(axis=-1, keepdims=True) - _TIE
    return EDGES[nearest_first[is_best[..., nearest_first].argmax(axis=-1)]]


def _one_cut(held_out: HeldOutMasks, objective: Objective) -> FittedRule:
    totals = _totals_at_cuts(held_out, objective).swapaxes(1, 2)
    if not objective.averages_labels:
        totals = totals.sum(axis=-1, keepdims=True)
    return MaskThresholds(_best_cuts(objective.score(totals)))


def _cut_for_each_class(held_out: HeldOutMasks, objective: Objective) -> FittedRule:
    cuts = _best_cuts(objective.score(_totals_at_cuts(held_out, objective)[..., None]))
    if not objective.is_multiclass:
        return MaskThresholds(cuts)
    # These scales would move each class's cut to 0.5.
    return PixelLines(1 / cuts.astype("float64") - 1 + _LEAST_SCALE)


def _lfp(held_out: HeldOutMasks, objective: Objective, min_peak: float = 0.0) -> FittedRule:
    return BestMasks(objective, min_peak)


def _gated(held_out: HeldOutMasks, objective: Objective, calibrates: bool = False) -> FittedRule:
    """Regress presence on each mask's evidence, weighting a mask by what the right choice earns.

    The logit is then that of π E[F | present] against (1 - π) `zero_division`, for a chance π.
    """
    calibration = _pixel_calibration(held_out) if calibrates else None
    found = search(held_out, calibration, objective.beta, zero_division=0)
    if_drawn = objective.fbeta(Counts(found.hits, held_out.true_size, found.known_size))
    earnings = held_out.weighted(np.where(held_out.labels, if_drawn, objective.zero_division))
    rows, columns = np.indices(earnings.shape).reshape(2, -1)
    weights = earnings.ravel().astype("float32")
    entries = Entries(rows, columns, held_out.labels.ravel(), weights, held_out.num_labels)

    features = np.stack([x.ravel() for x in found.evidence.features()], dtype="float32")
    # A class's own slopes then turn about the typical mask, and leave its intercept alone.
    centre = np.append(features[:-1].mean(axis=1), 0).astype("float32")
    mean = (*_PEAK_ABOVE_HALF[:-1], float(centre @ _PEAK_ABOVE_HALF))
    gate = fit_each_label(entries, features - centre[:, None], _GATE_PRIOR._replace(mean=mean))
    gate[-1] -= centre @ gate
    return GatedMasks(objective, gate, calibration)


def _pixel_calibration(held_out: HeldOutMasks) -> np.ndarray:
    shares = held_out.row_weights[:, None] * _PIXELS_AN_IMAGE / np.maximum(held_out.known_size, 1)
    counts = held_out.pooled(shares)[:VOID].astype("float32")
    states, classes, bins = np.nonzero(counts)
    entries = Entries(bins, classes, states > 0, counts[states, classes, bins], held_out.num_labels)
    return beta_calibration(entries, VALUES[bins])


def _expected_classes(held_out: HeldOutMasks, objective: Objective) -> FittedRule:
    """A class's pooled Dice is its F over all pixels, so the rule for one class a row applies."""
    pixels = _pixels_as_rows(held_out)
    has_context = shows_every_class(pixels, objective)
    calibration, pixels = (calibrate_classes_in_context if has_context else calibrate_classes)(
        pixels
    )
    left_out = tuple(np.flatnonzero(~held_out.known_labels).tolist())
    lines = expected_lines(pixels, replace(objective, ignore_classes=left_out))
    return CalibratedPixels(calibration, lines)


def _pixels_as_rows(held_out: HeldOutMasks) -> HeldOut:
    """Return every so many of the sampled pixels, weighted to stand for all."""
    assert held_out.samples is not None
    sizes = np.array([len(sample.classes) for sample in held_out.samples])
    step = math.ceil(sizes.sum() * held_out.num_labels / _MOST_ENTRIES_OF_PIXELS)
    firsts = (sizes - sizes.cumsum()) % step
    parts = (
        (probabilities[first::step], classes[first::step], weight * weights[first::step])
        for (probabilities, classes, weights), first, weight in zip(
            held_out.samples, firsts, held_out.row_weights, strict=True
        )
    )
    probabilities, classes, weights = map(np.concatenate, zip(*parts, strict=True))
    return HeldOut(
        labels=classes[:, None] == np.arange(held_out.num_labels),
        marginals=probabilities.clip(0, 1),
        weights=weights * (_PIXELS_AN_IMAGE * held_out.row_weights.sum() / weights.sum()),
        places=np.arange(len(classes)),
    )


def _for_pooled_pixels(held_out: HeldOutMasks, objective: Objective) -> bool:
    return not objective.is_instance_wise


def _for_several(held_out: HeldOutMasks, objective: Objective) -> bool:
    return held_out.num_labels > 1


_OF_LFP = {
    "lfp": Rule(
        "LFP",
        "Draws the mask whose Dice is expected to be highest",
        _lfp,
        suits=for_instance_wise,
        can_overfit=False,
    ),
    "lfp_peak": Rule(
        "LFP with a peak",
        "Draws the mask with the highest expected Dice, but only if a pixel passes 0.5",
        partial(_lfp, min_peak=0.5),
        suits=for_instance_wise,
        can_overfit=False,
    ),
    "lfp_present": Rule(
        "LFP if present",
        "Draws the mask with the highest expected Dice, if the class is likely to be there",
        _gated,
        suits=for_instance_wise,
    ),
    "lfp_present_cal": Rule(
        "calibrated, if present",
        "Corrects each pixel, and draws the best mask if the class is likely to be there",
        partial(_gated, calibrates=True),
        suits=for_instance_wise,
    ),
}

# Simpler rules come first, and win ties. The keys are in users' reports, so they never change.
MASK_THRESHOLD_RULES = {
    "half": Rule(
        "threshold 0.5", "Draws the pixels above 0.5, as most code does", _half, can_overfit=False
    ),
    "global": Rule("global threshold", "Draws the pixels above one tuned threshold", _one_cut),
    "per_class": Rule(
        "per-class thresholds",
        "Draws the pixels above a threshold that is tuned for each class",
        _cut_for_each_class,
        suits=_for_several,
    ),
}
MASK_RULES = MASK_THRESHOLD_RULES | _OF_LFP
CLASS_MAP_RULES = {
    "argmax": replace(ARGMAX, fit=lambda held_out, objective: PixelLines()),
    "per_class": Rule(
        "per-class thresholds",
        "Takes the class that is furthest above its tuned threshold",
        _cut_for_each_class,
    ),
    **_OF_LFP,
    "expected_context": replace(
        CLASS_RULES["expected_context"],
        fit=_expected_classes,
        suits=_for_pooled_pixels,
    ),
}
