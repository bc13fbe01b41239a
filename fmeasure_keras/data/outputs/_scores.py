"""Tables of scores: with their labels for `select`, and by themselves for `predict`."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.frames import only_count
from fmeasure_keras._utils.matrices import dense
from fmeasure_keras._utils.messages import counted, listing, option, quoted, tell, warn
from fmeasure_keras.data._labels import UNKNOWN, Labels, check_entries
from fmeasure_keras.data._new_rows import feature_blocks
from fmeasure_keras.data._text import composed
from fmeasure_keras.data.formats._arrays import open_array
from fmeasure_keras.data.formats._choice import format_of, read_tables
from fmeasure_keras.data.outputs._columns import (
    Match,
    Offered,
    are_for_other_classes,
    groups_named_for,
    match_columns,
)
from fmeasure_keras.data.outputs._pair import (
    BLOCK_ROWS,
    OutputRows,
    Pair,
    read_pair,
    shared_rows,
    top_of,
)
from fmeasure_keras.data.tables._features import Encoder
from fmeasure_keras.data.tables._ids import counts_rows, find_id, ids_of
from fmeasure_keras.data.tables._roles import kind_in, may_hold_data
from fmeasure_keras.data.tables._table import Choices, Column, Table
from fmeasure_keras.ops._values import SLACK

_OPTION = "score_columns"
# Logits seldom pass this with none below 0.
_LEAST_TOP_PERCENTAGE = 10
_FEWEST_TELLING_LOGITS = 3
_FEWEST_TELLING_ROWS = 30


class ScoredLabels(NamedTuple):
    """Labels, with -1 for unknown ones, and float32 scores for the same rows."""

    labels: Labels
    scores: np.ndarray
    headings: list[str]  # Of those scores
    # The columns that a later file must have, as it will have them, and the scores' places there.
    inputs: list[str]
    places: list[int]


def read_scored_labels(
    labels_file: StrPath,
    scores_file: StrPath,
    *,
    score_columns: Sequence[str] = (),
    from_logits: bool = False,
    verbose: bool = True,
    **read_options: Any,
) -> ScoredLabels:
    """Read both files, which may be one."""
    pair = read_pair(
        labels_file, scores_file, score_columns, _OPTION, verbose=verbose, **read_options
    )
    is_array = format_of(pair.path) == "array"
    if is_array:
        num_rows, num_columns = open_array(pair.path).shape
        check_entries(num_rows, num_columns, "scores", pair.path)
    # An array has no ids, even if the labels have.
    choices = Choices(pair.choices.header, None if is_array else pair.choices.id_column)
    blocks = read_tables(pair.path, choices, BLOCK_ROWS)
    top = next(blocks)
    id_column, offered = _offered(top, pair, choices.id_column, score_columns)

    # One error names the faults of both the columns and the rows.
    faults = []
    try:
        match = match_columns(pair, offered._replace(are_logits=from_logits))
    except ValueError as error:
        faults.append(error)
    headings = [] if faults else match.headings
    ids, values = _read_blocks(itertools.chain([top], blocks), id_column, headings)
    tell(f"{pair.path}: {_summary(top, len(ids), id_column, headings)}", verbose and not faults)
    rows = OutputRows(
        total=len(ids),
        ids=None if id_column is None else ids,
        counts_rows=counts_rows(top, id_column, choices.id_column),
        used=headings or offered.headings,
    )
    try:
        labels, places = shared_rows(pair, rows)
    except ValueError as error:
        faults.insert(0, error)
    if faults:
        raise ValueError("\n".join(map(str, faults)))

    labels, values = match.applied_to(labels), values[places]
    _check_values(values, labels.ids, headings, pair.path, from_logits, is_selecting=True)
    warn_if_outputs_are_the_labels(labels.y, values, headings, pair.path, _OPTION)
    _warn_if_labels_are_decisions(pair, labels.y, values, from_logits)
    return ScoredLabels(labels, values, headings, *_inputs(top, match, is_array))


def _offered(
    top: Table, pair: Pair, id_choice: Column | None, chosen: Sequence[str]
) -> tuple[int | None, Offered]:
    has_names = top.has_header and not only_count(top.headings)
    columns = top.find_all(chosen, _OPTION)
    label_names = set(pair.labels.names) if has_names else set()
    id_column, found = _roles(top, label_names, id_choice, pair.choices.ignore_columns, columns)
    if not (columns := columns or found):
        advice = f" If it has some, name them with {option(_OPTION)}."
        if pair.is_one_file:
            advice = " Give a file of scores too." + advice
        if repeated := [name for name in label_names if top.headings.count(name) > 1]:
            advice = (
                f" It repeats the headings {listing(sorted(repeated))}. If one set is the scores, "
                "give those a prefix, such as 'prob_'."
            )
        raise ValueError(f"{top.path} has no column of scores.{advice}")
    headings = [top.headings[column] for column in columns]
    flags = {top.headings[column] for column in columns if kind_in(top, column) == "flag"}
    has_names = top.has_header and format_of(top.path) != "array" and not only_count(headings)
    return id_column, Offered(headings, has_names, bool(chosen), _OPTION, flags)


def _roles(
    table: Table,
    label_names: Collection[str],
    id_choice: Column | None,
    ignored: Collection[Column] = (),
    chosen: Collection[int] = (),
) -> tuple[int | None, list[int]]:
    """Return the column of ids, and those that are named after a label or hold other numbers."""
    columns = [i for i, heading in enumerate(table.headings) if heading not in ignored]
    named = {*chosen, *(i for i in columns if composed(table.headings[i]) in label_names)}
    kinds = {i: kind_in(table, i) for i in columns if i not in named}
    id_column = find_id(table, kinds, id_choice)
    numeric = {i for i, kind in kinds.items() if kind != "text" and may_hold_data(table, i, kind)}
    return id_column, sorted((named | numeric) - {id_column})


def _read_blocks(
    blocks: Iterator[Table], id_column: int | None, headings: list[str]
) -> tuple[list[str], np.ndarray]:
    ids: list[str] = []
    parts = []
    encoder = None
    for table in blocks:
        ids += ids_of(table, id_column, len(ids) + 1)
        check_entries(len(ids), len(headings), "scores", table.path)
        if headings:
            encoder = encoder or Encoder(table, headings)
            parts.append(dense(encoder.encode(table)))
    return ids, np.concatenate(parts) if parts else np.empty((len(ids), 0))


def _summary(top: Table, num_rows: int, id_column: int | None, headings: list[str]) -> str:
    ignored = set(top.headings) - {"", *headings}
    ids = "none"
    if id_column is not None:
        ignored.discard(top.headings[id_column])
        ids = f"column {top.name_all([id_column])}"
    lines = [
        f"{counted(num_rows, 'row')} and {counted(len(headings), 'column')} of scores",
        f"Scores: {listing(headings, 8)}",
        f"Ids: {ids}",
        f"Other columns: {listing(sorted(ignored), 8) or 'none'}",
        *top.notes,
    ]
    return "\n  ".join(lines)


def _inputs(top: Table, match: Match, is_array: bool) -> tuple[list[str], list[int]]:
    """A rule takes its columns in the file's order, and all of an array's, which has no names."""
    used = set(match.headings)
    inputs = [heading for heading in top.headings if is_array or heading in used]
    position = {heading: place for place, heading in enumerate(inputs)}
    places = [position[heading] for heading in match.headings]
    is_one_each = inputs == match.headings and len(inputs) == len(match.names)
    return match.names if is_array and is_one_each else inputs, places


def warn_if_outputs_are_the_labels(
    y: np.ndarray, outputs: np.ndarray, headings: list[str], path: Path, name_of_option: str
) -> None:
    """Of one label's two columns, either may be the label itself, or its opposite."""
    is_unknown = y == UNKNOWN
    varies = (y == 1).any(axis=0) & (y == 0).any(axis=0)
    is_same, is_opposite = (((outputs == x) | is_unknown).all(axis=0) for x in (y, 1 - y))
    if (is_copy := varies & (is_same | is_opposite)).any():
        copies = list(itertools.compress(headings, is_copy))
        warn(
            f"The values under {listing(copies)} in {path} equal the labels"
            f"{'' if is_same.any() else ' or their opposites'}, so the truth may be scored "
            "against itself. If the model's own are in other columns, name them with "
            f"{option(name_of_option)}."
        )


