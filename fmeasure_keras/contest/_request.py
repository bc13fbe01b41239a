"""What a user asks of a selection, and the contest and rows that it comes to for their data."""

from dataclasses import dataclass, field
from typing import Any

from fmeasure_keras._utils.arguments import FromLogits, check_from_logits, check_integer
from fmeasure_keras._utils.frames import shape_of
from fmeasure_keras.contest._contest import Contest
from fmeasure_keras.contest._tasks import TASKS, Task
from fmeasure_keras.held_out._reading_masks import (
    are_batches,
    check_both_or_neither_in_batches,
    peeked,
)
from fmeasure_keras.held_out._related_rows import with_copies, with_related_rows_together
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.ops._dice import Ignored
from fmeasure_keras.ops._objective import Objective, ZeroDivision
from fmeasure_keras.ops._targets import check_ignore_label
from fmeasure_keras.ops._task_choice import (
    second_class_if_binary,
    settle_task,
    settle_task_to_train,
    task_of_classes,
    task_of_shapes,
)
from fmeasure_keras.ops._tasks import SEGMENTATION_TASKS, check_task
from fmeasure_keras.rules._floors import Floor

_FEWEST_ROWS = 4


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `select_decoder` that are not data. They are checked before any work."""

    task: str = "auto"
    beta: float = 1.0
    average: str = "auto"
    zero_division: ZeroDivision = "auto"
    from_logits: FromLogits = False
    ignore_label: float | None = None
    ignored: Ignored = field(default_factory=Ignored)
    floor: Floor | None = None
    folds: int = 5
    seed: int = 0
    checks_scores: bool = False

    def __post_init__(self) -> None:
        # The number of labels is not known yet, and one suits every average.
        self._objective(check_task(self.task), 1)
        self.ignored.check_task(self.task)
        check_from_logits(self.from_logits)
        check_ignore_label(self.ignore_label)
        check_integer("folds", self.folds, 2)
        check_integer("seed", self.seed, 0)

    def contest(self, task_name: str, num_labels: int) -> Contest:
        task = self._task(task_name)
        return Contest(task, self._objective(task.name, num_labels), self.folds, self.seed)

    def read(
        self,
        y_true: Any,
        y_prob: Any,
        sample_weight: Any = None,
        groups: Any = None,
        label_names: list[str] | None = None,
        originals: Any = None,
    ) -> tuple[Contest, HeldOut]:
        """`originals` has each row's first copy, where the model's inputs have shown that."""
        check_both_or_neither_in_batches(y_true, y_prob)
        if self.task == "auto" and are_batches(y_prob):
            name, y_true, y_prob = self._task_of_batches(y_true, y_prob)
        else:
            if self.task == "auto" and label_names is None:
                y_true = second_class_if_binary(y_true, y_prob, self.average)
            name = self.task_for(y_true, y_prob)
        # A wrong average is told before a long pass over masks.
        self._objective(name, 1)
        self.ignored.check_task(name)

        arguments = (self.from_logits, self.ignore_label, sample_weight, groups, label_names)
        options: dict[str, Any] = {"ignored": self.ignored} if name in SEGMENTATION_TASKS else {}
        options["checks_scores"] = self.checks_scores
        held_out = self._task(name).read(y_true, y_prob, *arguments, **options)
        contest = self.contest(name, held_out.num_labels)
        if originals is not None:
            held_out = with_copies(held_out, originals[held_out.places])
        held_out.check_enough(max(self.folds, _FEWEST_ROWS))
        if self.floor:
            self.floor.check_rows(held_out)
        return contest, with_related_rows_together(held_out)

    # A floor is kept label by label, so beside one, 0 and 1 are labels whatever the average.
    def task_for(self, y_true: Any, y_prob: Any) -> str:
        if self.task != "auto":
            return self.task
        if self.floor:
            return task_of_shapes(y_true, y_prob, "auto")
        return settle_task(y_true, y_prob, self.average, self.from_logits, self.ignore_label)

    def task_to_train(self, y_true: Any) -> str:
        if self.task != "auto":
            return self.task
        return "labels" if self.floor else settle_task_to_train(y_true, self.average)

    def task_for_classes(self, num_classes: int) -> str:
        return task_of_classes(num_classes, "auto" if self.floor else self.average)

    @property
    def leaves_f_open(self) -> bool:
        """Whether nothing says which F is meant, should there be two classes."""
        return self.task == self.average == "auto" and not self.floor

    def _task_of_batches(self, y_true: Any, y_prob: Any) -> tuple[str, Any, Any]:
        (truth, y_true), (output, y_prob) = peeked(y_true), peeked(y_prob)
        name = self.task_for(truth, output)
        if name not in SEGMENTATION_TASKS:
            raise ValueError(
                "Batches are for masks, and need the axes (batch, height, width, classes). Give "
                "one image a first axis, as in `image[None]`, and for sequences set `task`. Join "
                f"batches of rows into one array. Received: a batch of shape {shape_of(output)}"
            )
        return name, y_true, y_prob

    def _task(self, name: str) -> Task:
        task = TASKS[name]
        return task.with_floor(self.floor) if self.floor else task

    def _objective(self, task: str, num_labels: int) -> Objective:
        objective = Objective.to_maximise(
            num_labels, self.beta, self.average, self.zero_division, task
        )
        if self.floor and task != "auto":
            self.floor.check_objective(objective)
        return objective
