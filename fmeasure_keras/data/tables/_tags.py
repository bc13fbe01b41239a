"""A column whose cells each list some labels."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Collection

from fmeasure_keras._messages import option
from fmeasure_keras.data._text import composed
from fmeasure_keras.data.tables._cells import flag_of
from fmeasure_keras.data.tables._headings import names_several_tags
from fmeasure_keras.data.tables._table import Table

_LIST = re.compile(r"\[.*\]|\(.*\)|\{.*\}|set\(\)", re.DOTALL)
_ITEM = re.compile(
    r"""\s*(?:('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|([^,'"\[\]{}][^,\[\]{}]*))\s*,?"""
)
_NUMPY_SCALAR = re.compile(r"""np\.(?:str_|int\d+)\(('[^']*'|"[^"]*"|\d+)\)""")
_LONG_COLUMN = 20
_ASK = f"say what separates labels with {option('tag_separator')}, which may be 'space' or 'none'"


def split_tags(
    table: Table, column: int, separator: str | None, ids_repeat: bool
) -> tuple[dict[str, list[str]], str | None]:
    """Return the labels in each distinct cell, and the separator, if any cell showed one."""
    cells = [cell for cell in dict.fromkeys(table.columns[column]) if cell]
    separator = separator or _find_separator(table, column, cells, ids_repeat)
    tags = {cell: _split(table, column, cell, separator) for cell in cells}
    tags[""] = []
    lengths, words = {len(tags[cell]) for cell in cells}, {t for row in tags.values() for t in row}
    if len(lengths) == 1 < min(lengths) and {flag_of(w, letters=False) for w in words} == {0, 1}:
        # Each cell is a multi-hot vector.
        tags = {c: [str(i) for i, w in enumerate(row) if flag_of(w)] for c, row in tags.items()}
    return tags, separator


def _find_separator(table: Table, column: int, cells: list[str], ids_repeat: bool) -> str | None:
    if 2 * sum(cell[0] in "[({" and bool(_LIST.fullmatch(cell)) for cell in cells) > len(cells):
        return "list"
    examples = {mark: [cell for cell in cells if mark in cell] for mark in "|;,"}
    marks = sorted((mark for mark in examples if examples[mark]), key=lambda m: -len(examples[m]))
    if len(marks) > 1:
        problem = f"has {marks[1]!r}, and the column has {marks[0]!r} too; {_ASK}"
        raise table.bad_cell(column, examples[marks[1]][0], problem)
    spaced = [cell for cell in cells if len(cell.split()) > 1]
    if marks:
        marked = len(examples[marks[0]])
        is_rare = len(spaced) > (2 if marked == 1 else 10 * marked)
        if is_rare and _share_words([c for c in spaced if marks[0] not in c], cells):
            problem = f"has {marks[0]!r}, but other cells seem to list labels with spaces; {_ASK}"
            raise table.bad_cell(column, examples[marks[0]][0], problem)
        return marks[0]
    if not spaced:
        return None
    shared, several = _share_words(spaced, cells), names_several_tags(table.headings[column])
    if ids_repeat and not (shared and several):
        return "none"
    words = [word for cell in spaced for word in cell.split()]
    # In a long column of lists, words would turn up alone or in other company.
    are_names = len(table.lines) >= _LONG_COLUMN and not set(words) & set(cells)
    if are_names and several:
        are_names = len(set(words)) == len(words) and 2 * len(cells) <= len(table.lines)
    if (shared or several) and not are_names:
        return "space"
    raise table.bad_cell(column, spaced[0], f"may be one label or several; {_ASK}")


def _share_words(spaced: Collection[str], cells: Collection[str]) -> bool:
    """Whether most words of these cells turn up in others, as labels in lists do."""
    counts = Counter(word for cell in cells for word in set(cell.split()))
    words = [word for cell in spaced for word in cell.split()]
    return 3 * sum(counts[word] > 1 for word in words) >= 2 * len(words)


def _split(table: Table, column: int, cell: str, separator: str | None) -> list[str]:
    if separator == "list":
        try:
            parts = _list_items(cell)
        except (ValueError, SyntaxError):
            raise table.bad_cell(
                column, cell, f"is not a list like ['cat', 'dog']; {_ASK}"
            ) from None
    elif separator in (None, "none"):
        parts = [cell]
    else:
        parts = cell.split(None if separator in ("space", " ") else separator)
    return [composed(part.strip()) for part in parts if part.strip()]


def _list_items(cell: str) -> list[str]:
    """Read a list as Python, JSON or NumPy prints it. `literal_eval` would join NumPy's items."""
    if not _LIST.fullmatch(cell):
        raise ValueError(cell)
    body, items, position = (
        "" if cell == "set()" else _NUMPY_SCALAR.sub(r"\1", cell[1:-1]).strip(),
        [],
        0,
    )
    while position < len(body):
        if not (match := _ITEM.match(body, position)):
            raise ValueError(cell)
        text, bare, position = match[1], match[2], match.end()
        if text:
            items.append(_unquote(text))
        elif re.fullmatch(r"[\d.\s]+", bare):
            items += bare.split()
        elif re.search(r"""\(['"]|^:""", bare):
            raise ValueError(cell)
        else:
            items.append(bare)
    return items


def _unquote(text: str) -> str:
    if "\\" not in text:
        return text[1:-1]
    try:
        return json.loads(text)
    except ValueError:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
