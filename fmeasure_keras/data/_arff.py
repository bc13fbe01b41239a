"""Mulan's ARFF files, dense or sparse, with numeric and nominal attributes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fmeasure_keras.data._labels import Features, Labels
from fmeasure_keras.data._mulan import read_label_names
from fmeasure_keras.data._text import check_distinct, listing, read_text

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_CELL = re.compile(rf"(?:^|,)((?:{_QUOTED}|[^,])*)")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*")
_LARGEST = float(np.finfo("float32").max)

_Lines = Iterator[tuple[int, str]]


@dataclass(frozen=True)
class _Attribute:
    name: str
    # The number that stands for each nominal value, in declared order. Empty if numeric.
    codes: dict[str, int]

    @property
    def is_categorical(self) -> bool:
        return not set(self.codes) <= {"0", "1"}

    def parse(self, cell: str) -> float:
        if cell == "?":
            raise ValueError("missing values are not supported; fill them in first")
        cell = _unquote(cell)
        if self.codes:
            if cell not in self.codes:
                raise ValueError(f"{cell!r} is not one of {listing(list(self.codes))}")
            return self.codes[cell]
        try:
            if abs(number := float(cell)) <= _LARGEST:
                return number
        except ValueError:
            pass
        raise ValueError(f"{cell!r} is not a finite number")


def read_arff(path: Path) -> tuple[Labels, Features]:
    """Return the labels, in column order, and the other attributes, with nominal ones one-hot."""
    lines = _lines(read_text(path))
    attributes = _read_header(lines, path)
    label_names = set(read_label_names(path))
    if missing := sorted(label_names - {attribute.name for attribute in attributes}):
        raise ValueError(f"{path} lacks labels that its XML file names: {listing(missing)}.")
    line_numbers, values = _read_rows(lines, attributes, path)

    labels: dict[str, np.ndarray] = {}
    features: dict[str, np.ndarray] = {}
    for attribute, column in zip(attributes, values.T, strict=True):
        if attribute.name in label_names:
            wrong = attribute.is_categorical | ((column != 0) & (column != 1))
            if wrong.any():
                raise ValueError(
                    f"{path}, line {line_numbers[wrong.argmax()]}, column {attribute.name!r}: "
                    "a label must be 0 or 1, declared as {0,1} or numeric."
                )
            labels[attribute.name] = column
        elif attribute.is_categorical:
            for value, code in attribute.codes.items():
                features[f"{attribute.name}={value}"] = column == code
        else:
            features[attribute.name] = column

    def matrix(columns: dict[str, np.ndarray], dtype: str) -> np.ndarray:
        return np.array(list(columns.values()), dtype).reshape(len(columns), len(values)).T.copy()

    ids = [str(row + 1) for row in range(len(values))]
    return (
        Labels(ids, list(labels), matrix(labels, "int32")),
        Features(list(features), matrix(features, "float32")),
    )


def _lines(text: str) -> _Lines:
    for number, line in enumerate(text.split("\n"), start=1):
        if "%" in line:
            line = _BEFORE_COMMENT.findall(line)[0]
        if line := line.strip():
            yield number, line


def _read_header(lines: _Lines, path: Path) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for number, line in lines:
        if line.lower() == "@data":
            check_distinct((attribute.name for attribute in attributes), "attributes", path)
            return attributes
        if match := _ATTRIBUTE.fullmatch(line):
            attributes.append(_attribute(_unquote(match[1]), match[2], f"{path}, line {number}"))
        elif not line.lower().startswith("@relation"):
            raise ValueError(f"{path}, line {number}: expected @relation, @attribute or @data.")
    raise ValueError(f"{path} has no @data line, so it is not a whole ARFF file.")


def _attribute(name: str, kind: str, where: str) -> _Attribute:
    if kind.lower() in ("numeric", "real", "integer"):
        return _Attribute(name, {})
    if not (kind.startswith("{") and kind.endswith("}")):
        raise ValueError(f"{where}: {name!r} has type {kind!r}. Only numeric and nominal are read.")
    values = [_unquote(value) for value in _cells(kind[1:-1])]
    if set(values) <= {"0", "1"}:
        return _Attribute(name, {value: int(value) for value in values})
    return _Attribute(name, {value: code for code, value in enumerate(values)})


def _read_rows(
    lines: _Lines, attributes: list[_Attribute], path: Path
) -> tuple[list[int], np.ndarray]:
    # What a sparse row leaves out is 0, or a nominal attribute's first value.
    defaults = np.array([next(iter(a.codes.values()), 0) for a in attributes], "float32")
    line_numbers, rows = [], []
    for number, line in lines:
        where, row = f"{path}, line {number}", defaults.copy()
        for index, cell in _entries(line, len(attributes), where):
            try:
                row[index] = attributes[index].parse(cell)
            except ValueError as error:
                raise ValueError(f"{where}, column {attributes[index].name!r}: {error}.") from None
        line_numbers.append(number)
        rows.append(row)
    if not rows:
        raise ValueError(f"{path} has no rows after @data.")
    return line_numbers, np.stack(rows)


def _entries(line: str, width: int, where: str) -> list[tuple[int, str]]:
    """Return the attribute index and the text of each value in a row."""
    if not line.startswith("{"):
        cells = _cells(line)
        if len(cells) != width:
            raise ValueError(f"{where}: {len(cells)} values, but there are {width} attributes.")
        return list(enumerate(cells))
    pairs = [cell.split(maxsplit=1) for cell in _cells(line[1:-1]) if cell]
    entries = {int(pair[0]): pair[1] for pair in pairs if len(pair) == 2 and pair[0].isdecimal()}
    if not line.endswith("}") or len(entries) != len(pairs) or max(entries, default=0) >= width:
        raise ValueError(
            f"{where}: a sparse row must read {{index value, ...}}, with each index below {width} "
            "and given once."
        )
    return list(entries.items())


def _cells(text: str) -> list[str]:
    cells = _CELL.findall(text) if "'" in text or '"' in text else text.split(",")
    return [cell.strip() for cell in cells]


def _unquote(text: str) -> str:
    if len(text) >= 2 and text[0] == text[-1] and text[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", text[1:-1])
    return text
