"""The rules that compete at one class a row."""

from dataclasses import replace

import numpy as np

from fmeasure_keras._utils.matrices import running_sums
from fmeasure_keras.held_out._far_logits import marginal_at_half
from fmeasure_keras.held_out._rows import HeldOut, Truth
from fmeasure_keras.ops._class_choice import gain_lines
from fmeasure_keras.ops._counts import Counts, fbeta_ratio, size_weights
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.rules._class_calibration import calibrate_classes, calibrate_classes_in_context
from fmeasure_keras.rules._fitted import ClassLines
from fmeasure_keras.rules._rule import Rule, calibrated

# Of the classes' sizes, as a share of their mean.
_BALANCED_SPREAD = 0.3

_MOST_ROWS_MISSED_BY_CHANCE = 5

_MOST_STEPS = 30
# Whole steps toward the fixed point would swing about it.
_STEP = 0.4
_STEPS_WITHOUT_A_GAIN = 4
_NEGLIGIBLE_GAIN = 1e-5
# A row that is worth no class which counts in F gets the likeliest of the others, by this scale.
_SCALE_IF_IGNORED = 1e-9

_MOST_SWEEPS = 4
# A class is tried with up to this many times its true rows, and a few more.
_REACH = 8
_FEWEST_TRIED = 32
# Its exponential is a scale, which float32 must hold.
_LARGEST_BIAS = 30.0
_TINY = float(np.finfo("float32").tiny)

# Each class's scale and offset.
_Lines = tuple[np.ndarray, np.ndarray]


def _argmax(held_out: HeldOut, objective: Objective) -> ClassLines:
    if held_out.form.logit_offset:
        # One sigmoid's logits were shifted, and these scales part its two classes at a logit of 0.
        half = marginal_at_half(held_out.form)
        return ClassLines([half, 1 - half])
    return ClassLines()


def suits_argmax(truth: Truth, objective: Objective) -> bool:
    """Whether argmax is the best rule for true probabilities, as it is if no class is rare."""
    sizes = truth.row_weights @ truth.labels
    beyond_chance = sizes.var() - sizes.mean()
    is_balanced = beyond_chance < (_BALANCED_SPREAD * sizes.mean()) ** 2
    return (objective.pools_labels or is_balanced) and not objective.ignore_classes


def expected_lines(held_out: HeldOut, objective: Objective) -> ClassLines:
    if objective.pools_labels and not objective.ignore_classes:
        return ClassLines()
    rows = held_out.labels.sum(axis=0)
    is_seen = (rows > 0) | objective.pools_labels
    lines, fbeta = _best_lines(held_out, objective, is_sought=is_seen)
    # A class that is predicted and then never true adds a 0 to the mean, which may cost more than
    # its F earns. This is the chance of that in as many rows again, under Jeffreys' prior.
    chance_of_none = 0.5 ** (rows + 0.5)
    is_sought = is_seen & (fbeta >= chance_of_none * fbeta.mean())
    if not np.array_equal(is_sought, is_seen):
        lines, _ = _best_lines(held_out, objective, is_sought)
    scales, offsets = np.divide(lines, lines[0].max())
    scales[[*objective.ignore_classes]] = _SCALE_IF_IGNORED
    return ClassLines(scales, offsets)


def _best_lines(
    held_out: HeldOut, objective: Objective, is_sought: np.ndarray
) -> tuple[_Lines, np.ndarray]:
    """Look for lines that are the `gain_lines` of the classes that they give, and return each F.

    A class that is not sought is cut at 0.5.
    """
    true_size = held_out.row_weights @ held_out.marginals
    least_f = np.where(is_sought, 0, 0.5 / size_weights(objective.beta)[1])
    lines = (np.ones_like(true_size), np.zeros_like(true_size))
    counts = found = _expected_counts(held_out, true_size, lines, objective)
    weights = objective.class_weights(true_size)
    # Where no class that counts is sought, any lines will do.
    shares = weights * is_sought if np.any(weights * is_sought) else weights

    tried = [(lines, objective.measure(found))]
    for _ in range(_MOST_STEPS):
        pairs = zip(counts, found, strict=True)
        counts = Counts(*(old + _STEP * (new - old) for old, new in pairs))
        fbeta = np.maximum(objective.fbeta(counts), least_f)
        scales, offsets = gain_lines(fbeta, counts.true_size, counts.predicted_size, objective.beta)
        # IoU is F / (2 - F), so a gain in F is worth more to a class whose F is high.
        worth = weights / np.square(2 - fbeta) if objective.as_iou else weights
        lines = (worth * scales, worth * offsets)
        found = _expected_counts(held_out, true_size, lines, objective)
        tried.append((lines, objective.measure(found)))

        scores = np.array([np.average(x, weights=shares) for _, x in tried])
        best = int(np.argmax(scores > scores.max() - _NEGLIGIBLE_GAIN))
        if len(tried) - best > _STEPS_WITHOUT_A_GAIN:
            break
    return tried[best]


