"""Readers of label files."""

from fmeasure_keras.data._labels import Labels
from fmeasure_keras.data._readers import read_labels

__all__ = ["Labels", "read_labels"]
