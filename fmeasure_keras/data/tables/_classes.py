"""An ordinary column of classes, such as `sick` and `well`, read as one label."""

from collections.abc import Collection, Sequence

import numpy as np

from fmeasure_keras._messages import listing, option, quoted
from fmeasure_keras._progress import tell
from fmeasure_keras.data._labels import Labels, Reading
from fmeasure_keras.data._text import composed
from fmeasure_keras.data.tables._categories import plain_spelling
from fmeasure_keras.data.tables._cells import flag_of
from fmeasure_keras.data.tables._headings import names_tags
from fmeasure_keras.data.tables._table import Table

_UNKNOWN = {"", "?", "n/a", "#n/a", "na", "nan", "null"}
# A column of classes shows its first few within this many rows, and a feature shows more.
_SAMPLE = 200


def find_classes(table: Table, positive: str, ignored: Collection[int]) -> int:
    """Return the column that has this class: the only one, or the only one of two classes."""
    wanted = _class_of(positive)
    classes = {i: _classes_in(cells) for i, cells in enumerate(table.columns) if i not in ignored}
    holders = [i for i in classes if wanted in classes[i]]
    of_two = [i for i in holders if len(classes[i]) == 2]
    named = [i for i in holders if names_tags(table.headings[i])]
    if len(candidates := named or of_two or holders) == 1:
        return candidates[0]
    if candidates:
        raise ValueError(
            f"{table.path} has {quoted(positive)} in the columns {table.name_all(candidates)}. Say "
            f"which holds the classes with {option('tag_column')}."
        )
    hint = two_class_hint(table, list(classes))
    raise ValueError(f"No column of {table.path} has the class {quoted(positive)}.{hint}")


def from_classes(
    table: Table, ids: list[str], column: int, positive: str, like: Reading | None
) -> Labels:
    spellings = {cell: _class_of(cell) for cell in dict.fromkeys(table.columns[column])}
    trained_on = like.classes if like else ()
    for cell, name in spellings.items():
        if name in _UNKNOWN:
            raise table.bad_cell(column, cell, "is not a class, and each row needs one")
        if trained_on and name not in trained_on:
            raise table.bad_cell(column, cell, f"is none of the classes {listing(trained_on)}")
    wanted = _class_of(positive)
    if wanted not in (trained_on or spellings.values()):
        raise ValueError(
            f"{table.path} has no {quoted(positive)} in column {table.name_all([column])}, whose "
            f"classes are {listing(list(spellings))}."
        )
    y = np.array([[spellings[cell] == wanted] for cell in table.columns[column]], "int32")
    # A label that is called "1" or "yes" would say nothing.
    is_telling = flag_of(wanted) is None or not table.has_header
    name = composed(positive if is_telling else table.headings[column])
    others = [cell for cell, spelling in spellings.items() if spelling != wanted]
    if len(set(spellings.values())) > 2:
        tell(
            f"Warning: {table.path} has more than two classes. All these count as negative: "
            f"{listing(others)}."
        )
    reading = Reading(
        f"classes in column {table.name_all([column])}",
        [f"Positive: {quoted(positive)}, in {y.sum():,} rows. Negative: {listing(others)}"],
        classes=sorted(set(spellings.values())),
    )
    return Labels(ids, [name], y, _reading=reading)


def two_class_hint(table: Table, columns: Sequence[int]) -> str:
    """Return a sentence, after a space, about the last of these columns that has two classes."""
    for column in reversed(columns):
        cells = table.columns[column]
        if len(_classes_in(cells[:_SAMPLE])) <= 2 and len(_classes_in(cells) - _UNKNOWN) == 2:
            return (
                f" Column {table.name_all([column])} has two classes, "
                f"{listing(sorted(set(cells)))}. For binary F, give the one that matters as "
                f"{option('positive_label')}."
            )
    return ""


def _classes_in(cells: Sequence[str]) -> set[str]:
    return set(map(_class_of, set(cells)))


def _class_of(cell: str) -> str:
    """Drop the quotes and the full stop that some exports put around a class."""
    return plain_spelling(cell.strip("'\"").removesuffix("."))
