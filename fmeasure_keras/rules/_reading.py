"""Checking a user's labels, scores, weights and groups, and lining them up."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from keras import ops

from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras._utils import frames
from fmeasure_keras._utils.arguments import FromLogits
from fmeasure_keras._utils.class_names import class_numbers
from fmeasure_keras._utils.messages import warn
from fmeasure_keras.ops._targets import (
    check_ignore_label,
    check_targets,
    checked_weights,
    class_targets,
    masked_as_unknown,
    split_unknown,
)
from fmeasure_keras.ops._tasks import check_class_shape, logits_for
from fmeasure_keras.ops._values import as_columns, as_float32, warn_if_not_logits
from fmeasure_keras.ops.outputs import Form, OutputKind, count_labels
from fmeasure_keras.rules._held_out import HeldOut, Truth, as_marginals

_MOST_SATURATED = 0.05

_Rows = TypeVar("_Rows", bound=HeldOut)


def read_held_out(
    y_true: Tensor,
    y_prob: Tensor,
    from_logits: FromLogits = False,
    ignore_label: float | None = None,
    sample_weight: Tensor | None = None,
    groups: Any = None,
    label_names: list[str] | None = None,
) -> HeldOut:
    """Return the rows that count, in the order of `y_true`, with labels in that of `y_prob`."""
    y_prob, sample_weight, groups = _in_order_of(y_true, y_prob, sample_weight, groups)
    y_true, names = _with_matching_columns(y_true, y_prob)
    y_true, ignore_label = masked_as_unknown(y_true, check_ignore_label(ignore_label))
    y_true = as_columns(as_float32(y_true))
    headings = frames.headings_of(y_prob)
    if frames.is_list_of_outputs(y_prob) and (len(y_prob[0]), len(y_prob)) == y_true.shape:
        y_prob = frames.stacked_outputs(y_prob)
    y_prob = as_float32(y_prob)

    form = Form.shown_by(y_true.shape, y_prob.shape, from_logits)
    _check_shapes(tuple(y_true.shape), tuple(y_prob.shape), form)
    class_names = headings if form.two_class else None
    frames.warn_of_reversed_classes(class_names)
    truth = _read_truth(y_true, ignore_label, sample_weight, groups)
    output = form.read(y_prob, "y_prob")
    # The names also tell a decoder of pairs that `(n, 2)` is two labels.
    numbers = frames.numbers_as_names(truth.num_labels) if form.two_class else None
    held_out = HeldOut(
        **vars(truth),
        marginals=as_marginals(output.marginals),
        joint=ops.convert_to_numpy(output.values) if output.kind is OutputKind.JOINT else None,
        places=np.arange(len(truth)),
        form=form,
        label_names=label_names or (names if len(names or ()) == truth.num_labels else numbers),
        class_names=class_names,
    )
    if from_logits:
        _check_logits(ops.convert_to_numpy(y_prob), held_out)
    return rows_that_count(held_out)


def read_classes(
    y_true: Tensor,
    y_prob: Tensor,
    from_logits: FromLogits = False,
    ignore_label: float | None = None,
    sample_weight: Tensor | None = None,
    groups: Any = None,
    label_names: list[str] | None = None,
) -> HeldOut:
    """Do what `read_held_out` does, for class numbers, class names or one-hot rows."""
    y_prob, sample_weight, groups = _in_order_of(y_true, y_prob, sample_weight, groups)
    shape = frames.shape_of(y_prob)
    check_class_shape(shape)
    y_true, ignore_label = masked_as_unknown(y_true, check_ignore_label(ignore_label))
    y_true = class_numbers(y_true, y_prob, ignore_label, label_names)
    names = frames.headings_of(y_prob)
    if frames.shape_of(y_true) == shape:
        y_true, names = _with_matching_columns(y_true, y_prob)
    targets, _ = class_targets(as_float32(y_true), shape, ignore_label, has_one_class=True)
    one_hot = targets.values if targets.known is None else targets.values + targets.known - 1
    from_logits = logits_for("classes", from_logits)
    names = label_names or names
    return read_held_out(one_hot, y_prob, from_logits, -1, sample_weight, groups, names)


def _in_order_of(
    y_true: Tensor, y_prob: Tensor, sample_weight: Tensor | None, groups: Any
) -> list[Any]:
    named = {"`y_prob`": y_prob, "`sample_weight`": sample_weight, "`groups`": groups}
    return [frames.with_rows_of(y_true, table, name) for name, table in named.items()]


def read_unlabelled(
    y_prob: Tensor, from_logits: FromLogits, sample_weight: Tensor | None
) -> HeldOut:
    """Read scores alone, as rows that have no label."""
    if frames.is_list_of_outputs(y_prob):
        shape = (len(y_prob[0]), len(y_prob))
    elif len(shape := np.shape(y_prob)) not in (1, 2):
        raise ValueError(f"`y_prob` must have shape (rows, labels). Received: y_prob.shape={shape}")
    return read_held_out(np.zeros(shape, bool), y_prob, from_logits, sample_weight=sample_weight)


def _with_matching_columns(y_true: Tensor, y_prob: Tensor) -> tuple[Tensor, list[str] | None]:
    """Return the labels in the order of the scores' columns, and the best names that either has."""
    is_series = hasattr(y_true, "iloc") and y_true.ndim == 1
    if is_series and y_true.name is not None:
        y_true = y_true.to_frame()
    true_names = frames.headings_of(y_true)
    # One label needs no matching, and two columns of scores are then its classes.
    if true_names is not None and len(true_names) == 1:
        return y_true, true_names
    y_true = frames.with_columns(y_true, frames.headings_of(y_prob), "`y_true`", "`y_prob`")
    names = frames.column_names(y_prob) or frames.headings_of(y_true)
    return y_true, names or frames.headings_of(y_prob)


