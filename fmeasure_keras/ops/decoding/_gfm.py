"""The general F-measure maximiser."""

from keras import ops

from fmeasure_keras._arguments import check_beta, check_size_limits
from fmeasure_keras._backend import Tensor, min_with
from fmeasure_keras.ops import _values
from fmeasure_keras.ops._eager import run_checked
from fmeasure_keras.ops._objective import check_zero_division
from fmeasure_keras.ops.decoding import _search
from fmeasure_keras.ops.decoding._gfm_search import are_marginals, joint_marginals, search_gfm


def gfm(
    joint: Tensor,
    p_empty: Tensor | None = None,
    *,
    beta: float = 1.0,
    min_labels: int = 0,
    max_labels: int | None = None,
    zero_division: float = 1.0,
) -> _search.Decision:
    """Find the label set with the highest expected F, however the labels depend on each other.

    The result is exact. Ties go to the smaller set, then the likelier label, then the lower index.
    In a model, use `layers.GFMDecoder`.

    Args:
        joint: For each label, and each size s from 1 to S, the probability that the label is true
            and that s labels are true in all: `(..., m, S)`. The best set may be larger than S.
        p_empty: The probability that no label is true, `(...)` or a scalar. `None` means 0.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        min_labels: The fewest labels to predict for a row.
        max_labels: The most labels to predict for a row. `None` means no limit.
        zero_division: The F of predicting nothing where nothing is true, 0 or 1.

    Returns:
        A named tuple of float32 tensors: multi-hot `labels`, `(..., m)`, and `expected_f`, `(...)`.
        In a graph, a row with invalid values is NaN in both.

    Example:
        >>> joint = [[0, 2 / 3]] * 3  # Any two of three labels are true.
        >>> labels, expected_f = fk.ops.gfm(joint)
        >>> print(np.array(labels), f"{expected_f:.2f}")
        [1. 1. 1.] 0.80

    This is the general F-measure maximiser (Dembczyński et al., 2011). With Δ[i, k] = (1 + β²) Σ_s
    joint[i, s] / (β² s + k), the best set of size k holds the k largest entries of column k, and
    its expected F is their sum. The empty set scores `p_empty` times `zero_division`.
    """
    beta = check_beta(beta)
    zero_division = check_zero_division(zero_division)
    joint = _values.as_float32(joint)
    if len(joint.shape) < 2 or not all(joint.shape[-2:]):
        raise ValueError(
            "`joint` must have shape (..., labels, sizes), with the last two lengths known and "
            f"above 0. For marginals, use `lfp`. Received: joint.shape={tuple(joint.shape)}"
        )
    limits = check_size_limits(min_labels, max_labels)

    p_empty = _values.as_float32(0.0 if p_empty is None else p_empty)
    if len(p_empty.shape) and not _values.same_shape(p_empty.shape, joint.shape[:-2]):
        raise ValueError(
            "`p_empty` must be a scalar, or have the shape of `joint` without its last two axes. "
            f"Received: p_empty.shape={tuple(p_empty.shape)}, joint.shape={tuple(joint.shape)}"
        )
    return run_checked(
        _checked_gfm,
        ops.stop_gradient(joint),
        ops.stop_gradient(p_empty),
        ops.convert_to_tensor(beta, "float32"),
        free_axes=range(len(joint.shape) - 2),
        limits=limits,
        zero_division=zero_division,
    )


def _checked_gfm(
    joint: Tensor,
    p_empty: Tensor,
    beta: Tensor,
    *,
    limits: tuple[int, int | None],
    zero_division: float,
) -> _search.Decision:
    sizes = _search.allowed_sizes(joint.shape[-2], *limits)
    valid = _values.check_probabilities(p_empty[..., None], "p_empty")
    marginals = joint_marginals(joint, first_size=1)
    if _values.can_raise(joint):
        rule = (
            "must hold probabilities, not logits or NaN, and each label's must sum to at most 1. "
            "For the output of a GFM head, use `layers.GFMDecoder`."
        )
        least_of_labels = min_with(0.0, joint, axis=-1)
        not_negative = min_with(0.0, least_of_labels, axis=-1) >= -_values.SLACK
        _values.require(
            ops.logical_and(not_negative, are_marginals(marginals)), joint, "joint", rule
        )
    valid = ops.logical_and(valid, are_marginals(marginals))
    empty_score = p_empty * zero_division
    return search_gfm(joint, marginals, empty_score, valid, beta, sizes=sizes, first_size=1)
