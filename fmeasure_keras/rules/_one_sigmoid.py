"""One sigmoid, read as two classes, for an average in which both count."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from fmeasure_keras.layers import ThresholdDecoder
from fmeasure_keras.rules._held_out import HeldOut, decide
from fmeasure_keras.rules._scan import cuts_where


@dataclass(frozen=True, eq=False, kw_only=True)
class BothClasses(HeldOut):
    """The rules for classes compete on 1 - p and p. The winner comes to a threshold on p."""

    @classmethod
    def of(cls, label: HeldOut) -> Self:
        names = ["0", "1"]
        if label.label_names and label.label_names != ["0"]:
            names = [f"not {label.label_names[0]}", *label.label_names]
        return _changed(
            cls,
            label,
            labels=np.hstack([label.where_known(~label.labels), label.labels]),
            known=None if label.known is None else label.known.repeat(2, axis=1),
            marginals=_both(label.marginals),
            label_names=names,
        )

    def identities(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        marginals, labels, may_be_copy = super().identities()
        return marginals[:, 1:], labels[:, 1:], may_be_copy

    def for_model(self, layer: Any) -> ThresholdDecoder:
        def is_off(p: np.ndarray) -> np.ndarray:
            return decide(layer, _both(p[:, None]))[:, 0]

        label = _changed(HeldOut, self, label_names=None)
        return label.for_model(ThresholdDecoder(cuts_where(is_off, 1)[0]))


def _both(p: np.ndarray) -> np.ndarray:
    return np.hstack([1 - p, p])


def _changed(kind: type, rows: HeldOut, **changes: Any) -> Any:
    """Do what `dataclasses.replace` does, into another class."""
    return kind(**{x.name: getattr(rows, x.name) for x in fields(rows) if x.init} | changes)
