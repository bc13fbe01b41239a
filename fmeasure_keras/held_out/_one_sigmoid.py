"""One sigmoid, read as two classes, for an average in which both count."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fmeasure_keras.held_out._rows import HeldOut


@dataclass(frozen=True, eq=False, kw_only=True)
class BothClasses(HeldOut):
    """The rules for classes compete on 1 - p and p. The winner comes to a threshold on p."""

    @classmethod
    def of(cls, label: HeldOut) -> Self:
        names = ["0", "1"]
        if label.label_names and label.label_names != ["0"]:
            names = [f"not {label.label_names[0]}", *label.label_names]
        changes: dict[str, Any] = {
            "labels": np.hstack([label.where_known(~label.labels), label.labels]),
            "known": None if label.known is None else label.known.repeat(2, axis=1),
            "marginals": both_classes(label.marginals),
            "label_names": names,
        }
        return cls(**vars(label) | changes)

    @property
    def one_label(self) -> HeldOut:
        """The second class alone."""
        changes: dict[str, Any] = {
            "labels": self.labels[:, 1:],
            "known": None if self.known is None else self.known[:, 1:],
            "marginals": self.marginals[:, 1:],
            "label_names": None if self.label_names == ["0", "1"] else (self.label_names or [])[1:],
        }
        return HeldOut(**vars(self) | changes)

    def identities(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        marginals, labels, may_be_copy = super().identities()
        return marginals[:, 1:], labels[:, 1:], may_be_copy


def both_classes(p: np.ndarray) -> np.ndarray:
    return np.hstack([1 - p, p])
