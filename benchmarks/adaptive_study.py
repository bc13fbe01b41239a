"""Compare the β-adaptive loss with its rivals, and print the table of docs/results.md.

python benchmarks/adaptive_study.py [PROBLEM ...] [--seeds N]

With no problem named, it runs all whose files it finds, through FMEASURE_DATA and FASHION_MNIST.
`cifar10` and `imdb` are the paper's data, which tensorflow-datasets downloads.
"""

import argparse
import math
import sys
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from scipy import stats
from sklearn.metrics import precision_recall_curve

import fmeasure_keras as fk

from _binary_sets import DOWNLOADS, Part, Problem, local_problems
from _tables import print_table

UNITS = 32
LEARNING_RATE = 3e-3
ROUNDS, STEPS_A_ROUND = 30, 50

# Each method's losses, among which validation rows choose.
GRIDS = {
    "BCE": [keras.losses.BinaryCrossentropy()],
    "Class weights": [keras.losses.BinaryCrossentropy()],
    "Focal": [keras.losses.BinaryFocalCrossentropy(gamma=gamma) for gamma in (1, 2)],
    "Uniform": [fk.losses.AdaptiveBetaBCE(fk.ops.UniformPrior(limit)) for limit in (8, 16)],
    "Gaussian": [
        fk.losses.AdaptiveBetaBCE(fk.ops.GaussianPrior(rate, variance))
        for rate in (0.5, 2)
        for variance in (0.5, 2)
    ],
}
OWNERS = np.array([method for method, losses in GRIDS.items() for _ in losses])
METHODS = ["BCE", "Tuned threshold", *list(GRIDS)[1:]]


class Towers:
    """One network for each loss, side by side in one model, so that all see the same batches.

    They share no weight, and Adam treats each weight alone, so each trains as it would by itself.
    """

    def __init__(self, num_features: int) -> None:
        inputs = keras.Input((num_features,))
        self._towers = [self._tower(num_features) for _ in OWNERS]
        self._model = keras.Model(inputs, [tower(inputs) for tower in self._towers])
        losses = [loss for grid in GRIDS.values() for loss in grid]
        optimizer = keras.optimizers.Adam(LEARNING_RATE)
        self._model.compile(optimizer, losses, steps_per_execution=STEPS_A_ROUND, jit_compile=True)
        optimizer.build(self._model.trainable_variables)
        self._fresh_optimizer = [variable.numpy() for variable in optimizer.variables]

    def train(self, train: Part, held_out: Sequence[Part], seed: int) -> list[np.ndarray]:
        """Return each held-out part's probabilities after each round, `(rounds, towers, n)`."""
        keras.utils.set_random_seed(seed)
        start = self._tower(train.x.shape[1]).get_weights()
        for tower in self._towers:
            tower.set_weights(start)
        self._model.optimizer.set_weights(self._fresh_optimizer)

        # Small sets would be gone through hundreds of times in the larger batches.
        batch_size = 256 if len(train.y) > 5000 else 64
        needed, rng = ROUNDS * STEPS_A_ROUND * batch_size, np.random.default_rng(seed)
        epochs = [rng.permutation(len(train.y)) for _ in range(math.ceil(needed / len(train.y)))]
        balanced = 0.5 / np.where(train.y, train.y.mean(), 1 - train.y.mean())
        rounds = []
        for rows in np.split(np.concatenate(epochs)[:needed], ROUNDS):
            weights = [balanced[rows] ** (owner == "Class weights") for owner in OWNERS]
            targets = [train.y[rows, None].astype("float32")] * len(OWNERS)
            self._model.fit(
                train.x[rows], targets, batch_size, sample_weight=weights, shuffle=False, verbose=0
            )
            rounds.append([np.hstack(self._model.predict_on_batch(x)).T for x, _ in held_out])
        return [np.stack(part) for part in zip(*rounds, strict=True)]

    @staticmethod
    def _tower(num_features: int) -> Any:
        layers = [keras.layers.Dense(UNITS, "relu"), keras.layers.Dense(1, "sigmoid")]
        return keras.Sequential([keras.Input((num_features,)), *layers])


def f1(y: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return 2 * (labels & (y > 0)).sum(axis=-1) / (labels.sum(axis=-1) + y.sum())


def best_threshold(y: np.ndarray, probabilities: np.ndarray) -> tuple[float, float]:
    """Return the highest F1 of any threshold, and a threshold midway in the range that gives it."""
    precision, recall, cuts = precision_recall_curve(y, probabilities)
    scores = (2 * precision * recall / np.maximum(precision + recall, 1e-12))[:-1]
    best = scores.argmax()
    return scores[best], (cuts[best] + (cuts[best - 1] if best else 0)) / 2


def last_best(scores: np.ndarray) -> int:
    """Return the flat index of the best score. Among equals, the longest trained wins."""
    return scores.size - 1 - int(scores.ravel()[::-1].argmax())


def run(problem: Problem, seeds: int) -> tuple[dict[str, np.ndarray], float]:
    """Return each method's test F1 in percent for each seed, and the share of positives."""
    results: dict[str, list[float]] = {method: [] for method in METHODS}
    towers = None
    for seed in range(seeds):
        train, validation, test = problem(seed)
        towers = towers or Towers(train.x.shape[1])
        on_validation, on_test = towers.train(train, (validation, test), seed)
        for method in GRIDS:
            own = np.equal(OWNERS, method)
            chosen = last_best(f1(validation.y, on_validation[:, own] > 0.5))
            results[method].append(f1(test.y, on_test[:, own] > 0.5).ravel()[chosen].item())
        scores, cuts = np.array([best_threshold(validation.y, p) for p in on_validation[:, 0]]).T
        chosen = last_best(scores)
        results["Tuned threshold"].append(f1(test.y, on_test[chosen, 0] > cuts[chosen]).item())
    return {method: 100 * np.array(scores) for method, scores in results.items()}, test.y.mean()


def paired(differences: np.ndarray) -> str:
    """Format a mean and its 95% t interval, in bold if that excludes 0."""
    mean = differences.mean()
    half_width = stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences)
    text = f"{mean:+.1f} ± {half_width:.1f}"
    return f"**{text}**" if abs(mean) > half_width else text


def main() -> None:
    problems = local_problems()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", help=", ".join(problems | DOWNLOADS))
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    if unknown := set(arguments.problems) - set(problems | DOWNLOADS):
        parser.error(f"unknown, or their files were not found: {', '.join(sorted(unknown))}")
    if arguments.seeds < 2:
        parser.error("an interval needs at least 2 seeds")

    rows, means = [], []
    for name in arguments.problems or problems:
        scores, share = run((problems | DOWNLOADS)[name], arguments.seeds)
        gains = [paired(scores[method] - scores["BCE"]) for method in METHODS[1:]]
        rows.append([name, f"{share:.1%}", f"{scores['BCE'].mean():.1f}", *gains])
        means.append([scores[method].mean() for method in METHODS])
        print(*rows[-1], sep=" | ", file=sys.stderr)
    if len(means) > 1:
        baseline, *others = np.transpose(means)
        gains = [paired(other - baseline) for other in others]
        rows.append(["Mean over problems", "", f"{baseline.mean():.1f}", *gains])
    print_table(["Problem", "Positive rows", *METHODS], rows)


if __name__ == "__main__":
    main()
