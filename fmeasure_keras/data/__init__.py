"""Readers of label files, pipelines of images, and simulated data."""

from fmeasure_keras.data._labels import Labels
from fmeasure_keras.data._readers import read_labels
from fmeasure_keras.data._simulations import simulate_pressure_vessels, simulate_tanks
from fmeasure_keras.data.formats._tfds import load_tfds
from fmeasure_keras.data.images._pipelines import image_dataset

__all__ = [
    "Labels",
    "image_dataset",
    "load_tfds",
    "read_labels",
    "simulate_pressure_vessels",
    "simulate_tanks",
]
