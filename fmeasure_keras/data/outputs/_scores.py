"""What `select` reads: true labels, and a model's scores for the same rows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.frames import describe_mismatch, only_count, stems_of
from fmeasure_keras._utils.matrices import dense
from fmeasure_keras._utils.messages import option, quoted
from fmeasure_keras.data._doubts import doubt
from fmeasure_keras.data.outputs._alignment import align
from fmeasure_keras.data.outputs._columns import groups_named_for, match_columns, only_group
from fmeasure_keras.data.outputs._pair import Pair, read_pair, shared_rows
from fmeasure_keras.data.outputs._score_values import (
    FEWEST_ROWS_TO_JUDGE,
    IF_RIGHT,
    check_values,
    doubt_confidences,
)
from fmeasure_keras.data.tables._cells import MANY_ROWS
from fmeasure_keras.data.tables._features import features_of
from fmeasure_keras.data.tables._headings import names_a_prediction, names_a_score
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._rows import UNKNOWN, LabelledRows, ids_of
from fmeasure_keras.data.tables._table import Table
from fmeasure_keras.data.tables._table_labels import with_names
from fmeasure_keras.ops._values import SUM_SLACK

# Up to this many scores are read as float64, which shows the ties that float32 would make.
_MOST_EXACT_SCORES = 2**24


class ScoredLabels(NamedTuple):
    """The truth, and scores for the same rows. One label may have two: absent, present."""

    truth: LabelledRows
    scores: np.ndarray
    headings: list[str]  # Of those scores
    # The columns that a later file must have, as it will have them, and the scores' places there.
    inputs: list[str]
    places: list[int]
    num_unscored: int  # True rows that were left out

    def take(self, rows: list[int], names: list[str]) -> Self:
        """Keep these rows, and put the labels in this order."""
        truth, left_out = self.truth.take(rows), len(self.scores) - len(rows)
        kept = self._replace(
            truth=truth, scores=self.scores[rows], num_unscored=self.num_unscored + left_out
        )
        if truth.names == names:
            return kept
        order = [*map(truth.names.index, names)]
        return kept._replace(
            truth=with_names(truth, names),
            scores=kept.scores[:, order],
            headings=[self.headings[i] for i in order],
            places=[self.places[i] for i in order],
        )


def read_scored_labels(
    labels: Table,
    scores_file: StrPath,
    options: Options,
    score_columns: Sequence[str] = (),
    from_logits: bool = False,
    trust_scores: bool = False,
) -> ScoredLabels:
    pair = read_pair(labels, scores_file, score_columns, "score_columns", options)
    truth, table = pair.truth, pair.table
    numeric = table.of_kind(pair.free, "fraction", "whole", "flag")
    candidates = pair.chosen or numeric or pair.only_choice([])
    ids = ids_of(table, pair.id)
    true_rows, rows = align(pair, ids, candidates, may_lack=True, may_have_more=False)

    def scores_in(columns: list[int]) -> np.ndarray:
        dtype = "float64" if len(ids) * len(columns) <= _MOST_EXACT_SCORES else "float32"
        return dense(features_of(table, [table.headings[i] for i in columns], dtype))[rows]

    def sum_to_one(columns: list[int]) -> bool:
        return np.allclose(scores_in(columns).sum(axis=1), 1, atol=SUM_SLACK)

    if truth.has_two_sides or len(truth.names) == len(candidates) == 1:
        columns = _columns_of_one_label(pair, candidates, from_logits)
    else:
        matched = match_columns(pair, candidates, sum_to_one)
        truth, columns = with_names(truth, list(matched)), list(matched.values())
    truth, scores = truth.take(true_rows), scores_in(columns)
    headings = [table.headings[column] for column in columns]
    check_values(scores, truth.ids, headings, table.path, from_logits)
    if not trust_scores:
        _doubt_the_truth(pair, truth.dense_y(), scores, columns, 0 if from_logits else 0.5)
    if not (trust_scores or from_logits) and len(columns) == 1 and len(scores) >= MANY_ROWS:
        doubt_confidences(table, pair.free, headings[0], scores, len(truth.schema.names))

    # A rule takes its columns in the file's order, and all of an array's, which has no names.
    taken = list(range(len(table.headings))) if table.is_array else sorted(columns)
    inputs = [table.headings[column] for column in taken]
    if table.is_array and taken == columns and len(taken) == len(truth.names):
        inputs = truth.names
    position = {column: place for place, column in enumerate(taken)}
    places = [position[i] for i in columns]
    return ScoredLabels(truth, scores, headings, inputs, places, len(pair.truth.ids) - len(rows))


def on_the_same_rows(models: Mapping[str, ScoredLabels]) -> dict[str, ScoredLabels]:
    """Give several models' scores the rows that they share, and the first one's order of labels."""
    (name, first), *_ = models.items()
    for other, data in models.items():
        subjects = (quoted(other), quoted(name))
        if problem := describe_mismatch("labels", data.truth.names, first.truth.names, *subjects):
            raise ValueError(f"{problem} Every model must score the same labels.")
    pairs = zip(models.items(), shared_rows([x.truth for x in models.values()]), strict=True)
    return {other: data.take(rows, first.truth.names) for (other, data), rows in pairs}


def _columns_of_one_label(pair: Pair, candidates: list[int], from_logits: bool) -> list[int]:
    table = pair.table
    classes, wanted = pair.truth.two_sides()
    # Two logits mean something only together, so one that was chosen brings the other.
    among = sorted({*candidates, *pair.free}) if from_logits else candidates
    groups = groups_named_for(classes, table, among)
    if groups := [x for x in groups if x.keys() >= {*classes} and x[wanted] in candidates]:
        group = only_group(pair, groups, classes)
        if len(group) == len(classes) == 2 and (from_logits or table.is_array):
            return [group[name] for name in sorted(classes, key=wanted.__eq__)]
        if from_logits and len(group) > 1:
            doubt(f"{table.path} has a softmax's logits. For one class's F, give probabilities.")
        return [group[wanted]]

    columns = table.of_kind(candidates, "fraction") or candidates
    are_places = not table.has_header or only_count(stems_of([table.headings[i] for i in columns]))
    if len(columns) == len(classes) == 2 and are_places:
        # Sorted classes, and absent then present, agree only if this one is last.
        if wanted != classes[-1]:
            ways = " or ".join(table.typed(pair.option, [column]) for column in columns)
            doubt(f"{table.path} does not say which column is for {quoted(wanted)}. Give {ways}.")
        return columns
    names = [name for name in (wanted, *pair.truth.names) if not name.isdecimal()]
    named = {x[name] for name in names for x in groups_named_for([name], table, columns)}
    # A column that is not headed as scores may be a feature beside a model's decisions.
    unheaded = sorted({*columns, *table.headed(candidates, names_a_prediction)})
    headed = sorted(named) or table.headed(columns, names_a_score, names_a_prediction) or unheaded
    return pair.only_choice([[column] for column in headed])


def _doubt_the_truth(
    pair: Pair, y: np.ndarray, scores: np.ndarray, columns: list[int], half: float
) -> None:
    """The scores may be a copy of the truth, and the truth may be the model's own decisions."""
    table, schema = pair.table, pair.truth.schema
    varies = (y == 1).any(axis=0) & (y == 0).any(axis=0)
    is_same, is_opposite = (((scores == x) | (y == UNKNOWN)).all(axis=0) for x in (y, 1 - y))
    decisions = scores > half
    if pair.truth.has_one_each or scores.shape != y.shape:
        decisions = (scores == scores.max(axis=1, keepdims=True))[:, -y.shape[1] :]
    is_guess = pair.is_one_file and not schema.options.names_the_labels
    has_rivals = is_guess and table.of_kind(pair.free, "flag", "words", "whole")
    if copies := np.compress(varies & (is_same | is_opposite), columns).tolist():
        doubt(
            f"The values under {table.name_all(copies)} in {table.path} equal the labels or their "
            f"opposites, so the truth would be scored against itself. {IF_RIGHT}"
        )
    elif has_rivals and len(y) >= FEWEST_ROWS_TO_JUDGE and np.array_equal(decisions, y):
        doubt(
            f"{table.name_all(schema.labels)} in {table.path} is just what the scores predict. "
            f"Name the true labels with {option('label_columns')} or {option('tag_column')}."
        )
