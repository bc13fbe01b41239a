"""The cut that keeps a floor on precision or recall on new rows, and gives the most of the other.

If a cut's true precision were only the floor, its hits would be binomial, which gives a p-value.
Cuts are tested in a fixed order, up to the first failure, so the many tests need no correction
(Angelopoulos et al., 2021). Recall is the same, with the positives as the trials.

Copies of a row may be oversampling, or may recur among new rows too. So a cut must pass both on all
the rows and on the distinct ones.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from fmeasure_keras._utils.matrices import running_sums
from fmeasure_keras._utils.messages import listing, quoted
from fmeasure_keras._utils.once import once
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.rules._fitted import Thresholds
from fmeasure_keras.rules._floors import Floor, FloorCut, KeptFloor
from fmeasure_keras.rules._scan import BELOW_ALL, cuts_between

_POOLED = "all labels"

# Where the first and last chains start, in entries for each positive.
_FIRST_START, _LAST_START = 1 / 16, 1 / 3
_LATEST_FIRST_START = 3 / 4
# The same for the first, in multiples of the fewest entries that could pass.
_FIRST_START_LIMITS = (2, 20)
_WIDEST_SPACING = 6

# Of the entries of a large group that was not drawn. At 0.5, simulated floors missed too often.
_WRONG_IN_AN_UNSEEN_GROUP = 0.75

_GROWTHS = np.geomspace(1.1, 100, 16)
# With only as many rows as would just pass, half of all samples would not.
_SPARE = {"precision": 2, "recall": 1.4}
_MOST_ADVISED = 3


class _Pool(NamedTuple):
    """The known entries that share a floor, in falling order, and every cut between them."""

    labels: np.ndarray
    groups: np.ndarray | None  # None if the entries are independent
    sizes: np.ndarray  # The entries above each cut
    hits: np.ndarray
    thresholds: np.ndarray
    entries: int  # With those below the last cut
    unseen_share: float  # Of new rows, in groups larger than any that were drawn
    distinct: "_Pool | None" = None  # The same cuts among the rows that are no copies

    @classmethod
    def of(cls, held_out: HeldOut, columns: slice) -> Self:
        labels, scores = held_out.labels[:, columns], held_out.marginals[:, columns]
        is_known = np.True_ if held_out.known is None else held_out.known[:, columns]
        # A cut below the last positive adds only false alarms.
        is_ranked = is_known & (scores >= scores.min(where=labels, initial=np.inf))
        order = np.argsort(-scores[is_ranked], kind="stable")
        groups = None
        rows = np.nonzero(is_ranked)[0][order]
        if held_out.groups is not None or labels.shape[1] > 1:
            groups = held_out.group_numbers[rows]

        next_score = scores.max(where=is_known & ~is_ranked, initial=0)
        ranked = np.append(scores[is_ranked][order], next_score)
        is_last_of_tie = np.diff(ranked[:-1], append=-1) < 0
        sizes = np.flatnonzero(is_last_of_tie) + 1
        entries = np.broadcast_to(is_known, labels.shape).sum()
        labels = labels[is_ranked][order]
        thresholds = cuts_between(ranked[sizes - 1], ranked[sizes])
        hits = np.cumsum(labels)[sizes - 1]
        pool = cls(labels, groups, sizes, hits, thresholds, int(entries), _unseen_share(held_out))
        if held_out.is_copy is None:
            return pool
        is_first = ~held_out.is_copy[rows]
        distinct = pool._replace(
            labels=labels[is_first],
            groups=held_out.group_numbers[rows[is_first]],
            sizes=np.cumsum(is_first)[sizes - 1].clip(min=1),
            hits=np.cumsum(labels & is_first)[sizes - 1],
        )
        return pool._replace(groups=rows, distinct=distinct)

    @property
    def positives(self) -> int:
        return int(self.labels.sum())

    def trials(self, floor: Floor) -> np.ndarray:
        """Return what each cut's hits are a share of."""
        is_precision = floor.measure == "precision"
        return self.sizes if is_precision else np.full_like(self.sizes, self.positives)

    def worth(self, floor: Floor) -> np.ndarray:
        """Return what share of an independent trial each is worth at each cut (Kish, 1965).

        That is how far the hits stray from the floor entry by entry, over how far group by group.
        """
        if self.groups is None:
            return np.ones(len(self.sizes))
        if floor.measure == "precision":
            steps, at_first = self.labels - floor.minimum, np.zeros(len(self.labels))
        else:
            steps = self.labels.astype("float64")
            at_first = -floor.minimum * np.bincount(self.groups, steps)[self.groups]
        by_group = self._squared_totals(steps, at_first)
        misses = self.trials(floor) - self.hits
        by_entry = self.hits * (1 - floor.minimum) ** 2 + misses * floor.minimum**2
        return by_entry / np.maximum(by_group, by_entry)

    def independent_sizes(self) -> np.ndarray:
        """Return the trials that each cut would be worth if all its entries were hits."""
        if self.groups is None:
            return self.sizes
        ones = np.ones(len(self.labels))
        return self.sizes**2 / self._squared_totals(ones, 0 * ones)

    def _squared_totals(self, steps: np.ndarray, at_first: np.ndarray) -> np.ndarray:
        """At each cut, sum the square of each group's total, to which each entry adds a step."""
        assert self.groups is not None
        after = at_first + running_sums(steps, self.groups)
        one_of_each = np.unique(self.groups, return_index=True)[1]
        changes = np.cumsum(after**2 - (after - steps) ** 2)
        return np.sum(at_first[one_of_each] ** 2) + changes[self.sizes - 1]


