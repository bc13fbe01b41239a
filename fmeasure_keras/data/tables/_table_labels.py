"""Reading a table's labels as its `Schema` says."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from fmeasure_keras._utils.frames import numbers_as_names
from fmeasure_keras._utils.matrices import Matrix
from fmeasure_keras._utils.messages import listing, option, quoted
from fmeasure_keras.data._doubts import doubt, typed
from fmeasure_keras.data._limits import check_entries, check_label_names
from fmeasure_keras.data.tables import _cells
from fmeasure_keras.data.tables._lists import split_cell
from fmeasure_keras.data.tables._rows import UNKNOWN, LabelledRows, ids_of
from fmeasure_keras.data.tables._schema import Schema
from fmeasure_keras.data.tables._table import Table

_IS_UNKNOWN = (
    f"so it is unknown. Give {typed('unknown_labels', 'drop')} to leave such rows out, 'absent' to "
    "read such cells as no label, or 'keep' to leave just those cells out of F (not in `compare`)"
)


def labels_of(table: Table, schema: Schema) -> LabelledRows:
    options = schema.options
    read = {"flags": _from_flags, "vectors": _from_vectors, "tags": _from_tags}[schema.layout]
    rows = _with_repeats_settled(read(table, schema, ids_of(table, schema.id)))
    if options.positive_label is not None and schema.layout == "tags":
        rows = _as_one_label(rows, str(options.positive_label))
    if options.label_names is not None:
        rows = _renamed(rows, list(options.label_names))
    check_label_names(rows.names, table.path)
    if options.is_multiclass:
        rows.check_one_class()
    return _with_unknown_settled(rows, options.unknown_labels)


def _in_columns(y: Matrix, places: Sequence[int | None], width: int) -> Matrix:
    """Move each label of `y` to its place among so many, or drop it."""
    from scipy import sparse

    kept = [column for column, place in enumerate(places) if place is not None]
    targets = [places[column] for column in kept]
    moves = sparse.csr_array((np.ones(len(kept), "int8"), (kept, targets)), (y.shape[1], width))
    return (y @ moves).minimum(1)


def with_names(rows: LabelledRows, names: list[str]) -> LabelledRows:
    """Keep these labels, in this order. If no name is shared, the labels are only renamed."""
    position = {name: place for place, name in enumerate(names)}
    if position.keys().isdisjoint(rows.names):
        return replace(rows, names=names)
    y = _in_columns(rows.y, [*map(position.get, rows.names)], len(names))
    return replace(rows, names=names, y=y)


def any_of(rows: LabelledRows, names: Collection[str], name: str) -> LabelledRows:
    """Return one label, which a row has if it has any of these."""
    y = _in_columns(rows.y, [0 if x in names else None for x in rows.names], 1)
    return replace(rows, names=[name], y=y)


def _from_flags(table: Table, schema: Schema, ids: list[str]) -> LabelledRows:
    from scipy import sparse

    names = [_cells.composed(table.headings[column]) for column in schema.labels]
    if "" in names:
        number = schema.labels[names.index("")] + 1
        raise ValueError(f"{table.path}, column {number}: a label needs a heading.")
    check_entries(len(ids), len(names), "labels", table.path)
    spellings = [table.distinct(column)[0] for column in schema.labels]
    flags = {_cells.flag_of(cell) for cells in spellings for cell in cells}

    def reader(cells: list[str]) -> Callable[[str], int]:
        def meaning(cell: str) -> int:
            flag = _cells.flag_of(cell, letters="1" not in cells)
            # A file marks absence in one way. Beside 0, a blank or -1 means "not known".
            if 0 not in flags and (flag == -1 if -1 in flags else not cell):
                return 0
            if flag is None and not _cells.is_missing(cell):
                raise ValueError(f"is not 0 or 1, as one-hot labels are{_other_layouts(schema)}")
            if flag not in (0, 1) and schema.options.unknown_labels is None:
                as_class = f". If it is a class, give {typed('task', 'classes')}"
                may_be_a_class = flag == -1 and len(names) == 1
                raise ValueError(f"is not 0 or 1, {_IS_UNKNOWN}{as_class * may_be_a_class}")
            return UNKNOWN if flag is None else flag

        return meaning

    pairs = zip(schema.labels, spellings, strict=True)
    y = np.column_stack([table.convert(column, reader(cells), "int8") for column, cells in pairs])
    return LabelledRows(table, schema, ids, names, sparse.csr_array(y), np.zeros(len(ids), bool))


def _other_layouts(schema: Schema) -> str:
    advice = f". If the column holds classes, give it as {option('tag_column')}"
    if schema.options.label_columns:
        return f"{advice} instead"
    return f"{advice}. If it is not a label, name the label columns with {option('label_columns')}"


def _from_vectors(table: Table, schema: Schema, ids: list[str]) -> LabelledRows:
    (column,) = schema.labels
    lists = tags_in(table, column, schema.separator)
    width = len(schema.names)
    for cell in (cell for cell, items in lists.items() if len(items) not in (0, width)):
        table.doubt_cell(column, cell, f"does not have the {width} values of other rows")
    has_zeros = any(_cells.flag_of(item) == 0 for items in lists.values() for item in items)
    blank = ["0" if has_zeros else "-1"] * width
    places = zip(*((lists[cell] + blank)[:width] for cell in table.cells(column)), strict=True)
    spread = replace(table, headings=numbers_as_names(width), texts=dict(enumerate(places)))
    rows = _from_flags(spread, replace(schema, labels=range(width)), ids)
    return replace(rows, table=table, schema=schema)


def tags_in(table: Table, column: int, separator: str) -> dict[str, list[str]]:
    """Return the items of each distinct cell."""
    tags: dict[str, list[str]] = {}
    for cell in table.distinct(column)[0]:
        try:
            tags[cell] = split_cell(cell, "none" if _cells.is_unknown(cell) else separator)
        except ValueError as error:
            tags[cell] = []
            table.doubt_cell(column, cell, str(error))
    return tags


def _from_tags(table: Table, schema: Schema, ids: list[str]) -> LabelledRows:
    from scipy import sparse

    options = schema.options
    needs_a_class = options.is_multiclass or options.positive_label is not None
    position = {name: place for place, name in enumerate(schema.names)}
    is_blank = np.zeros(len(ids), bool)
    sets: list[list[int]] = [[] for _ in ids]
    for column in schema.labels:
        tags = tags_in(table, column, schema.separator)
        unknown = {x for x in tags if _cells.is_unknown(x) and x not in position}
        unknown -= set() if needs_a_class and len(schema.labels) == 1 else {""}
        unknown |= {str(UNKNOWN)} if options.is_multiclass and options.unknown_labels else set()
        for cell in sorted(unknown) if options.unknown_labels is None else ():
            table.doubt_cell(column, cell, f"names no label, {_IS_UNKNOWN}")
        tags = {cell: [] if cell in unknown else items for cell, items in tags.items()}
        spelt = _cells.spelt_as(schema.names, (x for items in tags.values() for x in items))
        for name in spelt.values():
            position.setdefault(name, len(position))
        for row, cell in enumerate(table.cells(column)):
            sets[row] += [position[spelt[tag]] for tag in tags[cell]]
            is_blank[row] |= cell in unknown

    unique = [sorted(set(places)) for places in sets]
    indices = np.array([place for places in unique for place in places], "int32")
    ends = np.cumsum([0, *map(len, unique)])
    y = sparse.csr_array((np.ones(len(indices), "int8"), indices, ends), (len(ids), len(position)))
    repeats = sum(map(len, sets)) - y.nnz
    notes = [f"Tags that a row repeats, counted once: {repeats:,}"] * bool(repeats)
    return LabelledRows(
        table, schema, ids, list(position), y, is_blank & (np.diff(ends) == 0), notes
    )


def _with_repeats_settled(rows: LabelledRows) -> LabelledRows:
    """A copy of a row counts once, and lines with one tag each are merged."""
    from scipy import sparse

    table, schema = rows.table, rows.schema
    if schema.id is None or _cells.is_distinct(rows.ids):
        return rows
    numbers = table.distinct(schema.id)[1]
    firsts = np.unique(numbers, return_index=True)[1]
    are_merged = schema.layout == "tags" and rows.sizes.max() <= 1
    differs = np.zeros(len(numbers), bool)
    if not are_merged:
        differs |= (rows.y != rows.y[firsts[numbers]]).sum(axis=1) > 0
    roles = (*schema.features, *schema.texts, schema.group, schema.weight)
    for values in (table.distinct(column)[1] for column in roles if column is not None):
        differs |= values != values[firsts[numbers]]
    if differs.any():
        row = int(differs.argmax())
        doubt(
            f"{table.path} repeats ids in column {table.name_all([schema.id])}: "
            f"{quoted(rows.ids[row])} is on {table.line_word}s {table.lines[firsts[numbers[row]]]} "
            f"and {table.lines[row]}, which differ. To keep each as a row, give "
            f"{typed('id_column', 'none')}.",
            topic="repeats",
        )
    merged = rows.take(firsts.tolist())
    if are_merged:
        members = sparse.csr_array((np.ones(len(numbers)), (numbers, np.arange(len(numbers)))))
        y = (members @ rows.y > 0).astype("int8")
        merged = replace(merged, y=y, is_blank=merged.is_blank & (y.sum(axis=1) == 0))
    outcome = "Lines that were merged by id" if are_merged else "Repeated rows, counted once"
    return replace(merged, notes=[*rows.notes, f"{outcome}: {len(numbers) - len(firsts):,}"])


def _as_one_label(rows: LabelledRows, positive: str) -> LabelledRows:
    table, schema = rows.table, rows.schema
    if not (chosen := _cells.classes_named(rows.names, positive)):
        raise ValueError(
            f"{table.path} has no {quoted(positive)} in column {table.name_all(schema.labels)}, "
            f"whose classes are {listing(rows.names)}."
        )
    if unseen := rows.names[len(schema.names) :]:
        doubt(f"{table.path} has classes other than {listing(schema.names)}: {listing(unseen)}.")
    name = positive
    # A label that is called "1", "yes" or "2" would say nothing without its heading.
    if schema.has_header and _cells.is_number(_cells.class_of(positive)):
        name = table.headings[schema.labels[0]] + f"={positive}" * (
            _cells.class_of(positive) != "1"
        )
    label = any_of(rows, chosen, _cells.composed(name))
    others = listing([name for name in rows.names if name not in chosen])
    note = f"Positive: {quoted(positive)}, in {label.y.nnz:,} rows. Negative: {others}"
    return replace(label, notes=[*rows.notes, note])


def _renamed(rows: LabelledRows, names: list[str]) -> LabelledRows:
    position = {name: place for place, name in enumerate(names)}
    spelt = _cells.spelt_as(names, rows.names)
    if all(name.isdecimal() and name not in position for name in rows.names):
        spelt = {x: names[int(x)] if int(x) < len(names) else x for x in rows.names}
    if unknown := [name for name in rows.names if spelt[name] not in position]:
        raise ValueError(
            f"{rows.table.path} has labels that {option('label_names')} lacks: {listing(unknown)}."
        )
    places = [position[spelt[name]] for name in rows.names]
    return replace(rows, names=names, y=_in_columns(rows.y, places, len(names)))


def _with_unknown_settled(rows: LabelledRows, choice: str | None) -> LabelledRows:
    has_unknown = rows.has_unknown
    if not has_unknown.any():
        return rows
    note = f"Rows with unknown labels, under {choice!r}: {has_unknown.sum():,}"
    rows = replace(rows, notes=[*rows.notes, note])
    if choice == "absent":
        return replace(rows, y=rows.y.maximum(0), is_blank=np.zeros_like(rows.is_blank))
    if choice == "drop" and has_unknown.all():
        raise ValueError(f"Every row of {rows.table.path} has an unknown label, so none is left.")
    return rows.take(np.flatnonzero(~has_unknown).tolist()) if choice == "drop" else rows
