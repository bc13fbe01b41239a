"""The outputs of several models, for the same held-out rows."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fmeasure_keras._utils.frames import column_order, headings_of, only_count, with_rows_of
from fmeasure_keras._utils.messages import quoted
from fmeasure_keras.held_out._rows import HeldOut


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOutModels(HeldOut):
    """`marginals` is the models' mean, by which related rows are found for all of them."""

    as_read: dict[str, HeldOut]
    # For each model whose labels were in another order, the column of each label.
    columns: dict[str, list[int]]

    @classmethod
    def of(cls, models: dict[str, HeldOut], columns: dict[str, list[int]]) -> Self:
        (name, first), *_ = models.items()
        for other, rows in models.items():
            if type(rows) is not type(first) or not np.array_equal(rows.labels, first.labels):
                raise ValueError(
                    f"The columns of {quoted(other)} cannot be matched with those of "
                    f"{quoted(name)}. Give every model's scores in the same form: as arrays of one "
                    "shape, or as DataFrames."
                )
        names = (x.label_names for x in models.values() if not only_count(x.label_names or ()))
        label_names = next(names, first.label_names)
        changes: dict[str, Any] = {
            "marginals": sum(rows.marginals for rows in models.values()) / len(models),
            "label_names": label_names,
            "joint": None,
        }
        return cls(**vars(first) | changes, as_read=models, columns=columns)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        as_read = {name: model[rows] for name, model in self.as_read.items()}
        return replace(super().__getitem__(rows), as_read=as_read)

    def model(self, name: str) -> HeldOut:
        """Return one model's rows, with the groups and weights that all share."""
        rows = self.as_read[name]
        is_named = not only_count(rows.label_names or ())
        return replace(
            rows,
            label_names=rows.label_names if is_named else self.label_names,
            weights=self.weights,
            groups=self.groups,
            is_copy=self.is_copy,
            has_runs=self.has_runs,
            notes=self.notes,
        )


def check_models(y_true: Any, outputs: Mapping[Any, Any]) -> None:
    if not outputs or not all(isinstance(name, str) and name for name in outputs):
        raise ValueError(
            "For several models, `y_prob` must map each model's name, a string, to its output. "
            f"Received: the keys {list(outputs)}"
        )
    tables = {name: x for name, x in outputs.items() if hasattr(x, "iloc")}
    for (name, first), (other, second) in itertools.pairwise(tables.items()):
        if not hasattr(y_true, "iloc") and with_rows_of(first, second, quoted(other)) is not second:
            raise ValueError(
                f"{quoted(name)} and {quoted(other)} have their rows in different orders, and "
                "`y_true` has no index to say which is right. Give it one, or sort them alike."
            )


def in_one_order(
    y_true: Any, outputs: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, list[int]]]:
    """Give DataFrames the columns of the first, and return where those were in each that differs.

    An array is in the order of the truth, so beside one, that order is kept.
    """
    names = [headings_of(scores) for scores in outputs.values()]
    leaders = names if all(names) else [headings_of(y_true), *names]
    wanted = next((x for x in leaders if x and len(x) > 1), None)
    tables, columns = dict(outputs), {}
    for name, scores in outputs.items():
        order = column_order(headings_of(scores), wanted, quoted(name), "the first model")
        if order is not None:
            tables[name], columns[name] = scores.iloc[:, order], order.tolist()
    return tables, columns
