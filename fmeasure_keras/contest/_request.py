"""What a user asks of a selection, and the contest and rows that it comes to for their data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fmeasure_keras._utils.arguments import (
    FromLogits,
    check_choice,
    check_from_logits,
    check_integer,
    check_max_labels,
)
from fmeasure_keras._utils.frames import numbers_as_names, shape_of
from fmeasure_keras._utils.messages import about_model, option
from fmeasure_keras.contest._contest import Contest
from fmeasure_keras.contest._tasks import TASKS
from fmeasure_keras.held_out._models import HeldOutModels, check_models, in_one_order
from fmeasure_keras.held_out._one_sigmoid import BothClasses
from fmeasure_keras.held_out._reading_masks import (
    are_batches,
    check_both_or_neither_in_batches,
    peeked,
)
from fmeasure_keras.held_out._related_rows import with_copies, with_related_rows_together
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.ops._ignored import Ignored
from fmeasure_keras.ops._objective import Objective, ZeroDivision
from fmeasure_keras.ops._targets import check_ignore_label
from fmeasure_keras.ops._task_choice import (
    second_class_if_binary,
    settle_task,
    settle_task_to_train,
    task_of_classes,
    task_of_shapes,
)
from fmeasure_keras.ops._tasks import SEGMENTATION_TASKS, check_task, is_one_column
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
    max_labels: int | None = None
    rules: str = "all"
    folds: int = 5
    seed: int = 0
    checks_scores: bool = False

    def __post_init__(self) -> None:
        check_max_labels(self.max_labels)
        if self.ignored.empty == "both":
            raise ValueError(
                "ignore_empty='both' is only for measuring, since each rule would then be scored "
                "on different masks. To select a rule, leave it out, or pass True."
            )
        if check_choice("rules", self.rules, ("all", "thresholds")) != "all" and self.max_labels:
            raise ValueError(
                f"Thresholds alone cannot limit a row's labels. Leave out {option('max_labels')} "
                f"or {option('rules')}."
            )
        self.check_for(check_task(self.task))
        check_from_logits(self.from_logits)
        check_ignore_label(self.ignore_label)
        check_integer("folds", self.folds, 2)
        check_integer("seed", self.seed, 0)

    def check_for(self, task: str, num_labels: int = 1) -> None:
        """Refuse what this task cannot have, even before the number of labels is known."""
        self._objective(task, num_labels)
        self.ignored.check_task(task)
        if self.max_labels and task in SEGMENTATION_TASKS:
            raise ValueError(f"`max_labels` is for a row's labels, and the task is {task!r}.")

    def contest(
        self, task_name: str, num_labels: int, names: Sequence[str] | None = None
    ) -> Contest:
        """Return the contest for labels or classes with these names, or else with numbers."""
        self.check_for(task_name, num_labels)
        task, objective = TASKS[task_name], self._objective(task_name, num_labels)
        if self.rules == "thresholds":
            task = task.with_thresholds_only()
        if self.floor:
            task = task.with_floor(self.floor.for_labels(names or numbers_as_names(num_labels)))
        if task_name == "classes":
            objective = replace(objective, ignore_classes=self.ignored.columns(num_labels, names))
        return Contest(task, objective, self.folds, self.seed)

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
        rows = (sample_weight, groups, label_names)
        if isinstance(y_prob, Mapping):
            name, held_out = self._read_models(y_true, y_prob, *rows)
        else:
            name, y_true, y_prob = self._with_task(y_true, y_prob, label_names)
            held_out = self._read_as(name, y_true, y_prob, *rows)
        contest = self.contest(name, held_out.num_labels, held_out.label_names)
        if self.rules == "thresholds":
            _check_has_thresholds(contest.objective, held_out)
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
        task = settle_task(y_true, y_prob, self.average, self.from_logits, self.ignore_label)
        return self.ignored.implied_task(task)

    def task_to_train(self, y_true: Any) -> str:
        if self.task != "auto":
            return self.task
        if self.floor or self.ignored.classes:
            return self.ignored.implied_task("labels")
        return settle_task_to_train(y_true, self.average)

    def task_for_classes(self, num_classes: int) -> str:
        task = task_of_classes(num_classes, "auto" if self.floor else self.average)
        return self.ignored.implied_task(task)

    @property
    def leaves_f_open(self) -> bool:
        """Whether nothing says which F is meant, should there be two classes."""
        return self.task == self.average == "auto" and not (self.floor or self.ignored.classes)

    def _with_task(
        self, y_true: Any, y_prob: Any, label_names: list[str] | None = None
    ) -> tuple[str, Any, Any]:
        """Return the task, and the truth and output as that task reads them."""
        check_both_or_neither_in_batches(y_true, y_prob)
        if self.task == "auto" and are_batches(y_prob):
            return self._task_of_batches(y_true, y_prob)
        if self.task == "auto" and label_names is None:
            y_true = second_class_if_binary(y_true, y_prob, self.average)
        return self.task_for(y_true, y_prob), y_true, y_prob

    def _read_as(self, task: str, y_true: Any, y_prob: Any, *of_rows: Any) -> HeldOut:
        # A wrong average is told before a long pass over masks.
        self.check_for(task)
        options: dict[str, Any] = {"ignored": self.ignored} if task in SEGMENTATION_TASKS else {}
        arguments = (y_true, y_prob, self.from_logits, self.ignore_label, *of_rows)
        return TASKS[task].read(*arguments, checks_scores=self.checks_scores, **options)

    def _read_models(
        self, y_true: Any, outputs: Mapping[str, Any], *of_rows: Any
    ) -> tuple[str, HeldOut]:
        check_models(y_true, outputs)
        tasks, truths = {}, {}
        for name, y_prob in outputs.items():
            with about_model(name):
                tasks[name], truths[name], _ = self._with_task(y_true, y_prob)
        if {*tasks.values()} & {*SEGMENTATION_TASKS}:
            raise ValueError(
                "Several models can be blended for labels and classes, but not for masks, which "
                "are read once and not kept. Pass one model's output, or the mean of several."
            )
        # One softmax shows that one-hot rows are classes, whatever the other models give.
        task = "classes" if "classes" in tasks.values() else "labels"
        columns: dict[str, list[int]] = {}
        if task == "classes" or not is_one_column(shape_of(y_true)):
            outputs, columns = in_one_order(y_true, outputs)
        models = {}
        for name, y_prob in outputs.items():
            with about_model(name):
                models[name] = self._read_as(task, truths[name], y_prob, *of_rows)
        return task, HeldOutModels.of(models, columns)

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

    def _objective(self, task: str, num_labels: int) -> Objective:
        has_floor_for_each = self.floor and len(self.floor.minima or ()) > 1
        average = "macro" if has_floor_for_each and self.average == "auto" else self.average
        objective = Objective.to_maximise(num_labels, self.beta, average, self.zero_division, task)
        if task == "labels":
            # One class a row is within any limit.
            objective = replace(objective, max_labels=check_max_labels(self.max_labels))
        if self.floor and task != "auto":
            self.floor.check_objective(objective)
        return objective


def _check_has_thresholds(objective: Objective, held_out: HeldOut) -> None:
    if isinstance(held_out, HeldOutModels):
        for rows in held_out.as_read.values():
            _check_has_thresholds(objective, rows)
    elif objective.is_multiclass and not isinstance(held_out, BothClasses):
        raise ValueError(
            "Thresholds cannot give exactly one class, since none or several could pass. Leave "
            f"{option('rules')} out. For a threshold on each class, give one-hot truth, and set "
            f"{option('task')} to {'masks' if objective.is_segmentation else 'labels'!r}."
        )
    elif held_out.form.is_rescaled and held_out.form.from_logits == "softmax":
        raise ValueError(
            "These logits are too far from 0 for a threshold on their softmax. Divide them by "
            f"{held_out.form.logit_scale:.2g}, or leave {option('rules')} out."
        )
