"""DataFrames, whose columns and rows are matched by name, and scikit-learn's lists of outputs."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fmeasure_keras._utils.messages import listing

_PRESENT_THEN_ABSENT = {
    ("1", "0"),
    ("1", "-1"),
    ("1.0", "0.0"),
    ("true", "false"),
    ("yes", "no"),
    ("positive", "negative"),
    ("pos", "neg"),
    ("present", "absent"),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]")
_BY_POSITION = "To match them by position, pass arrays, as `.to_numpy()` gives."


def numbers_as_names(count: int, first: int = 0) -> list[str]:
    return [str(first + place) for place in range(count)]


def only_count(names: Sequence[Any], starts: Sequence[int] = (0,)) -> bool:
    """Whether these headings or ids may be no more than the numbers of their places."""
    texts = [str(name) for name in names]
    return any(texts == numbers_as_names(len(texts), first) for first in starts)


def shape_of(x: Any) -> tuple[Any, ...]:
    """Return the shape of a tensor, array, table or list, without converting what has one."""
    if is_list_of_outputs(x):
        return (len(x[0]), len(x), 2)
    return tuple(np.shape(x))


def headings_of(table: Any) -> list[str] | None:
    """Return a DataFrame's headings, unless they repeat."""
    names = [str(heading) for heading in getattr(table, "columns", ())]
    return names if 0 < len(names) == len(set(names)) else None


def column_names(table: Any) -> list[str] | None:
    """Return a DataFrame's headings, if they are more than its columns' numbers."""
    names = headings_of(table)
    return None if names is None or only_count(names) else names


def stems_of(names: Sequence[str]) -> list[str]:
    """Drop letter case, and any words that all the names start or end with, as in `prob_cat`."""
    words = [_WORD.findall(name) for name in names]
    for end in (0, -1):
        while min(map(len, words)) > 1 and len({x[end].casefold() for x in words}) == 1:
            for x in words:
                del x[end]
    return ["".join(x).casefold() for x in words]


def is_present_first(table: Any) -> bool:
    """Whether a DataFrame's two columns are headed as a label's classes, present and absent."""
    headings = headings_of(table) or []
    if len(headings) != 2:
        return False
    first, second = stems = tuple(stems_of(headings))
    is_negated = second in (f"no{first}", f"non{first}", f"not{first}")
    return is_negated or not _PRESENT_THEN_ABSENT.isdisjoint([stems, tuple(headings)])


def absent_first(table: Any) -> Any:
    """Return one label's two columns of scores as absent and present, and all else as it is."""
    return np.asarray(values_of(table))[:, ::-1] if is_present_first(table) else table


def check_unmasked(x: Any) -> None:
    if isinstance(x, np.ma.MaskedArray) and np.ma.is_masked(x):
        raise ValueError(
            "This NumPy array has masked entries, whose hidden values would be used. Leave their "
            "rows out. For unknown targets, use `.filled(-1)` and ignore_label=-1."
        )


def masked_as_missing(x: Any) -> Any:
    """Return features with NaN wherever NumPy had masked them."""
    is_masked = isinstance(x, np.ma.MaskedArray) and x.dtype.kind in "biuf" and np.ma.is_masked(x)
    return np.ma.filled(x.astype("float32"), np.nan) if is_masked else x


def values_of(table: Any) -> Any:
    """Return pandas' or PyTorch's values as float32, with NaN for a blank. All else stays."""
    check_unmasked(table)
    if hasattr(table, "detach"):
        return table.detach().cpu().float().numpy()
    if not hasattr(table, "iloc"):
        return table
    try:
        return table.to_numpy("float32", na_value=np.nan)
    except (TypeError, ValueError) as error:
        others = table.select_dtypes(exclude=["number", "bool"]) if table.ndim == 2 else table
        raise ValueError(
            f"Expected numbers, but {listing(headings_of(others) or ['this column'])} holds others "
            f"({error}). Move a column of ids out with `set_index`."
        ) from error


def as_strings(texts: Any, heading: str | None) -> Any:
    """Return texts as the objects that Keras needs, with "" for a blank, and a tensor as it is."""
    if hasattr(texts, "columns") and heading is not None:
        headings = [str(name) for name in texts.columns]
        if heading not in headings and len(headings) > 1:
            raise ValueError(
                f"The DataFrame lacks the column {listing([heading])}. Pass the column of texts."
            )
        texts = texts.iloc[:, headings.index(heading) if heading in headings else 0]
    if hasattr(texts, "iloc"):
        return texts.astype("string").to_numpy(object, na_value="")
    if not isinstance(texts, str | list | tuple | np.ndarray):
        return texts
    strings = np.array(texts, object, ndmin=1)
    # Only NaN differs from itself.
    strings.flat[[i for i, x in enumerate(strings.flat) if x is None or x != x]] = ""
    return strings


