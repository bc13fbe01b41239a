"""DataFrames, whose columns and rows are matched by name, and scikit-learn's lists of outputs."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from fmeasure_keras._messages import listing


def column_names(table: Any) -> list[str] | None:
    """Return a DataFrame's headings, unless they are only its columns' numbers or they repeat."""
    headings = list(getattr(table, "columns", ()))
    names = [str(heading) for heading in headings]
    are_numbers = headings == list(range(len(headings)))
    return None if are_numbers or len(set(names)) < len(names) else names


def values_of(table: Any) -> Any:
    """Return a DataFrame or Series as float32, with NaN for a blank, and all else as it is."""
    return table.to_numpy("float32", na_value=np.nan) if hasattr(table, "iloc") else table


def column_order(
    names: Sequence[str] | None, wanted: Sequence[str] | None, subject: str, other: str
) -> np.ndarray | None:
    """Return where each wanted name is among `names`, or None if columns match by position."""
    if names is None or wanted is None or list(names) == list(wanted):
        return None
    position = {name: index for index, name in enumerate(names)}
    missing = [name for name in wanted if name not in position]
    extra = sorted(position.keys() - set(wanted), key=position.__getitem__)
    if not missing and not extra:
        return np.array([position[name] for name in wanted])

    problem = describe_mismatch("columns", missing, extra, subject, other)
    has_moved = any(position.get(name, index) != index for index, name in enumerate(wanted))
    if has_moved or len(names) != len(wanted):
        raise ValueError(f"{problem} Give both the same columns.")
    warnings.warn(f"{problem} They are matched by position.", stacklevel=2)
    return None


def describe_mismatch(
    what: str, missing: Sequence[str], extra: Sequence[str], subject: object, other: object
) -> str:
    sentences = []
    if missing:
        sentences.append(f"{subject} lacks {what} that {other} has: {listing(missing)}.")
    if extra:
        sentences.append(f"{subject} has {what} that {other} lacks: {listing(extra)}.")
    return " ".join(sentences)


def with_columns_of(reference: Any, table: Any, subject: str, other: str) -> Any:
    """Return `table` with its columns in the order of those of `reference`."""
    order = column_order(column_names(table), column_names(reference), subject, other)
    return table if order is None else table[[table.columns[index] for index in order]]


def with_rows_of(y_true: Any, table: Any, subject: str) -> Any:
    """Return `table` in the order of `y_true`, if pandas has the same ids for both."""
    if not hasattr(y_true, "iloc") or not hasattr(table, "iloc"):
        return table
    wanted, index = y_true.index, table.index
    is_reordered = len(index) == len(wanted) and not index.equals(wanted)
    if not (is_reordered and wanted.is_unique and wanted.isin(index).all()):
        return table
    # A new DataFrame counts its rows from 0, whichever they are.
    if list(range(len(index))) in (list(index), list(wanted)):
        warnings.warn(
            f"{subject} has the index of `y_true` in another order, but it may only number the "
            "rows, so they are matched by position. If it holds ids, call `sort_index` on both.",
            stacklevel=2,
        )
        return table
    return table.loc[wanted]


def is_list_of_outputs(outputs: Any) -> bool:
    """Recognise what `predict_proba` gives for several labels: an `(n, 2)` array for each."""
    if not isinstance(outputs, list) or not outputs:
        return False
    return all(getattr(output, "shape", ())[1:] in ((1,), (2,)) for output in outputs)


def stacked_outputs(outputs: list[Any]) -> np.ndarray:
    """Return such a list as `(n, m, 2)`."""
    if constant := [index for index, output in enumerate(outputs) if output.shape[1] == 1]:
        warnings.warn(
            f"The outputs at {constant} have one class, so they are read as labels that training "
            "never saw. For a label that it always saw, pass the two probabilities 0 and 1.",
            stacklevel=2,
        )
    padded = [np.pad(output, ((0, 0), (0, 2 - output.shape[1]))) for output in outputs]
    return np.stack(padded, axis=1)
