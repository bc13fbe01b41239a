"""Whether a table's first row is its header."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from fmeasure_keras._utils.frames import only_count
from fmeasure_keras.data.tables import _cells, _headings

# With this many rows for each class, one that only the first row has is a heading.
_ROWS_A_CLASS = 8
_USUAL = (
    _headings.names_an_id,
    _headings.may_name_an_id,
    _headings.names_a_target,
    _headings.names_the_truth,
    _headings.names_a_prediction,
)


def is_header(first: Sequence[str], body: Sequence[Sequence[str]]) -> bool | None:
    """The first of these signs that any column shows decides. None means that none does."""
    body = [row for row in body if row[: len(first)] != first] or body
    columns = [[row[i] for row in body if len(row) > i] for i in range(len(first))]
    columns = [[*itertools.filterfalse(_cells.is_missing, cells)] for cells in columns]
    pairs = [x for x in zip(first, columns, strict=True) if x[1] and not _cells.is_missing(x[0])]
    short = (cell for cell, below in pairs if cell not in below and cell.count(" ") < 2)
    is_usual = any(names(cell) for cell in short for names in _USUAL)
    if not body or is_usual or (not first[0] and len(columns[0]) == len(body)):
        return True
    if len(first) > 1 and only_count(first, starts=(0, 1)):
        # This is how pandas heads an array's columns, but a short row may count up by chance.
        return True if len(first) > 3 else None
    for sign in (_above_values, _above_codes, _above_words, _above_texts):
        if verdicts := {sign(cell, below) for cell, below in pairs} - {None}:
            return verdicts.pop() if len(verdicts) == 1 else None
    return None


def is_value(cell: str) -> bool:
    """Whether a cell holds numbers or a flag."""
    numbers = re.split(r"[\s,]+", cell.strip("[]'\" "))
    return all(map(_cells.is_number, numbers)) or _cells.flag_of(cell, letters=False) is not None


def _above_values(cell: str, below: list[str]) -> bool | None:
    return not is_value(cell) if 4 * sum(map(is_value, below)) > 3 * len(below) else None


def _above_codes(cell: str, below: list[str]) -> bool | None:
    def is_code(text: str) -> bool:
        return _cells.is_file_name(text) or (" " not in text and any(map(str.isdigit, text)))

    return not (is_code(cell) or cell in below) if all(map(is_code, below)) else None


def _above_words(cell: str, below: list[str]) -> bool | None:
    if _cells.usual_words(below) > 1 and _headings.names_a_text(cell):
        return True
    if _cells.is_wordy(below):
        return None
    words, known = (set(re.findall(r"\w+", text)) for text in (cell, " ".join(below)))
    if words <= known or (words & known and re.search("[|;,]", cell)):
        return False
    counts = Counter(below)
    are_classes = len(below) >= _ROWS_A_CLASS * len(counts) and min(counts.values()) > 1
    return True if are_classes or _headings.names_tags(cell) else None


def _above_texts(cell: str, below: list[str]) -> bool | None:
    """A survey's question may head texts, so this is the weakest sign."""
    return _cells.usual_words([cell]) <= 1 if _cells.is_wordy(below) else None
