"""From a rule that was fitted on probabilities to the layer that reads a model's own output."""

from dataclasses import replace
from typing import Any

import numpy as np

from fmeasure_keras.held_out._far_logits import SAFE_LOGITS
from fmeasure_keras.held_out._one_sigmoid import BothClasses, both_classes
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.layers import Decoder
from fmeasure_keras.layers._running import decide
from fmeasure_keras.ops.outputs import Form
from fmeasure_keras.rules._fitted import FittedCalibration, FittedRule, Thresholds
from fmeasure_keras.rules._scan import cuts_where


def layer_for_model(fitted: FittedRule | FittedCalibration, rows: HeldOut) -> Any:
    """Return a layer for outputs such as those that these rows were read from."""
    form, label_names = rows.form, rows.label_names
    if isinstance(rows, BothClasses):
        fitted, label_names = _as_threshold(fitted.layer()), None
    if isinstance(fitted, Thresholds) and _can_be_probabilities(fitted, form):
        # Those are easier to read than thresholds on rescaled logits.
        fitted = Thresholds(form.probabilities_at(fitted.cuts))
        form = replace(form, logit_offset=0.0, logit_scale=1.0)
    return fitted.layer(
        from_logits=form.from_logits,
        two_class=rows.class_names or form.two_class,
        label_names=label_names,
        **form.rescaling,
    )


def _as_threshold(of_two_classes: Decoder) -> Thresholds:
    """Return the cut on one sigmoid that a decoder of its two classes comes to."""

    def is_off(p: np.ndarray) -> np.ndarray:
        return decide(of_two_classes, both_classes(p[:, None]))[:, 0]

    return Thresholds(cuts_where(is_off, 1)[0])


def _can_be_probabilities(thresholds: Thresholds, form: Form) -> bool:
    """Whether cuts on rescaled logits lie where the model's own sigmoid keeps logits apart."""
    # A limit on labels ranks them by their margins, which another scale would change.
    if thresholds.max_labels or not (form.is_rescaled and form.from_logits is True):
        return False
    logits = form.logits_at(thresholds.cuts)
    return bool(np.all((SAFE_LOGITS[0] < logits) & (logits < SAFE_LOGITS[1])))
