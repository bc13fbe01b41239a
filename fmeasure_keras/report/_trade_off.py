"""What more precision or more recall would cost, and the option that would get it."""

from typing import Any, NamedTuple, Self

import numpy as np

from fmeasure_keras._utils.matrices import row_blocks
from fmeasure_keras.contest._standings import Standings
from fmeasure_keras.held_out._masks import EDGES, HeldOutMasks
from fmeasure_keras.held_out._rows import HeldOut, Truth
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.rules._floor_cuts import pooled_cuts
from fmeasure_keras.rules._floors import CONFIDENCE, Floor

_CURVE_POINTS = 200
_FLOORS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MOST_FLOORS = {"precision": 3, "recall": 2}
# A floor this near to the chosen point would show nothing new.
_LEAST_STEP = 0.02


class Point(NamedTuple):
    """The precision and recall of all entries together. Either is None if it is 0 out of 0."""

    precision: float | None
    recall: float | None
    threshold: float | None = None
    options: dict[str, Any] | None = None  # The arguments that ask for it

    @classmethod
    def of(cls, totals: Counts, threshold: float | None = None) -> Self:
        return cls(*totals.pooled_precision_and_recall(), threshold)


class TradeOff(NamedTuple):
    """What each single threshold gives, and a few points that a user could ask for."""

    curve: list[Point]
    others: list[Point]  # One without a threshold is out of reach.


def trade_off_of_labels(
    truth: Truth,
    marginals: np.ndarray,
    chosen: Point,
    standings: Standings,
    held_out: HeldOut | None = None,
) -> TradeOff | None:
    """Measure each threshold on these labels and marginals.

    Other points are offered only where asking for one gives exactly that point: for floors, on
    `held_out` rows that would be the same again. Another β may select another rule altogether.
    """
    if standings.objective.is_multiclass or not truth.labels.any():
        return None
    floor = standings.floor
    # Even steps in recall.
    scores = np.quantile(marginals[truth.labels], np.linspace(0, 1, _CURVE_POINTS), method="lower")
    cuts = np.unique(np.nextafter(scores, np.float32(-1)))
    if held_out is None or np.ptp(held_out.row_weights) > 0 or standings.objective.max_labels:
        return TradeOff([*_points_at(cuts, truth, marginals).values()], [])
    asked = _floors_beyond(chosen, held_out, floor.confidence if floor else CONFIDENCE)
    pooling = {"average": "micro"} if held_out.num_labels > 1 else {}

    asked_cuts = np.array([cut for cut, _ in asked if cut is not None], "float32")
    points = _points_at(np.union1d(cuts, asked_cuts), truth, marginals)

    def measured(cut: float | None, options: dict[str, Any]) -> Point:
        point = Point(None, None) if cut is None else points[float(np.float32(cut))]
        own_cut = None if cut is None else held_out.form.probabilities_at(point.threshold)
        return point._replace(threshold=own_cut, options=options | pooling)

    return TradeOff([points[cut] for cut in cuts.tolist()], [measured(*x) for x in asked])


def _points_at(cuts: np.ndarray, truth: Truth, marginals: np.ndarray) -> dict[float, Point]:
    """The cuts are in rising order."""
    in_bins = np.zeros((2, len(cuts) + 1))
    for rows in row_blocks(marginals):
        block, bins = truth[rows], np.searchsorted(cuts, marginals[rows].ravel())
        weights = block.weighted(np.ones(block.labels.shape))
        in_bins += [
            np.bincount(bins, x.ravel(), len(cuts) + 1) for x in (weights, weights * block.labels)
        ]
    sizes, hits = in_bins[:, ::-1].cumsum(axis=1)[:, ::-1]
    counts = zip(cuts.tolist(), hits[1:], sizes[1:], strict=True)
    return {cut: Point.of(Counts(found, hits[0], size), cut) for cut, found, size in counts}


def _floors_beyond(
    chosen: Point, held_out: HeldOut, confidence: float
) -> list[tuple[float | None, dict[str, Any]]]:
    surely = {} if confidence == CONFIDENCE else {"confidence": confidence}
    asked: list[tuple[float | None, dict[str, Any]]] = []
    for measure, most in _MOST_FLOORS.items():
        reached = getattr(chosen, measure)
        least = (reached or 0) + _LEAST_STEP
        beyond = [Floor(measure, x, confidence) for x in _FLOORS if x > least]
        # A rule that predicts nothing has no precision to start from, so all are tried.
        floors = beyond if reached is None else beyond[:most]
        # Of floors that share a threshold, the highest stays. Only one is shown as out of reach.
        minima: dict[float | None, float] = {}
        for floor, cut in zip(floors, pooled_cuts(held_out, floors), strict=True):
            minima[None if cut.bound is None else cut.threshold] = floor.minimum
            if cut.bound is None:
                break
        asked += [(cut, {f"min_{measure}": x, **surely}) for cut, x in minima.items()][-most:]
    return asked


def pooled_pixels(held_out: HeldOutMasks, objective: Objective) -> Counts | None:
    """Return the counts of all the masks that are scored, together, at each of `EDGES`."""
    if objective.is_multiclass:
        return None
    return Counts(*(count.sum(axis=0) for count in held_out.counts_at_cuts()))


def trade_off_of_masks(counts: Counts | None) -> TradeOff | None:
    if counts is None:
        return None
    curve = [Point.of(Counts(*x), cut) for cut, *x in zip(EDGES.tolist(), *counts, strict=True)]
    return TradeOff([point for point in curve if point.precision is not None], [])
