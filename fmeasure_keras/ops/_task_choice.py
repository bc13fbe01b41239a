"""What `task="auto"` means. Whatever takes a user's truth and outputs asks here, once."""

from typing import NamedTuple, Self

from keras import ops

from fmeasure_keras._backend import Tensor, has_values
from fmeasure_keras._utils.arguments import FromLogits
from fmeasure_keras._utils.class_names import has_names
from fmeasure_keras._utils.frames import column_names, shape_of
from fmeasure_keras._utils.messages import option
from fmeasure_keras.ops._dice import zero_padding
from fmeasure_keras.ops._targets import masked_as_unknown, one_hot_targets, split_unknown
from fmeasure_keras.ops._tasks import holds_class_numbers, is_one_column
from fmeasure_keras.ops._values import as_float32, nan_unless, require, same_shape

# Of 0 and 1, these averages score both classes, as in scikit-learn.
AVERAGES_OVER_CLASSES = ("micro", "macro", "weighted", None)

# Three axes may be a GFM head's output, or two classes for each label.
_FEWEST_AXES_OF_MASKS = 4
# Masks need not fit in memory, so only this many are looked at.
_IMAGES_READ = 8
# A softmax may have been saved with two decimals. Sigmoids stray further in some row.
_ROUNDED_SUM_SLACK = 0.1


def settle_task(
    y_true: Tensor,
    y_pred: Tensor,
    average: str | None,
    from_logits: FromLogits = False,
    ignore_label: float | None = None,
) -> str:
    """Return the task that whole arrays are for. In a graph, only their shapes can show it."""
    task = task_of_shapes(y_true, y_pred, average)
    if not (other := task_if_one_hot(task, y_true, y_pred, average)):
        return task
    num_classes = shape_of(y_pred)[-1]
    if task == "masks":
        y_true, y_pred = y_true[:_IMAGES_READ], y_pred[:_IMAGES_READ]
    y_true, ignore_label = masked_as_unknown(y_true, ignore_label)
    signs = ClassSigns.of(as_float32(y_true), as_float32(y_pred), from_logits, ignore_label)
    if not (has_values(signs.departures) and signs.show_classes(average)):
        return task
    check_average_of_one_hot(other, num_classes, average)
    return other


def settle_task_of_decisions(
    y_true: Tensor, y_pred: Tensor, average: str | None, ignore_label: float | None
) -> str:
    """Unlike scores, decisions can be class numbers too. A number above 1 shows that they are."""
    are_columns = is_one_column(shape_of(y_true)) and is_one_column(shape_of(y_pred))
    if are_columns and average == "auto" and not (has_names(y_true) or has_names(y_pred)):
        columns = (split_unknown(as_float32(x), ignore_label).values for x in (y_true, y_pred))
        if any(has_values(x) and ops.any(x > 1) for x in columns):
            return "classes"
    return settle_task(y_true, y_pred, average, ignore_label=ignore_label)


def settle_task_to_train(y_true: Tensor, average: str | None) -> str:
    """Return the task of 0 and 1, `(n, m)`, for which there is no model yet."""
    check_average_of_one_label(shape_of(y_true)[1], average)
    # Logits suit either task, so they leave the choice to the truth.
    return settle_task(y_true, ops.full(shape_of(y_true), 0.5), average, from_logits=True)


def may_be_classes(average: str | None) -> bool:
    """Whether this average reads one label in every row as classes."""
    return average not in ("samples", "binary")


def task_of_classes(num_classes: int, average: str | None) -> str:
    """Return the task of one column that is known to hold classes. Two of them are one label."""
    return "labels" if num_classes == 2 and average in ("auto", "binary") else "classes"


def task_of_shapes(y_true: Tensor, y_pred: Tensor, average: str | None) -> str:
    """Return the task as far as class names, shapes and the average show it."""
    if has_names(y_true):
        return "classes"
    true_shape, shape = shape_of(y_true), shape_of(y_pred)
    if len(shape) >= _FEWEST_AXES_OF_MASKS:
        return "class_map" if holds_class_numbers(true_shape, shape) else "masks"
    has_numbers = len(shape) == 2 and holds_class_numbers(true_shape, shape)
    if has_numbers and shape[1] > 2:
        return "classes"
    if not (has_numbers or (is_one_column(true_shape) and is_one_column(shape))):
        return "labels"
    if average == "samples":
        raise ValueError(
            f"With one label, instance-wise F is only accuracy. For the label's F, set "
            f"{option('average')} to 'binary'. For accuracy, set it to 'micro'."
        )
    return "classes" if average in AVERAGES_OVER_CLASSES else "labels"


