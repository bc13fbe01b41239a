"""A floor on precision or recall: what a user may ask for, and what its cuts keep."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fmeasure_keras._utils.arguments import check_share
from fmeasure_keras._utils.messages import option
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.ops._objective import Objective

CONFIDENCE = 0.9


@dataclass(frozen=True)
class Floor:
    """The least precision or recall that new rows must show, and how surely."""

    measure: str
    minimum: float
    confidence: float

    @classmethod
    def checked(cls, min_precision: Any, min_recall: Any, confidence: Any) -> Self | None:
        either = f"{option('min_precision')} or {option('min_recall')}"
        confidence = check_share("confidence", confidence, least=0.5, example=CONFIDENCE)
        if min_precision is not None and min_recall is not None:
            raise ValueError(f"A rule keeps one floor, and maximises the other. Give {either}.")
        for measure, minimum in (("precision", min_precision), ("recall", min_recall)):
            if minimum is not None:
                return cls(measure, check_share(f"min_{measure}", minimum), confidence)
        if confidence != CONFIDENCE:
            raise ValueError(f"{option('confidence')} is that of a floor. Give {either} too.")
        return None

    @property
    def other(self) -> str:
        return "recall" if self.measure == "precision" else "precision"

    def check_objective(self, objective: Objective) -> None:
        name = option(f"min_{self.measure}")
        if objective.task != "labels":
            raise ValueError(
                f"{name} is for labels, and the task is {objective.task!r}. To keep a floor for "
                "each class, give one-hot rows with the task 'labels' and the average 'macro'."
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
