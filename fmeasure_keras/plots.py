"""Figures. Each function returns a matplotlib figure, made by pyplot."""

from fmeasure_keras.report._loss_plots import (
    batch_history,
    cdf_surfaces,
    knee_curve,
    optimal_beta_surfaces,
)
from fmeasure_keras.report._plots import (
    method_scores,
    reliability_diagram,
    stacked_thresholds,
    threshold_curve,
)

__all__ = [
    "batch_history",
    "cdf_surfaces",
    "knee_curve",
    "method_scores",
    "optimal_beta_surfaces",
    "reliability_diagram",
    "stacked_thresholds",
    "threshold_curve",
]
