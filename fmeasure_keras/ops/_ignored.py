"""The classes and masks that a user leaves out of the score."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from fmeasure_keras._backend import Tensor
from fmeasure_keras._utils.arguments import check_choice
from fmeasure_keras._utils.class_names import column_of_class, spelled
from fmeasure_keras._utils.frames import numbers_as_names
from fmeasure_keras._utils.messages import listing, option
from fmeasure_keras.ops._counts import library_of
from fmeasure_keras.ops._tasks import ROW_TASKS
from fmeasure_keras.ops._values import as_float32

IgnoreEmpty: TypeAlias = bool | Literal["both"]


class Ignored(NamedTuple):
    """Classes, by number or by name, and masks that are empty in the truth, or in `"both"`."""

    classes: tuple[int | str, ...] = ()
    empty: IgnoreEmpty = False

    @classmethod
    def checked(
        cls, ignore_classes: Iterable[int | str], ignore_empty: IgnoreEmpty = False
    ) -> Self:
        is_one = isinstance(ignore_classes, str) or not np.iterable(ignore_classes)
        given: Iterable[Any] = [ignore_classes] if is_one else ignore_classes
        classes = (str(x) if isinstance(x, str) else _as_number(x) for x in given)
        check_choice("ignore_empty", ignore_empty, (False, True, "both"))
        return cls(
            tuple(dict.fromkeys(classes)), "both" if ignore_empty == "both" else bool(ignore_empty)
        )

    def implied_task(self, task: str) -> str:
        """Where shapes alone would say labels, leaving a class out says that there are classes."""
        return "classes" if task == "labels" and self.classes else task

    def check_task(self, task: str) -> None:
        if self.empty and task in ROW_TASKS:
            raise ValueError(f"`ignore_empty` is for masks, and the task is {task!r}.")
        if self.classes and task == "labels":
            raise ValueError(
                f"{option('ignore_classes')} is for one class a row, or for masks. To leave out a "
                "label, leave out its column."
            )

    def columns(self, num_classes: int, names: Sequence[str] | None = None) -> tuple[int, ...]:
        """Return the places of these classes among the scores."""
        names = names or numbers_as_names(num_classes)
        places = {column_of_class(x, names) for x in self.classes}
        if not places < {*range(num_classes)}:
            raise ValueError(
                f"{option('ignore_classes')} must name some, but not all, of the classes "
                f"{listing(names, 12)}. Received: ignore_classes={list(self.classes)}"
            )
        return tuple(sorted(places))

    def among(self, found: Sequence[Any]) -> tuple[int, ...]:
        """Return their places among the classes that two vectors hold, which may lack a number."""
        are_names = any(isinstance(x, str | bytes) for x in found)
        names = [*map(spelled, found)]
        given = [*map(spelled, self.classes)]
        if missing := [
            x for x in given if x not in names and (are_names or not x.lstrip("-").isdecimal())
        ]:
            raise ValueError(
                f"`ignore_classes` has {listing(missing)}, but the classes are {listing(names)}."
            )
        return tuple(place for place, name in enumerate(names) if name in given)

    def are_scored(
        self, true_size: Tensor, known_size: Tensor, names: Sequence[str] | None = None
    ) -> Tensor:
        """Map the sizes of masks, `(n, classes)`, to 1 for each that counts, and else 0."""
        library = library_of(true_size)
        is_kept = np.ones(true_size.shape[1], "float32")
        is_kept[[*self.columns(len(is_kept), names)]] = 0
        counts = library.sign(true_size if self.empty else known_size)
        return counts * (is_kept if library is np else as_float32(is_kept))


def _as_number(given: Any) -> int:
    if isinstance(given, bool) or not isinstance(given, numbers.Integral):
        raise ValueError(f"`ignore_classes` must list names or whole numbers. Received: {given!r}")
    return int(given)
