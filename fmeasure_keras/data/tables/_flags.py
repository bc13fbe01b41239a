"""Labels in one-hot columns, and labels that are not known."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fmeasure_keras._utils.frames import numbers_as_names
from fmeasure_keras._utils.messages import option, warn
from fmeasure_keras.data._labels import UNKNOWN, Labels, Naming, Summary, empty_labels
from fmeasure_keras.data._text import composed
from fmeasure_keras.data.tables._cells import flag_of, is_missing
from fmeasure_keras.data.tables._table import Table


def from_flags(table: Table, ids: list[str], columns: list[int], allows_unknown: bool) -> Labels:
    names = [label_name(table.headings[column]) for column in columns]
    if "" in names:
        raise ValueError(
            f"{table.path}, column {columns[names.index('')] + 1}: a label needs a heading."
        )
    y = empty_labels(len(ids), names, table.path)
    spellings = {column: table.distinct(column)[0] for column in columns}
    flags = {cell: flag_of(cell) for cells in spellings.values() for cell in cells}
    # A file marks absence in one way. Beside 0, a blank or -1 means "not known".
    if 0 not in flags.values():
        absent = [cell for cell, flag in flags.items() if flag == -1] or [""]
        flags |= dict.fromkeys(absent, 0)

    def meaning(cell: str) -> int | None:
        if flags[cell] in (0, 1):
            return flags[cell]
        if flags[cell] == -1 or is_missing(cell):
            return unknown_label("is not 0 or 1", allows_unknown)
        raise ValueError(
            "is not 0 or 1, as one-hot labels are. If this column is no label, name those that "
            f"are with {option('label_columns')}. If it holds classes, give it as "
            f"{option('tag_column')}"
        )

    for index, (column, cells) in enumerate(spellings.items()):
        y[:, index] = table.convert(column, meaning, "int32")
        if "1" in cells and (crosses := [cell for cell in cells if cell.lower() == "x"]):
            advice = "is read as 1. If it means unknown, write N/A"
            warn(str(table.bad_cell(column, crosses[0], advice)))
    naming = Naming(has_names=table.has_header)
    return Labels(ids, names, y, _summary=Summary("one-hot columns"), _naming=naming)


def are_vectors(lists: Mapping[str, list[str]]) -> bool:
    """Whether cells such as `[0, 1, 0]` mark each label by its place, instead of naming some."""
    lengths = {len(items) for items in lists.values() if items}
    words = {word for items in lists.values() for word in items if not is_missing(word)}
    flags = {flag_of(word, letters=False) for word in words}
    is_long = max(lengths, default=0) > (1 if len(lengths) == 1 else 2)
    return is_long and 1 in flags and len(flags) > 1 and None not in flags


def from_vectors(
    table: Table, ids: list[str], column: int, lists: Mapping[str, list[str]], allows_unknown: bool
) -> Labels:
    width = max(map(len, lists.values()))
    if short := [cell for cell, items in lists.items() if 0 < len(items) < width]:
        raise table.bad_cell(column, short[0], f"has fewer than the {width} values of other rows")
    has_zeros = any(flag_of(word) == 0 for items in lists.values() for word in items)
    blank = ["0" if has_zeros else "-1"] * width
    places = zip(*(lists[cell] or blank for cell in table.cells(column)), strict=True)
    spread = replace(
        table, headings=numbers_as_names(width), texts=dict(enumerate(places)), has_header=False
    )
    labels = from_flags(spread, ids, list(range(width)), allows_unknown)
    layout = f"vectors of 0 and 1 in column {table.name_all([column])}"
    return replace(labels, _summary=Summary(layout))


def label_name(heading: str) -> str:
    """NumPy writes a header as a comment."""
    return composed(heading.removeprefix("# "))


def unknown_label(problem: str, is_allowed: bool) -> int:
    if not is_allowed:
        raise ValueError(
            f"{problem}, so it is unknown. Set {option('unknown_labels')} to 'absent' to read such "
            "cells as 0, 'drop' to leave their rows out, or 'keep' to hold them as -1"
        )
    return UNKNOWN


def settle_unknown(y: np.ndarray, choice: str | None) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return the labels, which of their rows stay, and a note for the summary."""
    is_unknown = y == UNKNOWN
    stays = ~is_unknown.any(axis=1) | (choice != "drop")
    outcomes = {"absent": "read as absent", "drop": f"in {np.sum(~stays):,} dropped rows"}
    note = f"Unknown labels, {outcomes.get(choice or '', 'kept as -1')}: {is_unknown.sum():,}"
    settled = np.maximum(y, 0) if choice == "absent" else y
    return settled, stays, [note] if is_unknown.any() else []
