"""The seven methods of Decubber et al., and how they are scored."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from fmeasure_keras import thresholds
from fmeasure_keras.layers import Decoder, GFMDecoder, LFPDecoder, ThresholdDecoder
from fmeasure_keras.ops import fbeta_score

_FOLDS = 5


class Method(NamedTuple):
    """A head, and a function of `(y_true, y_prob, beta=)` that returns its decoder."""

    description: str
    head: str
    fit: Callable[..., Decoder]
    learns_from_labels: bool = False


METHODS = {
    "br": Method("threshold 0.5", "br", lambda *_, beta: ThresholdDecoder(0.5)),
    "br_avg": Method("average threshold", "br", thresholds.fit_average, True),
    "br_glob": Method("global threshold", "br", thresholds.fit_global, True),
    "br_stack": Method("stacked thresholds", "br", thresholds.fit_stacked, True),
    "lfp": Method("LFP", "br", lambda *_, beta: LFPDecoder(beta)),
    "gfm_mr": Method("GFM, softmax head", "gfm_mr", lambda *_, beta: GFMDecoder(beta)),
    "gfm_or": Method("GFM, ordinal head", "gfm_or", lambda *_, beta: GFMDecoder(beta)),
}


def validate(
    method: Method, y_true: np.ndarray, y_prob: np.ndarray, beta: float
) -> tuple[Decoder, float]:
    """Return the method's decoder, fitted on validation rows, and its F on them.

    A rule that learns from these labels is scored out of fold, or selection would favour it.
    """
    decoder = method.fit(y_true, y_prob, beta=beta)
    labels = decode(decoder, y_prob)
    if method.learns_from_labels:
        folds = np.arange(len(y_true)) % _FOLDS
        for held in (folds == fold for fold in np.unique(folds)):
            without = method.fit(y_true[~held], y_prob[~held], beta=beta)
            labels[held] = decode(without, y_prob[held])
    return decoder, float(fbeta_score(y_true, labels, beta=beta))


def evaluate(
    decoder: Decoder, y_true: np.ndarray, y_prob: np.ndarray, beta: float
) -> dict[str, Any]:
    """Return the report's figures for a decoder on test rows."""
    labels = decode(decoder, y_prob)
    figures = {"test": float(fbeta_score(y_true, labels, beta=beta)), **describe_sets(labels)}
    if isinstance(decoder, ThresholdDecoder):
        figures["threshold"] = decoder.get_config()["threshold"]
    return figures


def decode(decoder: Decoder, y_prob: np.ndarray) -> np.ndarray:
    return np.array(ops.convert_to_numpy(decoder(y_prob)["labels"]))


def describe_sets(labels: np.ndarray) -> dict[str, float]:
    sizes = labels.sum(axis=1, dtype="float64")
    return {"mean_labels": float(sizes.mean()), "empty_share": float(np.mean(sizes == 0))}
