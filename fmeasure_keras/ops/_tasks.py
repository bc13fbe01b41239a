"""The four kinds of decision, and the shapes that each takes."""

from fmeasure_keras._backend import Shape
from fmeasure_keras._utils.arguments import FromLogits, check_choice, check_from_logits
from fmeasure_keras.ops._values import same_shape

ROW_TASKS = ("labels", "classes")
SEGMENTATION_TASKS = ("masks", "class_map")
MULTICLASS_TASKS = ("classes", "class_map")


def check_task(task: str) -> str:
    return check_choice("task", task, ("auto", *ROW_TASKS, *SEGMENTATION_TASKS))


def is_one_column(shape: Shape) -> bool:
    return len(shape) > 0 and tuple(shape[1:]) in ((), (1,))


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
    if task in MULTICLASS_TASKS and shape[-1] == 1:
        raise ValueError(
            "To give each position one class, the last axis must have two or more, the background "
            f"among them. For a single mask, pass task='masks'. Received: shape={tuple(shape)}"
        )


def logits_for(task: str, from_logits: FromLogits) -> FromLogits:
    """Where classes exclude each other, logits go through a softmax."""
    from_logits = check_from_logits(from_logits)
    return "softmax" if from_logits and task in MULTICLASS_TASKS else from_logits
