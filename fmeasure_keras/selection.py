"""Choosing the best decision rule for a model that is already trained."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from keras import ops

from fmeasure_keras import layers, thresholds
from fmeasure_keras._arguments import check_beta, check_integer
from fmeasure_keras._backend import Tensor
from fmeasure_keras.ops import _values, fbeta_score
from fmeasure_keras.ops._fbeta import objective, title_of
from fmeasure_keras.thresholds import _evidence
from fmeasure_keras.thresholds._held_out import checked, deal_folds

__all__ = ["select_decoder"]

_BASELINE = "half"


class _Rule(NamedTuple):
    description: str
    # A decoder, or a function of `(y_true, y_prob)` that fits one.
    source: layers.Decoder | Callable[[np.ndarray, np.ndarray], layers.Decoder]


@dataclass(frozen=True)
class RuleScore:
    """A rule's cross-validated F, its gain over 0.5, and that gain's 95% interval."""

    description: str
    fbeta: float
    gain: float
    gain_interval: tuple[float, float]


@dataclass(frozen=True)
class Report:
    """What `select_decoder` found. Print it for a table and a verdict."""

    selected: str
    rules: dict[str, RuleScore]
    beta: float
    average: str
    rows: int

    @property
    def has_gain(self) -> bool:
        """Whether the selected rule's interval lies above 0."""
        return self.rules[self.selected].gain_interval[0] > 0

    def __str__(self) -> str:
        lines = [
            f"{title_of(self.average, self.beta)} (%), cross-validated on {self.rows:,} rows",
            f"  {'rule':<24}{'F':>7}{'gain':>8}   95% interval",
        ]
        for name, rule in self.rules.items():
            low, high = (f"{100 * end:+.2f}" for end in rule.gain_interval)
            gain = "" if name == _BASELINE else f"{100 * rule.gain:+8.2f}   {low} to {high}"
            mark = "*" if name == self.selected else " "
            lines.append(f"{mark} {rule.description:<24}{100 * rule.fbeta:7.2f}{gain}")
        best = self.rules[self.selected]
        if self.selected == _BASELINE:
            verdict = "No gain: no rule beats a threshold of 0.5, so that is selected."
        elif self.has_gain:
            verdict = (
                f"Selected {best.description}, which gains {100 * best.gain:.2f} points over 0.5."
            )
        else:
            verdict = f"No clear gain: {best.description} is selected, but its lead may be noise."
        return "\n".join([*lines, verdict])

    __repr__ = __str__


class Selection(NamedTuple):
    """The best decoder, and the evidence for it."""

    decoder: layers.Decoder
    report: Report


def select_decoder(
    y_true: Tensor,
    y_prob: Tensor,
    *,
    beta: float = 1.0,
    average: str = "auto",
    folds: int = 5,
    seed: int = 0,
) -> Selection:
    """Compare each rule for the objective by cross-validation, and fit the best on all rows.

    GFM and LFP maximise instance-wise F only, so they compete only for `average="samples"`.

    Args:
        y_true: Multi-hot labels of rows that the model was not trained on, `(n, m)`.
        y_prob: The model's probabilities for them, from any framework: marginals, `(n, m)`, or the
            output of a GFM head. With one label, either argument may be `(n,)`.
        beta: How many times more recall matters than precision.
        average: The objective, as for `thresholds.fit_global`.
        folds: The number of folds.
        seed: Seeds the folds and the bootstrap.

    Returns:
        A named tuple `(decoder, report)`. The report prints as a table, and has `selected`,
        `has_gain`, and `rules`, with each rule's `fbeta`, `gain` over 0.5 and `gain_interval`.
    """
    beta, folds = check_beta(beta), check_integer("folds", folds, 2)
    y_true, y_prob, average = checked_rows(y_true, y_prob, average, folds)
    fold_of = deal_folds(y_true, folds, check_integer("seed", seed, 0))

    rules, labels = _rules(beta, average, y_prob.ndim == 3), {}
    for name, (_, source) in rules.items():
        if isinstance(source, layers.Decoder):
            labels[name] = _evidence.decode(source, y_prob)
        else:
            labels[name] = _evidence.decode_out_of_fold(source, y_true, y_prob, fold_of)
    scores = {
        name: float(fbeta_score(y_true, labels[name], beta=beta, average=average)) for name in rules
    }
    resampled = _evidence.bootstrap(y_true, labels, beta, average, seed)
    table = {
        name: RuleScore(
            rule.description,
            scores[name],
            scores[name] - scores[_BASELINE],
            _evidence.interval(resampled[name] - resampled[_BASELINE]),
        )
        for name, rule in rules.items()
    }
    # Simpler rules come first, and win ties.
    selected = max(scores, key=scores.__getitem__)
    source = rules[selected].source
    decoder = source if isinstance(source, layers.Decoder) else source(y_true, y_prob)
    return Selection(decoder, Report(selected, table, beta, average, len(y_true)))


def checked_rows(
    y_true: Tensor, y_prob: Tensor, average: str, folds: int
) -> tuple[np.ndarray, np.ndarray, str]:
    """Return both as arrays, and their objective, if rules can be compared on them."""
    y_true, _ = checked(y_true, y_prob)
    y_prob = ops.convert_to_numpy(_values.as_columns(_values.as_float32(y_prob)))
    average = objective(average, y_true.shape[1])
    if min(y_true.any(axis=1).sum(), (~y_true.all(axis=1)).sum()) < max(folds, 4):
        raise ValueError(
            f"To compare rules, `y_true` needs {max(folds, 4)} or more rows with a 1, and as many "
            "with a 0. Hold out more rows."
        )
    return y_true, y_prob, average


def fewest_labels(y_true: np.ndarray) -> int:
    """Return 1 if no row is empty. Independent labels cannot express that, so LFP must be told."""
    return int(y_true.any(axis=1).all())


def fit_calibrated_lfp(y_true: np.ndarray, y_prob: np.ndarray, *, beta: float) -> layers.Decoder:
    decoder = layers.LFPDecoder(beta, min_labels=fewest_labels(y_true))
    return layers.CalibratedDecoder(thresholds.fit_calibration(y_true, y_prob), decoder)


def _rules(beta: float, average: str, has_head: bool) -> dict[str, _Rule]:
    fit_global = partial(thresholds.fit_global, beta=beta, average=average)

    def fit_calibrated_global(y_true: np.ndarray, y_prob: np.ndarray) -> layers.Decoder:
        calibration = thresholds.fit_calibration(y_true, y_prob)
        return layers.CalibratedDecoder(calibration, fit_global(y_true, calibration(y_prob)))

    rules = {
        _BASELINE: _Rule("threshold 0.5", layers.ThresholdDecoder(0.5)),
        "global": _Rule("global threshold", fit_global),
    }
    if average == "binary":
        # With one label, calibration keeps the order of rows, so it cannot help a threshold.
        return rules
    rules["global_cal"] = _Rule("calibrated threshold", fit_calibrated_global)
    if average == "macro":
        rules["per_label"] = _Rule(
            "per-label thresholds", partial(thresholds.fit_per_label, beta=beta)
        )
    if average == "samples":
        rules |= {
            "average": _Rule("average threshold", partial(thresholds.fit_average, beta=beta)),
            "stacked": _Rule("stacked thresholds", partial(thresholds.fit_stacked, beta=beta)),
            "lfp": _Rule("LFP", layers.LFPDecoder(beta)),
            "lfp_cal": _Rule("calibrated LFP", partial(fit_calibrated_lfp, beta=beta)),
        }
        if has_head:
            rules["gfm"] = _Rule("GFM", layers.GFMDecoder(beta))
    return rules
