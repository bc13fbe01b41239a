"""Fitting a blend of several models' probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fmeasure_keras._backend import Tensor
from fmeasure_keras.held_out._models import HeldOutModels
from fmeasure_keras.held_out._one_sigmoid import BothClasses
from fmeasure_keras.held_out._rows import HeldOut, as_marginals
from fmeasure_keras.layers._blends import Blend
from fmeasure_keras.layers._running import by_blocks
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.ops._values import as_float32
from fmeasure_keras.ops.logit_terms import blend_features, blended, weighted_mean
from fmeasure_keras.ops.outputs import Form
from fmeasure_keras.rules._calibrating import beta_calibration, calibrate, sampled_entries
from fmeasure_keras.rules._fitted import FittedCalibration
from fmeasure_keras.rules._regression import Entries, Prior, fit_each_label
from fmeasure_keras.rules._shipping import layer_for_model

# Each model starts with this many entries in its favour, so that few rows leave the shares even.
_PRIOR_ENTRIES = 1.0
_STEPS = 100
# No entry is taken as less likely than this, so that one sure mistake cannot decide anything.
_LEAST_CHANCE = 1e-6
# The spreads of the priors, for a logit and for a probability, which are shared out among the
# models, and for the intercept. The first are for all labels, and the others each one's departure.
_SHARED_SPREADS, _OWN_SPREADS = (1.0, 4.0, 3.0), (0.2, 0.2, 0.2)


@dataclass(frozen=True, eq=False)
class FittedBlend:
    """What a `Blend` holds."""

    calibrations: dict[str, FittedCalibration]
    shares: np.ndarray
    correction: np.ndarray
    slopes: np.ndarray
    is_multiclass: bool

    @classmethod
    def of(cls, models: Mapping[str, HeldOut], objective: Objective) -> Self:
        """Fit a blend of some of the `blended_parts`, by the likelihood of the truth."""
        fitted = {name: calibrate(rows) for name, rows in models.items()}
        first, *_ = models.values()
        entries = sampled_entries(first)
        given = [entries.of(rows.marginals) for rows in models.values()]
        calibrated = [entries.of(x.held_out.marginals) for x in fitted.values()]

        shares = _shares(entries, np.stack(given))
        correction = beta_calibration(entries, weighted_mean(given, shares))
        features = np.stack(blend_features(calibrated, given))
        return cls(
            {name: x.calibration for name, x in fitted.items()},
            shares,
            correction,
            fit_each_label(entries, features, _prior(len(models))),
            objective.is_multiclass and first.num_labels > 1,
        )

    def rows(self, held_out: HeldOutModels) -> HeldOut:
        """Return these rows with the blend's probabilities."""
        parts = blended_parts(held_out)
        models = [parts[name] for name in self.calibrations]
        marginals = by_blocks(self._marginals, *(rows.marginals for rows in models))
        rows = replace(models[0], marginals=marginals, joint=None, form=Form(), class_names=None)
        if rows.num_labels < held_out.num_labels:
            return BothClasses.of(rows)
        return replace(rows, label_names=held_out.label_names)

    def layer(self, held_out: HeldOutModels) -> Blend:
        models = blended_parts(held_out)
        calibrations = [layer_for_model(x, models[name]) for name, x in self.calibrations.items()]
        return Blend(calibrations, self.shares, self.correction, self.slopes, self.is_multiclass)

    def loss(self, held_out: HeldOutModels) -> float:
        """Return the cross-entropy of the blend on these rows."""
        rows = self.rows(held_out)
        return -float(rows.weighted(np.log(_likelihoods(rows.labels, rows.marginals))).sum())

    def _marginals(self, *given: Tensor) -> np.ndarray:
        calibrated = [x.correct(p) for x, p in zip(self.calibrations.values(), given, strict=True)]
        weights = map(as_float32, (self.shares, self.correction, self.slopes))
        return as_marginals(blended(calibrated, given, *weights, is_multiclass=self.is_multiclass))


def blended_parts(held_out: HeldOutModels) -> dict[str, HeldOut]:
    """Return each model's rows. One sigmoid is blended as it is, and not as two classes."""
    models = {name: held_out.model(name) for name in held_out.as_read}
    return {name: x.one_label if isinstance(x, BothClasses) else x for name, x in models.items()}


def _likelihoods(labels: np.ndarray, marginals: np.ndarray) -> np.ndarray:
    return np.maximum(np.where(labels, marginals, 1 - marginals), _LEAST_CHANCE)


def _shares(entries: Entries, marginals: np.ndarray) -> np.ndarray:
    """Return the weights of the likeliest mean of `(models, entries)`, by the EM algorithm."""
    likelihoods = _likelihoods(entries.labels, marginals)
    shares = np.full(len(marginals), 1 / len(marginals), "float32")
    for _ in range(_STEPS):
        counts = shares * (likelihoods @ (entries.weights / (shares @ likelihoods)))
        shares = (counts + _PRIOR_ENTRIES) / np.sum(counts + _PRIOR_ENTRIES)
    return shares


def _prior(num_models: int) -> Prior:
    """Without evidence, the regression gives the mean of the models' calibrated logits."""

    def of_each(logit: float, probability: float, intercept: float) -> tuple[float, ...]:
        return (*np.repeat([logit, probability], num_models) / num_models, intercept)

    mean = of_each(1, 0, 0)
    return Prior(mean, of_each(*_SHARED_SPREADS), of_each(*_OWN_SPREADS), mean)
