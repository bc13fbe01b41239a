"""The cut that keeps a floor on precision or recall on new rows, and gives the most of the other.

If a cut's true precision were only the floor, its hits would be binomial, which gives a p-value.
Cuts are tested in a fixed order, up to the first failure, so the many tests need no correction
(Angelopoulos et al., 2021). Recall is the same, with the positives as the trials.

Copies of a row may be oversampling, or may recur among new rows too. So a cut must pass both on all
the rows and on the distinct ones.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from fmeasure_keras._utils.messages import listing, quoted, warn
from fmeasure_keras._utils.once import once
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.rules._fitted import Thresholds
from fmeasure_keras.rules._floor_measures import MEASURES
from fmeasure_keras.rules._floor_pools import Pool
from fmeasure_keras.rules._floors import Floor, FloorCut, KeptFloor

_POOLED = "all labels"
# Of the entries of a large group that was not drawn. At 0.5, simulated floors missed too often.
_WRONG_IN_AN_UNSEEN_GROUP = 0.75
# Advice on more rows tries these multiples of them. Beyond 100, few rows foretell nothing.
_GROWTHS = np.geomspace(1.1, 100, 16)
# Advice on a lower floor goes down in hundredths, to this.
_LOWEST_ADVISED = 0.01
# Advice takes up to a hundred tests for each label, and more would make a long message.
_MOST_ADVISED = 3


class _Passed(NamedTuple):
    """A cut's place among its pool's, and its lower bound."""

    place: int
    bound: float


def _best_passing(pool: Pool, floor: Floor, growth: float = 1.0) -> _Passed | None:
    """Test the cuts of a pool, or foresee those of one that is `growth` times as large."""
    from scipy import special

    views = [_evidence(x, floor, growth) for x in (pool, pool.distinct) if x is not None]
    successes, failures = np.swapaxes(views, 0, 1)
    is_met = successes > floor.minimum * (successes + failures)
    p_values = np.ones(is_met.shape)
    p_values[is_met] = special.betainc(successes[is_met], failures[is_met] + 1, floor.minimum)

    measure = MEASURES[floor.measure]
    chains = measure.chains(pool, floor, growth)
    levels = _levels_passed(p_values.max(axis=0), chains, 1 - floor.confidence)
    if not levels.any():
        return None
    place = measure.best(pool, np.flatnonzero(levels))
    bound = special.betaincinv(successes[:, place], failures[:, place] + 1, levels[place]).min()
    return _Passed(int(place), max(float(bound), floor.minimum))


def _evidence(pool: Pool, floor: Floor, growth: float) -> tuple[np.ndarray, np.ndarray]:
    """Return how many independent successes and failures each cut's entries are worth."""
    measure = MEASURES[floor.measure]
    trials, weights = measure.trials(pool), growth / _design_effects(pool, floor)
    hits = measure.foreseen_hits(pool) if growth > 1 else pool.hits
    hits = hits * (1 - _WRONG_IN_AN_UNSEEN_GROUP * pool.unseen_share / growth)
    return weights * hits, weights * (trials - hits)


def _design_effects(pool: Pool, floor: Floor) -> np.ndarray:
    """Return how many trials are worth one independent trial, at each cut (Kish, 1965).

    That is how far the hits stray from the floor group by group, over how far entry by entry.
    """
    if pool.groups is None:
        return np.ones(len(pool.hits))
    measure = MEASURES[floor.measure]
    misses = measure.trials(pool) - pool.hits
    by_entry = pool.hits * (1 - floor.minimum) ** 2 + misses * floor.minimum**2
    return np.maximum(measure.excess_by_group(pool, floor.minimum) / by_entry, 1)


def _levels_passed(p_values: np.ndarray, chains: list[np.ndarray], error: float) -> np.ndarray:
    """Return the level at which each cut passes, or 0.

    Each chain has an equal share of the error, which it hands on if all its cuts pass.
    """
    levels = np.zeros(len(p_values))
    level = 0.0
    for chain in chains:
        level += error / len(chains)
        has_passed = np.logical_and.accumulate(p_values[chain] <= level)
        levels[chain[has_passed]] = level
        if not has_passed.all():
            level = 0.0
    return levels


def _cut_of(pool: Pool, floor: Floor) -> FloorCut:
    measure = MEASURES[floor.measure]
    own, other = pool.hits / measure.trials(pool), measure.other(pool)
    without_margin = float(other.max(where=own >= floor.minimum, initial=0))
    if not (passed := _best_passing(pool, floor)):
        return measure.without_a_cut(pool, without_margin)
    place, bound = passed
    reached = {floor.measure: float(own[place]), floor.other: float(other[place])}
    cost = without_margin - reached[floor.other]
    return FloorCut(float(pool.thresholds[place]), bound, **reached, cost=cost)


