"""Decision rules that are fitted to held-out data, one at a time.

Fit on rows that the model was not trained on: it is too sure of the others. `select_decoder` tries
all of these and keeps the best.
"""

from functools import partial

from fmeasure_keras._backend import Tensor
from fmeasure_keras._utils.arguments import FromLogits, check_choice, check_non_negative
from fmeasure_keras.held_out._reading import read_held_out, read_unlabelled
from fmeasure_keras.layers import Calibration, StackedThresholdDecoder, ThresholdDecoder
from fmeasure_keras.layers._calibration import ContextCalibration
from fmeasure_keras.ops._objective import Objective, ZeroDivision
from fmeasure_keras.ops._task_choice import check_average_of_one_label
from fmeasure_keras.rules._calibrating import calibrate, calibrate_in_context
from fmeasure_keras.rules._shipping import layer_for_model
from fmeasure_keras.rules._thresholds import (
    SHRINKAGE,
    average_threshold,
    expected_f_thresholds,
    global_threshold,
    label_thresholds,
    stacked_threshold,
)

__all__ = [
    "fit_average",
    "fit_calibration",
    "fit_expected_f",
    "fit_global",
    "fit_per_label",
    "fit_stacked",
]


_read = partial(read_held_out, checks_scores=True)


def fit_global(
    y_true: Tensor,
    y_prob: Tensor,
    *,
    beta: float = 1.0,
    average: str = "auto",
    zero_division: ZeroDivision = "auto",
    from_logits: FromLogits = False,
    ignore_label: float | None = None,
    sample_weight: Tensor | None = None,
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
        zero_division: F where nothing is true and nothing is predicted, 0 or 1. `"auto"` is 1 for
            the mean of each row's or mask's F, and 0 for every other average.
        from_logits: Whether `y_prob` holds logits. The result then reads logits too.
        ignore_label: The value in `y_true`, such as -1 or NaN, of entries that are unknown.
        sample_weight: A weight for each row, `(n,)`.

    Returns:
        A `layers.ThresholdDecoder`.

    Example:
        >>> y_true = [[1, 0], [0, 1], [1, 1], [1, 0]]
        >>> y_prob = [[0.4, 0.1], [0.2, 0.4], [0.9, 0.4], [0.6, 0.2]]
        >>> decoder = fk.thresholds.fit_global(y_true, y_prob)
        >>> print(f"{float(decoder.threshold):.2f}")
        0.30
    """
    held_out = _read(y_true, y_prob, from_logits, ignore_label, sample_weight)
    objective = Objective.to_maximise(held_out.num_labels, beta, average, zero_division)
    check_average_of_one_label(held_out.num_labels, average)
    return layer_for_model(global_threshold(held_out, objective), held_out)


def fit_average(
    y_true: Tensor,
    y_prob: Tensor,
    *,
    beta: float = 1.0,
    zero_division: ZeroDivision = "auto",
    from_logits: FromLogits = False,
    ignore_label: float | None = None,
    sample_weight: Tensor | None = None,
) -> ThresholdDecoder:
    """Find each row's own best threshold, and take their mean.

    It aims at the mean of each row's F. `fit_global` is usually better.

    Args:
        y_true: The true labels of rows that the model was not trained on, as 0 and 1, `(n, m)`.
            With one label, `(n,)` will do.
        y_prob: The model's output for those rows: each label's probability, in the same shape, or
            the output of a GFM head.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        zero_division: F where nothing is true and nothing is predicted, 0 or 1. `"auto"` is 1 for
            the mean of each row's or mask's F, and 0 for every other average.
        from_logits: Whether `y_prob` holds logits. The result then reads logits too.
        ignore_label: The value in `y_true`, such as -1 or NaN, of entries that are unknown.
        sample_weight: A weight for each row, `(n,)`.

    Returns:
        A `layers.ThresholdDecoder`.

    Example:
        >>> y_true = [[1, 0], [0, 1], [1, 1], [1, 0]]
        >>> y_prob = [[0.4, 0.1], [0.2, 0.4], [0.9, 0.4], [0.6, 0.2]]
        >>> decoder = fk.thresholds.fit_average(y_true, y_prob)
        >>> print(f"{float(decoder.threshold):.2f}")
        0.29
    """
    objective = Objective.to_maximise(1, beta, "samples", zero_division)
    held_out = _read(y_true, y_prob, from_logits, ignore_label, sample_weight)
    return layer_for_model(average_threshold(held_out, objective), held_out)


def fit_per_label(
    y_true: Tensor,
    y_prob: Tensor,
    *,
    beta: float = 1.0,
    shrinkage: float = SHRINKAGE,
    zero_division: ZeroDivision = "auto",
    from_logits: FromLogits = False,
    ignore_label: float | None = None,
    sample_weight: Tensor | None = None,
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
            F on these rows is the highest that thresholds can give. It is never below that of 0.5.
        zero_division: F where nothing is true and nothing is predicted, 0 or 1. `"auto"` is 1 for
            the mean of each row's or mask's F, and 0 for every other average.
        from_logits: Whether `y_prob` holds logits. The result then reads logits too.
        ignore_label: The value in `y_true`, such as -1 or NaN, of entries that are unknown.
        sample_weight: A weight for each row, `(n,)`.

    Returns:
        A `layers.ThresholdDecoder` with a threshold for each label.

    Example:
        >>> y_true, y_prob = [[1, 0], [0, 1]], [[0.9, 0.1], [0.7, 0.3]]
        >>> decoder = fk.thresholds.fit_per_label(y_true, y_prob, shrinkage=0)
        >>> print(decoder.threshold.numpy().round(2))
        [0.8 0.2]
    """
    objective = Objective.to_maximise(1, beta, "macro", zero_division)
    shrinkage = check_non_negative("shrinkage", shrinkage)
    held_out = _read(y_true, y_prob, from_logits, ignore_label, sample_weight)
    return layer_for_model(label_thresholds(held_out, objective, shrinkage), held_out)


def fit_expected_f(
    y_prob: Tensor,
    *,
    beta: float = 1.0,
    average: str = "macro",
    zero_division: ZeroDivision = "auto",
    from_logits: FromLogits = False,
    sample_weight: Tensor | None = None,
) -> ThresholdDecoder:
    """Set thresholds from probabilities alone, where the F that they expect is highest.

    It reads no labels, so a rare label's few positives cannot mislead it. The probabilities must be
    true ones, such as the output of the result of `fit_calibration`.

    Args:
        y_prob: Each label's probability, `(n, m)`, for rows like those that will be decided.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        average: `"macro"` gives each label a threshold, and `"micro"` or `"binary"` gives all one.
            For the mean of each row's F, use `layers.LFPDecoder`.
        zero_division: F where nothing is true and nothing is predicted, 0 or 1. `"auto"` is 1 for
            the mean of each row's or mask's F, and 0 for every other average.
        from_logits: Whether `y_prob` holds logits. The result then reads logits too.
        sample_weight: A weight for each row, `(n,)`.

    Returns:
        A `layers.ThresholdDecoder`.

    Example:
        >>> y_prob = np.tile([0.6, 0.1], (100, 1))
        >>> print(fk.thresholds.fit_expected_f(y_prob).threshold.numpy().round(2))
        [0.38 0.09]

    The cut is F / (1 + β²), where F is the best that these rows can expect (Lipton et al., 2014).
    If `zero_division` times the chance that no row has the label is higher, it is above them all.
    """
    check_choice("average", average, ("macro", "micro", "binary"))
    held_out = read_unlabelled(y_prob, from_logits, sample_weight)
    objective = Objective.to_maximise(held_out.num_labels, beta, average, zero_division)
    return layer_for_model(expected_f_thresholds(held_out, objective), held_out)


def fit_stacked(
    y_true: Tensor,
    y_prob: Tensor,
    *,
    beta: float = 1.0,
    zero_division: ZeroDivision = "auto",
    from_logits: FromLogits = False,
    ignore_label: float | None = None,
    sample_weight: Tensor | None = None,
) -> StackedThresholdDecoder:
    """Learn to predict each row's best threshold from that row's probabilities.

    It aims at the mean of each row's F. The model is a ridge regression on standardised
    probabilities, with the penalty chosen by leave-one-out cross-validation.

    Args:
        y_true: The true labels of rows that the model was not trained on, as 0 and 1, `(n, m)`.
            With one label, `(n,)` will do.
        y_prob: The model's output for those rows: each label's probability, in the same shape, or
            the output of a GFM head.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        zero_division: F where nothing is true and nothing is predicted, 0 or 1. `"auto"` is 1 for
            the mean of each row's or mask's F, and 0 for every other average.
        from_logits: Whether `y_prob` holds logits. The result then reads logits too.
        ignore_label: The value in `y_true`, such as -1 or NaN, of entries that are unknown.
        sample_weight: A weight for each row, `(n,)`.

    Returns:
        A `layers.StackedThresholdDecoder`.

    Example:
        >>> y_true = [[1, 0], [0, 1], [1, 1], [1, 0]]
        >>> y_prob = [[0.4, 0.1], [0.2, 0.4], [0.9, 0.4], [0.6, 0.2]]
        >>> decoder = fk.thresholds.fit_stacked(y_true, y_prob)
        >>> print(np.array(decoder(np.array([[0.4, 0.1]]))["labels"]))
        [[1. 0.]]
    """
    objective = Objective.to_maximise(1, beta, "samples", zero_division)
    held_out = _read(y_true, y_prob, from_logits, ignore_label, sample_weight)
    return layer_for_model(stacked_threshold(held_out, objective), held_out)


def fit_calibration(
    y_true: Tensor,
    y_prob: Tensor,
    *,
    context: bool = False,
    from_logits: FromLogits = False,
    ignore_label: float | None = None,
    sample_weight: Tensor | None = None,
) -> Calibration | ContextCalibration:
    """Learn how to correct a model's probabilities, as after focal loss or class weights.

    Each label's correction is drawn toward a shared one, so a rare label borrows from the others.

    Args:
        y_true: The true labels of rows that the model was not trained on, as 0 and 1, `(n, m)`.
            With one label, `(n,)` will do.
        y_prob: The model's output for those rows: each label's probability, in the same shape, or
            the output of a GFM head.
        context: Whether each label's probability may also depend on the row's other labels.
        from_logits: Whether `y_prob` holds logits. The result then reads logits too.
        ignore_label: The value in `y_true`, such as -1 or NaN, of entries that are unknown.
        sample_weight: A weight for each row, `(n,)`.

    Returns:
        A layer from the model's output to corrected probabilities, `(n, m)`, which goes in a
        `layers.CalibratedDecoder`. Without `context`, it is a `layers.Calibration`.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> y_prob = rng.random((400, 3))
        >>> y_true = rng.random((400, 3)) < np.sqrt(y_prob)  # The model is too doubtful.
        >>> calibration = fk.thresholds.fit_calibration(y_true, y_prob)
        >>> print(f"{np.mean(calibration(np.full((1, 3), 0.25))):.1f}")
        0.5
    """
    held_out = _read(y_true, y_prob, from_logits, ignore_label, sample_weight)
    if not held_out.labels.any() or not held_out.where_known(~held_out.labels).any():
        raise ValueError("Calibration needs both 0 and 1 among the labels in `y_true`.")
    fit = calibrate_in_context if context else calibrate
    return layer_for_model(fit(held_out).calibration, held_out)
