"""A floor on precision or recall: what a user may ask for, and what its cuts keep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from fmeasure_keras._utils.arguments import check_share
from fmeasure_keras._utils.frames import describe_mismatch
from fmeasure_keras._utils.messages import option
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.ops._objective import Objective

CONFIDENCE = 0.9

# One for all labels, or one for each, by name or in order.
Minimum: TypeAlias = float | Mapping[str, float] | Sequence[float] | None


@dataclass(frozen=True, eq=False)
class Floor:
    """The least precision or recall that new rows must show, and how surely.

    If each label has its own, `minima` has those, and `minimum` is the lowest.
    """

    measure: str
    minimum: float
    confidence: float
    minima: dict[str, float] | list[float] | None = field(default=None, kw_only=True)

    @classmethod
    def checked(cls, min_precision: Any, min_recall: Any, confidence: Any) -> Self | None:
        either = f"{option('min_precision')} or {option('min_recall')}"
        confidence = check_share("confidence", confidence, least=0.5, example=CONFIDENCE)
        if min_precision is not None and min_recall is not None:
            raise ValueError(
                f"A rule can guarantee precision or recall, but not both. Give {either}."
            )
        for measure, minimum in (("precision", min_precision), ("recall", min_recall)):
            check = partial(check_share, f"min_{measure}")
            if hasattr(minimum, "items") and len(minimum):
                named = {str(name): check(x) for name, x in minimum.items()}
                return cls(measure, min(named.values()), confidence, minima=named)
            if np.ndim(minimum) and len(minimum):
                listed = [*map(check, minimum)]
                return cls(measure, min(listed), confidence, minima=listed)
            if minimum is not None:
                return cls(measure, check(minimum), confidence)
        if confidence != CONFIDENCE:
            raise ValueError(
                f"{option('confidence')} applies only to a floor on precision or recall. Give "
                f"{either} too."
            )
        return None

    @property
    def other(self) -> str:
        return "recall" if self.measure == "precision" else "precision"

    def for_labels(self, names: Sequence[str]) -> Self:
        """Match each label's own floor to that label, and put them in the labels' order."""
        name = option(f"min_{self.measure}")
        if self.minima is None:
            return self
        if isinstance(self.minima, list):
            if len(self.minima) != len(names):
                raise ValueError(f"{name} has {len(self.minima)} floors for {len(names)} labels.")
            return replace(self, minima=dict(zip(names, self.minima, strict=True)))
        if problem := describe_mismatch("labels", [*self.minima], names, name, "the data"):
            advice = "Give a floor for every label, by its name, or as a list in the labels' order."
            raise ValueError(f"{problem} {advice}")
        return replace(self, minima={label: self.minima[label] for label in names})

    def of_each(self, num_labels: int) -> list["Floor"]:
        """Return each label's floor, once `for_labels` has matched them."""
        minima = (
            self.minima.values() if isinstance(self.minima, dict) else [self.minimum] * num_labels
        )
        return [Floor(self.measure, minimum, self.confidence) for minimum in minima]

    def check_objective(self, objective: Objective) -> None:
        name = option(f"min_{self.measure}")
        if objective.task != "labels":
            raise ValueError(
                f"{name} is for labels, and the task is {objective.task!r}. To keep a floor for "
                "each class, give one-hot rows with the task 'labels' and the average 'macro'."
            )
        if objective.max_labels:
            raise ValueError(
                f"{name} cannot be guaranteed under {option('max_labels')}, since the limit would "
                "drop labels that the floor has counted on. Give one of the two."
            )
        if self.minima and len(self.minima) > 1 and not objective.averages_labels:
            raise ValueError(
                f"{name} has a floor for each label, so {option('average')} must be 'macro'."
            )
        if objective.is_instance_wise:
            raise ValueError(
                f"{name} cannot be guaranteed for each row by itself. Set {option('average')} to "
                "'micro' for one floor over all labels together, or to 'macro' for one on each."
            )

    def check_rows(self, held_out: HeldOut) -> None:
        if np.ptp(held_out.row_weights) > 0:
            raise ValueError(
                f"{option(f'min_{self.measure}')} cannot be guaranteed on weighted rows, since one "
                "heavy row that was not drawn could break it. Hold out a plain random sample."
            )


@dataclass(frozen=True)
class FloorCut:
    """The threshold for one label, or for all together, and what it gives on the held-out rows.

    `bound` is the least that the floor's measure can be, with its confidence, or None if no cut
    could be trusted. `cost` is how much more of the other measure a cut with no margin gives.
    """

    threshold: float
    bound: float | None
    precision: float | None
    recall: float | None
    cost: float


@dataclass(frozen=True)
class KeptFloor(Floor):
    """A floor, and the cuts that keep it, by their labels' names."""

    cuts: dict[str, FloorCut]
