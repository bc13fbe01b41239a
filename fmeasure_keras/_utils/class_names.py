"""Classes that are given by name, as scikit-learn's are, and their numbers."""

import re
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from fmeasure_keras._utils.frames import (
    column_names,
    is_present_first,
    only_count,
    shape_of,
    stems_of,
)
from fmeasure_keras._utils.messages import listing


def has_names(y: Any) -> bool:
    """Whether `y` is one column of text that is more than numerals."""
    return _holds_text(y) and not all(_is_numeral(spelled(x)) for x in set(_values_of(y)))


def class_numbers(
    y_true: Any, scores: Any, ignore_label: float | None, label_names: Sequence[str] | None = None
) -> Any:
    """Return each row's column among the scores, if it is given by name, and else `y_true`.

    Numbers are names too where they head a DataFrame, as `classes_` of 1, 2 and 3 would.
    """
    is_text = _holds_text(y_true)
    headings = column_names(scores)
    if headings and not is_text:
        headings = _as_numerals(headings, scores)
    names = headings or label_names
    are_numbers = headings is not None and all(map(_is_numeral, headings))
    if not names and has_names(y_true):
        raise ValueError(
            "`y_true` holds names, so the scores must be a DataFrame whose columns have those "
            "names, such as `pd.DataFrame(scores, columns=classifier.classes_)`."
        )
    if not (names and _is_a_column(y_true) and (is_text or are_numbers)):
        return y_true

    rows, classes = _distinct(y_true, "y_true", ignore_label)
    found = [*map(spelled, classes)]
    position = {spelled(name): column for column, name in enumerate(names)}
    if is_text and not position.keys() >= {*found}:
        # Letter case and a shared prefix do not matter.
        columns = {stem: column for column, stem in enumerate(stems_of(names))}
        stems = {name: stems_of([name, ""])[0] for name in found}
        if len(columns) == len(names) and len({*stems.values()}) == len(found):
            position = {name: columns[stem] for name, stem in stems.items() if stem in columns}
    if missing := [name for name in found if name not in position]:
        raise ValueError(
            f"`y_true` has classes that the scores have no column for: {listing(missing)}. The "
            f"columns are {listing(names)}. To match numbers to columns by position, pass arrays."
        )
    numbers = [position[name] for name in found]
    # The last entry serves the rows whose class is unknown.
    return np.array([*numbers, ignore_label or 0], "float32")[rows]


def column_of_class(name: int | str, headings: Sequence[str]) -> int:
    """Return the column that a true class of this name or number would have, or -1."""
    if isinstance(name, int) and only_count(headings):
        return name
    import pandas as pd

    try:
        return int(class_numbers([name], pd.DataFrame(columns=headings), None, headings)[0])
    except ValueError:
        return -1


def _as_numerals(headings: list[str], scores: Any) -> list[str]:
    """Return the class numbers that headings such as `p2, p0, p1` or `yes, no` stand for."""
    if all(map(_is_numeral, headings)):
        return headings
    if is_present_first(scores):
        return ["1", "0"]
    stems = stems_of(headings)
    # In rising order, they may only count the columns.
    return stems if all(map(_is_numeral, stems)) and not only_count(stems, (0, 1)) else headings


def numbered_together(
    y_true: Any, y_pred: Any, ignore_label: float | None
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Return the rows of known class, the sorted classes, and both vectors' numbers there.

    A prediction of `ignore_label` is no answer, and gets the number -1.
    """
    if not _is_a_column(y_true) or shape_of(y_true)[0] != shape_of(y_pred)[0]:
        raise ValueError(
            "`y_true` and `y_pred` must each have one class for each row. Received: "
            f"y_true.shape={shape_of(y_true)}, y_pred.shape={shape_of(y_pred)}"
        )
    if _holds_text(y_true) != _holds_text(y_pred):
        raise ValueError("`y_true` and `y_pred` must both hold names, or both numbers.")
    pair = [_distinct(y_true, "y_true", ignore_label), _distinct(y_pred, "y_pred", ignore_label)]
    is_known = pair[0][0] >= 0
    places = [rows[is_known] for rows, _ in pair]
    found = [names[x[x >= 0]] for x, (_, names) in zip(places, pair, strict=True)]
    classes, numbers = np.unique(np.concatenate(found), return_inverse=True)
    vectors = np.concatenate(places)
    vectors[vectors >= 0] = numbers
    return is_known, classes, np.split(vectors, 2)


def _holds_text(y: Any) -> bool:
    if ops.is_tensor(y) or isinstance(y, keras.KerasTensor) or hasattr(y, "detach"):
        return False
    values = _values_of(y) if _is_a_column(y) else np.zeros(0)
    is_mixed = values.dtype == object and any(isinstance(x, str | bytes) for x in values)
    return values.dtype.kind in "US" or is_mixed


def _is_numeral(text: str) -> bool:
    return re.fullmatch(r"-?\d+(\.\d*)?|nan", text) is not None


def _is_a_column(y: Any) -> bool:
    shape = shape_of(y)
    return len(shape) > 0 and shape[1:] in ((), (1,)) and not hasattr(y, "toarray")


def _values_of(y: Any) -> np.ndarray:
    if isinstance(y, list | tuple):
        # NumPy would spell a NaN among texts as "nan".
        return np.array(y, object).ravel()
    return np.ravel(ops.convert_to_numpy(y) if ops.is_tensor(y) else np.asarray(y))


def _distinct(y: Any, name: str, ignore_label: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's place among the different classes, or -1 if unknown, and those classes."""
    import pandas as pd

    values = _values_of(y)
    rows, classes = pd.factorize(values)
    if (rows < 0).any() and (ignore_label is None or not np.isnan(ignore_label)):
        advice = " To leave such rows out, pass ignore_label=np.nan." if name == "y_true" else ""
        raise ValueError(f"`{name}` has no class in row {np.argmax(rows < 0)}.{advice}")
    if fractions := [x for x in classes if isinstance(x, float | np.floating) and x % 1]:
        raise ValueError(
            f"`{name}` must hold classes, and has {fractions[0]:g}. Scores need a column for each "
            "class. For one label, decide first, and pass average='binary'."
        )
    is_known = np.array([x != ignore_label for x in classes], bool)
    places = np.append(np.where(is_known, is_known.cumsum() - 1, -1), -1)
    return places[rows], classes[is_known]


def spelled(name: Any) -> str:
    """Spell 1.0 as 1, and bytes as text."""
    if isinstance(name, bool | np.bool_):
        return str(int(name))
    text = name.decode() if isinstance(name, bytes) else str(name)
    whole = text.removesuffix(".0")
    return whole if whole.lstrip("-").isdecimal() else text
