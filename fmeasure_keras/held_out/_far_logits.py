"""Scores such as margins and distances, which lie too far from 0 for a float32 sigmoid.

Every rule reads probabilities, and those tie for all logits above 17. So far logits are shifted and
scaled first, in the decoder too, until all that a cut could fall between keep their order.
"""

from dataclasses import replace

import numpy as np
from keras import ops

from fmeasure_keras.held_out._rows import Truth, as_marginals
from fmeasure_keras.ops.outputs import Form, squashed

# Between these, a float32 sigmoid keeps logits apart, and a calibration does not clip them.
SAFE_LOGITS = (-16.0, 10.0)
# Any model that is too sure has a few errors beyond the safe logits, and they move no cut.
_MOST_FAR_ERRORS = 0.05
_MOST_FAR_ERRORS_OF_A_LABEL = 0.5
_FEWEST_FAR_ERRORS = 5
# Where rescaled logits go. That leaves room for new rows beyond the held-out ones.
_LOWEST, _HIGHEST = -12.0, 8.0
# In spreads of the logits. One stand-in for infinity must not squeeze all others together.
_FURTHEST = 1000


def with_logits_in_range(form: Form, logits: np.ndarray, truth: Truth) -> Form:
    """Return a form that rescales these logits, `(n, m)`, if their order would be lost."""
    is_softmax = form.from_logits == "softmax" and not form.two_class
    if is_softmax:
        logits = logits - logits.max(axis=1, keepdims=True)
    is_finite = np.isfinite(logits)
    is_present, is_absent = truth.labels & is_finite, truth.where_known(~truth.labels) & is_finite
    if not _has_many_far_errors(logits, is_present, is_absent):
        return form

    present, absent = logits[is_present], logits[is_absent]
    quartiles = np.array([np.quantile(x, (0.25, 0.5, 0.75)) for x in (present, absent)], "float64")
    medians = quartiles[:, 1]
    centre = medians.mean()
    reach = _FURTHEST * (np.ptp(quartiles) or np.inf)
    # No cut is worth making below every positive, or above every negative.
    low = max(min(present.min(), *medians), centre - reach)
    high = min(max(absent.max(), *medians), centre + reach)
    offset = 0.0 if is_softmax or low < 0 < high else centre
    if logits.min() < 0 < logits.max():
        # The usual cut, at 0, must stay in range too.
        low, high = min(low, 0), max(high, 0)
    scale = max((low - offset) / _LOWEST, (high - offset) / _HIGHEST) or 1.0
    return replace(form, logit_offset=_as_float32(offset), logit_scale=_as_float32(scale))


def _has_many_far_errors(logits: np.ndarray, is_present: np.ndarray, is_absent: np.ndarray) -> bool:
    lowest, highest = SAFE_LOGITS
    errors = ((is_present & (logits < lowest)) | (is_absent & (logits > highest))).sum(axis=0)
    positives = is_present.sum(axis=0)
    if not (positives.any() and is_absent.any()):
        return False
    most_of_each = np.maximum(_MOST_FAR_ERRORS_OF_A_LABEL * positives, _FEWEST_FAR_ERRORS)
    return bool(errors.sum() > _MOST_FAR_ERRORS * positives.sum() or np.any(errors > most_of_each))


def _as_float32(number: float) -> float:
    return float(np.float32(number))


def marginal_at_half(form: Form) -> float:
    """Return the marginal that stands for a probability of 0.5, or a logit of 0."""
    return as_marginals(squashed(form.rescaled(ops.zeros((1,), "float32")), True)).item()
