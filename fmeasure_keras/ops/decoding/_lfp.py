"""The F-measure maximiser for independent labels. `_integral` says how a set is scored."""

import numbers
from collections.abc import Sequence

import numpy as np
from keras import ops

from fmeasure_keras._arguments import check_beta, check_size_limits
from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras.ops import _values
from fmeasure_keras.ops._eager import run_checked
from fmeasure_keras.ops._objective import check_zero_division
from fmeasure_keras.ops.decoding import _search
from fmeasure_keras.ops.decoding._axes import NO_LIMITS, free_axes, search_axes


def lfp(
    marginals: Tensor,
    *,
    beta: float = 1.0,
    min_labels: int = 0,
    max_labels: int | None = None,
    zero_division: float = 1.0,
    axis: int | Sequence[int] = -1,
) -> _search.Decision:
    """Find the label set with the highest expected F, if the labels are independent.

    The result is exact: no set's expected F is higher by more than a few millionths. Ties go to
    the smaller set, then the lower index. In a model, use `layers.LFPDecoder`, or for masks
    `layers.MaskDecoder`.

    Args:
        marginals: Each label's probability, `(..., m)`.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        min_labels: The fewest labels to predict for a row.
        max_labels: The most labels to predict for a row. `None` means no limit.
        zero_division: The F of predicting nothing where nothing is true, 0 or 1.
        axis: The axis or axes that make up one set, such as `(1, 2)` for the pixels of masks
            `(batch, height, width, classes)`.

    Returns:
        A named tuple of float32 tensors: multi-hot `labels`, in the shape of `marginals`, and
        `expected_f`, without `axis`. In a graph, a set with invalid values is NaN in both.

    Example:
        >>> labels, expected_f = fk.ops.lfp([0.5, 0.5, 0.0])
        >>> print(np.array(labels), f"{expected_f:.2f}")
        [1. 1. 0.] 0.58

    The best set holds the k likeliest labels for some k, which may be 0 (Lewis, 1995).
    """
    beta = check_beta(beta)
    zero_division = check_zero_division(zero_division)
    marginals = _values.as_float32(marginals)
    axes = _check_axes(axis, marginals.shape)
    limits = check_size_limits(min_labels, max_labels)
    return run_checked(
        _checked_lfp,
        ops.stop_gradient(marginals),
        ops.convert_to_tensor(beta, "float32"),
        free_axes=free_axes(marginals.shape, axes, limits),
        axes=axes,
        limits=limits,
        zero_division=zero_division,
    )


def best_masks(marginals: Tensor, beta: Tensor, zero_division: float) -> dict[str, Tensor]:
    """Return what `layers.MaskDecoder` does, for probabilities `(batch, *positions, classes)`."""
    axes = tuple(range(1, len(marginals.shape) - 1))
    return run_checked(
        _checked_masks,
        marginals,
        beta,
        free_axes=free_axes(marginals.shape, axes, NO_LIMITS),
        axes=axes,
        zero_division=zero_division,
    )


def _checked_lfp(
    marginals: Tensor,
    beta: Tensor,
    *,
    axes: tuple[int, ...],
    limits: tuple[int, int | None],
    zero_division: float,
) -> _search.Decision:
    found = search_axes(marginals, beta, axes=axes, limits=limits, zero_division=zero_division)
    valid = ops.logical_not(ops.isnan(found.expected_f))
    _values.require_probabilities(valid, marginals, "marginals", _values.APPLY_SIGMOID)
    return found


def _checked_masks(
    marginals: Tensor, beta: Tensor, *, axes: tuple[int, ...], zero_division: float
) -> dict[str, Tensor]:
    found = search_axes(marginals, beta, axes=axes, limits=NO_LIMITS, zero_division=zero_division)
    valid = ops.logical_not(ops.isnan(found.expected_f))
    _values.require_probabilities(valid, marginals, "inputs", _values.PASS_FROM_LOGITS)
    marginals = _values.spoil_rows(ops.expand_dims(valid, axes), marginals)
    return {**found._asdict(), "marginals": marginals}


def _check_axes(axis: int | Sequence[int], shape: Shape) -> tuple[int, ...]:
    """Return the axes in rising order, counted from the first."""
    if not len(shape):
        raise ValueError("`marginals` must have shape (..., labels). Received: a scalar")
    given = list(axis) if np.iterable(axis) else [axis]
    rank = len(shape)
    axes = {int(a) % rank for a in given if isinstance(a, numbers.Integral) and -rank <= a < rank}
    if not given or len(axes) < len(given):
        raise ValueError(
            "`axis` must name one or more distinct axes of `marginals`. "
            f"Received: {axis=}, marginals.shape={tuple(shape)}"
        )
    return tuple(sorted(axes))