def _expected_counts(
    held_out: HeldOut, true_size: np.ndarray, lines: _Lines, objective: Objective
) -> Counts:
    """Return the counts behind each class's F. For micro F, they all have the same."""
    q = held_out.marginals
    classes = ClassLines(*lines).classes(q)
    hits = held_out.row_weights * q[np.arange(len(q)), classes]
    hits, sizes = (np.bincount(classes, x, q.shape[1]) for x in (hits, held_out.row_weights))
    counts = Counts(hits, true_size, sizes)
    if not objective.pools_labels:
        return counts
    is_counted = objective.counted_classes(q.shape[1])
    return Counts(*(np.full_like(count, count @ is_counted) for count in counts))


def _tuned_biases(held_out: HeldOut, objective: Objective) -> ClassLines:
    """Set each class's bias in turn where the true labels give the highest F."""
    search = _BiasSearch(held_out, objective)
    # The labels would push a class that no row has out of every row, so it is not tuned.
    seen = np.flatnonzero(held_out.labels.any(axis=0)).tolist()
    for _ in range(_MOST_SWEEPS):
        if not sum(map(search.improve, seen)):
            break
    return ClassLines(np.exp(_with_unseen_in_place(search.biases, seen, held_out.marginals)))


def _with_unseen_in_place(biases: np.ndarray, seen: list[int], p: np.ndarray) -> np.ndarray:
    """Give each class that no row has the mean bias of the classes that it competes with."""
    if len(seen) == len(biases):
        return biases
    of_rivals = biases[seen][p.take(seen, axis=1).argmax(axis=1)]
    means = of_rivals @ p / np.maximum(p.sum(axis=0), _TINY)
    return np.where(np.isin(range(len(biases)), seen), biases, means)


def shows_every_class(held_out: HeldOut, objective: Objective) -> bool:
    """Context that is learned without a common class's rows says anything at all about those."""
    expected_rows = held_out.marginals.sum(axis=0, where=~held_out.labels.any(axis=0))
    return bool(expected_rows.max() < _MOST_ROWS_MISSED_BY_CHANCE)


