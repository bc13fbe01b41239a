"""Fitted rules for masks and class maps, which are judged on each image's summaries."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fmeasure_keras.held_out._masks import (
    EDGES,
    NUM_STATES,
    TRUE,
    VALUES,
    VOID,
    HeldOutMasks,
)
from fmeasure_keras.layers import MaskDecoder
from fmeasure_keras.layers._classes import CalibratedMapDecoder
from fmeasure_keras.layers._masks import GatedMaskDecoder, MaskThresholdDecoder
from fmeasure_keras.layers._running import by_blocks
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.ops._presence import exclusive_lines
from fmeasure_keras.rules._fitted import ClassLines, FittedCalibration
from fmeasure_keras.rules._mask_search import Search, corrected_pixels, plain_search, search


@dataclass(frozen=True, eq=False)
class MaskThresholds:
    """One threshold, or one for each class. Each is one of `EDGES`."""

    threshold: Any

    def counts(self, rows: HeldOutMasks) -> Counts:
        is_in = np.arange(len(VALUES)) > np.searchsorted(EDGES, self.threshold)[..., None]
        states = np.arange(NUM_STATES)
        are_counted = np.array([states == TRUE, states != VOID])
        hits, sizes = rows.sums(np.atleast_2d(is_in)[..., None] * are_counted[:, None, None])
        return rows.scored(Counts(hits, rows.true_size, sizes))

    def layer(self, **reading: Any) -> MaskThresholdDecoder:
        return MaskThresholdDecoder(self.threshold, **reading)


class PixelLines(ClassLines):
    """Lines that give each pixel a class."""

    def counts(self, rows: HeldOutMasks) -> Counts:
        if np.ndim(self.scales) or np.ndim(self.offsets):
            return _counts_of_lines(rows, self.scales, self.offsets)
        assert rows.likeliest is not None
        return rows.scored(Counts(rows.likeliest[:, 0], rows.true_size, rows.likeliest[:, 1]))


@dataclass(frozen=True, eq=False)
class CalibratedPixels:
    """A rule for one class a row, which takes each pixel as a row."""

    calibration: FittedCalibration
    lines: ClassLines

    def counts(self, rows: HeldOutMasks) -> Counts:
        correct = partial(by_blocks, self.calibration.correct)
        return _counts_of_lines(rows, self.lines.scales, self.lines.offsets, correct)

    def layer(self, **reading: Any) -> CalibratedMapDecoder:
        lines = (self.lines.scales, self.lines.offsets)
        return CalibratedMapDecoder(self.calibration.layer(), *lines, **reading)


@dataclass(frozen=True)
class BestMasks:
    """Each class's mask with the highest expected Dice, if some pixel passes `min_peak`."""

    objective: Objective
    min_peak: float

    def counts(self, rows: HeldOutMasks) -> Counts:
        found = plain_search(rows, self.objective.beta, self.objective.zero_division)
        return _counts_of_drawn(rows, found, found.evidence.peak > self.min_peak, self.objective)

    def layer(self, **reading: Any) -> MaskDecoder:
        return MaskDecoder(min_peak=self.min_peak, **_options(self.objective), **reading)


@dataclass(frozen=True, eq=False)
class GatedMasks:
    """The same masks, where a regression expects more of them than of none."""

    objective: Objective
    gate: np.ndarray
    calibration: np.ndarray | None

    def counts(self, rows: HeldOutMasks) -> Counts:
        found = search(rows, self.calibration, self.objective.beta, zero_division=0)
        is_drawn = found.evidence.favours_drawing(self.gate.astype("float32"))
        return _counts_of_drawn(rows, found, is_drawn, self.objective, self.calibration)

    def layer(self, **reading: Any) -> GatedMaskDecoder:
        return GatedMaskDecoder(self.gate, self.calibration, **_options(self.objective), **reading)


def _options(objective: Objective) -> dict[str, Any]:
    return {
        "beta": objective.beta,
        "zero_division": objective.zero_division,
        "exclusive": objective.is_multiclass,
    }


def _counts_of_drawn(
    rows: HeldOutMasks,
    found: Search,
    is_drawn: np.ndarray,
    objective: Objective,
    calibration: np.ndarray | None = None,
) -> Counts:
    is_drawn = is_drawn & (found.size > 0)
    if not objective.is_multiclass:
        return rows.scored(
            Counts(found.hits * is_drawn, rows.true_size, found.known_size * is_drawn)
        )
    mass = found.evidence.mass
    lines = exclusive_lines(is_drawn, found.expected_f, mass, found.size, objective.beta)
    return _counts_of_lines(rows, *lines, partial(corrected_pixels, calibration=calibration))


def _counts_of_lines(
    rows: HeldOutMasks,
    scales: Any,
    offsets: Any,
    correct: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Counts:
    """Give each sampled pixel the class of the highest line. Lines may be for each image."""
    assert rows.samples is not None
    scales, offsets = (
        np.broadcast_to(x, rows.labels.shape).astype("float32") for x in (scales, offsets)
    )
    counts = np.empty((3, *rows.labels.shape))
    for image, (probabilities, truth, weights) in enumerate(rows.samples):
        lines = ClassLines(scales[image], offsets[image])
        classes = lines.classes(correct(probabilities))
        counted = ((classes, weights * (classes == truth)), (truth, weights), (classes, weights))
        counts[:, image] = [np.bincount(x, amounts, rows.num_labels) for x, amounts in counted]
    return rows.scored(Counts(*counts))
