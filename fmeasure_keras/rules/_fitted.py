"""Fitted rules for labels and classes, as plain arrays.

A contest fits dozens of rules, and a Keras layer is slow to build. So each is judged as it is here,
by the formulas that its layer uses, and only the winner becomes a layer.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from fmeasure_keras._backend import Tensor
from fmeasure_keras._utils.matrices import row_blocks
from fmeasure_keras._utils.once import once
from fmeasure_keras.held_out._rows import HeldOut, as_marginals
from fmeasure_keras.layers import (
    CalibratedDecoder,
    ClassDecoder,
    Decoder,
    GFMDecoder,
    LFPDecoder,
    StackedThresholdDecoder,
    ThresholdDecoder,
)
from fmeasure_keras.layers._running import by_blocks, decide
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.ops._values import as_float32
from fmeasure_keras.ops.outputs import Decoding, Form, highest_margins, thresholds_of_rows


class FittedRule(Protocol):
    """What fitting a rule gives."""

    def counts(self, rows: Any) -> Counts:
        """Return the sparse counts of its decisions on these held-out rows."""

    def layer(self, **reading: Any) -> Decoder:
        """Return its decoder. `reading` says how that is to read a model's output."""


@dataclass(frozen=True, eq=False)
class FittedCalibration:
    """A formula that corrects probabilities, the layer that applies it, and their weights."""

    formula: Callable[..., Tensor]
    make_layer: Callable[..., Any]
    weights: tuple[Any, ...]
    first: "FittedCalibration | None" = None  # What corrects the probabilities before this does

    def correct(self, marginals: Tensor) -> Tensor:
        marginals = self.first.correct(marginals) if self.first else marginals
        return self.formula(marginals, *map(as_float32, self.weights))

    def layer(self, **reading: Any) -> Any:
        inner = [self.first.layer()] if self.first else []
        return self.make_layer(*inner, *self.weights, **reading)


@dataclass(frozen=True, eq=False)
class Thresholds:
    """One threshold, or one for each label."""

    threshold: Any
    max_labels: int | None = None

    @property
    def cuts(self) -> np.ndarray:
        return np.asarray(self.threshold, "float32")

    def counts(self, rows: HeldOut) -> Counts:
        return rows.count(labels_above(rows.marginals, self.cuts, self.max_labels))

    def layer(self, **reading: Any) -> ThresholdDecoder:
        return ThresholdDecoder(self.threshold, max_labels=self.max_labels, **reading)


@dataclass(frozen=True, eq=False)
class StackedThresholds:
    """A threshold for each row, from a regression on its probabilities."""

    coefficients: np.ndarray
    intercept: float
    means: np.ndarray
    max_labels: int | None = None

    def counts(self, rows: HeldOut) -> Counts:
        weights = [as_float32(x) for x in (self.coefficients, self.intercept, self.means)]
        cuts = by_blocks(lambda p: thresholds_of_rows(p, *weights), rows.marginals)
        return rows.count(labels_above(rows.marginals, cuts, self.max_labels))

    def layer(self, **reading: Any) -> StackedThresholdDecoder:
        return StackedThresholdDecoder(
            self.coefficients, self.intercept, self.means, max_labels=self.max_labels, **reading
        )


@dataclass(frozen=True)
class BestSets:
    """Each row's set of labels with the highest expected F, by LFP or GFM."""

    objective: Objective
    min_labels: int = 0
    max_labels: int | None = None
    uses_joint: bool = False

    def counts(self, rows: HeldOut) -> Counts:
        limits = (self.min_labels, self.max_labels)
        search = Decoding(Form(), self.uses_joint, self.objective.zero_division, limits).best_sets
        return rows.count(decide(lambda x: search(x, self.objective.beta, "y_prob"), rows.outputs))

    def layer(self, **reading: Any) -> Decoder:
        return (GFMDecoder if self.uses_joint else LFPDecoder)(
            self.objective.beta,
            min_labels=self.min_labels,
            max_labels=self.max_labels,
            zero_division=self.objective.zero_division,
            **reading,
        )


@dataclass(frozen=True, eq=False)
class ClassLines:
    """A line in each class's probability. A row goes to the class whose line is highest."""

    scales: Any = 1.0
    offsets: Any = 0.0

    def classes(self, marginals: np.ndarray) -> np.ndarray:
        scales, offsets = (np.asarray(x, "float32") for x in (self.scales, self.offsets))
        classes = np.empty(len(marginals), int)
        for rows in row_blocks(marginals):
            lines = marginals[rows] * scales
            classes[rows] = np.subtract(lines, offsets, out=lines).argmax(axis=1)
        return classes

    def counts(self, rows: Any) -> Counts:
        return rows.count(self.classes(rows.marginals)[:, None] == np.arange(rows.num_labels))

    def layer(self, **reading: Any) -> ClassDecoder:
        return ClassDecoder(self.scales, self.offsets, **reading)


@dataclass(frozen=True, eq=False)
class CalibratedRule:
    """A calibration, and a rule that was fitted on what that gives."""

    calibration: FittedCalibration
    rule: FittedRule

    def counts(self, rows: HeldOut) -> Counts:
        return self.rule.counts(corrected_by(rows, self.calibration))

    def layer(self, **reading: Any) -> CalibratedDecoder:
        return CalibratedDecoder(self.calibration.layer(), self.rule.layer(), **reading)


@once
def corrected_by(rows: HeldOut, calibration: FittedCalibration) -> HeldOut:
    """Return these rows with calibrated probabilities."""
    marginals = by_blocks(lambda p: as_marginals(calibration.correct(p)), rows.marginals)
    return replace(rows, marginals=marginals, joint=None)


def labels_above(marginals: np.ndarray, cuts: Any, max_labels: int | None) -> np.ndarray:
    if max_labels is None:
        return marginals > cuts
    is_highest = by_blocks(lambda x: highest_margins(x, max_labels) > 0, marginals - cuts)
    return (marginals > cuts) & is_highest
