"""Whole models: image backbones, and a model joined to its decoder."""

from fmeasure_keras.models._backbones import load_backbone
from fmeasure_keras.models._predictor import with_decoder

__all__ = ["load_backbone", "with_decoder"]