def _pool(held_out: HeldOut, objective: Objective, label: int, lowest: Floor) -> Pool:
    """Return a label's pool, which serves this floor and any higher one."""
    columns = slice(None) if objective.pools_labels else slice(label, label + 1)
    return Pool.of(held_out, columns, MEASURES[lowest.measure].reach(lowest.minimum))


@once
def _cuts(held_out: HeldOut, objective: Objective, floor: Floor) -> list[FloorCut]:
    floors = floor.of_each(1 if objective.pools_labels else held_out.num_labels)
    return [_cut_of(_pool(held_out, objective, label, x), x) for label, x in enumerate(floors)]


def pooled_cuts(held_out: HeldOut, floors: Sequence[Floor]) -> Iterator[FloorCut]:
    """Yield the cut on all labels together, for each of some rising floors on one measure."""
    if floors:
        pool = _pool(held_out, Objective(average="micro"), 0, floors[0])
        yield from (_cut_of(pool, floor) for floor in floors)


def floor_thresholds(held_out: HeldOut, objective: Objective, floor: Floor) -> Thresholds:
    thresholds = [cut.threshold for cut in _cuts(held_out, objective, floor)]
    return Thresholds(thresholds[0] if objective.pools_labels else thresholds)


def kept_floor(
    held_out: HeldOut, objective: Objective, floor: Floor, label_names: Sequence[str], num_rows: int
) -> tuple[KeptFloor, list[str]]:
    """Return what each cut keeps, and any note on those that fail. Raise if they all do.

    `num_rows` is how many rows the user gave, of which these may be a part.
    """
    cuts = [
        replace(cut, threshold=held_out.form.probabilities_at(cut.threshold))
        for cut in _cuts(held_out, objective, floor)
    ]
    named = {_POOLED: cuts[0]}
    if len(cuts) == len(label_names):
        named = dict(compress(zip(label_names, cuts, strict=True), held_out.known_labels))
    kept = KeptFloor(**vars(floor), cuts=named)
    if not (failed := [name for name, cut in named.items() if cut.bound is None]):
        return kept, []
    note = _note_on(failed, held_out, objective, kept, num_rows)
    if len(failed) == len(named):
        raise ValueError(note)
    warn(note)
    return kept, [note]


def _note_on(
    failed: list[str], held_out: HeldOut, objective: Objective, kept: KeptFloor, num_rows: int
) -> str:
    """Say where no cut keeps the floor, and what would do instead."""
    places = dict(zip(kept.cuts, np.flatnonzero(held_out.known_labels).tolist(), strict=False))
    floors = kept.of_each(held_out.num_labels)
    advice = []
    for name in failed[:_MOST_ADVISED]:
        floor = floors[places[name]]
        pool = _pool(held_out, objective, places[name], replace(floor, minimum=_LOWEST_ADVISED))
        remedy = _remedy(pool, floor, num_rows)
        advice.append(f"For {quoted(name)}: {remedy}" if len(places) > 1 else remedy)
    if len(failed) > _MOST_ADVISED:
        advice.append("For advice on another label, select a rule for that label alone.")
    outcome = ""
    if len(failed) < len(places):
        prediction = MEASURES[kept.measure].fallback
        outcome = f" for {listing(failed)}, so the rule predicts {prediction} there"
    wanted = (
        f"the floor on {kept.measure}" if kept.minima else f"a {kept.measure} of {kept.minimum:g}"
    )
    return (
        f"No threshold keeps {wanted} with a confidence of {kept.confidence:g}{outcome}. "
        f"{' '.join(advice)}"
    )


def _remedy(pool: Pool, floor: Floor, rows: int) -> str:
    if not pool.positives:
        return "No held-out row has this label. Hold out some that do."
    hundredths = range(math.ceil(round(100 * floor.minimum, 6)) - 1, 0, -1)
    lower = (replace(floor, minimum=x / 100) for x in hundredths)
    reached = next((x.minimum for x in lower if _best_passing(pool, x)), None)
    of_floor = (
        f"These rows can guarantee a floor of {reached:g}."
        if reached
        else "These rows cannot guarantee any lower floor either."
    )
    growth = next((x for x in _GROWTHS if _best_passing(pool, floor, x)), None)
    if growth is None:
        return f"{of_floor} They do not show whether more rows would allow {floor.minimum:g}."
    more = float(f"{(MEASURES[floor.measure].spare_rows * growth - 1) * rows:.2g}")
    return f"{of_floor} To keep {floor.minimum:g}, hold out about {more:,.0f} more rows."
