"""A file of true labels and one of a model's outputs, and the rows that they share."""

import itertools
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.frames import describe_mismatch, only_count
from fmeasure_keras._utils.messages import DataWarning, listing, option, quoted, warn
from fmeasure_keras.data._labels import Labels
from fmeasure_keras.data._readers import existing, is_table, read_like
from fmeasure_keras.data._text import composed
from fmeasure_keras.data.formats._choice import read_tables
from fmeasure_keras.data.tables._cells import has_fractions, kind_of, without_point_zero
from fmeasure_keras.data.tables._flags import label_name
from fmeasure_keras.data.tables._headings import is_unnamed
from fmeasure_keras.data.tables._table import Choices, Table

# Only this many rows are held as text at a time.
BLOCK_ROWS = 1024

_BY_POSITION = f"Set {option('id_column')} to 'none' to match the rows by position"


class OutputRows(NamedTuple):
    """What tells the rows of a file of outputs apart."""

    total: int
    ids: list[str] | None
    counts_rows: bool  # Whether the ids may only count the rows
    used: Collection[str]  # The headings of the outputs themselves


class Pair(NamedTuple):
    """The labels, and how to read the file of outputs."""

    labels: Labels
    labels_path: Path
    path: Path
    choices: Choices  # The file need not have the columns that these name.

    @property
    def is_one_file(self) -> bool:
        return self.path.samefile(self.labels_path)


def read_pair(
    labels_file: StrPath,
    outputs_file: StrPath,
    output_columns: Sequence[str],
    name_of_option: str,
    *,
    weight_column: str | None = None,
    group_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    header: bool | None = None,
    id_column: str | None = None,
    **label_options: Any,
) -> Pair:
    """Read the labels. `ignore_columns` and `id_column` apply to whichever file has them."""
    labels_path, path = existing(labels_file), existing(outputs_file)
    is_one_file = path.samefile(labels_path)
    tops = [top_of(file, header, 1) for file in (labels_path, path)]
    in_labels, in_outputs = (top.headings if top else [] for top in tops)
    set_aside = [*ignore_columns, *filter(None, (weight_column, group_column))]
    if absent := [name for name in set_aside if name not in (*in_labels, *in_outputs)]:
        lacking = f"{path} has no" if is_one_file else f"Neither {labels_path} nor {path} has a"
        raise ValueError(f"{lacking} column {listing(absent)}.")

    def id_column_among(own: list[str], others: list[str]) -> str | None:
        return None if id_column in others and id_column not in own else id_column

    not_labels = [name for name in set_aside if name in in_labels]
    if is_one_file and tops[1]:
        not_labels += [in_outputs[i] for i in tops[1].find_all(output_columns, name_of_option)]
        not_labels += [] if output_columns else _only_scores(top_of(path, header), set_aside)
    labels = read_like(
        None,
        labels_path,
        header=header,
        id_column=id_column_among(in_labels, in_outputs),
        ignore_columns=not_labels,
        group_column=group_column,
        weight_column=weight_column,
        **label_options,
    )
    if is_one_file:
        set_aside += _headings_of_labels(labels, in_labels)
    choices = Choices(
        header=header,
        id_column=id_column_among(in_outputs, in_labels),
        ignore_columns=set_aside,
        label_columns=label_options.get("label_columns"),
        tag_separator=label_options.get("tag_separator"),
        positive_label=label_options.get("positive_label"),
        has_one_class=label_options.get("has_one_class", False),
    )
    return Pair(labels, labels_path, path, choices)


def top_of(path: Path, header: bool | None, rows: int = BLOCK_ROWS) -> Table | None:
    """Return a table's first rows. The full reading repeats any doubt, so this keeps quiet."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return next(read_tables(path, Choices(header), rows)) if is_table(path) else None


def _only_scores(top: Table | None, set_aside: Collection[str]) -> list[str]:
    """Return the one column of fractions beside one of 0 and 1. Elsewhere it would be a feature."""
    if top is None:
        return []
    columns = {top.headings[i]: x for i, x in top.texts.items() if top.headings[i] not in set_aside}
    flags = [heading for heading, cells in columns.items() if kind_of(cells) == "flag"]
    fractions = [heading for heading, cells in columns.items() if has_fractions(cells)]
    return fractions if len(fractions) == len(flags) == 1 else []


def _headings_of_labels(labels: Labels, headings: list[str]) -> list[str]:
    if labels._precedent.tag_heading is not None:
        return [labels._precedent.tag_heading]
    return [heading for heading in headings if label_name(heading) in labels.names]


def shared_rows(
    pair: Pair, outputs: OutputRows, may_lack_labels: bool = False
) -> tuple[Labels, np.ndarray]:
    """Return the labels that have outputs, and each one's row among those."""
    labels = pair.labels
    in_place = np.arange(len(labels.y))
    if pair.is_one_file:
        if outputs.total != len(labels.y):
            raise ValueError(
                f"{pair.path} repeats ids, so its {outputs.total:,} lines are {len(labels.y):,} "
                f"rows. Set {option('id_column')} to 'none' to keep each line."
            )
        return labels, in_place
    if outputs.ids is None or not labels._naming.has_ids:
        _check_positions(pair, outputs)
        return labels, in_place

    if repeated := [id_ for id_, count in Counter(outputs.ids).items() if count > 1]:
        raise ValueError(
            f"{pair.path} repeats ids: {listing(repeated)}. Choose another {option('id_column')}, "
            "or 'none' to match the rows by position."
        )
    found, wanted = ([*map(composed, ids)] for ids in (outputs.ids, labels.ids))
    if outputs.counts_rows or labels._naming.counts_rows:
        _check_order(pair, outputs.used)
        if found != wanted:
            counter = pair.path if outputs.counts_rows else pair.labels_path
            advice = f"To match the rows by it, give its number as {option('id_column')}."
            if len(found) == len(wanted):
                advice = f"{_BY_POSITION}, or to that column's number to match them by it."
            raise ValueError(
                f"The column without a heading in {counter} may only number its rows, and the "
                f"other file's ids differ. {advice}"
            )
    position = {id_: row for row, id_ in enumerate(found)}
    shared = [row for row, id_ in enumerate(wanted) if id_ in position]
    if problem := describe_mismatch("ids", found, wanted, pair.path, pair.labels_path):
        is_subset = len(shared) == len(found) or (may_lack_labels and len(shared) == len(wanted))
        if not is_subset:
            same_count = f" {_BY_POSITION}, if they are in one order." * (len(found) == len(wanted))
            raise ValueError(f"{problem}{same_count}")
        warn(f"{problem} Only the {len(shared):,} rows that both have are used.")
    return _only(labels, shared), np.array([position[wanted[row]] for row in shared])


