"""Fitting a blend of several models' probabilities."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fmeasure_keras._utils.matrices import row_blocks
from fmeasure_keras.held_out._models import HeldOutModels
from fmeasure_keras.held_out._one_sigmoid import BothClasses
from fmeasure_keras.held_out._rows import HeldOut, as_marginals
from fmeasure_keras.layers._blends import Blend
from fmeasure_keras.layers._running import ENTRIES_A_CALL
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.ops._values import as_float32
from fmeasure_keras.ops.logit_terms import blend_features, blended
from fmeasure_keras.ops.outputs import Form
from fmeasure_keras.rules._calibrating import calibrate, sampled_entries
from fmeasure_keras.rules._fitted import FittedCalibration, corrected_by
from fmeasure_keras.rules._regression import Entries, Prior, fit_each_label
from fmeasure_keras.rules._shipping import layer_for_model

# Each model starts with this many entries in its favour, so that few rows leave the shares even.
_PRIOR_ENTRIES = 1.0
_MOST_STEPS = 100
_SETTLED = 1e-4
# No entry is taken as less likely than this, so that one sure mistake cannot decide anything.
_LEAST_CHANCE = 1e-6
# Of the priors of a model's slope, and of the intercept: for all labels, and each one's departure.
_SHARED_SPREADS, _OWN_SPREADS = (0.5, 3.0), (0.1, 0.3)


@dataclass(frozen=True, eq=False)
class FittedBlend:
    """What a `Blend` holds."""

    calibrations: dict[str, FittedCalibration]
    shares: np.ndarray
    slopes: np.ndarray
    is_multiclass: bool

    @classmethod
    def of(cls, held_out: HeldOutModels, objective: Objective) -> Self:
        """Calibrate each model, and then weigh them by the likelihood of the truth."""
        models = {name: _blended_part(held_out, name) for name in held_out.as_read}
        fitted = {name: calibrate(rows) for name, rows in models.items()}
        first, *_ = models.values()
        entries = sampled_entries(first)
        chances = [entries.of(x.held_out.marginals) for x in fitted.values()]

        count = len(chances)
        mean = (*[1 / count] * count, 0.0)
        spreads = ((*[slope] * count, shift) for slope, shift in (_SHARED_SPREADS, _OWN_SPREADS))
        prior = Prior(mean, next(spreads), next(spreads), mean)
        return cls(
            {name: x.calibration for name, x in fitted.items()},
            _shares(entries, np.stack(chances)),
            fit_each_label(entries, np.stack(blend_features(chances)), prior),
            objective.is_multiclass and first.num_labels > 1,
        )

    def calibrated(self, held_out: HeldOutModels) -> dict[str, HeldOut]:
        """Return each model's rows, as its own calibration corrects them."""
        return {
            name: corrected_by(_blended_part(held_out, name), calibration)
            for name, calibration in self.calibrations.items()
        }

    def rows(self, held_out: HeldOutModels) -> HeldOut:
        """Return these rows with the blend's probabilities."""
        models = list(self.calibrated(held_out).values())
        marginals = np.empty_like(models[0].marginals)
        weights = (as_float32(self.shares), as_float32(self.slopes))
        for block in row_blocks(marginals, ENTRIES_A_CALL):
            of_models = [as_float32(rows.marginals[block]) for rows in models]
            marginals[block] = as_marginals(blended(of_models, *weights, self.is_multiclass))
        rows = replace(models[0], marginals=marginals, form=Form(), class_names=None)
        if rows.num_labels < held_out.num_labels:
            return BothClasses.of(rows)
        return replace(rows, label_names=held_out.label_names)

    def layer(self, held_out: HeldOutModels) -> Blend:
        calibrations = [
            layer_for_model(calibration, _blended_part(held_out, name))
            for name, calibration in self.calibrations.items()
        ]
        return Blend(calibrations, self.shares, self.slopes, self.is_multiclass)

    def losses(self, held_out: HeldOutModels) -> np.ndarray:
        """Return the cross-entropy of each model once it is calibrated, and then the blend's."""
        models = list(self.calibrated(held_out).values())
        truth = models[0]
        scores = [rows.marginals for rows in models]
        if self.is_multiclass:
            scores = [x / np.maximum(x.sum(axis=1, keepdims=True), _LEAST_CHANCE) for x in scores]
        scores.append(self.rows(held_out).marginals[:, -truth.num_labels :])
        return np.array(
            [-truth.weighted(np.log(_likelihoods(truth.labels, x))).sum() for x in scores]
        )


def _blended_part(held_out: HeldOutModels, name: str) -> HeldOut:
    rows = held_out.model(name)
    return rows.one_label if isinstance(rows, BothClasses) else rows


def _likelihoods(labels: np.ndarray, marginals: np.ndarray) -> np.ndarray:
    return np.maximum(np.where(labels, marginals, 1 - marginals), _LEAST_CHANCE)


def _shares(entries: Entries, marginals: np.ndarray) -> np.ndarray:
    """Return the weights of the likeliest mean of `(models, entries)`, by the EM algorithm."""
    likelihoods = _likelihoods(entries.labels, marginals)
    shares = np.full(len(marginals), 1 / len(marginals), "float32")
    for _ in range(_MOST_STEPS):
        counts = (
            shares * (likelihoods @ (entries.weights / (shares @ likelihoods))) + _PRIOR_ENTRIES
        )
        before, shares = shares, counts / counts.sum()
        if np.abs(shares - before).max() < _SETTLED:
            break
    return shares
