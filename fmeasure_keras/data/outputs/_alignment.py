"""Which row of a model's outputs is for which true row."""

import itertools
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from fmeasure_keras._utils.frames import describe_mismatch, only_count
from fmeasure_keras._utils.messages import spreadsheet_text, warn
from fmeasure_keras.data._doubts import doubt, typed
from fmeasure_keras.data._limits import check_distinct
from fmeasure_keras.data.images._image_files import ImageIndex, is_image_name
from fmeasure_keras.data.outputs._pair import Pair
from fmeasure_keras.data.outputs._writers import numbers_its_rows
from fmeasure_keras.data.tables._cells import composed, is_distinct, without_point_zero
from fmeasure_keras.data.tables._headings import is_unnamed
from fmeasure_keras.data.tables._rows import LabelledRows
from fmeasure_keras.data.tables._table import Table

# A label's rates with and without scores must differ by this share of its rate in all rows, and by
# more than chance would give in so many files.
_FAR, _ONE_IN = 0.5, 10_000

_Keys = tuple[Sequence[str], Sequence[str]]


def align(
    pair: Pair, ids: Sequence[str], used: Collection[int], may_lack: bool, may_have_more: bool
) -> tuple[list[int], list[int]]:
    """Return the shared rows among the truth's, and among the outputs', which have these ids."""
    path, other = pair.table.path, pair.truth.table.path
    if (keys := _keys_to_match(pair, ids, used)) is None:
        if len(ids) != len(pair.truth.ids) and not pair.is_one_file:
            doubt(
                f"{other} has {len(pair.truth.ids):,} rows and {path} has {len(ids):,}. Without "
                "ids in both, they must have the same rows in the same order."
            )
        in_place = list(range(min(len(ids), len(pair.truth.ids))))
        return in_place, in_place

    wanted, found = keys[0], spelt_like(*keys)
    check_distinct(found, "ids", path)
    position = {id_: row for row, id_ in enumerate(found)}
    shared = [row for row, id_ in enumerate(wanted) if id_ in position]
    problem = describe_mismatch("ids", found, wanted, path, other)
    has_more, lacks = len(shared) < len(found), len(shared) < len(wanted)
    if lacks and len(found) == len(wanted) and not (may_lack and may_have_more and shared):
        doubt(f"{problem} If the rows are in one order, give {typed('id_column', 'none')}.")
    elif not shared or (has_more and not may_have_more):
        doubt(problem)
    elif lacks and not may_lack:
        doubt(f"{problem} To score only the rows that both have, give --skip-unpredicted.")
    elif lacks and not may_have_more and _have_other_labels(pair.truth, shared):
        doubt(
            f"{problem} Those rows have other labels than the rest, as if {path} had been filtered "
            "by score, which would make F too high. Give every row's scores. If those rows are not "
            f"held out, remove them from {other}."
        )
    elif lacks:
        warn(f"{problem} Only the {len(shared):,} rows that both have are used.")
    return shared, [position[wanted[row]] for row in shared]


def _have_other_labels(truth: LabelledRows, rows: list[int]) -> bool:
    """Whether some label is clearly, and by far, commoner or rarer in these rows than in all."""
    from scipy.stats import hypergeom

    positives, found = ((y > 0).sum(axis=0) for y in (truth.y, truth.y[rows]))
    drawn = hypergeom(len(truth.ids), positives, len(rows))
    chances = 2 * len(positives) * np.minimum(drawn.cdf(found), drawn.sf(found - 1))
    share = len(rows) / len(truth.ids)
    is_far = np.abs(found - share * positives) > _FAR * share * (1 - share) * positives
    return bool(np.any(is_far & (chances < 1 / _ONE_IN)))


def _keys_to_match(pair: Pair, ids: Sequence[str], used: Collection[int]) -> _Keys | None:
    """Return the true rows' ids and the outputs', or None to match the rows by position."""
    truth, own = pair.truth, pair.truth.schema.id
    is_guess = truth.schema.options.id_column is None
    if pair.is_one_file:
        return None
    if pair.id is None or own is None:
        return _moved_columns(pair, used) if is_guess else None
    may_count = _counts_rows(pair.table, pair.id) or _counts_rows(truth.table, own)
    if is_guess and may_count and (moved := _moved_columns(pair, used)):
        return moved
    if is_guess and may_count and list(ids) != truth.ids:
        by_id = truth.table.typed("id_column", [own])
        doubt(
            f"The ids of {truth.table.path} and {pair.table.path} differ, and one file's may only "
            f"number its rows. To match by them, give {by_id}. To match by position, give 'none'."
        )
    return truth.ids, ids


def spelt_like(wanted: Sequence[str], found: Sequence[str]) -> list[str]:
    """Respell the ids that differ as floats do, as images' paths do, or as `predict` marks them."""
    exact = set(wanted)
    if exact.issuperset(found):
        return list(found)
    spellings = {_plain(spell(id_)): id_ for spell in (spreadsheet_text, str) for id_ in wanted}
    if all(map(is_image_name, found)):
        index = ImageIndex(Path(), found)
        spellings |= {_plain(x[0]): id_ for id_ in wanted if len(x := index.matches(id_)) == 1}
    elif all(map(is_image_name, wanted)):
        index = ImageIndex(Path(), wanted)
        spellings |= {_plain(id_): x[0] for id_ in found if len(x := index.matches(id_)) == 1}
    return [id_ if id_ in exact else spellings.get(_plain(id_), id_) for id_ in found]


def _plain(cell: str) -> str:
    return without_point_zero(composed(cell))


def _counts_rows(table: Table, column: int) -> bool:
    """Whether these are the numbers that pandas, R or `predict` give rows that have no ids."""
    is_made_up = is_unnamed(table.headings[column]) or numbers_its_rows(table.headings)
    return is_made_up and only_count(table.cells(column), starts=(0, 1))


def _moved_columns(pair: Pair, used: Collection[int]) -> _Keys | None:
    """Return a column of each file, such as their texts, if the two differ only in their order."""

    def nearly_distinct(table: Table, skipped: Collection[int]) -> list[int]:
        columns = (i for i in table.texts if i not in skipped and not _counts_rows(table, i))
        return [i for i in columns if 2 * table.count(i) > len(table.lines)]

    truth, table = pair.truth.table, pair.table
    for first, second in itertools.product(
        nearly_distinct(truth, pair.truth.schema.labels), nearly_distinct(table, used)
    ):
        is_headed_alike = truth.has_header and truth.headings[first] == table.headings[second]
        if is_headed_alike or truth.kind(first) == table.kind(second) == "words":
            wanted, found = [*map(_plain, truth.cells(first))], [*map(_plain, table.cells(second))]
            is_shared = 2 * len({*wanted} & {*found}) > min(len({*wanted}), len({*found}))
            if is_shared and wanted != found:
                if not is_distinct(wanted):
                    raise ValueError(
                        f"{truth.name_all([first])} of {truth.path} is in another order in "
                        f"{table.path}, and has repeats. Add a column of ids to both."
                    )
                return wanted, found
    return None
