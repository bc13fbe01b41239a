"""What separates the tags in a column's cells, and which labels they name."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from fmeasure_keras._utils.frames import numbers_as_names
from fmeasure_keras._utils.messages import listing
from fmeasure_keras.data._doubts import doubt, typed
from fmeasure_keras.data.tables import _cells
from fmeasure_keras.data.tables._headings import names_several_tags
from fmeasure_keras.data.tables._schema import Schema
from fmeasure_keras.data.tables._table import Table
from fmeasure_keras.data.tables._table_labels import tags_in

_MAPPING = re.compile(r"""\[?\s*\{\s*(['"]).*?\1\s*:""")
# A full stop joins nothing, since 1.2 is a number or a subclass.
_JOINER = re.compile(r"[^\w.]+|_+")
# A long tail of rare tags leaves far fewer alone than this share. A few rows show nothing.
_SUSPECT_SHARE_OF_SINGLES = 0.9
_SUSPECT_SHARE_OF_ODD = 0.25


def with_tags_settled(table: Table, schema: Schema, has_output: Callable[[str], bool]) -> Schema:
    """Add the separator and the names. `has_output` tells a name that a model is known to have."""
    options = schema.options
    column = schema.labels[0]
    cells = [cell for cell in table.distinct(column)[0] if not _cells.is_unknown(cell)]
    if mapping := next(filter(_MAPPING.match, cells), None):
        table.doubt_cell(column, mapping, "is a mapping, which is unsupported. List the labels")
    separator = options.tag_separator or table.stated.get("tag_separator")
    lists = [cell for cell in cells if cell[0] + cell[-1] in ("[]", "()", "{}") or cell == "set()"]
    if 2 * len(lists) > len(cells) or any(cell[1] in "'\"" for cell in lists):
        separator = separator or "list"
    are_classes = options.is_multiclass or options.positive_label is not None
    if (are_classes and not names_several_tags(table.headings[column])) or len(schema.labels) > 1:
        separator = separator or "none"
    is_guess = separator is None and not all(map(has_output, cells))
    separator = separator or (_find_separator(table, schema, cells) if is_guess else "none")

    counts: Counter[str] = Counter()
    for each in schema.labels:
        tags = tags_in(table, each, separator)
        unknown = {*filter(_cells.is_unknown, tags)} - {*(options.label_names or ())}
        counts.update(tag for x in table.cells(each) if x not in unknown for tag in tags[x])
    if len(schema.labels) == 1 and (width := _width_of_vectors(tags.values())):
        return replace(schema, layout="vectors", separator=separator, names=numbers_as_names(width))
    names = table.label_names or _names_of(counts, schema)
    if not names:
        raise ValueError(f"{table.path} has no labels in column {table.name_all(schema.labels)}.")
    if is_guess:
        _doubt_odd_labels(table, column, counts, separator)
    return replace(schema, layout="tags", separator=separator, names=names)


def _names_of(counts: Counter[str], schema: Schema) -> list[str]:
    options = schema.options
    if options.is_multiclass and options.unknown_labels:
        del counts["-1"]
    listed = counts.keys() & set(options.label_names or ())
    names = listed | {*map(_cells.without_point_zero, _cells.commonest_spellings(counts))}
    return sorted(names, key=int if all(map(str.isdecimal, names)) else str)


def _width_of_vectors(lists: Collection[list[str]]) -> int:
    """Return the length of cells such as `[0, 1, 0]`, which mark each label by its place, or 0."""
    lengths = {len(items) for items in lists if items}
    words = {word for items in lists for word in items if not _cells.is_missing(word)}
    flags = {_cells.flag_of(word, letters=False) for word in words}
    is_long = max(lengths, default=0) > (1 if len(lengths) == 1 else 2)
    return max(lengths) if is_long and 1 in flags and len(flags) > 1 and None not in flags else 0


def _find_separator(table: Table, schema: Schema, cells: list[str]) -> str:
    column = schema.labels[0]
    is_plural = names_several_tags(table.headings[column])
    marked = {mark: [cell for cell in cells if mark in cell] for mark in "|;,"}
    marks = sorted(filter(marked.__getitem__, marked), key=lambda mark: -len(marked[mark]))
    spaced = [cell for cell in cells if " " in cell and not any(x in cell for x in marks)]

    def ask(cell: str, first: str, second: str) -> str:
        problem = (
            f"can be read in two ways. Give {typed('tag_separator', first)}, or else {second!r}"
        )
        table.doubt_cell(column, cell, problem + " for one label a cell" * (second == "none"))
        return first

    if len(marks) > 1:
        return ask(marked[marks[1]][0], marks[0], marks[1])
    if marks:
        mark = marks[0]
        is_rare = len(spaced) > (2 if len(marked[mark]) == 1 else 10 * len(marked[mark]))
        if is_rare and _share_parts(spaced, cells, " "):
            return ask(marked[mark][0], "space", mark)
        # Only a comma is usual within a name, as in "owl, barn".
        is_plain = mark != "," or is_plural or _share_parts(marked[mark], cells, mark, 1 / 3)
        return mark if is_plain else ask(marked[mark][0], mark, "none")
    if not spaced:
        return "none"

    words = {word for cell in spaced for word in cell.split()}
    # Tags come in more combinations than there are of them, and names have words of their own.
    are_own = len(words.union(cells) - {*spaced}) > len(cells)
    are_own |= not _share_parts(spaced, cells, " ", 1 / len(table.lines))
    are_names = are_own and 2 * len(cells) <= sum(map(bool, table.cells(column)))
    ids = table.lines if schema.id is None else table.cells(schema.id)
    if len(set(ids)) < len(set(zip(ids, table.cells(column), strict=True))) and not is_plural:
        return "none"
    if words <= set(cells) or (is_plural and (not are_names or _share_parts(spaced, cells, " "))):
        return "space"
    return "none" if are_names and not is_plural else ask(spaced[0], "space", "none")


def _share_parts(
    some: Sequence[str], cells: Sequence[str], mark: str, share: float = 2 / 3
) -> bool:
    """Whether enough parts of `some` cells turn up in other cells, as tags do."""
    counts = Counter(part for cell in cells for part in {*map(str.strip, cell.split(mark))})
    parts = [part.strip() for cell in some for part in cell.split(mark)]
    return sum(counts[part] > 1 for part in parts) >= share * len(parts)


def _doubt_odd_labels(table: Table, column: int, counts: Counter[str], separator: str) -> None:
    where = f"{table.path}, column {table.name_all([column])}"
    to_keep = f"To take them as they are, give {typed('tag_separator', separator)}."
    singles = [name for name, count in counts.items() if count == 1]
    are_many = min(len(counts), 2 * len(table.lines)) >= _cells.MANY_ROWS
    if are_many and len(singles) >= _SUSPECT_SHARE_OF_SINGLES * len(counts):
        doubt(
            f"{where}: {len(singles):,} of {len(counts):,} labels occur only once, such as "
            f"{listing(singles, 3)}. If they carry times or scores, remove those. {to_keep}"
        )
        return
    parts = {name: set(_JOINER.split(name)) - {""} for name in counts}
    alone = {part for own in parts.values() if len(own) == 1 for part in own}
    joined = [name for name, own in parts.items() if len(own) > 1 and own <= alone]
    odd = joined + [name for name in counts if name.count("(") != name.count(")")]
    if len(odd) >= _SUSPECT_SHARE_OF_ODD * len(counts) or (joined and separator == "none"):
        mark = max(_JOINER.findall(odd[0]), key=len)
        doubt(
            f"{where}: {listing(odd, 3)} may each be several labels, or part of one. To split "
            f"them, give {typed('tag_separator', 'space' if mark == ' ' else mark)}. {to_keep}"
        )