def _unseen_share(held_out: HeldOut) -> float:
    """The next group drawn may be larger than all of these, and unlike them (Good, 1953).

    Its share of the rows is about that of the largest here, beyond what equal groups would have.
    """
    if held_out.groups is None:
        return 0.0
    is_counted = None if held_out.is_copy is None else ~held_out.is_copy
    sizes = np.bincount(held_out.group_numbers, is_counted)
    return float((sizes.max() - sizes.mean()) / sizes.sum())


class _Passed(NamedTuple):
    """A cut's place among its pool's, and its lower bound."""

    place: int
    bound: float


def _best_passing(pool: _Pool, floor: Floor, growth: float = 1.0) -> _Passed | None:
    """Test the cuts of a pool, or foresee those of one that is `growth` times as large."""
    from scipy import special

    views = [_evidence(x, floor, growth) for x in (pool, pool.distinct) if x is not None]
    successes, failures = np.swapaxes(views, 0, 1)
    is_met = successes > floor.minimum * (successes + failures)
    p_values = np.ones(is_met.shape)
    p_values[is_met] = special.betainc(successes[is_met], failures[is_met] + 1, floor.minimum)
    p_values = p_values.max(axis=0)

    places = np.arange(len(p_values))
    if floor.measure == "precision":
        chains = np.split(places, _starts(pool.distinct or pool, floor, growth))[1:]
    else:
        chains = [places[::-1]]
    levels = _levels_passed(p_values, chains, 1 - floor.confidence)
    passed = np.flatnonzero(levels)
    if not len(passed):
        return None
    # Of those with the most hits, the highest cut has the fewest false alarms.
    place = passed[pool.hits[passed].argmax()] if floor.measure == "precision" else passed[0]
    bound = special.betaincinv(successes[:, place], failures[:, place] + 1, levels[place]).min()
    return _Passed(int(place), max(float(bound), floor.minimum))


def _evidence(pool: _Pool, floor: Floor, growth: float) -> tuple[np.ndarray, np.ndarray]:
    """Return how many independent successes and failures each cut's entries are worth."""
    trials, worth = pool.trials(floor), growth * pool.worth(floor)
    # A few lucky hits say little of many more rows.
    is_foreseen = growth > 1 and floor.measure == "precision"
    hits = pool.hits * trials / (trials + 0.5) if is_foreseen else pool.hits
    hits = hits * (1 - _WRONG_IN_AN_UNSEEN_GROUP * pool.unseen_share / growth)
    return worth * hits, worth * (trials - hits)


def _starts(pool: _Pool, floor: Floor, growth: float) -> np.ndarray:
    """Return the places where chains start. The highest cuts have too few entries to pass."""
    fewest_trials = math.log((1 - floor.confidence) / 2, floor.minimum)
    could_pass = pool.sizes[growth * pool.independent_sizes() >= fewest_trials]
    if not len(could_pass):
        return np.arange(len(pool.sizes))[-1:]
    # Ties can put the highest cut far down, and it is then as good a start as any.
    fewest = could_pass[0] if could_pass[0] > pool.sizes[0] else fewest_trials / growth
    first = np.clip(_FIRST_START * pool.positives, *np.multiply(fewest, _FIRST_START_LIMITS))
    first = max(min(first, _LATEST_FIRST_START * pool.positives), fewest)
    last = max(first, _LAST_START * pool.positives)
    sizes = np.geomspace(first, last, 1 + math.ceil(math.log(last / first, _WIDEST_SPACING)))
    return np.unique(np.searchsorted(pool.sizes[:-1], sizes))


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


