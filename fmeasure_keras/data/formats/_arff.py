"""The ARFF format. Mulan lists its labels in an XML file, and MEKA counts them."""

import functools
import math
import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fmeasure_keras._utils.matrices import Matrix
from fmeasure_keras._utils.messages import listing, option, quoted
from fmeasure_keras.data._limits import check_distinct, check_entries
from fmeasure_keras.data.formats._files import File, Lines, in_blocks, read_xml
from fmeasure_keras.data.tables._cells import flag_of
from fmeasure_keras.data.tables._features import LARGEST
from fmeasure_keras.data.tables._headings import names_an_id
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._table import Table

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_CELL = re.compile(rf"(?:^|,)((?:{_QUOTED}|[^,])*)")
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%])*")
_WEIGHT = re.compile(r"[,\s]\s*\{\s*([\d.eE+-]+)\s*\}$")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}

_LABEL_COUNT = re.compile(r"(?:^|[\s:])-[Cc]\s*(-?\d+)")


@dataclass(frozen=True)
class _Attribute:
    """A column. A nominal one has a number for each value, which is 0 or 1 if it is a flag."""

    name: str
    codes: dict[str, int]
    is_category: bool = False
    is_text: bool = False

    def parse(self, cell: str) -> float:
        if cell in ("?", "<null>") or self.is_text:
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


def read_arff(file: File, options: Options, block_rows: int | None) -> Iterator[Table]:
    path, lines = file.path, _without_comments(file.filled_lines())
    relation, attributes = _read_header(lines, path)
    names = [attribute.name for attribute in attributes]
    # WEKA's class is the last attribute.
    names_labels = bool(_own_xml_files(file) or _LABEL_COUNT.search(relation))
    has_class = options.positive_label is not None or (options.is_multiclass and not names_labels)
    stated = {"tag_column": len(names)} if has_class else {}
    # These keep their spelling.
    chosen = (options.id_column, options.group_column, options.tag_column, stated.get("tag_column"))
    spelt = {str(choice) for choice in chosen}
    as_text = [
        index
        for index, a in enumerate(attributes)
        if a.is_text
        or a.is_category
        or (names_an_id(a.name) and not a.codes)
        or spelt & {a.name, str(index + 1)}
    ]
    categories = {i: list(attributes[i].codes) for i in as_text if attributes[i].is_category}
    labels = functools.partial(_find_labels, file, relation, names)

    for block in in_blocks(lines, block_rows, path):
        rows = [(number, _without_weight(line)) for number, line in block]
        numbers, texts = _parse(rows, attributes, as_text, path)
        notes = ["The rows' weights are not used"] * (rows != block)
        table = Table(path, names, texts, [*dict(block)], numbers, notes, stated=stated)
        yield replace(table, categories=categories, find_labels=labels)


def _without_comments(lines: Lines) -> Lines:
    for number, line in lines:
        if "%" in line:
            line = _BEFORE_COMMENT.findall(line)[0]
        if line := line.strip():
            yield number, line


def _without_weight(line: str) -> str:
    weight = _WEIGHT.search(line, max(line.rfind("{") - 8, 0)) if line[-1] == "}" else None
    return line[: weight.start()].rstrip() if weight else line


def _read_header(lines: Lines, path: Path) -> tuple[str, list[_Attribute]]:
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
        elif not line.lower().startswith(("@input", "@output")):  # KEEL adds these.
            raise ValueError(f"{path}, line {number}: expected @relation, @attribute or @data.")
    raise ValueError(f"{path} has no @data line, so it is not a whole ARFF file.")


def _attribute(name: str, kind: str, where: str) -> _Attribute:
    word = re.split(r"[\s\[]", kind)[0].lower()
    if word in ("numeric", "real", "integer", "string", "date"):
        return _Attribute(name, {}, is_text=word in ("string", "date"))
    if not (kind.startswith("{") and kind.endswith("}")):
        raise ValueError(f"{where}: {quoted(name)} has the type {quoted(kind)}, which is not read.")
    values = [_unquote(value) for value in _cells(kind[1:-1])]
    flags = [flag_of(value) for value in values]
    if flags in ([0], [1], [0, 1], [1, 0], [-1, 1], [1, -1]):
        return _Attribute(name, {value: int(flag_of(value) == 1) for value in values})
    return _Attribute(name, {value: code for code, value in enumerate(values)}, is_category=True)


def _parse(
    rows: list[tuple[int, str]], attributes: list[_Attribute], as_text: list[int], path: Path
) -> tuple[Matrix, dict[int, list[str]]]:
    from scipy import sparse

    # What a sparse row leaves out is 0, or a nominal attribute's first value.
    firsts = (next(iter(attribute.codes.values()), 0) for attribute in attributes)
    defaults: dict[int, float] = {index: first for index, first in enumerate(firsts) if first}
    check_entries(len(rows), len(defaults) + len(as_text), "values that are not 0", path)
    values = array("f")
    columns = array("i")
    ends = [0]
    texts: dict[int, list[str]] = {index: [] for index in as_text}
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
        for index, cells in texts.items():
            default = next(iter(attributes[index].codes), "0")
            cells.append(_unquote(entries[index]) if index in entries else default)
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
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text[1:-1])
    return text


def _own_xml_files(file: File) -> list[Path]:
    """Mulan's `scene.xml` serves `scene-train.arff`."""
    split = r"[-_.](train|test|tra|tst|valid|validation|val|dev)\d*$"
    stems = (file.name.stem, re.sub(split, "", file.name.stem, flags=re.IGNORECASE))
    return [xml for stem in stems if (xml := file.path.with_name(f"{stem}.xml")).is_file()]


def _find_labels(file: File, relation: str, attributes: Sequence[str]) -> list[int]:
    path, own = file.path, _own_xml_files(file)
    count = _LABEL_COUNT.search(relation)
    # The XML file comes first: filters leave a stale -C behind, as in Mulan's own medical set.
    if count and not own:
        number = int(count[1])
        if not 0 < abs(number) <= len(attributes):
            raise ValueError(f"{path} says -C {number}, but it has {len(attributes)} attributes.")
        columns = list(range(len(attributes)))
        return columns[:number] if number > 0 else columns[number:]
    files = own[:1] or list(path.parent.glob("*.xml"))
    if len(files) != 1:
        raise FileNotFoundError(
            f"{path} does not say which attributes are labels. Put Mulan's XML file beside it, "
            f"add MEKA's -C to its relation, or give {option('label_columns')} or "
            f"{option('positive_label')}. If its last attribute is the class, set "
            f"{option('task')} to 'classes'."
        )
    elements = (
        e for e in read_xml(files[0], file.encoding).iter() if e.tag.rpartition("}")[2] == "label"
    )
    names = [element.get("name", "") for element in elements]
    if not names or not all(names):
        raise ValueError(f'{files[0]} must name each label, as in <label name="beach"/>.')
    check_distinct(names, "label names", files[0])
    if missing := sorted(set(names) - set(attributes)):
        raise ValueError(f"{path} lacks labels that {files[0].name} names: {listing(missing)}.")
    listed = set(names)
    return [i for i, name in enumerate(attributes) if name in listed]
