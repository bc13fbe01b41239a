"""A column whose cells each list some labels."""

import ast
import itertools
import json
import re
import warnings
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from fmeasure_keras._utils.messages import listing, option, quoted, warn
from fmeasure_keras.data._labels import Labels, Naming, Precedent, Summary, multi_hot
from fmeasure_keras.data._text import composed
from fmeasure_keras.data.tables._cells import plain_spelling
from fmeasure_keras.data.tables._headings import names_several_tags
from fmeasure_keras.data.tables._table import Choices, Table

_LIST = re.compile(r"\[.*\]|\(.*\)|\{.*\}|set\(\)", re.DOTALL)
_ITEM = re.compile(
    r"""\s*(?:('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|([^,'"\[\]{}][^,\[\]{}]*))\s*,?"""
)
_NUMPY_SCALAR = re.compile(r"""np\.(?:str_|int\d+)\(('[^']*'|"[^"]*"|\d+)\)""")
_MAPPING = re.compile(r"""\[?\s*\{\s*(['"]).*?\1\s*:""")
_MARKS = re.compile(r"[^\w\s.'-]+")
# A full stop also joins, but 1.2 is a number or a subclass.
_JOINERS = re.compile(r"[^\w.]+|_+")
_LONG_COLUMN = 20
# A long tail of rare tags leaves far fewer alone than this share. A few rows show nothing.
_SUSPECT_SHARE_OF_SINGLES = 0.9
_FEWEST_TO_JUDGE = 5
_SUSPECT_SHARE_OF_ODD = 0.25
_LAYOUTS = {
    "list": "as lists",
    "space": "separated by spaces",
    "none": "one a row",
    None: "one a row",
}
_ASK = f"say what separates labels with {option('tag_separator')}, which may be 'space' or 'none'"


def split_tags(
    table: Table, column: int, id_column: int | None, separator: str | None
) -> tuple[dict[str, list[str]], str | None]:
    """Return the labels in each distinct cell, and the separator, if any cell showed one."""
    cells = [cell for cell in dict.fromkeys(table.cells(column)) if cell]
    if mapping := next(filter(_MAPPING.match, cells), None):
        raise table.bad_cell(column, mapping, "is a mapping, which is unsupported. List the labels")
    separator = separator or _find_separator(table, column, cells, id_column)
    tags = {cell: _split(table, column, cell, separator) for cell in cells}
    tags[""] = []
    return tags, separator


def from_tags(
    table: Table, ids: list[str], column: int, tags: Mapping[str, list[str]], separator: str | None
) -> Labels:
    """Return a row for each distinct id, with the tags of all its lines."""
    sets: dict[str, list[str]] = {id_: [] for id_ in ids}
    for id_, cell in zip(ids, table.cells(column), strict=True):
        sets[id_] += tags[cell]
    names = sorted({name for row in tags.values() for name in row})
    if all(map(str.isdecimal, names)):
        names.sort(key=int)
    y = multi_hot(list(sets.values()), names, table.path)

    heading = quoted(table.headings[column])
    _warn_of_odd_labels(names, y, separator, f"{table.path}, column {heading}")
    layout = f"tags in column {heading}, {_LAYOUTS.get(separator, f'separated by {separator!r}')}"
    if len(sets) < len(ids):
        layout = f"one id and label a line, with labels in column {heading}"
    repeats = sum(map(len, sets.values())) - y.sum()
    notes = [f"Tags that a row repeats, counted once: {repeats:,}"] if repeats else []
    return Labels(
        list(sets),
        names,
        y,
        _summary=Summary(layout, notes),
        _naming=Naming(names_every_label=False, has_order=False),
        _precedent=Precedent(tag_separator=separator),
    )


def with_tag_range_joined(table: Table, choices: Choices) -> tuple[Table, Choices]:
    """Turn columns `first..last`, each with one tag or none, into one column of lists."""
    if ".." not in str(choices.tag_column) or choices.tag_column in table.headings:
        return table, choices
    columns = table.find_all(str(choices.tag_column), "tag_column")
    rows = zip(*map(table.cells, columns), strict=True)
    joined = dict.fromkeys(columns, [""] * len(table.lines))
    joined[columns[0]] = [json.dumps(list(filter(None, row))) for row in rows]
    headings = ["" if i in columns[1:] else name for i, name in enumerate(table.headings)]
    return (
        replace(table, headings=headings, texts={**table.texts, **joined}),
        replace(choices, tag_column=columns[0] + 1, tag_separator="list"),
    )