def _warn_if_labels_are_decisions(
    pair: Pair, y: np.ndarray, scores: np.ndarray, from_logits: bool
) -> None:
    """A file may head the model's own decisions `label`, and the truth otherwise."""
    if len(y) < _FEWEST_TELLING_ROWS or np.isin(scores, (0, 1)).all():
        return
    if pair.choices.has_one_class or scores.shape != y.shape:
        decisions = (scores == scores.max(axis=1, keepdims=True))[:, -y.shape[1] :]
    else:
        decisions = scores > (0 if from_logits else 0.5)
    if np.array_equal(decisions, y):
        warn(
            f"The labels in {pair.labels_path} are just what these scores predict, in every row. "
            f"If they are the model's decisions, name the true ones with {option('label_columns')} "
            f"or {option('tag_column')}."
        )


def _check_values(
    values: np.ndarray,
    ids: Sequence[str],
    headings: Sequence[str],
    path: Path,
    from_logits: bool,
    is_selecting: bool,
) -> None:
    is_wrong = np.isnan(values)
    problem = "Every label needs a score in every row."
    percentages = "Scores from 0 to 100 are likely percentages: divide them by 100."
    may_be_percentages = values.min() >= 0 and values.max() <= 100
    are_percentages = may_be_percentages and values.max() > _LEAST_TOP_PERCENTAGE
    if from_logits and are_percentages:
        warn(f"{path} is read as logits, but has none below 0. {percentages}")
    if not from_logits and not is_wrong.any():
        is_wrong = (values < -SLACK) | (values > 1 + SLACK)
        problem = "A probability is in [0, 1]."
        shares = is_wrong.mean(axis=0)
        if is_selecting and shares.min() == 0 and shares.max() > 0.5:
            is_wrong &= shares > 0.5
            problem += (
                f" If that column holds no scores, name those that do with {option(_OPTION)}."
            )
        elif are_percentages:
            problem += f" {percentages}"
        else:
            remedy = "pass" if is_selecting else "select a rule with"
            problem += f" {percentages}" * bool(may_be_percentages)
            problem += f" For logits, {remedy} {option('from_logits')}."
    if is_wrong.any():
        row, column = np.argwhere(is_wrong)[0].tolist()
        value = "no value" if np.isnan(values[row, column]) else f"{values[row, column]:g}"
        raise ValueError(
            f"{path} has {value} for row {quoted(ids[row])}, in column "
            f"{quoted(headings[column])}. {problem}"
        )


