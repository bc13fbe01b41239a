"""LFP for rows of a known length, which are mostly settled by their few likeliest labels."""

from dataclasses import dataclass

from keras import ops

from fmeasure_keras._backend import Tensor, exact_matmul, kernel
from fmeasure_keras.ops.decoding import _search, _sorting
from fmeasure_keras.ops.decoding._cuts import best_cuts
from fmeasure_keras.ops.decoding._integral import Nodes, powers
from fmeasure_keras.ops.decoding._power_sums import SHORTLIST, Runs
from fmeasure_keras.ops.decoding._sorting import power_sums, top_marginals

_SERIES_TERMS = 6
_SERIES_ERROR = 1e-7
# A block is sized as if this many nodes of a label took one float.
_NODES_A_FLOAT = 4


@kernel
def search_lfp(
    marginals: Tensor, valid: Tensor, beta: Tensor, *, sizes: tuple[int, int], zero_division: float
) -> _search.Decision:
    """Run LFP on checked tensors."""
    num_labels = marginals.shape[-1]
    nodes = Nodes.for_labels(num_labels, beta)
    # A cut cannot give a set of a prescribed size.
    ends_in_cuts = num_labels > SHORTLIST and sizes in ((0, num_labels), (1, num_labels))
    solver = (_CuttingSolver if ends_in_cuts else _SortingSolver)(nodes, beta, sizes, zero_division)
    return _search.search(solver, ops.stop_gradient(marginals), valid)


@dataclass
class _SortingSolver:
    """Scores the top k by the integral. A label's term, over its p, is larger for a larger p."""

    nodes: Nodes
    beta: Tensor
    sizes: tuple[int, int]
    zero_division: float

    def widths(self, num_labels: int) -> list[int]:
        return _search.growing_widths(self.sizes[0], num_labels)

    def cost(self, width: int) -> int:
        return width * self.nodes.loss.shape[0] // _NODES_A_FLOAT

    def solve(self, marginals: Tensor, rows: Tensor, width: int) -> _search.Attempt:
        top, runner_up = top_marginals(marginals, width)
        others = None
        remainder = ops.zeros_like(runner_up)
        inexact = remainder
        if width < marginals.shape[1]:
            others, remainder, inexact = self._product_of_others(marginals, runner_up, width)
        found = self.nodes.score_top(top, others, self.sizes[1])

        # Discounts fall with k, so those at an interval's low end hold for all of it.
        low, high = _search.intervals(width + 1, self.sizes[1])
        outside = ops.minimum(runner_up * (high[:, None] - width), remainder)
        discounts = self.nodes.discounts(low)
        rate = found.weights / (1 - ops.minimum(runner_up, 1.0) * self.nodes.loss[:, None])
        beyond = exact_matmul(discounts, found.sums[-1]) + outside * exact_matmul(discounts, rate)

        empty_score = _search.score_of_empty(found.p_empty, self.zero_division)
        size, value, unproved = _search.choose_size(empty_score, found.scores, beyond, self.sizes)
        labels = _sorting.mark_largest(marginals, size, _sorting.entry_at(top, size), axis=1)
        unproved = ops.logical_or(unproved, inexact > _SERIES_ERROR)
        return _search.Attempt(labels, value, unproved, runner_up, remainder)

    def solve_unpruned(self, marginals: Tensor) -> _search.Decision:
        top = ops.transpose(ops.top_k(marginals, marginals.shape[1])[0])
        found = self.nodes.score_top(top, None, self.sizes[1])
        empty_score = _search.score_of_empty(found.p_empty, self.zero_division)
        size, value, _ = _search.choose_size(empty_score, found.scores, found.scores, self.sizes)
        labels = _sorting.mark_largest(marginals, size, _sorting.entry_at(top, size), axis=1)
        return _search.Decision(labels, value)

    def _product_of_others(
        self, marginals: Tensor, runner_up: Tensor, width: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return G's factor from outside the shortlist, Σ p there, and a bound on its error."""
        least = powers(runner_up, _SERIES_TERMS)
        sums = ops.maximum(power_sums(marginals, runner_up, _SERIES_TERMS) - width * least, least)
        error = sums[-1] * runner_up / ((_SERIES_TERMS + 1) * ops.relu(1 - runner_up))
        return self.nodes.product_by_series(sums), sums[0], error


class _CuttingSolver(_SortingSolver):
    """Searches for a cut in the rows that a narrow shortlist does not settle."""

    def widths(self, num_labels: int) -> list[int]:
        return [*(width for width in super().widths(num_labels) if width < SHORTLIST), num_labels]

    def cost(self, width: int) -> int:
        return super().cost(min(width, SHORTLIST))

    def solve(self, marginals: Tensor, rows: Tensor, width: int) -> _search.Attempt:
        if width < marginals.shape[1]:
            return super().solve(marginals, rows, width)
        zeros = ops.zeros_like(marginals[:, 0])
        # Where it is not allowed, the empty set scores 0, and wins only if all others round to 0.
        zero_division = 0.0 if self.sizes[0] else self.zero_division
        runs = Runs.of(marginals, SHORTLIST + 1)
        found = best_cuts(runs, ops.equal(zeros, 0), self.nodes, self.beta, zero_division)
        cut = ops.minimum(found.cut, ops.max(marginals, axis=1)) if self.sizes[0] else found.cut
        labels = ops.cast(marginals >= cut[:, None], "float32")
        return _search.Attempt(labels, found.expected_f, zeros > 0, zeros, zeros)
