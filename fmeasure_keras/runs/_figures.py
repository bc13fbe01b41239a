"""The figures of a comparison."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fmeasure_keras import plots
from fmeasure_keras.contest._standings import Standings
from fmeasure_keras.layers import StackedThresholdDecoder
from fmeasure_keras.report._mistakes import Predictions
from fmeasure_keras.report._page import Picture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The page shows only the figures of the chosen method.
_CAPTIONS = {
    "reliability": (
        "On the diagonal, a label that is given 30% is true 30% of the time. Below it, the chosen "
        "method is too sure, and above it, too doubtful."
    ),
    "batch_history": (
        "The adaptive loss measures each training batch's precision and recall, and turns them "
        "into β_opt, which sets how much a false alarm costs."
    ),
}


class Material(NamedTuple):
    """What the figures of a comparison are drawn from."""

    predictions: Predictions  # The selected method's
    plain_marginals: np.ndarray  # Of the sigmoids or softmax under cross-entropy, on the test rows
    stacked: StackedThresholdDecoder | None
    batches: Mapping[str, Mapping[str, list[float]]]  # For each method with the adaptive loss


def draw_figures(
    report: Mapping[str, Any],
    standings: Standings,
    material: Material,
    folder: Path,
) -> list[Picture]:
    """Write the figures, and return those that the page shows."""
    from matplotlib import pyplot

    figures = _figures_of(report, standings, material)
    # They are for files, so pyplot must neither show nor keep them.
    for figure in figures.values():
        pyplot.close(figure)
    folder.mkdir()
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=120)
    shown = ["reliability", *["batch_history"] * (standings.selected in material.batches)]
    return [Picture((folder / f"{name}.png").read_bytes(), _CAPTIONS[name]) for name in shown]


def _figures_of(
    report: Mapping[str, Any], standings: Standings, material: Material
) -> dict[str, "Figure"]:
    predictions = material.predictions
    # The model has no probabilities for the labels that only test rows have.
    trained_on = np.s_[:, : material.plain_marginals.shape[1]]
    y = predictions.truth.labels[trained_on]
    reliability = plots.reliability_diagram(y, predictions.marginals[trained_on])
    reliability.suptitle("Can the chosen method's probabilities be believed?")
    figures = {"methods": _methods(report, standings)}
    if not standings.objective.is_multiclass:
        figures["threshold"] = _thresholds(report, standings, predictions, material.plain_marginals)
    figures["reliability"] = reliability
    if material.stacked is not None:
        figures["stacked_thresholds"] = plots.stacked_thresholds(
            y, material.plain_marginals, material.stacked, beta=standings.objective.beta
        )
    if material.batches:
        key = max(material.batches, key=lambda key: report["methods"][key]["validation"])
        figures["batch_history"] = plots.batch_history(material.batches[key])
        figures["batch_history"].axes[0].set_title(
            f"{standings.rules[key].description}, batch by batch"
        )
    return figures


def _methods(report: Mapping[str, Any], standings: Standings) -> "Figure":
    figure = plots.method_scores(report)
    figure.suptitle("How each method scores on the test rows")
    scores, gains = figure.axes
    names = [rule.description for rule in standings.rules.values()]
    scores.set_yticks(range(len(names)), names)
    gains.set_xlabel(f"Gain over {standings.opponents[0].name} (points)")
    return figure


def _thresholds(
    report: Mapping[str, Any], standings: Standings, predictions: Predictions, marginals: np.ndarray
) -> "Figure":
    y = predictions.truth.labels
    _, rival = standings.opponents
    figure = plots.threshold_curve(
        y,
        np.pad(marginals, ((0, 0), (0, y.shape[1] - marginals.shape[1]))),
        threshold=report["methods"][rival.key]["threshold"],
        beta=standings.objective.beta,
        average=str(standings.objective.average),
        zero_division=standings.objective.zero_division,
    )
    figure.suptitle("The chosen method against every single threshold")
    score = 100 * standings.rules[standings.selected].fbeta
    (axes,) = figure.axes
    if standings.selected != rival.key:
        # In every figure, orange is for the chosen method alone.
        _, tuned, _ = axes.lines
        tuned.set(color="C0", label=f"Not chosen. {tuned.get_label()}")
    axes.axhline(score, color="C1", linestyle="--", label=f"The chosen method: {score:.1f}")
    axes.legend(loc="best")
    return figure
