"""The rules that compete at masks, and at one class a pixel."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from fmeasure_keras._utils.matrices import row_blocks
from fmeasure_keras._utils.once import once
from fmeasure_keras.held_out._masks import EDGES, VALUES, VOID, HeldOutMasks
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.rules._calibrating import beta_calibration
from fmeasure_keras.rules._class_rules import ARGMAX
from fmeasure_keras.rules._fitted import FittedRule
from fmeasure_keras.rules._fitted_masks import BestMasks, GatedMasks, MaskThresholds, PixelLines
from fmeasure_keras.rules._mask_search import search
from fmeasure_keras.rules._regression import Entries, Prior, fit_each_label
from fmeasure_keras.rules._rule import Rule, for_instance_wise

_HALF = int(np.searchsorted(EDGES, 0.5))
_LEAST_SCALE = 1e-8
# An image's pixels are far from independent, so against a prior they count as this many.
_PIXELS_AN_IMAGE = 1000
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

    def totals_of(part: HeldOutMasks) -> np.ndarray:
        counts = part.counts_at_cuts()
        is_scored = np.broadcast_to(part.where_known(np.ones(1))[..., None], counts.hits.shape)
        # Each class under each cut is scored as if it were an image's only mask.
        alone = Counts(*(count.reshape(-1, 1) for count in counts))
        terms = np.stack(objective.mask_terms(alone, is_scored.reshape(-1, 1)))
        return np.einsum("n,tnmc->tmc", part.row_weights, terms.reshape(-1, *is_scored.shape))

    return reduce(np.add, (totals_of(held_out[rows]) for rows in row_blocks(held_out.histograms)))


def _best_cuts(scores: np.ndarray) -> np.ndarray:
    """Of the best cuts along the last axis, return the one nearest to 0.5."""
    nearest_first = np.argsort(np.abs(np.arange(len(EDGES)) - _HALF), kind="stable")
    return EDGES[nearest_first[scores[..., nearest_first].argmax(axis=-1)]]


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
    known = held_out.histograms[:, :VOID]
    pixels = np.maximum(known.sum(axis=(1, 3)), 1)
    shares = held_out.row_weights[:, None] * _PIXELS_AN_IMAGE / pixels
    counts = np.einsum("nm,nkmb->kmb", shares.astype("float32"), known)
    states, classes, bins = np.nonzero(counts)
    entries = Entries(bins, classes, states > 0, counts[states, classes, bins], held_out.num_labels)
    return beta_calibration(entries, VALUES[bins])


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
MASK_RULES = {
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
    **_OF_LFP,
}
CLASS_MAP_RULES = {
    "argmax": replace(ARGMAX, fit=lambda held_out, objective: PixelLines()),
    "per_class": Rule(
        "per-class thresholds",
        "Takes the class that is furthest above its tuned threshold",
        _cut_for_each_class,
    ),
    **_OF_LFP,
}
