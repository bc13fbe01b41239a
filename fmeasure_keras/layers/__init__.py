"""Heads, which estimate what GFM needs, and decoders, which turn probabilities into labels."""

from fmeasure_keras.layers._calibration import CalibratedDecoder, Calibration
from fmeasure_keras.layers._classes import ClassDecoder
from fmeasure_keras.layers._decoders import (
    Decoder,
    GFMDecoder,
    LFPDecoder,
    StackedThresholdDecoder,
    ThresholdDecoder,
)
from fmeasure_keras.layers._heads import GFMMultinomial, GFMOrdinal
from fmeasure_keras.layers._masks import MaskDecoder

__all__ = [
    "CalibratedDecoder",
    "Calibration",
    "ClassDecoder",
    "Decoder",
    "GFMDecoder",
    "GFMMultinomial",
    "GFMOrdinal",
    "LFPDecoder",
    "MaskDecoder",
    "StackedThresholdDecoder",
    "ThresholdDecoder",
]
