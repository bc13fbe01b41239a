"""Decision rules that are fitted to held-out data, one at a time.

Fit on rows that the model was not trained on: it is too sure of the others. `select_decoder` tries
all of these and keeps the best.
"""

from fmeasure_keras._arguments import check_beta, check_non_negative
from fmeasure_keras._backend import Tensor
from fmeasure_keras.layers import Calibration, StackedThresholdDecoder, ThresholdDecoder
from fmeasure_keras.ops import Objective
from fmeasure_keras.rules import (
    HeldOut,
    average_threshold,
    calibration_of,
    global_threshold,
    label_thresholds,
    stacked_threshold,
)

__all__ = ["fit_average", "fit_calibration", "fit_global", "fit_per_label", "fit_stacked"]


def fit_global(
    y_true: Tensor, y_prob: Tensor, *, beta: float = 1.0, average: str = "auto"
) -> ThresholdDecoder:
    """Find the one threshold with the highest F, exactly, in place of 0.5.

    Args:
        y_true: The true labels of rows that the model was not trained on, as 0 and 1, `(n, m)`.
            With one label, `(n,)` will do.
        y_prob: The model's output for those rows: each label's probability, in the same shape, or
            the output of a GFM head.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        average: Which F to raise: `"samples"` is the mean of each row's F, `"micro"` pools all
            entries, `"macro"` is the mean of each label's F, and `"binary"` is the F of a single
            label. `"auto"` is `"samples"` for several labels, and `"binary"` for one.

    Returns:
        A `layers.ThresholdDecoder`.

    Example:
        >>> y_true = [[1, 0], [0, 1], [1, 1], [1, 0]]
        >>> y_prob = [[0.4, 0.1], [0.2, 0.4], [0.9, 0.4], [0.6, 0.2]]
        >>> decoder = fk.thresholds.fit_global(y_true, y_prob)
        >>> print(f"{float(decoder.threshold):.2f}")
        0.30
    """
    held_out = HeldOut.of(y_true, y_prob)
    return global_threshold(held_out, Objective.to_maximise(held_out.num_labels, beta, average))


def fit_average(y_true: Tensor, y_prob: Tensor, *, beta: float = 1.0) -> ThresholdDecoder:
    """Find each row's own best threshold, and take their mean.

    It aims at the mean of each row's F. `fit_global` is usually better.

    Args:
        y_true: The true labels of rows that the model was not trained on, as 0 and 1, `(n, m)`.
            With one label, `(n,)` will do.
        y_prob: The model's output for those rows: each label's probability, in the same shape, or
            the output of a GFM head.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.

    Returns:
        A `layers.ThresholdDecoder`.

    Example:
        >>> y_true = [[1, 0], [0, 1], [1, 1], [1, 0]]
        >>> y_prob = [[0.4, 0.1], [0.2, 0.4], [0.9, 0.4], [0.6, 0.2]]
        >>> decoder = fk.thresholds.fit_average(y_true, y_prob)
        >>> print(f"{float(decoder.threshold):.2f}")
        0.29
    """
    objective = Objective(check_beta(beta))
    return average_threshold(HeldOut.of(y_true, y_prob), objective)


def fit_per_label(
    y_true: Tensor, y_prob: Tensor, *, beta: float = 1.0, shrinkage: float = 10.0
) -> ThresholdDecoder:
    """Find a threshold for each label, to raise macro F: the mean of each label's F.

    Args:
        y_true: The true labels of rows that the model was not trained on, as 0 and 1, `(n, m)`.
            With one label, `(n,)` will do.
        y_prob: The model's output for those rows: each label's probability, in the same shape, or
            the output of a GFM head.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        shrinkage: A few positives fit noise, so a label with c of them gets c / (c + `shrinkage`)
            of its own best threshold, and the rest from the best one for all labels. With 0, macro
            F on these rows is the highest that thresholds can give.

    Returns:
        A `layers.ThresholdDecoder` with a threshold for each label.

    Example:
        >>> y_true, y_prob = [[1, 0], [0, 1]], [[0.9, 0.1], [0.7, 0.3]]
        >>> decoder = fk.thresholds.fit_per_label(y_true, y_prob, shrinkage=0)
        >>> print(decoder.threshold.numpy().round(2))
        [0.8 0.2]
    """
    objective = Objective(check_beta(beta), "macro")
    shrinkage = check_non_negative("shrinkage", shrinkage)
    return label_thresholds(HeldOut.of(y_true, y_prob), objective, shrinkage)


def fit_stacked(y_true: Tensor, y_prob: Tensor, *, beta: float = 1.0) -> StackedThresholdDecoder:
    """Learn to predict each row's best threshold from that row's probabilities.

    It aims at the mean of each row's F. The model is a ridge regression on standardised
    probabilities, with the penalty chosen by leave-one-out cross-validation.

    Args:
        y_true: The true labels of rows that the model was not trained on, as 0 and 1, `(n, m)`.
            With one label, `(n,)` will do.
        y_prob: The model's output for those rows: each label's probability, in the same shape, or
            the output of a GFM head.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.

    Returns:
        A `layers.StackedThresholdDecoder`.

    Example:
        >>> y_true = [[1, 0], [0, 1], [1, 1], [1, 0]]
        >>> y_prob = [[0.4, 0.1], [0.2, 0.4], [0.9, 0.4], [0.6, 0.2]]
        >>> decoder = fk.thresholds.fit_stacked(y_true, y_prob)
        >>> print(np.array(decoder(np.array([[0.4, 0.1]]))["labels"]))
        [[1. 0.]]
    """
    objective = Objective(check_beta(beta))
    return stacked_threshold(HeldOut.of(y_true, y_prob), objective)


def fit_calibration(y_true: Tensor, y_prob: Tensor) -> Calibration:
    """Learn how to correct a model's probabilities, as after focal loss or class weights.

    Each label's correction is drawn toward a shared one, so a rare label borrows from the others.

    Args:
        y_true: The true labels of rows that the model was not trained on, as 0 and 1, `(n, m)`.
            With one label, `(n,)` will do.
        y_prob: The model's output for those rows: each label's probability, in the same shape, or
            the output of a GFM head.

    Returns:
        A `layers.Calibration`, for `layers.CalibratedDecoder`.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> y_prob = rng.random((400, 3))
        >>> y_true = rng.random((400, 3)) < np.sqrt(y_prob)  # The model is too doubtful.
        >>> calibration = fk.thresholds.fit_calibration(y_true, y_prob)
        >>> print(f"{np.mean(calibration(np.full((1, 3), 0.25))):.1f}")
        0.5
    """
    return calibration_of(HeldOut.of(y_true, y_prob))
