"""The methods that a comparison scores."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fmeasure_keras import thresholds
from fmeasure_keras.layers import Decoder, GFMDecoder, LFPDecoder, ThresholdDecoder
from fmeasure_keras.ops import fbeta_score
from fmeasure_keras.selection import fewest_labels, fit_calibrated_lfp
from fmeasure_keras.study._recipes import Trained
from fmeasure_keras.thresholds._evidence import bootstrap, decode, decode_out_of_fold, interval
from fmeasure_keras.thresholds._held_out import deal_folds

_FOLDS = 5


class Method(NamedTuple):
    """A head, and a function of `(y_true, y_prob, beta=)` that returns its decoder."""

    description: str
    head: str
    fit: Callable[..., Decoder]
    learns_from_labels: bool = False


_PAPER = {
    "br": Method("threshold 0.5", "br", lambda *_, beta: ThresholdDecoder(0.5)),
    "br_avg": Method("average threshold", "br", thresholds.fit_average, True),
    "br_glob": Method("global threshold", "br", thresholds.fit_global, True),
    "br_stack": Method("stacked thresholds", "br", thresholds.fit_stacked, True),
    "lfp": Method("LFP", "br", lambda *_, beta: LFPDecoder(beta)),
    "gfm_mr": Method("GFM, softmax head", "gfm_mr", lambda *_, beta: GFMDecoder(beta)),
    "gfm_or": Method("GFM, ordinal head", "gfm_or", lambda *_, beta: GFMDecoder(beta)),
}
METHODS = {
    "paper": _PAPER,
    "tuned": {
        **_PAPER,
        "lfp_cal": Method("calibrated LFP", "br", fit_calibrated_lfp, True),
        "gfm_mix": Method(
            "GFM, all heads",
            "gfm_mix",
            lambda y, _, beta: GFMDecoder(beta, min_labels=fewest_labels(y)),
        ),
    },
}


def score_methods(
    methods: dict[str, Method], trained: Trained, y_test: np.ndarray, beta: float, seed: int
) -> tuple[str, dict[str, Decoder], dict[str, dict[str, Any]]]:
    """Return the name of the best method on validation rows, and each one's decoder and figures."""
    average = _scored_average(trained.y_validation)
    decoders, labels = {}, {}
    figures: dict[str, dict[str, Any]] = {}
    for name, method in methods.items():
        head = trained.heads[method.head]
        decoders[name], score = validate(
            method, trained.y_validation, head.on_validation, beta, seed
        )
        predicted = decode(decoders[name], head.on_test)
        # Test rows may have labels that the model does not know.
        labels[name] = np.pad(predicted, ((0, 0), (0, y_test.shape[1] - predicted.shape[1])))
        figures[name] = {
            "description": method.description,
            "validation": score,
            "test": float(fbeta_score(y_test, labels[name], beta=beta, average=average)),
            **describe_sets(labels[name]),
        }
        if isinstance(decoders[name], ThresholdDecoder):
            figures[name]["threshold"] = decoders[name].get_config()["threshold"]
    resampled = bootstrap(y_test, labels, beta, average, seed)
    for name, scores in resampled.items():
        figures[name]["test_interval"] = list(interval(scores))
        figures[name]["gain_interval"] = list(interval(scores - resampled["br"]))
    return max(figures, key=lambda name: figures[name]["validation"]), decoders, figures


def validate(
    method: Method, y_true: np.ndarray, y_prob: np.ndarray, beta: float, seed: int
) -> tuple[Decoder, float]:
    """Return the method's decoder, fitted on validation rows, and its F on them."""
    fit = partial(method.fit, beta=beta)
    decoder = fit(y_true, y_prob)
    if method.learns_from_labels:
        labels = decode_out_of_fold(fit, y_true, y_prob, deal_folds(y_true, _FOLDS, seed))
    else:
        labels = decode(decoder, y_prob)
    return decoder, float(fbeta_score(y_true, labels, beta=beta, average=_scored_average(y_true)))


def _scored_average(y_train: np.ndarray) -> str:
    # Micro F is binary F for one label, and can also count labels that only test rows have.
    return "micro" if y_train.shape[1] == 1 else "samples"


def describe_sets(labels: np.ndarray) -> dict[str, float]:
    sizes = labels.sum(axis=1, dtype="float64")
    return {"mean_labels": float(sizes.mean()), "empty_share": float(np.mean(sizes == 0))}
