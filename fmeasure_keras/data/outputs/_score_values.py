"""Checking scores, and reading new ones for a rule from `select`."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from fmeasure_keras._utils.frames import describe_mismatch
from fmeasure_keras._utils.matrices import row_blocks
from fmeasure_keras._utils.messages import listing, option, quoted
from fmeasure_keras.data._doubts import doubt
from fmeasure_keras.data._limits import check_distinct
from fmeasure_keras.data._new_rows import blocks_with, encoded_blocks
from fmeasure_keras.data.inference._ids import find_id
from fmeasure_keras.data.outputs._alignment import spelt_like
from fmeasure_keras.data.outputs._columns import groups_named_for
from fmeasure_keras.data.outputs._vectors import with_vectors_spread
from fmeasure_keras.data.tables import _headings
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._rows import RowNumber
from fmeasure_keras.data.tables._table import Table
from fmeasure_keras.ops._values import SLACK

IF_RIGHT = f"If they are right, give {option('trust_scores')}."
FEWEST_ROWS_TO_JUDGE = 30

# Logits seldom pass this with none below 0.
_LEAST_TOP_PERCENTAGE = 10
_FEWEST_LOGITS = 5
# Words that say nothing of which class a score is for.
_ANY_CLASS = re.compile(rf"{_headings.SCORE}|{_headings.PREDICTION}|y|test|val|new|model|output")


def check_values(
    values: np.ndarray, ids: Sequence[str], headings: Sequence[str], path: Path, from_logits: bool
) -> None:
    is_wrong = np.isnan(values)
    problem = "Every label needs a score in every row."
    if not (is_wrong.any() or from_logits):
        is_wrong = (values < -SLACK) | (values > 1 + SLACK)
        problem = (
            f"That is not a probability. For logits, select a rule with {option('from_logits')}."
        )
        if values.min() >= 0 and _LEAST_TOP_PERCENTAGE < values.max() <= 100:
            problem = "Scores from 0 to 100 are likely percentages: divide them by 100."
    if is_wrong.any():
        row, column = np.argwhere(is_wrong)[0].tolist()
        value = "no value" if np.isnan(values[row, column]) else f"{values[row, column]:g}"
        raise ValueError(
            f"{path} has {value} for row {quoted(ids[row])}, in column "
            f"{quoted(headings[column])}. {problem}"
        )


def doubt_confidences(
    table: Table,
    others: Iterable[int],
    heading: str,
    scores: np.ndarray,
    num_classes: int,
    is_new: bool = False,
) -> None:
    """PyCaret, Weka and Transformers give one score a row, of whichever class is predicted."""
    others = table.of_kind(others, "flag", "words", "whole")
    decided = table.headed(others, _headings.names_a_prediction, _headings.names_a_target)[:1]
    least = 1 / max(2, num_classes, *map(table.count, decided))
    # New rows may all be likely positives, but not beside predictions of several classes.
    has_several = any(table.count(column) > 1 for column in decided)
    are_many = len(scores) >= FEWEST_ROWS_TO_JUDGE and not is_new
    if scores.min() >= least and (has_several or are_many):
        doubt(
            f"The scores under {quoted(heading)} in {table.path} are never below {least:.2g}, so "
            f"they seem to be those of the predicted class"
            f"{f' in {table.name_all(decided)}' * len(decided)}. Save every class's, as PyCaret's "
            f"raw_score=True and Transformers' top_k=None do. {IF_RIGHT}"
        )


def score_blocks(
    path: Path,
    inputs: list[str],
    label_names: list[str],
    options: Options,
    from_logits: bool,
    trust_scores: bool,
) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield the ids and checked scores of new rows, for a rule that takes these inputs."""
    tables = (with_vectors_spread(table)[0] for table in blocks_with(path, inputs, options))
    top = next(tables)
    headings = _headings_for(top, inputs, label_names, options)
    count, are_probabilities = 0, True
    for ids, values in encoded_blocks(itertools.chain([top], tables), headings, options):
        check_values(values, ids, headings, path, from_logits)
        if not (count or from_logits or trust_scores) and len(inputs) == 1:
            doubt_confidences(top, top.texts, headings[0], values, 2, is_new=True)
        count += values.size
        are_probabilities &= bool(values.min() >= 0 and values.max() <= 1)
        yield ids, values
    if from_logits and are_probabilities and count >= _FEWEST_LOGITS and not trust_scores:
        raise ValueError(
            f"This rule reads logits, but every score in {path} lies in [0, 1], as probabilities "
            f"do. Give the logits, or select a rule on probabilities. If these are logits, give "
            f"{option('trust_scores')}."
        )


def _headings_for(top: Table, inputs: list[str], names: list[str], options: Options) -> list[str]:
    """Return the rule's own headings, unless the file lacks them and plainly has others."""
    if top.is_array or set(inputs) <= set(top.headings):
        return inputs
    id_column = find_id(top, list(top.texts), options.id_column)
    # A column of 0 and 1 is likelier to be the truth.
    offered = top.of_kind(sorted(top.texts.keys() - {id_column}), "fraction", "whole")
    groups = [x for x in groups_named_for(names, top, offered) if x.keys() == set(names)]
    if len(inputs) == len(names) == len(offered) == 1:
        own, new = _class_words(inputs[0]), _class_words(top.headings[offered[0]])
        is_same_class = new <= own | _class_words(names[0]) and (new or "0" not in own)
        if is_same_class or not top.has_header:
            return [top.headings[offered[0]]]
    elif len(inputs) == len(names) and len(groups) == 1:
        return [top.headings[groups[0][name]] for name in names]
    missing = [name for name in inputs if name not in top.headings]
    raise ValueError(
        f"{top.path} lacks the rule's columns {listing(missing)}, and has {listing(top.headings)}. "
        "If those are the same scores, for the same classes, give them the headings that they had "
        "for `select`."
    )


def _class_words(heading: str) -> set[str]:
    return set(itertools.filterfalse(_ANY_CLASS.fullmatch, _headings.words_of(heading).split()))


def side_by_side(
    streams: Mapping[Path, Iterator[tuple[list[str], np.ndarray]]],
) -> Iterator[tuple[list[str], np.ndarray]]:
    """Join several files' scores: by id, or by position for a file that has none."""
    if len(streams) == 1:
        yield from next(iter(streams.values()))
        return
    files = {}
    for path, stream in streams.items():
        blocks_of_ids, values = zip(*stream, strict=True)
        files[path] = [*itertools.chain(*blocks_of_ids)], np.vstack(values)
    with_ids = [path for path, (ids, _) in files.items() if not isinstance(ids[0], RowNumber)]
    first = (with_ids or list(files))[0]
    wanted, parts = files[first][0], []
    for path, (ids, scores) in files.items():
        if path in with_ids and ids != wanted:
            ids = spelt_like(wanted, ids)
            if problem := describe_mismatch("ids", ids, wanted, path, first):
                raise ValueError(f"{problem} Every file must score the same rows.")
            for repeatable, source in ((ids, path), (wanted, first)):
                check_distinct(repeatable, "ids", source)
            position = {id_: row for row, id_ in enumerate(ids)}
            scores = scores[[position[id_] for id_ in wanted]]
        elif len(ids) != len(wanted):
            raise ValueError(f"{path} has {len(ids):,} rows, and {first} has {len(wanted):,}.")
        parts.append(scores)
    joined = np.hstack(parts)
    yield from ((wanted[rows], joined[rows]) for rows in row_blocks(joined))