def _cut_of(pool: _Pool, floor: Floor) -> FloorCut:
    precisions, recalls = pool.hits / pool.sizes, pool.hits / max(pool.positives, 1)
    is_precision = floor.measure == "precision"
    own, other = (precisions, recalls) if is_precision else (recalls, precisions)
    without_margin = float(other.max(where=own >= floor.minimum, initial=0))
    if passed := _best_passing(pool, floor):
        found = (float(x[passed.place]) for x in (pool.thresholds, precisions, recalls, other))
        threshold, precision, recall, gained = found
        return FloorCut(threshold, passed.bound, precision, recall, without_margin - gained)
    if is_precision:
        return FloorCut(1.0, None, None, 0.0 if pool.positives else None, without_margin)
    of_all = pool.positives / max(pool.entries, 1)
    return FloorCut(BELOW_ALL, None, of_all, 1.0 if of_all else None, without_margin - of_all)


def _pool(held_out: HeldOut, objective: Objective, label: int) -> _Pool:
    return _Pool.of(held_out, slice(None) if objective.pools_labels else slice(label, label + 1))


@once
def _cuts(held_out: HeldOut, objective: Objective, floor: Floor) -> list[FloorCut]:
    labels = range(1 if objective.pools_labels else held_out.num_labels)
    return [_cut_of(_pool(held_out, objective, label), floor) for label in labels]


def pooled_cuts(held_out: HeldOut, floors: Sequence[Floor]) -> list[FloorCut]:
    """Return the cut for each of some floors on all labels together."""
    pool = _Pool.of(held_out, slice(None))
    return [_cut_of(pool, floor) for floor in floors]


def floor_thresholds(held_out: HeldOut, objective: Objective, floor: Floor) -> Thresholds:
    thresholds = [cut.threshold for cut in _cuts(held_out, objective, floor)]
    return Thresholds(thresholds[0] if objective.pools_labels else thresholds)


def kept_floor(
    held_out: HeldOut, objective: Objective, floor: Floor, label_names: Sequence[str]
) -> KeptFloor:
    """Return what each cut keeps, or raise if none keeps the floor."""
    cuts = [
        replace(cut, threshold=held_out.form.probabilities_at(cut.threshold))
        for cut in _cuts(held_out, objective, floor)
    ]
    named = {_POOLED: cuts[0]}
    if len(cuts) == len(label_names):
        named = dict(compress(zip(label_names, cuts, strict=True), held_out.known_labels))
    kept = KeptFloor(**vars(floor), cuts=named)
    if all(cut.bound is None for cut in named.values()):
        raise ValueError(note_on_failed_cuts(held_out, objective, kept))
    return kept


def note_on_failed_cuts(held_out: HeldOut, objective: Objective, kept: KeptFloor) -> str | None:
    """Say where no cut keeps the floor, and what would do instead."""
    failed = [name for name, cut in kept.cuts.items() if cut.bound is None]
    if not failed:
        return None
    places = dict(zip(kept.cuts, np.flatnonzero(held_out.known_labels).tolist(), strict=False))
    advice = []
    for name in failed[:_MOST_ADVISED]:
        remedy = _remedy(_pool(held_out, objective, places[name]), kept, len(held_out))
        advice.append(f"For {quoted(name)}: {remedy}" if len(places) > 1 else remedy)
    if len(failed) > _MOST_ADVISED:
        advice.append("For another's advice, select a rule for that label alone.")
    outcome = ""
    if len(failed) < len(places):
        prediction = "nothing" if kept.measure == "precision" else "every row"
        outcome = f" for {listing(failed)}, so the rule predicts {prediction} there"
    return (
        f"No cut keeps a {kept.measure} of {kept.minimum:g} with a confidence of "
        f"{kept.confidence:g}{outcome}. {' '.join(advice)}"
    )


def _remedy(pool: _Pool, floor: Floor, rows: int) -> str:
    if not pool.positives:
        return "No row has it. Hold out rows that do."
    hundredths = range(math.ceil(round(100 * floor.minimum, 6)) - 1, 0, -1)
    lower = (replace(floor, minimum=x / 100) for x in hundredths)
    reached = next((x.minimum for x in lower if _best_passing(pool, x)), None)
    of_floor = f"A floor of {reached:g} would do." if reached else "No lower floor would do."
    growth = next((x for x in _GROWTHS if _best_passing(pool, floor, x)), None)
    if growth is None:
        return f"{of_floor} These rows cannot show whether more would keep {floor.minimum:g}."
    more = float(f"{(_SPARE[floor.measure] * growth - 1) * rows:.2g}")
    return f"{of_floor} To keep {floor.minimum:g}, hold out about {more:,.0f} more rows."
