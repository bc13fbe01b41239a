"""Checking a user's labels, scores, weights and groups, and lining them up."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from keras import ops

from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras._utils import frames
from fmeasure_keras._utils.arguments import FromLogits
from fmeasure_keras._utils.class_names import class_numbers, has_names
from fmeasure_keras._utils.messages import listing
from fmeasure_keras.held_out import _misread_scores
from fmeasure_keras.held_out._far_logits import with_logits_in_range
from fmeasure_keras.held_out._one_sigmoid import BothClasses
from fmeasure_keras.held_out._rows import HeldOut, Truth, as_marginals
from fmeasure_keras.ops._targets import (
    check_ignore_label,
    check_targets,
    checked_weights,
    class_targets,
    masked_as_unknown,
    split_unknown,
)
from fmeasure_keras.ops._tasks import check_class_shape, is_one_column, logits_for
from fmeasure_keras.ops._values import as_columns, as_float32
from fmeasure_keras.ops.outputs import Form, OutputKind, count_labels, output_kind

_Rows = TypeVar("_Rows", bound=HeldOut)


def read_held_out(
    y_true: Tensor,
    y_prob: Tensor,
    from_logits: FromLogits = False,
    ignore_label: float | None = None,
    sample_weight: Tensor | None = None,
    groups: Any = None,
    label_names: list[str] | None = None,
    *,
    checks_scores: bool = False,
    may_rescale: bool = True,
) -> HeldOut:
    """Return the rows that count, in the order of `y_true`, with labels in that of `y_prob`.

    `checks_scores` refuses scores that seem to be misread, as only those from a user can be.
    """
    y_prob, sample_weight, groups = _in_order_of(y_true, y_prob, sample_weight, groups)
    y_true, names = _with_matching_columns(y_true, y_prob)
    y_true, ignore_label = masked_as_unknown(y_true, check_ignore_label(ignore_label))
    y_true = as_columns(as_float32(y_true))
    if frames.is_list_of_outputs(y_prob) and (len(y_prob[0]), len(y_prob)) == y_true.shape:
        is_mostly_true = ops.sum(ops.cast(y_true > 0, "int32") - ops.cast(y_true == 0, "int32"), 0)
        y_prob = frames.stacked_outputs(y_prob, ops.convert_to_numpy(is_mostly_true) > 0)
    scores = as_float32(y_prob)

    form = Form.shown_by(y_true.shape, scores.shape, from_logits)
    _check_shapes(tuple(y_true.shape), tuple(scores.shape), form)
    class_names = frames.headings_of(y_prob) if form.two_class else None
    if class_names and frames.is_present_first(y_prob):
        raise ValueError(
            f"A decoder reads two columns as absent and then present, and these are "
            f"{listing(class_names)}. Pass them in the other order, or pass only the first."
        )
    truth = _read_truth(y_true, ignore_label, sample_weight, groups)
    if (
        from_logits
        and may_rescale
        and output_kind(form.shape_of(scores.shape)) is not OutputKind.JOINT
    ):
        logits = ops.convert_to_numpy(as_columns(form.logits(scores)))
        form = with_logits_in_range(form, logits, truth)
    output = form.read(scores, "y_prob")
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
    held_out = rows_that_count(held_out)
    if checks_scores:
        _check_scores(held_out, y_prob, scores)
    return held_out


def _check_scores(held_out: HeldOut, given: Any, scores: Tensor) -> None:
    form = held_out.form
    if form.from_logits:
        _misread_scores.check_are_logits(ops.convert_to_numpy(scores))
    elif held_out.joint is None and (exact := _if_float64(given)) is not None:
        exact = as_columns(exact[..., 1] if form.two_class else exact)
        _misread_scores.check_precision(
            held_out.labels, held_out.where_known(exact[held_out.places])
        )
    _misread_scores.check_against_truth(held_out)


def _if_float64(given: Any) -> np.ndarray | None:
    is_plain = hasattr(given, "iloc") or isinstance(given, list | tuple)
    values = np.asarray(given) if is_plain else given
    return values if isinstance(values, np.ndarray) and values.dtype == "float64" else None


def read_classes(
    y_true: Tensor,
    y_prob: Tensor,
    from_logits: FromLogits = False,
    ignore_label: float | None = None,
    sample_weight: Tensor | None = None,
    groups: Any = None,
    label_names: list[str] | None = None,
    *,
    checks_scores: bool = False,
) -> HeldOut:
    """Do what `read_held_out` does, for class numbers, class names or one-hot rows."""
    if is_one_column(frames.shape_of(y_prob)) and not has_names(y_true):
        arguments = (from_logits, ignore_label, sample_weight, groups, label_names)
        return BothClasses.of(
            read_held_out(y_true, y_prob, *arguments, checks_scores=checks_scores)
        )
    y_prob, sample_weight, groups = _in_order_of(y_true, y_prob, sample_weight, groups)
    shape = frames.shape_of(y_prob)
    check_class_shape(shape)
    y_true, ignore_label = masked_as_unknown(y_true, check_ignore_label(ignore_label))
    y_true = class_numbers(y_true, y_prob, ignore_label, label_names)
    names = frames.headings_of(y_prob)
    if frames.shape_of(y_true) == shape:
        y_true, names = _with_matching_columns(y_true, y_prob)
    targets, _ = class_targets(as_float32(y_true), shape, ignore_label, is_multiclass=True)
    one_hot = targets.values if targets.known is None else targets.values + targets.known - 1
    from_logits = logits_for("classes", from_logits)
    arguments = (from_logits, -1, sample_weight, groups, label_names or names)
    # One value that float32 rounds to 1 ties with no other in its row.
    held_out = read_held_out(one_hot, as_float32(y_prob), *arguments, checks_scores=checks_scores)
    if checks_scores:
        _misread_scores.check_one_softmax(held_out.marginals)
    return held_out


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
    nothing = np.zeros(shape, bool)
    return read_held_out(nothing, y_prob, from_logits, None, sample_weight, checks_scores=True)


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
    import pandas as pd

    frames.check_unmasked(groups)
    ids = np.asarray(groups, object)
    if ids.shape not in ((num_rows,), (num_rows, 1)):
        raise ValueError(
            f"`groups` must have one id for each of the {num_rows:,} rows. "
            f"Received: groups.shape={ids.shape}"
        )
    numbered, _ = pd.factorize(ids.ravel())
    # A blank gets the number -1.
    if numbered.min(initial=0) < 0:
        row = numbered.argmin()
        raise ValueError(f"`groups` must name a group for each row, but row {row} has none.")
    return numbered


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
