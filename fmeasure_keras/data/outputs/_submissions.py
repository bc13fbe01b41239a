"""Writing predictions like a competition's sample submission."""

from collections.abc import Callable, Iterable, Sequence
from typing import TextIO

from fmeasure_keras._utils.messages import listing, option
from fmeasure_keras.data.inference._ids import find_id
from fmeasure_keras.data.outputs import _writers
from fmeasure_keras.data.outputs._alignment import spelt_like
from fmeasure_keras.data.outputs._columns import groups_named_for
from fmeasure_keras.data.outputs._writers import Layout, Prediction
from fmeasure_keras.data.tables import _cells
from fmeasure_keras.data.tables._headings import names_several_tags
from fmeasure_keras.data.tables._lists import best_separator, split_cell
from fmeasure_keras.data.tables._rows import RowNumber
from fmeasure_keras.data.tables._table import Table

# What each column makes of a row's tags.
_Forms = dict[int, Callable[[list[str]], str]]
# Absent, then present.
_FLAGS = [("0", "1"), ("0.0", "1.0"), ("False", "True"), ("No", "Yes"), ("N", "Y"), ("-1", "1")]


def write_like(sample: Table, file: TextIO, rows: Iterable[Prediction], layout: Layout) -> None:
    """Take the sample's headings, its order and spelling of ids, and its form of labels."""
    everything = range(len(sample.headings))
    id_column = find_id(sample, everything, None) or 0
    if len(everything) < 2:
        raise ValueError(f"{sample.path} needs a column of ids, and one or more of labels.")
    columns = [i for i in everything if i != id_column]
    if any("." in sample.cells(i)[0] for i in sample.of_kind(columns, "fraction")):
        raise ValueError(f"{sample.path} holds scores. Give {option('probabilities')} without it.")
    forms = _as_flags(sample, columns, layout.names) or _as_names(sample, columns, layout)
    wanted, predictions = sample.cells(id_column), list(rows)
    ids = spelt_like(wanted, [row.id for row in predictions])
    if isinstance(predictions[0].id, RowNumber):
        if len(ids) != len(wanted):
            raise ValueError(
                f"The input has no ids, and not the {len(wanted):,} rows of {sample.path}."
            )
        ids = list(wanted)
    tags = {id_: row.tags for id_, row in zip(ids, predictions, strict=True)}
    if missing := [id_ for id_ in wanted if id_ not in tags]:
        raise ValueError(
            f"{sample.path} has ids that the input lacks: {listing(missing)}. That has "
            f"{listing(ids)}. If its ids are in another column, give {option('id_column')}."
        )
    if len(tags) < len(ids):
        raise ValueError(f"The input repeats ids, so its rows cannot be those of {sample.path}.")
    _writers.write_cells(file, [sample.headings], layout)
    cells = ([forms[i](tags[id_]) if i in forms else id_ for i in everything] for id_ in wanted)
    _writers.write_cells(file, cells, layout)


def _as_flags(sample: Table, columns: list[int], names: Sequence[str]) -> _Forms:
    """Return nothing unless the sample has a column of 0 and 1, or the like, for each label."""
    cells = {cell for column in columns for cell in sample.cells(column) if cell}
    spellings = (
        (spell(no), spell(yes)) for no, yes in _FLAGS for spell in (str, str.lower, str.upper)
    )
    flags = next((pair for pair in spellings if cells <= {*pair}), None)
    groups = (
        [{names[0]: columns[0]}] if len(names) == 1 else groups_named_for(names, sample, columns)
    )
    marked = next((x for x in groups if x.keys() == {*names} and len(x) == len(columns)), None)
    if not (flags and marked):
        return {}
    # `churn=No` is the label of a rule for that class.
    absent, present = flags[::-1] if _cells.class_of(names[0].partition("=")[2]) == "0" else flags

    def form_of(name: str) -> Callable[[list[str]], str]:
        return lambda tags: present if name in tags else absent

    return {column: form_of(name) for name, column in marked.items()}


def _as_names(sample: Table, columns: list[int], layout: Layout) -> _Forms:
    names, column = layout.names, columns[0]
    cells = sample.distinct(column)[0]
    separator = best_separator(cells, names, "space")
    shown = {tag for cell in cells for tag in split_cell(cell, separator)}
    spelt = {name: tag for tag, name in _cells.spelt_as(names, shown).items() if name in names}
    others = sorted(shown - {*spelt.values()})
    if len(names) == len(columns) == len(others) == 1 and spelt:
        return {column: lambda tags: spelt[tags[0]] if tags else others[0]}
    # One label's other class has a name too, unless the sample lists tags.
    needs_both = len(names) == 1 and (others or not names_several_tags(sample.headings[column]))
    if len(columns) != 1 or (shown and (not spelt or needs_both)):
        need = "a row of each of its two classes" if needs_both else "those, in one column or more"
        raise ValueError(
            f"{sample.path} has {listing(sorted(shown))} under {sample.name_all(columns)}, and the "
            f"model's labels are {listing(names)}. Give the sample {need}."
        )
    if separator == "list":
        return {column: _writers.as_list}
    joiner = " " if separator in ("space", "none") else separator
    _writers.check_separable(layout, joiner)
    return {column: lambda tags: joiner.join(spelt.get(tag, tag) for tag in tags)}
