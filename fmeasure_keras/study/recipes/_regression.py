"""Penalised logistic regressions, one for each label, solved side by side, or one for classes.

All labels share each pass over the features, which is several times faster than a solver for one.
The method is proximal gradient descent with Barzilai-Borwein steps (SpaRSA, by Wright, Nowak and
Figueiredo, 2009), in the metric of the Hessian's diagonal. Each label has its own step.
"""

from typing import NamedTuple

import numpy as np

from fmeasure_keras._utils.matrices import Matrix

# Added to a label's positives and to its negatives, so that its log-odds are finite.
_PSEUDO_COUNT = 0.1
# Too weak to matter, but for a label that never varies.
_INTERCEPT_RIDGE = 0.01
_FIRST_STEP = 0.1
_STEP_RANGE = (1e-4, 1e3)
_AFTER_A_REFUSAL = 0.25
# A step may raise the loss, but not above that of all these last steps.
_MEMORY = 10
_MOST_STEPS = 300
_TINY = 1e-20
# Labels are solved in blocks, whose arrays have about this many entries.
_BLOCK_ENTRIES = 2**22


class Coefficients(NamedTuple):
    """The logits are `x @ kernel + bias`."""

    kernel: np.ndarray
    bias: np.ndarray

    def probabilities(self, x: Matrix, is_multiclass: bool) -> np.ndarray:
        from scipy.special import expit, softmax

        logits = x @ self.kernel + self.bias
        return softmax(logits, axis=1) if is_multiclass else expit(logits)


def fit_logistic(
    x: Matrix,
    y: np.ndarray,
    *,
    l1: float = 0,
    l2: float = 0,
    tolerance: float = 5e-4,
    is_multiclass: bool = False,
) -> Coefficients:
    """Minimise the summed cross-entropy, plus l1 |w| + l2 w² / 2 for each weight w."""
    if is_multiclass:
        return _SoftmaxProblem(x, y, l1, l2).solve(tolerance)
    blocks = [_Problem(x, labels, l1, l2).solve(tolerance) for labels in label_blocks(x, y)]
    return Coefficients(*map(np.hstack, zip(*blocks, strict=True)))


def label_blocks(x: Matrix, y: np.ndarray) -> list[np.ndarray]:
    """Split the labels, to bound the size of rows × labels and of features × labels."""
    width = max(_BLOCK_ENTRIES // max(x.shape), 1)
    return [y[:, start : start + width] for start in range(0, y.shape[1], width)]


class _Problem:
    """The weights are `(d + 1, m)`. The last row holds the logits at the features' mean."""

    def __init__(self, x: Matrix, y: np.ndarray, l1: float, l2: float) -> None:
        count, width = x.shape
        self._x = x
        self._y = y.astype("float32")
        self._mean = x.mean(axis=0).astype("float32")
        self._lasso = np.append(np.full(width, l1), 0).astype("float32")[:, None]
        self._ridge = np.append(np.full(width, l2), _INTERCEPT_RIDGE).astype("float32")[:, None]

        self._rates = (y.sum(axis=0) + _PSEUDO_COUNT) / (count + 2 * _PSEUDO_COUNT)
        spreads = np.maximum((x * x).sum(axis=0) - count * self._mean**2, 0)
        curvatures = np.outer(np.append(spreads, count), self._rates * (1 - self._rates))
        self._metric = curvatures.astype("float32") + self._ridge + self._lasso

    def solve(self, tolerance: float) -> Coefficients:
        weights = np.zeros_like(self._metric)
        weights[-1] = np.log(self._rates / (1 - self._rates))
        loss, gradient = self._loss_and_gradient(weights)
        losses = [loss]
        steps = np.full(len(loss), _FIRST_STEP, "float32")
        for count in range(_MOST_STEPS):
            trial = self._descend(weights, gradient, steps)
            new_loss, new_gradient = self._loss_and_gradient(trial)
            is_taken = new_loss <= np.max(losses[-_MEMORY:], axis=0)
            next_steps = self._secant_steps(trial - weights, new_gradient - gradient, count % 2 > 0)

            steps = np.where(is_taken, next_steps, steps * _AFTER_A_REFUSAL)
            weights = np.where(is_taken, trial, weights)
            gradient = np.where(is_taken, new_gradient, gradient)
            loss = np.where(is_taken, new_loss, loss)
            losses.append(loss)
            if count > _MEMORY and np.abs(losses[-_MEMORY] - loss).sum() < tolerance * loss.sum():
                break
        return self._coefficients(weights)

    def _coefficients(self, weights: np.ndarray) -> Coefficients:
        return Coefficients(weights[:-1], weights[-1] - self._mean @ weights[:-1])

    def _loss_and_gradient(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each label's whole loss, and the gradient of all but the L1 penalty."""
        kernel, bias = self._coefficients(weights)
        p, entropies = self._entropies(self._x @ kernel + bias)
        pull = self._ridge * weights
        penalties = weights * pull / 2 + self._lasso * np.abs(weights)
        loss = self._sum(entropies, "float64") + self._sum(penalties, "float64")

        errors = p - self._y
        totals = errors.sum(axis=0)
        slopes = self._x.T @ errors - np.outer(self._mean, totals)
        return loss, np.vstack([slopes, totals]) + pull

    def _entropies(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities, and each entry's share of the cross-entropy."""
        from scipy.special import expit

        p = expit(logits)
        return p, np.maximum(logits, 0) - logits * self._y - np.log(np.maximum(p, 1 - p))

    def _sum(self, x: np.ndarray, dtype: str = "float32") -> np.ndarray:
        """Add up what belongs to each regression."""
        return x.sum(axis=0, dtype=dtype)

    def _descend(self, weights: np.ndarray, gradient: np.ndarray, steps: np.ndarray) -> np.ndarray:
        rates = steps / self._metric
        moved = weights - rates * gradient
        reach = rates * self._lasso
        return moved - np.clip(moved, -reach, reach)

    def _secant_steps(self, move: np.ndarray, change: np.ndarray, is_long: bool) -> np.ndarray:
        """Return the long or the short step that a move and its change of gradient suggest."""
        curvature = self._sum(move * change)
        if is_long:
            steps = self._sum(move * move * self._metric) / np.maximum(curvature, _TINY)
        else:
            steps = curvature / np.maximum(self._sum(change * change / self._metric), _TINY)
        return np.clip(steps, *_STEP_RANGE)


class _SoftmaxProblem(_Problem):
    """The classes make one regression, with one loss and one step."""

    def _entropies(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from scipy.special import log_softmax

        logs = log_softmax(logits, axis=1)
        return np.exp(logs), -logs * self._y

    def _sum(self, x: np.ndarray, dtype: str = "float32") -> np.ndarray:
        return x.sum(dtype=dtype, keepdims=True)[0]