def score_blocks(
    path: Path,
    inputs: list[str],
    label_names: list[str],
    id_column: Column | None,
    from_logits: bool,
) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield the ids and checked scores of new rows, for a rule that takes these inputs."""
    headings = _headings_for(path, inputs, label_names, id_column)
    count = 0
    are_probabilities = True
    for ids, values in feature_blocks(path, headings, id_column):
        _check_values(values, ids, headings, path, from_logits, is_selecting=False)
        count += values.size
        are_probabilities &= bool(values.min() >= 0 and values.max() <= 1)
        yield ids, values
    if from_logits and are_probabilities and count >= _FEWEST_TELLING_LOGITS:
        warn(
            f"This rule reads logits, but every score in {path} lies in [0, 1]. If they are "
            "probabilities, these labels are wrong. Give the logits, or select a rule on "
            f"probabilities, without {option('from_logits')}."
        )


def _headings_for(
    path: Path, inputs: list[str], label_names: list[str], id_column: Column | None
) -> list[str]:
    """Return the rule's own headings, unless the file lacks them and plainly has others."""
    headed = None if format_of(path) == "array" else top_of(path, header=True)
    if headed is None or set(inputs) <= set(headed.headings) or len(inputs) != len(label_names):
        return inputs
    top = top_of(path, header=None)
    assert top is not None
    _, columns = _roles(top, (), id_column)
    # A column of 0 and 1 is likelier to be the truth.
    offered = [top.headings[i] for i in columns if not {*top.cells(i)} <= {"0", "1"}]
    groups = groups_named_for(label_names, offered) if top.has_header else []
    is_alone = len(inputs) == len(offered) == 1
    if is_alone and not (top.has_header and are_for_other_classes(inputs[0], offered[0])):
        headings = offered
        if top.has_header and groups_named_for(label_names, inputs) and not groups:
            warn(
                f"{path} has {quoted(offered[0])} in place of {quoted(inputs[0])}. If those are "
                "the scores of another class, these labels are wrong."
            )
    elif len(groups) == 1 and len(groups[0]) == len(inputs):
        heading_of = {name: heading for heading, name in groups[0].items()}
        headings = [heading_of[name] for name in label_names]
    elif top.has_header:
        missing = [name for name in inputs if name not in headed.headings]
        raise ValueError(
            f"{path} lacks the rule's columns {listing(missing)}, and has "
            f"{listing(headed.headings)}. Head the same scores as they were for `select`."
        )
    else:
        return inputs
    tell(f"{path}: the scores are taken from {listing(headings)}.")
    return headings
