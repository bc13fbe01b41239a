"""How good a rule is: its decisions out of fold, and bootstrap intervals of their F."""

from collections.abc import Callable, Mapping

import numpy as np
from keras import ops

from fmeasure_keras.layers import Decoder
from fmeasure_keras.ops._fbeta import fbeta_ratio

_RESAMPLES = 1000
_BLOCK_FLOATS = 2**22


def decode(decoder: Decoder, y_prob: np.ndarray) -> np.ndarray:
    return ops.convert_to_numpy(decoder(y_prob)["labels"]) > 0


def decode_out_of_fold(
    fit: Callable[[np.ndarray, np.ndarray], Decoder],
    y_true: np.ndarray,
    y_prob: np.ndarray,
    folds: np.ndarray,
) -> np.ndarray:
    """Decode each fold by the rule fitted on the others, so that fitting gives no advantage."""
    labels = np.empty(y_true.shape, bool)
    for held in (folds == fold for fold in np.unique(folds)):
        labels[held] = decode(fit(y_true[~held], y_prob[~held]), y_prob[held])
    return labels


def bootstrap(
    y_true: np.ndarray, predictions: Mapping[str, np.ndarray], beta: float, average: str, seed: int
) -> dict[str, np.ndarray]:
    """Return each prediction's F on the same resamples of the rows, so that differences pair up."""

    def fbeta(hits: np.ndarray, true_size: np.ndarray, predicted_size: np.ndarray) -> np.ndarray:
        ratio = fbeta_ratio(hits, np.maximum(true_size, 1), predicted_size, beta)
        return np.where(true_size + predicted_size > 0, ratio, 1)

    # What adds up over rows: F itself, the three counts, or those counts for each label.
    n, terms = len(y_true), {}
    for name, labels in predictions.items():
        counts = np.stack([labels * y_true, y_true, labels], axis=1, dtype="float32")
        counts = counts if average == "macro" else counts.sum(axis=2, keepdims=True)
        terms[name] = fbeta(*counts.swapaxes(0, 1)) / n if average == "samples" else counts

    rng, scores = np.random.default_rng(seed), {name: np.empty(_RESAMPLES) for name in terms}
    for block in np.array_split(
        range(_RESAMPLES), min(n * _RESAMPLES // _BLOCK_FLOATS + 1, _RESAMPLES)
    ):
        draws = [np.bincount(rng.integers(n, size=n), minlength=n) for _ in block]
        weights = np.array(draws, "float64")
        for name, term in terms.items():
            totals = np.tensordot(weights, term, axes=1)
            values = totals if average == "samples" else fbeta(*totals.swapaxes(0, 1))
            scores[name][block] = values.mean(axis=1)
    return scores


def interval(resampled: np.ndarray) -> tuple[float, float]:
    """Return the 95% percentile interval."""
    low, high = np.quantile(resampled, [0.025, 0.975]).tolist()
    return low, high
