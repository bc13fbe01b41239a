"""A file of true labels and one of a model's outputs, which may be the same."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.messages import listing
from fmeasure_keras.data._doubts import doubt, typed
from fmeasure_keras.data.formats._choice import existing, read_table
from fmeasure_keras.data.inference._ids import find_id
from fmeasure_keras.data.inference._roles import holds_data, infer
from fmeasure_keras.data.outputs._vectors import with_vectors_spread
from fmeasure_keras.data.tables._headings import names_a_prediction, names_a_score
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._rows import LabelledRows
from fmeasure_keras.data.tables._table import Table
from fmeasure_keras.data.tables._table_labels import labels_of


class Pair(NamedTuple):
    """The truth, and the table of outputs with its columns."""

    truth: LabelledRows
    table: Table
    id: int | None
    free: list[int]  # Those that may hold outputs
    chosen: list[int]  # Those that the user named
    option: str  # The one that names them
    is_one_file: bool

    def only_choice(self, choices: Sequence[Sequence[int]]) -> list[int]:
        """Return the columns of the outputs, if there is exactly one choice of them."""
        table, noun = self.table, "scores" if self.option == "score_columns" else "predictions"
        if not choices:
            raise ValueError(
                f"{table.path} has no {noun} among {listing(table.headings, 8)}. Give a file of "
                f"{noun} too, or name their columns with --{self.option.replace('_', '-')}."
            )
        if len(choices) > 1:
            ways = " or ".join(table.typed(self.option, columns) for columns in choices[:4])
            doubt(f"{table.path} has several choices of {noun}. Say which, as in {ways}.")
        return list(choices[0])


def read_pair(
    of_truth: Table,
    outputs_file: StrPath,
    chosen: Sequence[str],
    option: str,
    options: Options,
) -> Pair:
    """`option` gave the `chosen` columns. Those to ignore, and the ids, may be in either file."""
    is_one_file = existing(outputs_file).samefile(of_truth.path)
    plain = Options(
        header=options.header, encoding=options.encoding, tag_separator=options.tag_separator
    )
    unspread = of_truth if is_one_file else read_table(outputs_file, plain)
    table, parts = with_vectors_spread(unspread)
    named = table.find_all(chosen, option)
    own, theirs = _within(options, table, of_truth), _within(options, of_truth, table)
    aside = {*table.find_all(own.ignore_columns, "ignore_columns"), *parts}
    aside |= {i for i, x in enumerate(table.headings) if x in (own.group_column, own.weight_column)}
    free = [i for i in range(len(table.headings)) if i not in aside]

    outputs = [*named, *free]
    if is_one_file:
        outputs = [*named, *parts, *(i for i in free if _holds_outputs(table, i))]
        not_labels = [i + 1 for i in outputs if i < len(of_truth.headings)]
        theirs = replace(theirs, ignore_columns=[*theirs.ignore_columns, *not_labels])
    schema = infer(of_truth, theirs, [table.headings[i] for i in outputs])
    truth = labels_of(of_truth, schema)
    if is_one_file and len(truth.ids) < len(table.lines):
        problem = f"{table.path} repeats ids, so its lines are only {len(truth.ids):,} rows"
        doubt(f"{problem}. To keep each, give {typed('id_column', 'none')}.", topic="repeats")
    others = [i for i in free if i not in named]
    id_column = schema.id if is_one_file else find_id(table, others, own.id_column)
    roles = {id_column, *((*schema.labels, schema.group, schema.weight) if is_one_file else ())}
    free = [i for i in free if holds_data(table, i) or table.kind(i) == "empty"]
    free = [i for i in free if i not in roles]
    named = [part for column in named for part in parts.get(column, [column])]
    return Pair(truth, table, id_column, free, named, option, is_one_file)


def _within(options: Options, table: Table, other: Table) -> Options:
    """Leave out the headings that only the other table has."""
    theirs: Collection[object] = set(other.headings) - set(table.headings)
    return replace(
        options,
        id_column=None if options.id_column in theirs else options.id_column,
        ignore_columns=[column for column in options.ignore_columns if column not in theirs],
    )


def _holds_outputs(table: Table, column: int) -> bool:
    heading, kind = table.headings[column], table.kind(column)
    is_score = kind == "fraction" or (kind == "whole" and names_a_score(heading))
    return is_score or names_a_prediction(heading)


def shared_rows(truths: Sequence[LabelledRows]) -> list[list[int]]:
    """Return, for the truth as each of some files of outputs left it, the rows that all have."""
    first, *others = truths
    if all(rows.ids == first.ids for rows in others):
        return [list(range(len(first.ids)))] * len(truths)
    shared = set(first.ids).intersection(*(rows.ids for rows in others))
    if not shared:
        raise ValueError(f"No row of {first.table.path} is in all of the other files.")
    return [[row for row, id_ in enumerate(rows.ids) if id_ in shared] for rows in truths]