class _BiasSearch:
    """Biases that are added to log p, and the class that they give each row."""

    def __init__(self, held_out: HeldOut, objective: Objective) -> None:
        self.biases = np.zeros(held_out.num_labels, "float32")
        self._objective = objective
        self._marginals = held_out.marginals
        # A step reads one class's values, so those lie together.
        self._logs = _logs_of(held_out.marginals.T)
        self._truth = held_out.labels.argmax(axis=1)
        self._weights = held_out.row_weights
        self._true_rows = np.bincount(self._truth, minlength=held_out.num_labels)
        true_size = self._sum(self._truth, self._weights)
        # A class that no row has adds nothing, and a size of 1 keeps its F from being 0/0.
        self._class_weights = objective.class_weights(true_size) * (true_size > 0)
        self._true_size = np.where(true_size > 0, true_size, 1)
        self._classes = held_out.marginals.argmax(axis=1)
        self._scores = self._logs.max(axis=0)
        self._is_counted = objective.counted_classes(held_out.num_labels)
        self._pooled_size = true_size @ self._is_counted
        self._totals = self._totals_of(np.s_[:], self._classes)

    def improve(self, own: int) -> bool:
        """Move one class's bias to its best value, and return whether that is a change."""
        held = np.flatnonzero(self._classes == own)
        others, scores = self._classes.copy(), self._scores.copy()
        rest = _logs_of(self._marginals[held]) + self.biases
        rest[:, own] = -np.inf
        others[held], scores[held] = rest.argmax(axis=1), rest.max(axis=1)
        totals = self._totals + self._totals_of(held, others[held])
        totals[:, own] = 0

        # The class takes a row once its bias passes that row's gap.
        gaps = scores - self._logs[own]
        reach = _REACH * self._true_rows[own] + len(held) + _FEWEST_TRIED
        reach = min(reach, len(gaps) - 1)
        nearest = np.flatnonzero(gaps <= np.partition(gaps, reach)[reach])
        nearest = nearest[gaps[nearest].argsort(kind="stable")[: reach + 1]]
        gains = self._gains(own, nearest, others[nearest], totals)
        if gains[:-1].max() <= gains[len(held)] + _NEGLIGIBLE_GAIN**2:
            return False
        ends = gaps[nearest].clip(-_LARGEST_BIAS, _LARGEST_BIAS)
        ends = np.append(max(ends[0] - 1, -_LARGEST_BIAS), ends)
        is_reachable = ends[:-1] < ends[1:]
        count = np.where(is_reachable, gains[:-1], -np.inf).argmax()
        if not is_reachable[count] or gains[count] <= gains[len(held)] + _NEGLIGIBLE_GAIN**2:
            return False

        self.biases[own] = (ends[count] + ends[count + 1]) / 2
        taken = nearest[:count]
        others[taken], scores[taken] = own, self._logs[own, taken] + self.biases[own]
        self._classes, self._scores = others, scores
        self._totals = self._totals_of(np.s_[:], others)
        return True

    def _gains(
        self, own: int, rows: np.ndarray, losers: np.ndarray, totals: np.ndarray
    ) -> np.ndarray:
        """Return the sum of `_values`, but for a constant, as the class takes 0, 1, ... rows."""
        weights, truth = self._weights[rows], self._truth[rows]
        lost = np.array([weights * (truth == losers), weights])
        after = totals[:, losers] - running_sums(lost, losers)
        losses = self._values(losers, *(after + lost)) - self._values(losers, *after)
        owns = self._values(own, (weights * (truth == own)).cumsum(), weights.cumsum())
        return np.concatenate([[0], owns - losses.cumsum()])

    def _values(self, classes: np.ndarray | int, hits: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return what these classes add to the objective."""
        if self._objective.pools_labels:
            return self._is_counted[classes] * (hits - self._price_of_a_row() * sizes)
        fbeta = fbeta_ratio(hits, self._true_size[classes], sizes, self._objective.beta)
        return self._class_weights[classes] * fbeta

    def _price_of_a_row(self) -> float:
        """Micro F rises with any change that raises the hits less this for each predicted row."""
        if not (self._objective.ignore_classes and self._pooled_size):
            return 0.0
        hits, size = self._totals @ self._is_counted
        beta = self._objective.beta
        return size_weights(beta)[1] * fbeta_ratio(hits, self._pooled_size, size, beta)

    def _totals_of(self, rows: np.ndarray | slice, classes: np.ndarray) -> np.ndarray:
        """Return each class's hits and predicted size, if these rows get these classes."""
        weights = self._weights[rows]
        hits = weights * (classes == self._truth[rows])
        return np.array([self._sum(classes, hits), self._sum(classes, weights)])

    def _sum(self, classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(classes, weights, len(self.biases))


def _logs_of(probabilities: np.ndarray) -> np.ndarray:
    logs = np.maximum(probabilities, _TINY, order="C")
    return np.log(logs, out=logs)


ARGMAX = Rule("argmax", "Takes the likeliest class, as most code does", _argmax, can_overfit=False)
_EXPECTED = Rule("expected F", "Takes the class that adds most to the expected F", expected_lines)

# Simpler rules come first, and win ties. The keys are in users' reports, so they never change.
CLASS_RULES = {
    "argmax": ARGMAX,
    "bias": Rule(
        "tuned biases",
        "Takes the likeliest class, after tuning a bonus or penalty for each",
        _tuned_biases,
    ),
    "expected_cal": calibrated("calibrated expected F", _EXPECTED, calibrate_classes),
    "expected_context": calibrated(
        "expected F in context",
        replace(_EXPECTED, suits=shows_every_class),
        calibrate_classes_in_context,
        "corrected by how often each was true, and by which classes the model confuses",
    ),
}