def check_no_more_tags_follow(
    table: Table, column: int, tags: Mapping[str, list[str]], choices: Choices
) -> None:
    """A spreadsheet puts each further tag in a column without a heading."""
    after = range(column + 1, len(table.headings))
    blank = list(itertools.takewhile(lambda i: not table.headings[i], after))
    unwanted = {*table.find_all(choices.ignore_columns, "ignore_columns"), *(table.index or ())}
    more = {cell for i in blank if i not in unwanted for cell in table.cells(i) if cell}
    if not more.isdisjoint(itertools.chain.from_iterable(tags.values())):
        raise ValueError(
            f"{table.path} seems to have more tags in the columns after {table.name_all([column])}."
            f" Give {column + 1}..{blank[-1] + 1} as {option('tag_column')}, or the others in "
            f"{option('ignore_columns')}."
        )


def _warn_of_odd_labels(names: list[str], y: np.ndarray, separator: str | None, where: str) -> None:
    singles = [name for name, count in zip(names, y.sum(axis=0), strict=True) if count == 1]
    parts = {name: set(_MARKS.split(name)) - {""} for name in names}
    uses = Counter(part for words in parts.values() for part in words)
    joined = [x for x, words in parts.items() if len(words) > 1 and all(uses[w] > 1 for w in words)]
    pieces = [name for name in names if name.count("(") != name.count(")")]
    if min(y.shape) >= _FEWEST_TO_JUDGE and len(singles) >= _SUSPECT_SHARE_OF_SINGLES * len(names):
        warn(
            f"{where}: {len(singles):,} of {len(names):,} labels occur only once, such as "
            f"{listing(singles, 3)}. If they carry times or scores, remove those. Otherwise check "
            f"{option('tag_column')} and {option('tag_separator')}."
        )
    elif len(odd := sorted({*joined, *pieces})) >= _SUSPECT_SHARE_OF_ODD * len(names):
        warn(f"{where}: {listing(odd, 3)} may each be several labels, or part of one; {_ASK}.")
    elif separator is None and (compounds := _made_of_others(names)):
        warn(f"{where}: {listing(compounds, 3)} may each be several labels; {_ASK}.")
    spellings = Counter(map(_loosely, names))
    if twins := [name for name in names if spellings[_loosely(name)] > 1]:
        warn(f"{where}: {listing(twins)} are read as different labels. If not, spell them alike.")


def _loosely(name: str) -> str:
    return plain_spelling(name.removesuffix("."))


def _made_of_others(names: list[str]) -> list[str]:
    """Return the names such as `calm_loud`, whose every part is a label too."""
    known = set(names)
    parts = {name: _JOINERS.split(name) for name in names}
    return [name for name in names if len(parts[name]) > 1 and known.issuperset(parts[name])]


def _find_separator(
    table: Table, column: int, cells: list[str], id_column: int | None
) -> str | None:
    lists = [cell for cell in cells if cell[0] in "[({" and _LIST.fullmatch(cell)]
    if 2 * len(lists) > len(cells) or any(cell[1] in "'\"" for cell in lists):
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
    return _space_or_none(table, column, cells, spaced, id_column) if spaced else None


def _space_or_none(
    table: Table, column: int, cells: list[str], spaced: list[str], id_column: int | None
) -> str:
    """Tell lists such as "cat dog" from names such as "hot dog"."""
    words = [word for cell in spaced for word in cell.split()]
    stand_alone = not set(words).isdisjoint(cells)
    shared = _share_words(spaced, cells)
    several = names_several_tags(table.headings[column])
    ids = table.lines if id_column is None else table.cells(id_column)
    num_ids = len(set(ids))
    if num_ids < len(ids) and not (shared and several):
        if num_ids < len(set(zip(ids, table.cells(column), strict=True))):
            return "none"
        # The ids repeat only in copies of a row, which show little.
        separator = "space" if shared and stand_alone else "none"
    else:
        # In a long column of lists, words would turn up alone or in other company.
        are_names = len(ids) >= _LONG_COLUMN and not stand_alone
        if several:
            are_names &= len(set(words)) == len(words) and 2 * len(cells) <= len(ids)
        if are_names or not (shared or several):
            raise table.bad_cell(column, spaced[0], f"may be one label or several; {_ASK}")
        separator = "space"
    if not (separator == "space" and (stand_alone or (shared and several))):
        reading = (
            "several labels, but may be one"
            if separator == "space"
            else "one label, but may be several"
        )
        warn(str(table.bad_cell(column, spaced[0], f"is read as {reading}; {_ASK}")))
    return separator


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


def items_if_list(cell: str) -> list[str] | None:
    try:
        return _list_items(cell) if cell[:2] in ("['", '["') else None
    except (ValueError, SyntaxError):
        return None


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
        elif re.fullmatch(r"[-\d.\s]+", bare):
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
