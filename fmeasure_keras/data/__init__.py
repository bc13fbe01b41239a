"""Readers of label files, pipelines of images, and simulated data."""

from fmeasure_keras.data._labels import Labels
from fmeasure_keras.data._readers import read_labels
from fmeasure_keras.data._simulations import simulate_pressure_vessels, simulate_tanks
from fmeasure_keras.data.formats import load_tfds
from fmeasure_keras.data.images import image_dataset

# isort: split
# For the package's other folders. These are not public.
from fmeasure_keras.data._labels import (
    UNKNOWN as UNKNOWN,
    row_numbers as row_numbers,
)
from fmeasure_keras.data._new_rows import feature_blocks as feature_blocks, read_texts as read_texts
from fmeasure_keras.data._readers import (
    name_of as name_of,
)
from fmeasure_keras.data._scores import (
    ScoredLabels as ScoredLabels,
    read_scored_labels as read_scored_labels,
)
from fmeasure_keras.data._text import reading_as as reading_as
from fmeasure_keras.data._training_files import TrainingFiles as TrainingFiles

__all__ = [
    "Labels",
    "image_dataset",
    "load_tfds",
    "read_labels",
    "simulate_pressure_vessels",
    "simulate_tanks",
]
