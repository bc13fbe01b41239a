"""Long rows of probabilities, held in short runs.

Sums by runs lose little to rounding, a block of runs stays in the cache, and a run whose maximum is
under a cut need not be read. In a mask, that is most of them.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

from keras import ops

from fmeasure_keras._backend import Tensor, long_sum
from fmeasure_keras.ops._sums import each_power
from fmeasure_keras.ops.decoding._blocks import update_rows

# Σ p^n is kept for n = 0, which is the count, up to this.
HIGHEST_POWER = 3

_RUN = 256
# Stands for a length that is known only at run time.
_TYPICAL_LENGTH = 512 * 512


class Runs(NamedTuple):
    """Rows that are padded with zeros."""

    values: Tensor  # (b, runs, run)
    maxima: Tensor  # (b, runs)

    @classmethod
    def of(cls, rows: Tensor, shortest: int) -> Self:
        """Split `(b, m)` into runs that hold at least `shortest` entries."""
        num_rows, length = ops.shape(rows)
        is_static = isinstance(length, int)
        needed = max(length, shortest) if is_static else length + shortest
        count = (needed + _RUN - 1) // _RUN
        padding = count * _RUN - length
        if not is_static or padding:
            rows = ops.concatenate([rows, ops.zeros((num_rows, padding), "float32")], axis=1)
        values = ops.reshape(rows, (num_rows, count, _RUN))
        return cls(values, ops.max(values, axis=2))

    @property
    def floats_a_row(self) -> int:
        count = self.maxima.shape[1]
        return count * _RUN if isinstance(count, int) else _TYPICAL_LENGTH

    def largest(self, rows: Tensor, count: int) -> Tensor:
        """Return the largest entries of these rows, in falling order: `(count, rows)`."""
        num_runs = self.maxima.shape[1]
        if isinstance(num_runs, int) and num_runs > count:
            # They lie in as many runs at most: those with the largest maxima.
            runs = ops.cast(ops.top_k(ops.take(self.maxima, rows, axis=0), count)[1], "int32")
            values = ops.reshape(self.values, (-1, _RUN))
            values = ops.take(values, rows[:, None] * num_runs + runs, axis=0)
        else:
            values = ops.take(self.values, rows, axis=0)
        return ops.transpose(ops.top_k(ops.reshape(values, (ops.shape(rows)[0], -1)), count)[0])

    def totals(self) -> Tensor:
        """Return each Σ p^n over a whole row, padding included: `(b, powers)`."""
        p = ops.relu(self.values)
        counts = ops.full_like(self.maxima, _RUN)
        return long_sum(_power_sums(counts, p), axis=1)

    def power_sums(self, cuts: Tensor) -> Tensor:
        """Return each Σ p^n over the entries that reach their row's cut: `(b, powers)`."""
        num_rows, count = ops.shape(self.maxima)
        values = ops.reshape(self.values, (-1, _RUN))

        def of_runs(runs: Tensor) -> Sequence[Tensor]:
            p = ops.take(values, runs, axis=0)
            is_in = ops.cast(p >= ops.take(cuts, runs // count)[:, None], "float32")
            return [_power_sums(ops.sum(is_in, axis=1), is_in * p)]

        reaches_cut = ops.reshape(self.maxima >= cuts[:, None], (-1,))
        blank = ops.zeros((num_rows * count, HIGHEST_POWER + 1), "float32")
        (sums,) = update_rows(of_runs, [blank], reaches_cut, _RUN)
        return long_sum(ops.reshape(sums, (num_rows, count, HIGHEST_POWER + 1)), axis=1)


def _power_sums(counts: Tensor, p: Tensor) -> Tensor:
    terms = each_power(p, HIGHEST_POWER)
    return ops.stack([counts, *(ops.sum(term, axis=-1) for term in terms)], axis=-1)
