"""Figures of decisions: methods' scores, thresholds, and how true probabilities are."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras._utils.arguments import FromLogits, check_beta, check_finite
from fmeasure_keras.held_out._reading import read_held_out
from fmeasure_keras.layers import StackedThresholdDecoder
from fmeasure_keras.ops._objective import Objective, ZeroDivision
from fmeasure_keras.ops._task_choice import check_average_of_one_label
from fmeasure_keras.report._report import objective_of
from fmeasure_keras.report._wording import title_of
from fmeasure_keras.rules._scan import score_curve, shared_threshold
from fmeasure_keras.rules._thresholds import row_thresholds

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_BINS = 10
_CURVE_POINTS = 501
_HISTOGRAM_BINS = 40


def method_scores(report: Mapping[str, Any]) -> "Figure":
    """Plot each method's test F and its gain over a cut at 0.5, or argmax, with 95% intervals.

    Args:
        report: The result of `compare`, or the content of its `report.json`.

    Example:
        >>> half = {"test": 0.60, "test_interval": [0.57, 0.63], "gain_interval": [0, 0]}
        >>> lfp = {"test": 0.65, "test_interval": [0.62, 0.68], "gain_interval": [0.03, 0.07]}
        >>> report = {"beta": 1, "selected": "lfp", "methods": {"br": half, "lfp": lfp}}
        >>> fk.plots.method_scores(report).savefig("methods.png")
    """
    names, methods = list(report["methods"]), list(report["methods"].values())
    scores = 100 * np.array([method["test"] for method in methods])
    colours = ["C1" if name == report["selected"] else "C0" for name in names]

    figure = new_figure(8, 1.5 + 0.3 * len(names))
    left, right = figure.subplots(1, 2, sharey=True)
    baseline = "br" if "br" in names else "argmax"
    gains = scores - scores[names.index(baseline)]
    for axes, values, key in ((left, scores, "test_interval"), (right, gains, "gain_interval")):
        axes.hlines(names, *(100 * np.array([method[key] for method in methods]).T), colours)
        axes.scatter(values, names, color=colours, zorder=3)
        axes.grid(axis="x", alpha=0.3)
    left.set_xlabel(f"{title_of(objective_of(report))} on test rows (%)")
    left.invert_yaxis()
    right.set_xlabel(f"Paired gain over {baseline} (points)")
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
    zero_division: ZeroDivision = "auto",
    from_logits: FromLogits = False,
) -> "Figure":
    """Plot F against a single threshold, to see what a cut at 0.5 loses.

    Args:
        y_true: The true labels of rows that the model was not trained on, as 0 and 1, `(n, m)`.
            With one label, `(n,)` will do.
        y_prob: The model's output for those rows: each label's probability, in the same shape, or
            the output of a GFM head.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        average: Which F to raise: `"samples"` is the mean of each row's F, `"micro"` pools all
            entries, `"macro"` is the mean of each label's F, and `"binary"` is the F of a single
            label. `"auto"` is `"samples"` for several labels, and `"binary"` for one.
        threshold: A threshold to mark, which was fitted on other rows. `None` marks the best on
            these.
        zero_division: F where nothing is true and nothing is predicted, 0 or 1. `"auto"` is 1 for
            the mean of each row's or mask's F, and 0 for every other average.
        from_logits: Whether `y_prob` holds logits. Thresholds are probabilities all the same.

    Example:
        >>> y_true = [[1, 0], [0, 1], [1, 1], [1, 0]]
        >>> y_prob = [[0.4, 0.1], [0.2, 0.4], [0.9, 0.4], [0.6, 0.2]]
        >>> fk.plots.threshold_curve(y_true, y_prob, beta=2).savefig("threshold.png")
    """
    held_out = read_held_out(y_true, y_prob, from_logits, may_rescale=False)
    check_average_of_one_label(held_out.num_labels, average)
    objective = Objective.to_maximise(held_out.num_labels, beta, average, zero_division)
    curve = score_curve(held_out, objective)
    if from_logits:
        exact = read_held_out(y_true, y_prob, from_logits)
        best = score_curve(exact, objective).at(shared_threshold(exact, objective))
        if best > curve.at(shared_threshold(held_out, objective)) + 0.01:
            raise ValueError(
                "These logits are so far from 0 that their best threshold cannot be written as a "
                "probability. Plot the `marginals` of the decoder that `thresholds.fit_global` "
                "returns."
            )

    def score(threshold: Any) -> Any:
        return 100 * curve.at(threshold)

    if threshold is None:
        kind = "Best on these rows"
        marked = shared_threshold(held_out, objective)
    else:
        kind = "Fitted on other rows"
        marked = float(check_finite("threshold", threshold, (0,)))
    cuts = np.union1d(np.linspace(0, 1, _CURVE_POINTS), marked)
    figure = new_figure(6, 4)
    axes = figure.add_subplot(xlabel="Threshold", ylabel=f"{title_of(objective)} (%)")
    axes.plot(cuts, score(cuts))
    axes.plot(marked, score(marked), "C1o", label=f"{kind}, {marked:.3f}: {score(marked):.1f}")
    axes.plot(0.5, score(0.5), "ko", label=f"0.5: {score(0.5):.1f}")
    axes.legend(loc="best")
    return figure


def reliability_diagram(
    y_true: Tensor, y_prob: Tensor, *, from_logits: FromLogits = False
) -> "Figure":
    """Plot how often a label is true against its probability, to see if the model can be believed.

    All labels are pooled, in ten bins. True probabilities lie on the diagonal.

    Args:
        y_true: The true labels of rows that the model was not trained on, as 0 and 1, `(n, m)`.
            With one label, `(n,)` will do.
        y_prob: The model's output for those rows: each label's probability, in the same shape, or
            the output of a GFM head.
        from_logits: Whether `y_prob` holds logits.

    Example:
        >>> y_true = [[1, 0], [0, 1], [1, 1], [1, 0]]
        >>> y_prob = [[0.4, 0.1], [0.2, 0.4], [0.9, 0.4], [0.6, 0.2]]
        >>> fk.plots.reliability_diagram(y_true, y_prob).savefig("reliability.png")
    """
    held_out = read_held_out(y_true, y_prob, from_logits, may_rescale=False)
    labels = held_out.labels.ravel()
    marginals = held_out.marginals.ravel()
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
    bottom.set(xlabel="Predicted probability", ylabel="Entries", ylim=(0.5, None))
    bottom.tick_params(which="minor", labelleft=False)
    return figure


def stacked_thresholds(
    y_true: Tensor, y_prob: Tensor, decoder: StackedThresholdDecoder, *, beta: float = 1.0
) -> "Figure":
    """Plot each row's best threshold against the one that a stacked decoder predicts, with R².

    Args:
        y_true: The true labels of rows that the model was not trained on, as 0 and 1, `(n, m)`.
            With one label, `(n,)` will do.
        y_prob: The model's output for those rows: each label's probability, in the same shape, or
            the output of a GFM head.
        decoder: The result of `thresholds.fit_stacked`, on other rows.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> y_prob = rng.random((400, 3))
        >>> y_true = rng.random((400, 3)) < np.sqrt(y_prob)  # The model is too doubtful.
        >>> decoder = fk.thresholds.fit_stacked(y_true[:200], y_prob[:200])
        >>> fk.plots.stacked_thresholds(y_true[200:], y_prob[200:], decoder).savefig("stacked.png")

    The histograms are Figure 1 of Decubber et al. (2018).
    """
    from sklearn.metrics import r2_score

    if not isinstance(decoder, StackedThresholdDecoder):
        raise TypeError(f"`decoder` must come from `thresholds.fit_stacked`. Received: {decoder=}")
    if decoder._form.is_rescaled:
        held_out = read_held_out(y_true, decoder._form.probabilities(y_prob, "y_prob"))
    else:
        held_out = read_held_out(y_true, y_prob, decoder.from_logits, may_rescale=False)
    decoder._check_input(held_out.marginals.shape)
    optimal = row_thresholds(held_out, Objective(check_beta(beta)))
    thresholds = decoder._thresholds(ops.convert_to_tensor(held_out.marginals))
    predicted = ops.convert_to_numpy(thresholds)[:, 0]

    figure = new_figure(9, 4)
    left, right = figure.subplots(1, 2)
    edges = np.histogram_bin_edges([optimal, predicted], _HISTOGRAM_BINS).tolist()
    left.hist(optimal, edges, alpha=0.6, label="Optimal")
    left.hist(predicted, edges, alpha=0.6, label="Predicted")
    left.axvline(optimal.mean(), color="black", linestyle=":", label="Mean optimal")
    left.set(xlabel="A row's threshold", ylabel="Rows")
    left.legend(loc="best")
    right.scatter(predicted, optimal, 6, alpha=0.4)
    right.axline((optimal.mean(), optimal.mean()), slope=1, color="grey", linestyle=":")
    right.set(xlabel="Predicted threshold", ylabel="Optimal threshold")
    explained = r2_score(optimal, predicted) if len(held_out) > 1 else np.nan
    figure.suptitle(f"R² = {explained:.2f}")
    return figure


def new_figure(width: float, height: float) -> "Figure":
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")
