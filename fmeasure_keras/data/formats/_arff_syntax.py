"""The ARFF format: attributes, then dense or sparse rows."""

import itertools
import math
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fmeasure_keras._matrices import Matrix
from fmeasure_keras._messages import listing, quoted
from fmeasure_keras.data._labels import MOST_ENTRIES
from fmeasure_keras.data._text import check_distinct, open_text
from fmeasure_keras.data.tables import LARGEST, flag_of, id_rank

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_CELL = re.compile(rf"(?:^|,)((?:{_QUOTED}|[^,])*)")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*")

_Lines = Iterator[tuple[int, str]]


@dataclass(frozen=True)
class Attribute:
    """A column. A nominal one has a number for each value, which is 0 or 1 if it is a flag."""

    name: str
    codes: dict[str, int]
    is_category: bool = False
    is_text: bool = False

    def parse(self, cell: str) -> float:
        if cell == "?" or self.is_text:
            return math.nan
        cell = _unquote(cell)
        if self.codes:
            if cell not in self.codes:
                raise ValueError(f"{quoted(cell)} is not one of {listing(list(self.codes))}")
            return self.codes[cell]
        try:
            if abs(number := float(cell)) <= LARGEST:
                return number
        except ValueError:
            pass
        raise ValueError(f"{quoted(cell)} is not a finite number")


@dataclass(frozen=True)
class Block:
    """Some rows of a file, as numbers, and as text too for the attributes that may be ids."""

    path: Path
    relation: str
    attributes: list[Attribute]
    lines: list[int]
    values: Matrix  # Sparse, by columns
    texts: dict[int, list[str]]

    def column(self, index: int) -> np.ndarray:
        return self.values[:, [index]].toarray()[:, 0]


def read_blocks(path: Path, block_rows: int | None, text_of: str | int | None) -> Iterator[Block]:
    """Yield blocks of rows, or all of them as one, with the text of the attribute `text_of` too."""
    with open_text(path) as file:
        lines = _lines(enumerate(file, start=1))
        relation, attributes = _read_header(lines, path)
        kept = [
            index
            for index, attribute in enumerate(attributes)
            if attribute.is_text
            or id_rank(attribute.name) in (0, 1)
            or str(text_of) in (attribute.name, str(index + 1))
        ]
        count = 0
        while rows := list(itertools.islice(lines, block_rows)):
            numbers = [number for number, _ in rows]
            yield Block(path, relation, attributes, numbers, *_parse(rows, attributes, kept, path))
            count += len(rows)
    if not count:
        raise ValueError(f"{path} has no rows after @data.")


def _lines(numbered: _Lines) -> _Lines:
    for number, line in numbered:
        if "%" in line:
            line = _BEFORE_COMMENT.findall(line)[0]
        if line := line.strip():
            yield number, line


def _read_header(lines: _Lines, path: Path) -> tuple[str, list[Attribute]]:
    relation = ""
    attributes = []
    for number, line in lines:
        if match := _ATTRIBUTE.fullmatch(line):
            attributes.append(_attribute(_unquote(match[1]), match[2], f"{path}, line {number}"))
        elif line.lower().startswith("@relation"):
            relation = _unquote(line[len("@relation") :].strip())
        elif line.lower() == "@data" and attributes:
            check_distinct((attribute.name for attribute in attributes), "attributes", path)
            return relation, attributes
        else:
            raise ValueError(f"{path}, line {number}: expected @relation, @attribute or @data.")
    raise ValueError(f"{path} has no @data line, so it is not a whole ARFF file.")


def _attribute(name: str, kind: str, where: str) -> Attribute:
    word = re.split(r"[\s\[]", kind)[0].lower()
    if word in ("numeric", "real", "integer", "string", "date"):
        return Attribute(name, {}, is_text=word in ("string", "date"))
    if not (kind.startswith("{") and kind.endswith("}")):
        raise ValueError(f"{where}: {quoted(name)} has the type {quoted(kind)}, which is not read.")
    values = [_unquote(value) for value in _cells(kind[1:-1])]
    flags = [flag_of(value) for value in values]
    if flags in ([0], [1], [0, 1], [1, 0], [-1, 1], [1, -1]):
        return Attribute(name, {value: int(flag_of(value) == 1) for value in values})
    return Attribute(name, {value: code for code, value in enumerate(values)}, is_category=True)


def _parse(
    rows: list[tuple[int, str]], attributes: list[Attribute], kept: list[int], path: Path
) -> tuple[Matrix, dict[int, list[str]]]:
    from scipy import sparse

    # What a sparse row leaves out is 0, or a nominal attribute's first value.
    firsts = (next(iter(attribute.codes.values()), 0) for attribute in attributes)
    defaults: dict[int, float] = {index: first for index, first in enumerate(firsts) if first}
    if len(rows) * len(defaults) > MOST_ENTRIES:
        raise ValueError(f"{path} has more than {MOST_ENTRIES:,} values that are not 0.")
    values = array("f")
    columns = array("i")
    ends = [0]
    texts: dict[int, list[str]] = {index: [] for index in kept}
    for number, line in rows:
        where = f"{path}, line {number}"
        entries = _entries(line, len(attributes), where)
        row = dict(defaults)
        for index, cell in entries.items():
            try:
                row[index] = attributes[index].parse(cell)
            except ValueError as error:
                column = quoted(attributes[index].name)
                raise ValueError(f"{where}, column {column}: {error}.") from None
        values.extend(row.values())
        columns.extend(row)
        ends.append(len(columns))
        for index, column_texts in texts.items():
            default = next(iter(attributes[index].codes), "0")
            column_texts.append(_unquote(entries.get(index, default)))
    matrix = sparse.csr_array((values, columns, ends), (len(rows), len(attributes)), "float32")
    matrix.eliminate_zeros()
    return matrix.tocsc(), texts


def _entries(line: str, width: int, where: str) -> dict[int, str]:
    """Return the text of each value in a row, by the index of its attribute."""
    if not line.startswith("{"):
        cells = _cells(line if "," in line else line.replace("\t", ","))
        if len(cells) == width + 1 and not cells[-1]:
            cells.pop()
        if len(cells) != width:
            raise ValueError(f"{where}: {len(cells)} values, but there are {width} attributes.")
        return dict(enumerate(cells))
    pairs = [cell.split(maxsplit=1) for cell in _cells(line[1:-1]) if cell]
    entries = {int(pair[0]): pair[1] for pair in pairs if len(pair) == 2 and pair[0].isdecimal()}
    if not line.endswith("}") or len(entries) != len(pairs) or max(entries, default=0) >= width:
        raise ValueError(
            f"{where}: a sparse row must read {{index value, ...}}, with each index below {width} "
            "and given once."
        )
    return entries


def _cells(text: str) -> list[str]:
    cells = _CELL.findall(text) if "'" in text or '"' in text else text.split(",")
    return [cell.strip() for cell in cells]


def _unquote(text: str) -> str:
    if len(text) >= 2 and text[0] == text[-1] and text[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", text[1:-1])
    return text
