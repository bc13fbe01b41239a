"""How precision and recall are each tested against a floor.

Each is a share of hits among some trials. They differ in what those trials are, and in the order in
which cuts can be tested, from the safest on.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from fmeasure_keras.rules._floor_pools import Pool
from fmeasure_keras.rules._floors import Floor, FloorCut
from fmeasure_keras.rules._scan import BELOW_ALL

# A chain of tests stops at its first failure, and the highest cuts have too few entries to pass.
# So for precision several chains start at several depths, which are in entries for each positive.
# The first starts early, since only the very top may keep a high floor.
_FIRST_START = 1 / 16
# Deeper than this, a chain that has passed so far has enough entries to go on by itself.
_LAST_START = 1 / 3
# A start beyond most of the positives would ask for high recall as well as for the floor.
_LATEST_FIRST_START = 3 / 4
# In multiples of the fewest entries that could pass. Below the first, one early false alarm ends
# the chain. Above the second, the top of a large pool would go untested.
_FIRST_START_LIMITS = (2, 20)
# The largest ratio of two starts. Each more chain takes a share of the allowed error from all.
_WIDEST_SPACING = 6


class Measure(ABC):
    """Precision or recall."""

    # With only as many rows as would just pass, half of all samples would not. Advice asks for this
    # many times more.
    spare_rows: float
    # What a label gets where no cut keeps the floor.
    fallback: str

    @abstractmethod
    def reach(self, minimum: float) -> float | None:
        """Return which entries its tests read, as `Pool.of` takes that."""

    @abstractmethod
    def trials(self, pool: Pool) -> np.ndarray:
        """Return what each cut's hits are a share of."""

    @abstractmethod
    def other(self, pool: Pool) -> np.ndarray:
        """Return the other measure at each cut."""

    @abstractmethod
    def excess_by_group(self, pool: Pool, minimum: float) -> np.ndarray:
        """At each cut, sum the square of how far each group's hits lie from its floor."""

    @abstractmethod
    def chains(self, pool: Pool, floor: Floor, growth: float) -> list[np.ndarray]:
        """Return the places of the cuts, in the order of their tests."""

    @abstractmethod
    def best(self, pool: Pool, passed: np.ndarray) -> int:
        """Of the places of the cuts that passed, return that with the most of the other measure."""

    @abstractmethod
    def without_a_cut(self, pool: Pool, at_stake: float) -> FloorCut:
        """Return the fallback, where a cut with no margin would give this much of the other."""

    def foreseen_hits(self, pool: Pool) -> np.ndarray:
        """Return the hits to expect of as many new trials."""
        return pool.hits


class _Precision(Measure):
    spare_rows = 2
    fallback = "nothing"

    def reach(self, minimum: float) -> float:
        # Beyond this, even all the positives would be too few.
        return 1 / minimum

    def trials(self, pool: Pool) -> np.ndarray:
        return pool.sizes

    def other(self, pool: Pool) -> np.ndarray:
        return pool.hits / max(pool.positives, 1)

    def excess_by_group(self, pool: Pool, minimum: float) -> np.ndarray:
        return pool.squared_totals(pool.labels - minimum, np.zeros(len(pool.labels)))

    def chains(self, pool: Pool, floor: Floor, growth: float) -> list[np.ndarray]:
        starts = _starts(pool.distinct or pool, floor, growth)
        return np.split(np.arange(len(pool.hits)), starts)[1:]

    def best(self, pool: Pool, passed: np.ndarray) -> int:
        # Of those with the most hits, the highest cut has the fewest false alarms.
        return passed[pool.hits[passed].argmax()]

    def without_a_cut(self, pool: Pool, at_stake: float) -> FloorCut:
        return FloorCut(1.0, None, None, 0.0 if pool.positives else None, at_stake)

    def foreseen_hits(self, pool: Pool) -> np.ndarray:
        # A few lucky hits say little of many more rows, so half a false alarm is added.
        return pool.hits * pool.sizes / (pool.sizes + 0.5)


class _Recall(Measure):
    spare_rows = 1.4
    fallback = "every row"

    def reach(self, minimum: float) -> None:
        return None

    def trials(self, pool: Pool) -> np.ndarray:
        return np.full_like(pool.hits, pool.positives)

    def other(self, pool: Pool) -> np.ndarray:
        return pool.hits / pool.sizes

    def excess_by_group(self, pool: Pool, minimum: float) -> np.ndarray:
        assert pool.groups is not None
        steps = pool.labels.astype("float64")
        return pool.squared_totals(steps, -minimum * np.bincount(pool.groups, steps)[pool.groups])

    def chains(self, pool: Pool, floor: Floor, growth: float) -> list[np.ndarray]:
        return [np.arange(len(pool.hits))[::-1]]

    def best(self, pool: Pool, passed: np.ndarray) -> int:
        return passed[0]

    def without_a_cut(self, pool: Pool, at_stake: float) -> FloorCut:
        of_all = pool.positives / max(pool.entries, 1)
        return FloorCut(BELOW_ALL, None, of_all, 1.0 if of_all else None, at_stake - of_all)


MEASURES = {"precision": _Precision(), "recall": _Recall()}


def _starts(pool: Pool, floor: Floor, growth: float) -> np.ndarray:
    """Return the places where the chains for precision start."""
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
