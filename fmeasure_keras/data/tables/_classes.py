"""An ordinary column of classes, such as `sick` and `well`, as one label or as all its classes."""

from collections.abc import Collection, Sequence

import numpy as np

from fmeasure_keras._utils.messages import listing, option, quoted, warn
from fmeasure_keras.data._labels import UNKNOWN, Labels, Precedent, Summary
from fmeasure_keras.data._text import composed
from fmeasure_keras.data.tables._cells import flag_of, is_number, plain_spelling, without_point_zero
from fmeasure_keras.data.tables._flags import unknown_label
from fmeasure_keras.data.tables._headings import is_unnamed, names_a_target, names_an_id
from fmeasure_keras.data.tables._table import Table
from fmeasure_keras.data.tables._tags import items_if_list

_UNKNOWN = {"", "?", "n/a", "#n/a", "na", "nan", "null"}
# A column with more values than this is a feature, even if one of them is the class.
_MOST_CLASSES = 20
_SAMPLE = 200


def find_classes(table: Table, positive: str, ignored: Collection[int | None]) -> int:
    """Return the only column of a few values that has this class, or the one headed as a target."""
    wanted = class_of(positive)
    # Of the many numbers that a format may declare, only the last can be the class.
    columns = sorted({*table.texts, len(table.headings) - 1}.difference(ignored))
    columns = [i for i in columns if not (is_unnamed(h := table.headings[i]) or names_an_id(h))]
    classes = {i: _classes_in(table.cells(i)) for i in columns if _has_few(table.cells(i))}
    holders = [i for i in classes if wanted in classes[i] and len(classes[i]) <= _MOST_CLASSES]
    named = [i for i in holders if names_a_target(table.headings[i])]
    if len(candidates := named or holders) == 1:
        return candidates[0]
    advice = f"Say which holds the classes with {option('tag_column')}."
    if candidates:
        raise ValueError(
            f"{table.path} has {quoted(positive)} in the columns {table.name_all(candidates)}. "
            f"{advice}"
        )
    hint = two_class_hint(table, columns) or f" {advice}"
    raise ValueError(f"No column of {table.path} has the class {quoted(positive)}.{hint}")


def from_classes(
    table: Table,
    ids: list[str],
    column: int,
    positive: str,
    like: Precedent | None,
    allows_unknown: bool,
) -> Labels:
    spellings = {cell: class_of(cell) for cell in table.distinct(column)[0]}
    known = {cell: name for cell, name in spellings.items() if name not in _UNKNOWN}
    classes = like.classes if like and like.classes else sorted(set(known.values()))
    wanted = class_of(positive)
    if wanted not in classes:
        raise ValueError(
            f"{table.path} has no {quoted(positive)} in column {table.name_all([column])}, whose "
            f"classes are {listing(list(known))}."
        )

    def meaning(cell: str) -> int:
        if cell not in known:
            return unknown_label("is not a class", allows_unknown)
        if known[cell] != wanted and wanted in map(class_of, items_if_list(cell) or ()):
            raise ValueError(
                f"has several labels. To read them, leave {option('positive_label')} out"
            )
        if known[cell] not in classes:
            raise ValueError("is a class that the training rows lack")
        return known[cell] == wanted

    y = table.convert(column, meaning, "int32")[:, None]
    others = listing([cell for cell, name in known.items() if name != wanted])
    if len(set(known.values())) > 2:
        warn(f"{table.path} has more than two classes. These count as negative: {others}.")
    summary = Summary(
        f"classes in column {table.name_all([column])}",
        [f"Positive: {quoted(positive)}, in {np.sum(y > 0):,} rows. Negative: {others}"],
    )
    name = _label_name(table, column, positive)
    return Labels(ids, [name], y, _summary=summary, _precedent=Precedent(classes=classes))


def classes_in_cells(
    table: Table, column: int, like: Precedent | None, allows_unknown: bool
) -> dict[str, list[str]]:
    """Return each distinct cell's class as a list of tags, which is empty if that is unknown."""
    trained = like.classes if like else ()
    trained_spellings = {class_of(name): name for name in trained}
    tags = {}
    for cell in table.distinct(column)[0]:
        names = [composed(without_point_zero(name)) for name in items_if_list(cell) or [cell]]
        if class_of(cell) in _UNKNOWN or (allows_unknown and names == [str(UNKNOWN)]):
            if not allows_unknown:
                advice = f"To leave such rows out, set {option('unknown_labels')} to 'drop'"
                raise table.bad_cell(column, cell, f"stands for an unknown class. {advice}")
            names = []
        tags[cell] = [x if x in trained else trained_spellings.get(class_of(x), x) for x in names]
    return tags


def _label_name(table: Table, column: int, positive: str) -> str:
    """A label that is called "1", "yes" or "2" would say nothing without its heading."""
    heading = table.headings[column]
    if not table.has_header or not is_number(class_of(positive)):
        return composed(positive)
    return composed(heading if class_of(positive) == "1" else f"{heading}={positive}")


def _has_few(cells: Sequence[str]) -> bool:
    """Rule most features out by their first rows, which is quick."""
    return len(_classes_in(cells[:_SAMPLE])) <= _MOST_CLASSES


def two_class_hint(table: Table, columns: Sequence[int]) -> str:
    """Return a sentence, after a space, about the last of these columns that has two classes."""
    for column in reversed(columns):
        cells = table.cells(column)
        if _has_few(cells) and len(_classes_in(cells)) == 2:
            return (
                f" Column {table.name_all([column])} has two classes, "
                f"{listing(sorted(set(cells)))}. For binary F, give the one that matters as "
                f"{option('positive_label')}."
            )
    return ""


def _classes_in(cells: Sequence[str]) -> set[str]:
    return set(map(class_of, set(cells))) - _UNKNOWN


def class_of(cell: str) -> str:
    """Drop the list, quotes and full stop that some exports add, and spell yes and True as 1."""
    items = items_if_list(cell) or []
    cell = items[0] if len(items) == 1 else cell
    text = plain_spelling(cell.strip("'\"").removesuffix("."))
    flag = flag_of(text, letters=False)
    return text if flag is None else str(flag)