def column_order(
    names: Sequence[str] | None, wanted: Sequence[str] | None, subject: str, other: str
) -> np.ndarray | None:
    """Return where each wanted name is among `names`, or None if columns match by position."""
    if names is None or wanted is None or list(names) == list(wanted):
        return None
    if set(names) != set(wanted):
        stems, wanted_stems = stems_of(names), stems_of(wanted)
        if set(stems) == set(wanted_stems) and len(set(stems)) == len(names) == len(wanted):
            return column_order(stems, wanted_stems, subject, other)
        # Headings such as `p0` and `p1` give only places, and a lone column has no other place.
        are_places = any(only_count(x, (0, 1)) for x in (stems, wanted_stems))
        are_plain = only_count(names) or only_count(wanted) or len(names) == len(wanted) == 1
        if are_plain or (are_places and set(names).isdisjoint(wanted)):
            return None
        problem = describe_mismatch("columns", names, wanted, subject, other)
        raise ValueError(f"{problem} Give both the same columns. {_BY_POSITION}")
    position = {name: index for index, name in enumerate(names)}
    return np.array([position[name] for name in wanted])


def with_columns(table: Any, wanted: Sequence[str] | None, subject: str, other: str) -> Any:
    """Return a DataFrame with its columns in the wanted order, and all else as it is."""
    order = column_order(headings_of(table), wanted, subject, other)
    return table if order is None else table[[table.columns[index] for index in order]]


def with_rows_of(y_true: Any, table: Any, subject: str) -> Any:
    """Return `table` in the order of `y_true`, if pandas has ids for both."""
    if not (hasattr(y_true, "iloc") and hasattr(table, "iloc")) or table.index.equals(y_true.index):
        return table
    wanted, ids = list(y_true.index), list(table.index)
    has_same_ids = len(wanted) == len(ids) and set(wanted) == set(ids)
    # A new DataFrame counts its rows, whichever they are.
    if only_count(ids, (0, 1)) or only_count(wanted, (0, 1)):
        if has_same_ids:
            raise ValueError(
                f"{subject} has the index of `y_true` in another order, and one of the two may "
                f"only number its rows. To match rows by it, call `.sort_index()` on both. "
                f"{_BY_POSITION}"
            )
        return table
    if not has_same_ids:
        problem = describe_mismatch("ids", ids, wanted, subject, "`y_true`")
        problem = problem or f"{subject} has {len(ids):,} rows, and `y_true` has {len(wanted):,}."
        raise ValueError(f"{problem} Give both the same index. {_BY_POSITION}")
    if not table.index.is_unique:
        repeated = listing(list(table.index[table.index.duplicated()].unique()))
        raise ValueError(f"{subject} and `y_true` differ in order, and repeat ids: {repeated}.")
    return table.loc[y_true.index]


def matched_to(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[Any, Any]:
    """Return the predictions and weights in the order of `y_true`, where pandas names them."""
    names = headings_of(y_true) or [str(getattr(y_true, "name", ""))]
    headings = headings_of(y_pred) or []
    if len(names) > 1:
        y_pred = with_columns(y_pred, names, "`y_pred`", "`y_true`")
    elif len(headings) == 2 and headings[:1] == names and not only_count(headings):
        # Beside one label, two columns are its classes, and its own goes last.
        y_pred = with_columns(y_pred, headings[::-1], "`y_pred`", "`y_true`")
    y_pred = with_rows_of(y_true, y_pred, "`y_pred`")
    return y_pred, with_rows_of(y_true, sample_weight, "`sample_weight`")


def describe_mismatch(
    what: str, found: Sequence[Any], wanted: Sequence[Any], subject: object, other: object
) -> str:
    """Name what only one side has, or return an empty string."""
    in_found, in_wanted = set(found), set(wanted)
    sentences = []
    if missing := [name for name in wanted if name not in in_found]:
        sentences.append(f"{subject} lacks {what} that {other} has: {listing(missing)}.")
    if extra := [name for name in found if name not in in_wanted]:
        sentences.append(f"{subject} has {what} that {other} lacks: {listing(extra)}.")
    return " ".join(sentences)


def is_list_of_outputs(outputs: Any) -> bool:
    """Recognise what `predict_proba` gives for several labels: an `(n, 2)` array for each."""
    if not isinstance(outputs, list | tuple) or not outputs:
        return False
    return all(getattr(output, "shape", ())[1:] in ((1,), (2,)) for output in outputs)


def stacked_outputs(outputs: Sequence[Any], may_be_always_true: Any = True) -> np.ndarray:
    """Return such a list as `(n, m, 2)`.

    An output with one column is that of a label which training never saw, or else always saw. It is
    read as the first, unless the label `may_be_always_true`.
    """
    has_one_column = np.array([output.shape[1] == 1 for output in outputs])
    if unclear := np.flatnonzero(has_one_column & may_be_always_true).tolist():
        raise ValueError(
            f"The outputs at {unclear} have only one class, which may be absent or present. The "
            "classifier's `classes_` says which. Pass each label's probability, (rows, labels)."
        )
    padded = [np.pad(values_of(output), ((0, 0), (0, 2 - output.shape[1]))) for output in outputs]
    return np.stack(padded, axis=1)
