"""Figures of decision rules, and of the probabilities that they read."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from fmeasure_keras._arguments import check_beta, check_finite
from fmeasure_keras._backend import Tensor
from fmeasure_keras.layers import StackedThresholdDecoder
from fmeasure_keras.ops._fbeta import objective, title_of
from fmeasure_keras.plots._figure import new_figure
from fmeasure_keras.thresholds import _scan
from fmeasure_keras.thresholds._held_out import checked

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BINS = 10


def method_scores(report: Mapping[str, Any]) -> "Figure":
    """Plot each method's test F and its gain over `br`, with their 95% bootstrap intervals.

    Args:
        report: The result of `compare`, or the content of its `report.json`.
    """
    names, methods = list(report["methods"]), list(report["methods"].values())
    scores = 100 * np.array([method["test"] for method in methods])
    colours = ["C1" if name == report["selected"] else "C0" for name in names]

    figure = new_figure(8, 1.5 + 0.3 * len(names))
    left, right = figure.subplots(1, 2, sharey=True)
    gains = scores - scores[names.index("br")]
    for axes, values, key in ((left, scores, "test_interval"), (right, gains, "gain_interval")):
        axes.hlines(names, *(100 * np.array([method[key] for method in methods]).T), colours)
        axes.scatter(values, names, color=colours, zorder=3)
        axes.grid(axis="x", alpha=0.3)
    # A report without an average is instance-wise.
    measure = title_of(report.get("average", "samples"), report["beta"])
    left.set_xlabel(f"{measure} on test rows (%)")
    left.invert_yaxis()
    right.set_xlabel("Paired gain over br (points)")
    right.axvline(0, color="grey", linestyle=":")
    figure.suptitle(f"95% intervals. Selected on validation rows: {report['selected']}")
    return figure


def threshold_curve(
    y_true: Tensor,
    y_prob: Tensor,
    *,
    beta: float = 1.0,
    average: str = "auto",
    threshold: float | None = None,
) -> "Figure":
    """Plot F against a single threshold, and mark 0.5 and one more.

    That is `threshold`, which was fitted on other rows, or else the best on these. The other
    arguments are those of `thresholds.fit_global`.
    """
    beta = check_beta(beta)
    labels, marginals = checked(y_true, y_prob)
    average = objective(average, labels.shape[1])
    groups = _scan.as_groups(labels, average), _scan.as_groups(marginals, average)
    ranked, sums = _scan.score_curve(*groups, beta)

    def score(threshold: Any) -> Any:
        return 100 * sums[np.searchsorted(-ranked, -threshold)] / len(groups[0])

    if threshold is None:
        kind, marked = "Best on these rows", _scan.shared_threshold(*groups, beta)
    else:
        kind, marked = "Fitted on other rows", float(check_finite("threshold", threshold, (0,)))
    cuts = np.union1d(np.linspace(0, 1, 501), marked)
    figure = new_figure(6, 4)
    axes = figure.add_subplot(xlabel="Threshold", ylabel=f"{title_of(average, beta)} (%)")
    axes.plot(cuts, score(cuts))
    axes.plot(marked, score(marked), "C1o", label=f"{kind}, {marked:.3f}: {score(marked):.1f}")
    axes.plot(0.5, score(0.5), "ko", label=f"0.5: {score(0.5):.1f}")
    axes.legend(loc="best")
    return figure


def reliability_diagram(y_true: Tensor, y_prob: Tensor) -> "Figure":
    """Plot how often a label is true against its probability, over all labels, in ten bins.

    True probabilities lie on the diagonal. The arguments are those of `thresholds.fit_global`.
    """
    labels, marginals = (x.ravel() for x in checked(y_true, y_prob))
    bins = np.minimum(marginals * _BINS, _BINS - 1).astype(int)
    counts, predicted, true = (np.bincount(bins, w, _BINS) for w in (None, marginals, labels))
    seen = counts > 0

    figure = new_figure(5, 5.6)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    top.plot(predicted[seen] / counts[seen], true[seen] / counts[seen], "o-", label="Model")
    top.plot((0, 1), (0, 1), ":", color="grey", label="Calibrated")
    top.set_ylabel("Share that is true")
    top.legend(loc="upper left")
    bottom.bar((np.arange(_BINS) + 0.5) / _BINS, counts, 0.9 / _BINS, log=True)
    bottom.set(xlabel="Predicted probability", ylabel="Entries")
    return figure


def stacked_thresholds(
    y_true: Tensor, y_prob: Tensor, decoder: StackedThresholdDecoder, *, beta: float = 1.0
) -> "Figure":
    """Plot each row's optimal threshold against the one that `decoder` predicts, with R².

    The histograms are Figure 1 of Decubber et al. (2018). `decoder` comes from
    `thresholds.fit_stacked`, on other rows, and the other arguments are as for that.
    """
    from sklearn.metrics import r2_score

    if not isinstance(decoder, StackedThresholdDecoder):
        raise TypeError(f"`decoder` must come from `thresholds.fit_stacked`. Received: {decoder=}")
    labels, marginals = checked(y_true, y_prob)
    decoder.compute_output_shape(marginals.shape)
    optimal = _scan.group_thresholds(labels, marginals, check_beta(beta))
    predicted = ops.convert_to_numpy(decoder._thresholds(ops.convert_to_tensor(marginals)))[:, 0]

    figure = new_figure(9, 4)
    left, right = figure.subplots(1, 2)
    edges = np.histogram_bin_edges([optimal, predicted], 40).tolist()
    left.hist(optimal, edges, alpha=0.6, label="Optimal")
    left.hist(predicted, edges, alpha=0.6, label="Predicted")
    left.axvline(optimal.mean(), color="black", linestyle=":", label="Mean optimal")
    left.set(xlabel="A row's threshold", ylabel="Rows")
    left.legend(loc="best")
    right.scatter(predicted, optimal, 6, alpha=0.4)
    right.axline((optimal.mean(), optimal.mean()), slope=1, color="grey", linestyle=":")
    right.set(xlabel="Predicted threshold", ylabel="Optimal threshold")
    figure.suptitle(f"R² = {r2_score(optimal, predicted) if len(labels) > 1 else np.nan:.2f}")
    return figure
