"""Readers of label files, and simulated data."""

from fmeasure_keras.data._labels import Labels
from fmeasure_keras.data._readers import read_labels
from fmeasure_keras.data._simulations import simulate_pressure_vessels, simulate_tanks

__all__ = ["Labels", "read_labels", "simulate_pressure_vessels", "simulate_tanks"]
