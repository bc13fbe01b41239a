"""The likelihood of the true labels under a GFM head's output, whose layout `_outputs` gives."""

import math

from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras.ops.decoding import joint_marginals

NO_UNKNOWN_ADVICE = (
    "Encode labels as multi-hot. A GFM head learns how many labels a row has, so it cannot train "
    "on unknown or soft ones: drop those rows, or train sigmoids with "
    "`losses.AdaptiveBetaBCE(ignore_label=...)`."
)

# Gradients divide by a probability, so this leaves float32 room for weights and loss scaling.
_SMALLEST_PROBABILITY = 1e-30
# The ε of the truncated log-likelihood (Decubber et al., 2018, equation 13).
_TRUNCATION = 1e-10


def true_classes(y_true: Tensor, max_cardinality: int) -> Tensor:
    """Return y_i·|y| for each label, and then |y|: `(n, m + 1)`."""
    size = ops.minimum(ops.sum(y_true, axis=1, keepdims=True), max_cardinality)
    return ops.concatenate([y_true * size, size], axis=1)


def cross_entropies(y_true: Tensor, output: Tensor) -> Tensor:
    """Return -log P(class y_i·|y|) for each of the head's rows, `(n, m + 1)`."""
    return -_log(_probability_of_truth(y_true, output))


def truncated_cross_entropies(y_true: Tensor, output: Tensor) -> Tensor:
    """Return each row's binary cross-entropy, less T(P(|y| | y_i = 1)) if it is positive.

    T(z) is log z for z > 0, and log ε otherwise. Where z > 0 the two terms are one logarithm.
    """
    truth = _probability_of_truth(y_true, output)
    truncated = ops.logical_and(truth <= 0, true_classes(y_true, output.shape[2] - 1) > 0)
    present = joint_marginals(output, first_size=0)
    return -ops.where(truncated, _log(present) + math.log(_TRUNCATION), _log(truth))


def _probability_of_truth(y_true: Tensor, output: Tensor) -> Tensor:
    largest = output.shape[2] - 1
    # Invalid labels must still give an index in range.
    classes = ops.clip(ops.cast(true_classes(y_true, largest), "int32"), 0, largest)
    return ops.take_along_axis(output, classes[:, :, None], axis=2)[:, :, 0]


def _log(probability: Tensor) -> Tensor:
    return ops.log(ops.maximum(probability, _SMALLEST_PROBABILITY))
