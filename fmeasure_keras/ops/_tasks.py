"""The four kinds of decision, and which of them some targets and outputs are for."""

from keras import ops

from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras._utils.arguments import FromLogits, check_choice, check_from_logits
from fmeasure_keras._utils.class_names import has_names
from fmeasure_keras._utils.frames import shape_of
from fmeasure_keras._utils.messages import option, warn
from fmeasure_keras.ops._values import can_see, same_shape

OF_ROWS = ("labels", "classes")
OF_POSITIONS = ("masks", "class_map")
OF_ONE_CLASS = ("classes", "class_map")

FOR_ONE_HOT_ROWS = (
    'For one class a row, pass task="classes" (--task classes). To keep these as labels, pass '
    'task="labels".'
)

# A batch of fewer rows may have one label in each by chance.
_FEWEST_TELLING_ROWS = 50
# These are means over classes, so beside two columns they cannot mean the second alone.
_MEANS_OVER_CLASSES = ("macro", "weighted")
# Three axes may be a GFM head's output, or two classes for each label.
_FEWEST_AXES_OF_MASKS = 4


def check_task(task: str) -> str:
    return check_choice("task", task, ("auto", *OF_ROWS, *OF_POSITIONS))


def task_shown_by(y_true: Tensor, y_pred: Tensor, average: str | None) -> str:
    """Settle `task="auto"` from class names, or else from the shapes of targets and outputs."""
    if has_names(y_true):
        return "classes"
    true_shape, shape = shape_of(y_true), shape_of(y_pred)
    if len(shape) >= _FEWEST_AXES_OF_MASKS:
        return "class_map" if holds_class_numbers(true_shape, shape) else "masks"
    if len(shape) != 2 or not holds_class_numbers(true_shape, shape):
        return "labels"
    if shape[1] > 2 or average in _MEANS_OVER_CLASSES:
        return "classes"
    if average in ("micro", None):
        warn(
            f"With two columns, average={average!r} scores only the second class. To score both, "
            f"as scikit-learn does, set {option('task')} to 'classes', and otherwise to 'labels'."
        )
    return "labels"


def holds_class_numbers(true_shape: Shape, shape: Shape) -> bool:
    """Whether targets of this shape give one class each, instead of a 0 or 1 for every class."""
    if len(shape) == 2 and tuple(true_shape[1:]) == (None,):
        # Rows of a width that is not known until run time are labels.
        return False
    forms = (shape[:-1], (*shape[:-1], 1))
    return (shape[-1] or 0) > 1 and any(same_shape(true_shape, form) for form in forms)


def check_class_shape(shape: Shape) -> int:
    """Return the number of classes of an output for one class a row."""
    if len(shape) != 2 or (shape[1] or 0) < 2:
        raise ValueError(
            "For one class a row, the scores must have shape (rows, classes), with a column for "
            "each of two or more classes. For one sigmoid p, give the columns 1 - p and p. "
            f"Received: shape={tuple(shape)}"
        )
    return shape[1]


def check_several_classes(task: str, shape: Shape) -> None:
    if task in OF_ONE_CLASS and shape[-1] == 1:
        raise ValueError(
            "To give each position one class, the last axis must have two or more, the background "
            f"among them. One mask is the task 'masks'. Received: shape={tuple(shape)}"
        )


def warn_if_one_hot(y_true: Tensor) -> None:
    """Warn if float32 labels that a user did not call so, `(n, m)`, can be seen to be classes."""
    if not can_see(y_true) or y_true.shape[0] < _FEWEST_TELLING_ROWS or y_true.shape[1] < 2:
        return
    if ops.all(ops.equal(ops.sum(y_true, axis=1), 1.0)):
        warn(f"Every row has exactly one label, and they are scored as labels. {FOR_ONE_HOT_ROWS}")


def logits_for(task: str, from_logits: FromLogits) -> FromLogits:
    """Where classes exclude each other, logits go through a softmax."""
    from_logits = check_from_logits(from_logits)
    return "softmax" if from_logits and task in OF_ONE_CLASS else from_logits
