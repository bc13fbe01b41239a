"""Cells that hold several items. `literal_eval` would join the items that NumPy prints."""

import ast
import json
import re
import warnings
from collections.abc import Sequence

from fmeasure_keras.data.tables._cells import composed, spelt_as

_LIST = re.compile(r"\[.*\]|\(.*\)|\{.*\}|set\(\)", re.DOTALL)
_ITEM = re.compile(
    r"""\s*(?:('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|([^,'"\[\]{}:][^,\[\]{}]*))\s*,?"""
)
_NUMPY_SCALAR = re.compile(r"""np\.(?:str_|int\d+|float\d+)\(('[^']*'|"[^"]*"|[-+\d.e]+)\)""")


def split_cell(cell: str, separator: str) -> list[str]:
    """The separator is any text, `"list"`, `"space"` or `"none"`."""
    if separator == "list" and cell:
        if (items := list_items(cell)) is None:
            raise ValueError("is not a list like ['cat', 'dog']")
    elif separator == "none":
        items = [cell]
    else:
        items = cell.split(None if separator in ("space", " ") else separator)
    return [composed(item.strip()) for item in items if item.strip()]


def best_separator(cells: Sequence[str], names: Sequence[str], likeliest: str) -> str:
    """Return the separator under which the most cells hold only these names."""
    if any(cells) and all(list_items(cell) is not None for cell in cells if cell):
        return "list"
    known = set(names)

    def fitting_cells(separator: str) -> int:
        lists = [split_cell(cell, separator) for cell in cells]
        spelt = spelt_as(names, (tag for tags in lists for tag in tags))
        return sum(all(spelt[tag] in known for tag in tags) for tags in lists)

    separators = [x for x in (likeliest, "none", "|", ";", ",", "space") if x != "list"]
    return max(separators, key=fitting_cells)


def list_items(cell: str) -> list[str] | None:
    """Read a list as Python, JSON or NumPy prints it, or return None."""
    if not _LIST.fullmatch(cell):
        return None
    body = "" if cell == "set()" else _NUMPY_SCALAR.sub(r"\1", cell[1:-1]).strip()
    items: list[str] = []
    position = 0
    while position < len(body):
        match = _ITEM.match(body, position)
        if not match or re.search(r"""\(['"]""", match[2] or ""):
            return None
        text, bare, position = match[1], match[2], match.end()
        if text:
            items.append(_unquote(text))
        else:
            items += bare.split() if re.fullmatch(r"[-+\d.e\s]+", bare) else [bare]
    return items


def _unquote(text: str) -> str:
    if "\\" not in text:
        return text[1:-1]
    try:
        with warnings.catch_warnings(action="ignore"):
            return json.loads(text) if text[0] == '"' else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text[1:-1]