def task_if_one_hot(task: str, y_true: Tensor, y_pred: Tensor, average: str | None) -> str | None:
    """Return the task that these shapes are for if their values turn out to show classes."""
    shape = shape_of(y_pred)
    if len(shape) < 2 or (shape[-1] or 0) < 2 or not same_shape(shape_of(y_true), shape):
        return None
    if task == "masks":
        return "class_map"
    is_possible = task == "labels" and len(shape) == 2 and may_be_classes(average)
    return "classes" if is_possible else None


class ClassSigns(NamedTuple):
    """Counts that tell one-hot classes from labels. They add up over batches."""

    departures: Tensor  # Rows without exactly one label, or whose probabilities do not sum to 1
    scores: Tensor  # Outputs other than 0 and 1
    rows: Tensor

    @classmethod
    def of(
        cls,
        y_true: Tensor,
        y_pred: Tensor,
        from_logits: FromLogits,
        ignore_label: float | None,
        mask: Tensor | None = None,
    ) -> Self:
        _, fits = one_hot_targets(split_unknown(y_true, ignore_label))
        if not from_logits:
            fits = ops.logical_and(
                fits, ops.abs(ops.sum(y_pred, axis=-1) - 1) <= _ROUNDED_SUM_SLACK
            )
        departs = zero_padding(1 - ops.cast(fits, "float32"), mask)
        is_score = ops.cast(ops.not_equal(y_pred * y_pred, y_pred), "float32")
        return cls(ops.sum(departs), ops.sum(is_score), ops.sum(ops.ones_like(departs)))

    def show_classes(self, average: str | None) -> Tensor:
        """Decisions of 0 and 1 under a named average stay labels, as in scikit-learn."""
        evidence = self.rows if average == "auto" else self.scores
        return ops.logical_and(ops.equal(self.departures, 0.0), evidence > 0)


def check_average_of_one_hot(task: str, num_classes: int, average: str | None) -> None:
    """As 0 and 1, the same two classes would get binary F, and the encoding must not decide."""
    if task == "classes" and num_classes == 2 and average == "auto":
        raise ValueError(
            f"Every row has exactly one of two classes, so F has two meanings. Set "
            f"{option('average')} to 'macro' for the mean over both classes. For one class's F, "
            "give only that class's columns, or, for the second of two plain columns, set it to "
            f"'binary'. For two separate labels, set {option('task')} to 'labels'."
        )


def check_average_of_one_label(num_labels: int, average: str | None) -> None:
    """For what takes only labels, refuse an average that would be over one label's two classes."""
    if num_labels == 1 and average in AVERAGES_OVER_CLASSES:
        raise ValueError(
            f"For one column of 0 and 1, {average} F counts both classes. For the label's own F, "
            f"set {option('average')} to 'binary'. For both classes, use `select_decoder` or "
            f"`compare`, with {option('task')} set to 'classes'."
        )


def second_class_if_binary(y_true: Tensor, y_pred: Tensor, average: str | None) -> Tensor:
    """Return two one-hot columns as the one label that binary F scores, and all else as it is."""
    if average != "binary" or not shape_of(y_true)[1:] == shape_of(y_pred)[1:] == (2,):
        return y_true
    if column_names(y_true):
        # Of two named classes, the second need not be the one that matters.
        return y_true
    y_true = as_float32(y_true)
    first, second = y_true[:, 0], y_true[:, 1]
    are_both_or_neither = ops.logical_and(ops.equal(first, second), ops.equal(first**2, first))
    rule = (
        "must be one label, or two one-hot classes, since average='binary' scores one label. For "
        "several, use 'samples', 'micro', 'macro' or 'weighted'."
    )
    valid = require(ops.logical_not(are_both_or_neither), y_true, "y_true", rule)
    # Eagerly, only a batch that Keras made up gets past that check with a fault.
    return second if has_values(valid) else nan_unless(valid, second)
