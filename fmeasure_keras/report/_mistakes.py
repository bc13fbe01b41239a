"""The rows that a rule got most wrong."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fmeasure_keras._utils.matrices import Matrix, dense
from fmeasure_keras.held_out._rows import Truth
from fmeasure_keras.report._label_scores import weak_classes
from fmeasure_keras.report._report import Report

_MOST_SHOWN = 12
_SHOWN_OF_A_CLASS = 6

# A JPEG file, or a text.
_Preview = bytes | str | None


class Predictions(NamedTuple):
    """What a rule made of the rows that it is judged on. The arrays are `(n, m)`."""

    ids: Sequence[str] | np.ndarray
    label_names: Sequence[str]
    truth: Truth
    labels: Matrix
    marginals: np.ndarray
    expected_f: np.ndarray | None = None
    previews: Callable[[Sequence[int]], Sequence[_Preview]] = lambda rows: [None] * len(rows)


class Mistake(NamedTuple):
    """A row, with the probability of each label that it should or should not have got."""

    id: str
    preview: _Preview
    missed: dict[str, float]
    wrong: dict[str, float]
    right: dict[str, float]


class Mistakes(NamedTuple):
    """How many entries were wrong in each way, and the worst rows for each."""

    num_missed: int
    num_wrong: int
    by_misses: list[Mistake]
    by_false_alarms: list[Mistake]
    by_weak_class: dict[str, list[Mistake]] | None = None


def worst_mistakes(predictions: Predictions, report: Report) -> Mistakes:
    """Rank rows by how far from the truth their misses, or false alarms, are in all."""
    y, marginals = predictions.truth.labels, predictions.marginals
    is_wrong = predictions.truth.where_known(dense(predictions.labels) != y)
    is_missed, is_false = is_wrong & y, is_wrong & ~y
    # A label that the model lacks is missed in every row, and would fill the list.
    is_modelled = marginals.any(axis=0)

    def ranked(entries: np.ndarray) -> list[int]:
        distances = np.sum(np.abs(y - marginals), axis=1, where=entries & is_modelled)
        rows = np.flatnonzero(entries.any(axis=1))
        return rows[np.argsort(-distances[rows], kind="stable")][:_MOST_SHOWN].tolist()

    def mistake(row: int, preview: _Preview) -> Mistake:
        worst_first = np.argsort(-np.abs(y[row] - marginals[row]), kind="stable")

        def chances(chosen: np.ndarray) -> dict[str, float]:
            columns = worst_first[chosen[worst_first]].tolist()
            return {predictions.label_names[i]: float(marginals[row, i]) for i in columns}

        kinds = (is_missed[row], is_false[row], y[row] & ~is_missed[row])
        return Mistake(str(predictions.ids[row]), preview, *map(chances, kinds))

    def shown(rows: list[int]) -> list[Mistake]:
        return [*map(mistake, rows, predictions.previews(rows))]

    counts = int(is_missed.sum()), int(is_false.sum())
    if report.task != "classes":
        misses, false_alarms = _shared_out(ranked(is_missed), ranked(is_false))
        return Mistakes(*counts, shown(misses), shown(false_alarms))
    by_class = {
        name: ranked(is_wrong & y[:, [predictions.label_names.index(name)]])[:_SHOWN_OF_A_CLASS]
        for name in weak_classes(report.labels)
    }
    # With one class a row, each miss is a false alarm too.
    return Mistakes(
        *counts, shown(ranked(is_wrong)), [], {k: shown(x) for k, x in by_class.items() if x}
    )


def _shared_out(*rankings: list[int]) -> list[list[int]]:
    """Let each ranking in turn take its worst row that is not taken yet."""
    taken: dict[int, int] = {}
    for turn in range(len(rankings) * _MOST_SHOWN):
        owner = turn % len(rankings)
        row = next((row for row in rankings[owner] if row not in taken), None)
        if row is not None and len(taken) < _MOST_SHOWN:
            taken[row] = owner
    return [[row for row in taken if taken[row] == owner] for owner in range(len(rankings))]
