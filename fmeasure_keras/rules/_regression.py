"""What the package's logistic regressions share: their entries, losses, priors and solvers."""

from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np

from fmeasure_keras._utils.matrices import row_blocks

# Within these, exp neither overflows float32 nor leads to denormal numbers, which are slow.
LOGIT_RANGE = (-40, 80)
_MOST_EVALUATIONS = 60
# A step that would raise the log-likelihood by less than this changes no probability much.
_NEGLIGIBLE_GAIN = 1e-3
# The share of a loss that float32 rounding may hide.
_ROUNDING = 1e-6

_RANK = 64
_FEWEST_ROWS_FOR_AXES = 2000
_MOST_ENTRIES_FOR_AXES = 2**21
_PENALTIES = np.geomspace(0.3, 100, 12)
# Products of matrices want more rows at a time than other work does.
_ENTRIES_A_PRODUCT = 2**19


class Entries(NamedTuple):
    """Those that a regression reads, row by row, weighted to stand for any that it does not."""

    rows: np.ndarray
    columns: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    num_labels: int

    def of(self, x: np.ndarray) -> np.ndarray:
        return x[self.rows, self.columns]

    def sum_by_label(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.columns, values, self.num_labels)


class CrossEntropy(NamedTuple):
    """The weighted sum over some entries, and its derivatives in each logit."""

    loss: float
    residuals: np.ndarray
    curvatures: np.ndarray


