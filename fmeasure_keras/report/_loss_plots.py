"""Figures of the adaptive loss: its priors, its knee, and what it does batch by batch."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from keras import ops

from fmeasure_keras.ops.adaptive import (
    GaussianPrior,
    UniformPrior,
    check_prior,
    curve_betas,
    difference_curve,
    optimal_beta,
)
from fmeasure_keras.report._plots import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_Prior: TypeAlias = UniformPrior | GaussianPrior
_PAPER_PRIORS: Sequence[_Prior] = (
    UniformPrior(8),
    UniformPrior(16),
    *(GaussianPrior(rate, variance) for rate in (0.5, 2) for variance in (0.5, 2)),
)
_GRID = np.meshgrid(*[np.linspace(0.02, 1, 50)] * 2)
_MOST_COLUMNS = 4


def cdf_surfaces(
    priors: _Prior | Sequence[_Prior] = _PAPER_PRIORS, *, z: float | Sequence[float] = (0.4, 0.8)
) -> "Figure":
    """Plot the chance that F is at most z when β is random, over precision and recall.

    Args:
        priors: One prior or several, each an `ops.UniformPrior` or `ops.GaussianPrior`. The default
            is the paper's six.
        z: One level of F or several. Each prior gets a panel for each.

    Example:
        >>> figure = fk.plots.cdf_surfaces(fk.ops.UniformPrior(), z=[0.4, 0.8])
        >>> len(figure.axes)
        2

    The defaults give Figures 1 and 2 of Ramdhani (2022).
    """
    panels = [
        (f"{_title(prior)}, z = {level:g}", prior.cdf(level, *_GRID))
        for prior in _as_list(priors)
        for level in np.ravel(z)
    ]
    return _surfaces(panels, "Pr(F ≤ z)")


def optimal_beta_surfaces(priors: _Prior | Sequence[_Prior] = _PAPER_PRIORS) -> "Figure":
    """Plot the adaptive loss's β_opt over precision and recall, to see how a prior shapes it.

    Args:
        priors: One prior or several, each an `ops.UniformPrior` or `ops.GaussianPrior`. The default
            is the paper's six.

    Example:
        >>> fk.plots.optimal_beta_surfaces(fk.ops.UniformPrior()).savefig("beta.png")

    The default gives Figure 3 of Ramdhani (2022).
    """
    panels = [(_title(prior), optimal_beta(*_GRID, prior=prior)) for prior in _as_list(priors)]
    return _surfaces(panels, "β_opt")


def knee_curve(precision: float, recall: float, *, prior: _Prior = UniformPrior()) -> "Figure":
    """Plot the curve that `ops.optimal_beta` searches, and the height that it returns.

    Args:
        precision: The share of predicted labels that are true, above 0.
        recall: The share of true labels that are predicted, above 0 and not equal to `precision`.
        prior: The assumed spread of β: `ops.UniformPrior()` or `ops.GaussianPrior(rate, variance)`.

    Example:
        >>> fk.plots.knee_curve(precision=0.8, recall=0.2).savefig("knee.png")
    """
    precision, recall = float(precision), float(recall)
    beta_opt = float(optimal_beta(precision, recall, prior=prior))
    if precision == recall or not (precision > 0 and recall > 0):
        raise ValueError(
            "There is no curve where precision and recall are equal, or either is 0: β_opt is 1. "
            f"Received: {precision=}, {recall=}"
        )
    curve = difference_curve(ops.array(precision), ops.array(recall), prior)
    heights, is_peak = (np.pad(ops.convert_to_numpy(x), 1) for x in curve)
    betas = curve_betas(prior.beta_max)
    diagonal = np.linspace(0, 1, len(heights))

    figure = new_figure(6, 4.2)
    axes = figure.add_subplot(xlabel="β", ylabel="Scaled to [0, 1]")
    flip = ", upside down" if recall < precision else ""
    axes.plot(betas, heights + diagonal, label=f"y: Pr(F ≤ F_β){flip}")
    axes.plot(betas, diagonal, ":", color="grey", label="b: β")
    axes.plot(betas, heights, label="y − b")
    axes.plot(betas[is_peak], heights[is_peak], "ko", label=f"β_opt = {beta_opt:.3f}")
    axes.set_title(f"Precision {precision:g}, recall {recall:g}\n{_title(prior)}")
    axes.legend(loc="best")
    return figure


def batch_history(history: Mapping[str, Sequence[float]]) -> "Figure":
    """Plot each batch's precision, recall and β_opt, with each epoch's mean.

    Args:
        history: The `history` of a `callbacks.BatchPrecisionRecall`, or a DataFrame of it.

    Example:
        >>> history = {"epoch": [0, 0], "batch": [0, 1], "beta_opt": [0.6, 0.8]}
        >>> history |= {"precision": [0.2, 0.6], "recall": [0.8, 0.5]}
        >>> fk.plots.batch_history(history).savefig("batches.png")
    """
    titles = {"precision": "Precision", "recall": "Recall", "beta_opt": "β_opt"}
    if not (hasattr(history, "keys") and {"epoch", "batch", *titles} <= set(history.keys())):
        raise ValueError("`history` must be the `history` of a `callbacks.BatchPrecisionRecall`.")
    epoch, batch = np.asarray(history["epoch"]), np.asarray(history["batch"])
    if not len(epoch):
        raise ValueError("`history` is empty. Pass its callback to `model.fit` first.")
    epochs = np.unique(epoch)

    figure = new_figure(7, 6)
    for axes, (name, title) in zip(figure.subplots(3, sharex=True), titles.items(), strict=True):
        values = np.asarray(history[name])
        axes.plot(epoch + (batch + 0.5) / (batch.max() + 1), values, ".", ms=3, label="Batch")
        means = [values[epoch == number].mean() for number in epochs]
        axes.hlines(means, epochs, epochs + 1, "C1", lw=2, zorder=3, label="Epoch mean")
        axes.set(ylabel=title, ylim=(-0.04, 1.04))
    axes.set_xlabel("Epochs")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def _surfaces(panels: list[tuple[str, Any]], quantity: str) -> "Figure":
    if not panels:
        raise ValueError("There is nothing to plot. Give at least one prior and one z.")
    rows = math.ceil(len(panels) / _MOST_COLUMNS)
    columns = math.ceil(len(panels) / rows)
    figure = new_figure(3.9 * columns, 3.5 * rows)
    for index, (title, values) in enumerate(panels, start=1):
        axes: Any = figure.add_subplot(rows, columns, index, projection="3d")
        axes.plot_surface(*_GRID, ops.convert_to_numpy(values), cmap="coolwarm")
        axes.set(xlabel="Precision", ylabel="Recall", zlabel=quantity, zlim=(0, 1))
        axes.set_title(title, fontsize="medium")
        # Looking along the diagonal, whose ridge would otherwise hide half of β_opt.
        axes.view_init(elev=25, azim=-128)
        axes.set_box_aspect(None, zoom=0.85)
    return figure


def _as_list(priors: _Prior | Sequence[_Prior]) -> list[_Prior]:
    return [check_prior(prior) for prior in (priors if isinstance(priors, Sequence) else [priors])]


def _title(prior: _Prior) -> str:
    if isinstance(prior, UniformPrior):
        return f"Uniform, β_max = {prior.beta_max:g}"
    return f"Gaussian, λ = {prior.rate:g}, σ² = {prior.variance:g}"