def _check_shapes(true_shape: Shape, shape: Shape, form: Form) -> None:
    num_labels = count_labels(form.shape_of(shape), "y_prob")
    if true_shape == (shape[0], num_labels) and shape[0]:
        return
    advice = ""
    if tuple(shape) == (*true_shape[::-1], 2):
        advice = " Pass the list that `predict_proba` gives as it is, and not as one array."
    elif len(shape) == 3:
        advice = (
            " Three axes must be two classes for each label, (rows, labels, 2), or the output of "
            "a GFM head. Masks need an axis for the classes, as in `masks[..., None]`. For tokens, "
            "set `task`, or reshape the scores so that each is a row."
        )
    elif true_shape == (shape[0], 1):
        advice = " For class numbers, use `select_decoder` with task='classes'."
    raise ValueError(
        f"`y_true` must be multi-hot, with the rows and labels of `y_prob`, and not empty.{advice} "
        f"Received: y_true.shape={true_shape}, y_prob.shape={shape}"
    )


def _read_truth(
    y_true: Tensor, ignore_label: float | None, sample_weight: Tensor | None, groups: Any
) -> Truth:
    targets = split_unknown(y_true, ignore_label)
    check_targets(targets)
    known = None if targets.known is None else _as_booleans(targets.known)
    weights = None
    if sample_weight is not None:
        weights = ops.convert_to_numpy(checked_weights(sample_weight, y_true)).astype("float64")
    return Truth(
        labels=_as_booleans(targets.values),
        known=None if known is None or known.all() else known,
        weights=weights,
        groups=None if groups is None else group_numbers(groups, y_true.shape[0]),
    )


def _as_booleans(flags: Tensor) -> np.ndarray:
    return np.ascontiguousarray(ops.convert_to_numpy(flags > 0))


def group_numbers(groups: Any, num_rows: int) -> np.ndarray:
    """Number groups as they first appear, so that nothing depends on how their ids are spelled."""
    frames.check_unmasked(groups)
    ids = np.asarray(groups, object)
    if ids.shape not in ((num_rows,), (num_rows, 1)):
        raise ValueError(
            f"`groups` must have one id for each of the {num_rows:,} rows. "
            f"Received: groups.shape={ids.shape}"
        )
    numbers: dict[Any, int] = {}
    numbered = np.array([numbers.setdefault(id_, len(numbers)) for id_ in ids.ravel()])
    # NaN, and pandas' own blanks, are the values that do not equal themselves.
    blanks = (number for id_, number in numbers.items() if id_ is None or not _equals_itself(id_))
    if (blank := next(blanks, None)) is not None:
        row = np.argmax(numbered == blank)
        raise ValueError(f"`groups` must name a group for each row, but row {row} has none.")
    return numbered


def _equals_itself(value: Any) -> bool:
    is_equal = value == value
    return isinstance(is_equal, bool | np.bool_) and bool(is_equal)


def _check_logits(logits: np.ndarray, held_out: HeldOut) -> None:
    warn_if_not_logits(logits)
    if held_out.form.from_logits == "softmax":
        return
    is_negative = held_out.where_known(~held_out.labels)
    extremes = (
        ("absent", is_negative, "above 17", 1),
        ("present", held_out.labels, "below -87", 0),
    )
    for kind, is_of_kind, beyond, probability in extremes:
        saturated = np.sum(held_out.marginals == probability, where=is_of_kind)
        if saturated > _MOST_SATURATED * is_of_kind.sum():
            warn(
                f"Many {kind} labels have logits {beyond}, whose sigmoids are all {probability}, "
                "so no rule can tell them apart. Scale or shift the logits first."
            )


def rows_that_count(held_out: _Rows) -> _Rows:
    counts = held_out.row_weights > 0
    if held_out.known is not None:
        counts &= held_out.known.any(axis=1)
    if not counts.any():
        raise ValueError("No row has both a known label and a weight above 0.")
    if not counts.all():
        held_out = held_out[counts]
    if held_out.weights is None:
        return held_out
    # Priors weigh against the number of rows, which the weights' scale must not change.
    return replace(held_out, weights=held_out.weights / held_out.weights.mean())