def cross_entropy(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> CrossEntropy:
    # Much of a selection's time is spent here, so arrays are reused.
    signs = np.subtract(1, 2 * labels.view("int8"), dtype=logits.dtype)
    odds = logits * signs
    np.exp(np.clip(odds, *LOGIT_RANGE, out=odds), out=odds)
    divisors = odds + 1
    # The probability of the wrong answer, and then that times the weight.
    errors = np.divide(odds, divisors, out=odds)
    errors *= weights
    curvatures = errors / divisors
    losses = np.multiply(np.log(divisors, out=divisors), weights, out=divisors)
    return CrossEntropy(float(losses.sum()), np.multiply(errors, signs, out=signs), curvatures)


class NewtonStep(NamedTuple):
    """A convex loss at some coefficients, its gradient, and that times the inverse Hessian."""

    loss: float
    gradient: np.ndarray
    step: np.ndarray


def minimise(evaluate: Callable[[np.ndarray], NewtonStep], start: np.ndarray) -> np.ndarray:
    """Run Newton's method, and shorten any step that raises the loss."""
    best = start
    current = evaluate(best)
    length = 1.0
    for _ in range(_MOST_EVALUATIONS):
        if length * np.vdot(current.gradient, current.step) / 2 < _NEGLIGIBLE_GAIN:
            return best - length * current.step
        candidate = best - length * current.step
        found = evaluate(candidate)
        if found.loss <= current.loss * (1 + _ROUNDING):
            best, current = candidate, found
            length = 1.0
        else:
            length /= 4
    return best


class Prior(NamedTuple):
    """Normal priors of the coefficients that all labels share, and of each label's departure."""

    start: tuple[float, ...]
    shared_spreads: tuple[float, ...]
    own_spreads: tuple[float, ...]
    mean: tuple[float, ...] | float = 0.0

    @property
    def precisions(self) -> tuple[np.ndarray, np.ndarray]:
        shared, own = (np.diag(np.power(x, -2.0)) for x in (self.shared_spreads, self.own_spreads))
        return shared, own


def fit_each_label(entries: Entries, features: np.ndarray, prior: Prior) -> np.ndarray:
    """Regress on `(terms, entries)`, and return each label's coefficients, `(terms, m)`."""
    # The first row is shared, and each other is a label's own.
    start = np.vstack([prior.start, np.zeros((entries.num_labels, len(features)))])
    coefficients = minimise(partial(_newton_step, entries, features, prior), start)
    return (coefficients[0] + coefficients[1:]).T


def _newton_step(
    entries: Entries, features: np.ndarray, prior: Prior, coefficients: np.ndarray
) -> NewtonStep:
    """Labels meet only in the shared coefficients, so eliminating their own leaves a few."""
    shared, own = coefficients[0], coefficients[1:]
    loss, gradients, hessians = _likelihood(entries, features, shared + own)
    shared_precision, own_precision = prior.precisions
    departure = shared - prior.mean
    shared_pull = departure @ shared_precision
    own_pull = own @ own_precision
    loss += (np.vdot(departure, shared_pull) + np.vdot(own, own_pull)) / 2
    shared_gradient = gradients.sum(axis=0) + shared_pull
    own_gradients = gradients + own_pull

    inverses = np.linalg.inv(hessians + own_precision)
    couplings = hessians @ inverses
    complement = couplings.sum(axis=0) @ own_precision + shared_precision
    remainder = shared_gradient - np.einsum("mij,mj->i", couplings, own_gradients)
    shared_step = np.linalg.solve(complement, remainder)
    own_steps = np.einsum("mij,mj->mi", inverses, own_gradients - hessians @ shared_step)
    gradient = np.vstack([shared_gradient, own_gradients])
    return NewtonStep(loss, gradient, np.vstack([shared_step, own_steps]))


def _likelihood(
    entries: Entries, features: np.ndarray, coefficients: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the cross-entropy, and its gradient and Hessian in each label's coefficients."""
    of_entries = coefficients.T.astype("float32").take(entries.columns, axis=1)
    entropy = cross_entropy(np.sum(features * of_entries, axis=0), entries.labels, entries.weights)
    gradients = np.stack([entries.sum_by_label(x * entropy.residuals) for x in features], axis=1)
    hessians = np.empty((entries.num_labels, len(features), len(features)))
    for i, j in combinations_with_replacement(range(len(features)), 2):
        products = features[i] * features[j] * entropy.curvatures
        hessians[:, i, j] = hessians[:, j, i] = entries.sum_by_label(products)
    return entropy.loss, gradients, hessians


class Context(NamedTuple):
    """Each row's √p, summed up in a few numbers. A fixed rank keeps time linear in the labels."""

    centre: np.ndarray  # (m,)
    directions: np.ndarray  # (m, k)
    summaries: np.ndarray  # (n, k + 1), whose last column is 1

    @classmethod
    def of(cls, marginals: np.ndarray) -> Self:
        roots = np.sqrt(marginals)
        centre = roots.mean(axis=0, dtype="float64").astype("float32")
        roots -= centre
        directions = _main_directions(roots)
        return cls(
            centre, directions, np.pad(roots @ directions, ((0, 0), (0, 1)), constant_values=1)
        )


def _main_directions(centred: np.ndarray) -> np.ndarray:
    """Return the principal axes, `(m, k)`. A ridge penalty would leave little of the others."""
    from sklearn.utils.extmath import randomized_svd

    step = min(len(centred) // _FEWEST_ROWS_FOR_AXES, centred.size // _MOST_ENTRIES_FOR_AXES)
    sample = np.ascontiguousarray(centred[:: max(step, 1)])
    rank = min(_RANK, *sample.shape)
    return randomized_svd(sample, rank, n_iter=2, flip_sign=False, random_state=0)[2].T


class Links:
    """The linear map from rows' summaries, which end in 1, to some entries' logits, and back."""

    def __init__(self, entries: Entries, summaries: np.ndarray) -> None:
        self.shape = (summaries.shape[1], entries.num_labels)
        self._entries = entries
        self._summaries = summaries
        self._starts = np.searchsorted(entries.rows, np.arange(len(summaries) + 1))
        self._blocks = []
        logits = np.broadcast_to(0, (len(summaries), entries.num_labels))
        for rows in row_blocks(logits, _ENTRIES_A_PRODUCT):
            first, last = np.searchsorted(entries.rows, [rows.start, rows.stop])
            places = (entries.rows[first:last] - rows.start) * entries.num_labels
            self._blocks.append((summaries[rows], places + entries.columns[first:last]))

    def logits(self, links: np.ndarray) -> np.ndarray:
        links = links.astype(self._summaries.dtype)
        if len(links) == 1 or not links.any():
            # Intercepts alone need no product, and neither does the start of a descent.
            return links[-1].take(self._entries.columns)
        return np.concatenate([(rows @ links).take(places) for rows, places in self._blocks])

    def gradient(self, entropy: CrossEntropy) -> np.ndarray:
        return self._sum_over_rows(entropy.residuals, self._summaries)

    def curvature(self, entropy: CrossEntropy) -> np.ndarray:
        """Return the Hessian's diagonal."""
        return self._sum_over_rows(entropy.curvatures, np.square(self._summaries))

    def _sum_over_rows(self, of_entries: np.ndarray, of_rows: np.ndarray) -> np.ndarray:
        """Return `(k + 1, m)`: for each label, the sum of its entries' values times their rows'."""
        from scipy import sparse

        shape = (self._entries.num_labels, len(of_rows))
        matrix = sparse.csc_array((of_entries, self._entries.columns, self._starts), shape)
        return (matrix @ of_rows).T.astype("float64")


def descend(
    evaluate: Callable[[np.ndarray], tuple[float, np.ndarray]],
    curvature: np.ndarray,
    penalty: np.ndarray | float,
    options: dict[str, float],
) -> np.ndarray:
    """Minimise a loss, given with its gradient, plus a ridge penalty: by L-BFGS, from zeros."""
    from scipy.optimize import minimize

    # In these units the Hessian is near the identity, so a few steps are enough.
    units = 1 / np.sqrt(curvature + penalty)

    def penalised(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        x = scaled.reshape(units.shape) * units
        loss, gradient = evaluate(x)
        return loss + np.sum(penalty * x * x) / 2, ((gradient + penalty * x) * units).ravel()

    found = minimize(penalised, np.zeros(units.size), jac=True, method="L-BFGS-B", options=options)
    return found.x.reshape(units.shape) * units


def likeliest_penalty(gradient: np.ndarray, curvature: np.ndarray) -> float:
    return float(max(_PENALTIES, key=lambda penalty: _log_evidence(gradient, curvature, penalty)))


def weighed_penalty(gradient: np.ndarray, curvature: np.ndarray, penalties: np.ndarray) -> float:
    """Return the geometric mean of some penalties, each weighted by its marginal likelihood."""
    evidence = np.array([_log_evidence(gradient, curvature, x) for x in penalties])
    return float(np.exp(np.average(np.log(penalties), weights=np.exp(evidence - evidence.max()))))


def _log_evidence(gradient: np.ndarray, curvature: np.ndarray, penalty: float) -> float:
    """Return the log marginal likelihood, with the loss taken as a parabola in each coefficient."""
    return np.sum(np.square(gradient) / (curvature + penalty) - np.log1p(curvature / penalty)) / 2