def _only(labels: Labels, rows: list[int]) -> Labels:
    groups, weights = labels._others.groups, labels._others.weights
    others = labels._others._replace(
        groups=None if groups is None else [groups[row] for row in rows],
        weights=None if weights is None else weights[rows],
    )
    return replace(labels, ids=[labels.ids[row] for row in rows], y=labels.y[rows], _others=others)


def _check_positions(pair: Pair, outputs: OutputRows) -> None:
    _check_order(pair, outputs.used)
    if outputs.total != len(pair.labels.y):
        raise ValueError(
            f"{pair.labels_path} has {len(pair.labels.y):,} rows and {pair.path} has "
            f"{outputs.total:,}. Without ids in both, they must have the same rows in the same "
            f"order. If a header was read as a row, pass {option('header')}."
        )
    has_ids = outputs.ids is not None and not only_count(outputs.ids, starts=(1,))
    if has_ids or pair.labels._naming.has_ids:
        warn("Only one of the files has ids, so rows are matched by position.")


def _check_order(pair: Pair, used: Collection[str]) -> None:
    """Before rows are matched by position, look for a column that says they should not be."""
    header = pair.choices.header
    ours = _telling_columns(top_of(pair.path, header))
    ours = {heading: is_text for heading, is_text in ours.items() if heading not in used}
    theirs = _telling_columns(top_of(pair.labels_path, header)) if ours else {}
    pairs = [
        (first, second)
        for first, second in itertools.product(theirs, ours)
        if first == second or (theirs[first] and ours[second])
    ]
    if not pairs:
        return
    in_labels = _digests(pair.labels_path, header, {first for first, _ in pairs})
    in_outputs = _digests(pair.path, header, {second for _, second in pairs})
    for first, second in pairs:
        if not _have_moved(in_labels[first], in_outputs[second]):
            continue
        problem = (
            f"Column {quoted(first)} of {pair.labels_path} and {quoted(second)} of {pair.path} "
            "have the same values in different rows."
        )
        if pair.choices.id_column == "none":
            warn(f"{problem} They are matched by position all the same.")
            return
        advice = f"To match the rows by it, give that heading as {option('id_column')}."
        if any(len(np.unique(x)) < len(x) for x in (in_labels[first], in_outputs[second])):
            advice = f"Some repeat, so add a column of ids to both, for {option('id_column')}."
        elif first != second:
            advice = f"Head the two alike, and give that heading as {option('id_column')}."
        raise ValueError(f"{problem} {advice}")


def _telling_columns(top: Table | None) -> dict[str, bool]:
    """Return the headings of the columns that seldom repeat, and whether each holds text."""
    if top is None:
        return {}
    kinds = {i: kind_of(cells) for i, cells in top.texts.items() if 2 * len({*cells}) > len(cells)}
    return {
        top.headings[i]: kind == "text"
        for i, kind in kinds.items()
        if kind == "text" or (top.has_header and not is_unnamed(top.headings[i]))
    }


def _digests(path: Path, header: bool | None, headings: set[str]) -> dict[str, np.ndarray]:
    """Return a number for each cell of these columns, since texts might not fit in memory."""
    digests: dict[str, list[int]] = {heading: [] for heading in headings}
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        for table in read_tables(path, Choices(header), BLOCK_ROWS):
            for heading, numbers in digests.items():
                cells = table.cells(table.headings.index(heading))
                numbers += (hash(without_point_zero(composed(cell))) for cell in cells)
    return {heading: np.array(numbers) for heading, numbers in digests.items()}


def _have_moved(first: np.ndarray, second: np.ndarray) -> bool:
    shorter, longer = sorted((first, second), key=len)
    is_shared = np.isin(shorter, longer)
    has_moved = is_shared & (shorter != longer[: len(shorter)])
    return bool(is_shared.mean() > 0.5 and (has_moved.any() or len(shorter) < len(longer)))
