"""Which column holds the ids, and which hold free text or a split."""

import itertools
from collections.abc import Sequence

from fmeasure_keras.data.tables import _cells, _headings
from fmeasure_keras.data.tables._options import Column
from fmeasure_keras.data.tables._table import Table

TRAINING, VALIDATION, TEST = range(3)
PARTS = {
    **dict.fromkeys(("train", "training"), TRAINING),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing", "eval"), TEST),
}


def find_id(
    table: Table,
    free: Sequence[int],
    choice: Column | None,
    text: int | None = None,
    has_classes: bool = False,
) -> int | None:
    """Return the first of the `free` columns to fit these rules, or None to number the rows."""
    choice = table.stated.get("id_column") if choice is None else choice
    if choice is not None and not table.is_array:
        return table.find(choice, "id_column")
    headings = table.headings
    index = [i for i in table.index if len(table.index) == 1 and _are_unique(table, i)]
    usable = [i for i in free if i in table.texts and i != text and _tells_rows_apart(table, i)]
    usual = (_headings.names_a_file, _headings.names_an_id, _headings.may_name_an_id)
    if headed := table.headed(usable + index, *usual):
        return min(headed, key=lambda i: not _are_unique(table, i))

    unnamed = [i for i in usable if _headings.is_unnamed(headings[i]) and _are_unique(table, i)]
    own = [i for i in unnamed + index if table.kind(i) == "words" or (i in index and headings[i])]
    named = [i for i in range(len(headings)) if i not in unnamed and i not in table.index]
    plain = set(usable) - {*table.headed(usable, _headings.names_labels)} if len(named) > 1 else ()
    first = [
        i for i in named[:1] if i in plain and _fits_a_first_column(table, i, free, has_classes)
    ]
    codes = [i for i in named[::-1] if i in plain and len(named) > 2 and _are_codes(table, i)]
    titles = [i for i in first if is_text(table, i)]
    # A first column of phrases is the last resort, since it may be the text.
    by_preference = own + ([] if titles else first) + unnamed + index + codes + titles
    return next(iter(by_preference), None)


def is_text(table: Table, column: int) -> bool:
    """Whether a column may be free text. Long lists of tags look the same."""
    heading = table.headings[column]
    if table.kind(column) != "words" or column in table.categories:
        return False
    if _headings.names_tags(heading) or _headings.names_an_id(heading):
        return False
    cells = table.cells(column)
    is_headed = _headings.names_a_text(heading) and _cells.usual_words(cells) > 1
    return is_headed or _cells.is_prose(cells) or _cells.is_wordy(cells)


def has_images(table: Table, id_column: int | None) -> bool:
    """Whether the rows are files, so that no column is a feature."""
    if id_column is None:
        return False
    are_names = all(map(_cells.is_file_name, _cells.spread_sample(table.cells(id_column))))
    return are_names or _headings.names_a_file(table.headings[id_column])


def is_split(table: Table, column: int) -> bool:
    """A `fold` of 0 and 1 may be a label, such as a flaw in a slide."""
    heading, kind = table.headings[column], table.kind(column)
    if _headings.names_a_split(heading):
        return kind != "flag" or heading.lower() != "fold"
    values = {cell.casefold() for cell in table.distinct(column)[0]} if kind == "words" else set()
    return len(values) > 1 and values <= PARTS.keys()


def varies_within(table: Table, id_column: int, column: int) -> bool:
    """Whether lines that share an id differ in this column."""
    ids = table.cells(id_column)
    return len(set(zip(ids, table.cells(column), strict=True))) > len(set(ids))


def _are_unique(table: Table, column: int) -> bool:
    cells = table.cells(column)
    return _cells.is_distinct(cells) and "" not in cells


def _tells_rows_apart(table: Table, column: int) -> bool:
    """Two rows' ids may be 0 and 1, but an export's constant would make all its rows one."""
    count, kind = table.count(column), table.kind(column)
    if table.numbers is not None:
        # An attribute named "id" or "image" may be a word of a bag of words.
        return count > max(len(table.lines) // 2, 2) or count == len(table.lines)
    if kind in ("flag", "empty"):
        return count == len(table.lines) and kind == "flag"
    return count > 1 or len(table.lines) < _cells.MANY_ROWS


def _fits_a_first_column(table: Table, column: int, free: Sequence[int], has_classes: bool) -> bool:
    cells = table.cells(column)
    others = [i for i in free if i != column]
    if is_text(table, column):
        is_plainly_text = _cells.is_prose(cells) or _headings.names_a_text(table.headings[column])
        return _cells.is_distinct(cells) and not is_plainly_text
    if table.kind(column) == "words":
        # Beside a text, a few rows' classes do not repeat either.
        may_be_classes = "".join(cells).isalpha() and any(is_text(table, i) for i in others)
        repeats = 2 * len(set(cells)) <= len(cells)
        return has_images(table, column) or not (repeats or may_be_classes)
    if not all(map(str.isdecimal, cells)):
        return False
    is_padded = any(len(cell) > 1 and cell[0] == "0" for cell in cells)
    counts_up = all(int(b) - int(a) == 1 for a, b in itertools.pairwise(cells))
    # Among other features, a whole number may happen not to repeat.
    has_features = table.of_kind(others, "whole", "fraction") or (others and has_classes)
    is_alone = len(table.headings) == 2 or not has_features
    return is_padded or counts_up or (_cells.is_distinct(cells) and is_alone)


def _are_codes(table: Table, column: int) -> bool:
    joined = "".join(table.cells(column))
    is_one_word = table.kind(column) == "words" and " " not in joined
    has_digits = any(map(str.isdigit, joined)) or len(table.lines) >= _cells.MANY_ROWS
    return is_one_word and has_digits and _are_unique(table, column) and not is_text(table, column)
