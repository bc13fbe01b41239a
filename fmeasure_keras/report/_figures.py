"""The figures of a comparison."""

from pathlib import Path
from typing import Any

import numpy as np

from fmeasure_keras import plots
from fmeasure_keras.layers import StackedThresholdDecoder


def draw_figures(
    report: dict[str, Any],
    y_test: np.ndarray,
    marginals: np.ndarray,
    stacked: StackedThresholdDecoder,
    folder: Path,
) -> None:
    from matplotlib import pyplot

    beta = report["beta"]
    fitted = report["methods"]["br_glob"]["threshold"]
    figures = {
        "methods": plots.method_scores(report),
        "threshold": plots.threshold_curve(y_test, marginals, beta=beta, threshold=fitted),
        "reliability": plots.reliability_diagram(y_test, marginals),
        "stacked_thresholds": plots.stacked_thresholds(y_test, marginals, stacked, beta=beta),
    }
    # They are for files, so pyplot must neither show nor keep them.
    for figure in figures.values():
        pyplot.close(figure)
    folder.mkdir()
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=120)
