"""The rows that a rule got most wrong."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fmeasure_keras.rules import Truth

_MOST_MISTAKES = 12

# A JPEG file, or a text.
_Preview = bytes | str | None


class Predictions(NamedTuple):
    """What a rule made of the rows that it is judged on. The arrays are `(n, m)`."""

    ids: Sequence[str]
    label_names: Sequence[str]
    truth: Truth
    labels: np.ndarray
    marginals: np.ndarray
    expected_f: np.ndarray | None = None
    previews: Callable[[Sequence[int]], Sequence[_Preview]] = lambda rows: [None] * len(rows)


class Mistake(NamedTuple):
    """A row, with the probability of each label that it should or should not have got."""

    id: str
    preview: _Preview
    missed: dict[str, float]
    wrong: dict[str, float]
    right: list[str]


def worst_mistakes(predictions: Predictions) -> list[Mistake]:
    """Rank rows by how far their wrong labels' probabilities are from the truth, in all."""
    y, marginals = predictions.truth.labels, predictions.marginals
    is_wrong = predictions.truth.where_known(predictions.labels != y)
    # A label that the model lacks is missed in every row, and would fill the list.
    is_modelled = marginals.any(axis=0)
    distances = np.sum(np.abs(y - marginals), axis=1, where=is_wrong & is_modelled)
    ranked = np.argsort(-distances, kind="stable")[:_MOST_MISTAKES]
    rows = [row for row in ranked.tolist() if is_wrong[row].any()]

    def mistake(row: int, preview: _Preview) -> Mistake:
        worst_first = np.argsort(-np.abs(y[row] - marginals[row]), kind="stable")

        def chances(chosen: np.ndarray) -> dict[str, float]:
            columns = worst_first[chosen[worst_first]].tolist()
            return {predictions.label_names[column]: marginals[row, column] for column in columns}

        missed = chances(is_wrong[row] & y[row])
        wrong = chances(is_wrong[row] & ~y[row])
        right = list(chances(~is_wrong[row] & y[row]))
        return Mistake(predictions.ids[row], preview, missed, wrong, right)

    return list(map(mistake, rows, predictions.previews(rows)))
