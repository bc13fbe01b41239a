"""Heads, which estimate what GFM needs, and decoders, which turn probabilities into labels."""

from fmeasure_keras.layers._calibration import CalibratedDecoder, Calibration
from fmeasure_keras.layers._decoders import (
    Decoder,
    GFMDecoder,
    LFPDecoder,
    StackedThresholdDecoder,
    ThresholdDecoder,
)
from fmeasure_keras.layers._heads import GFMMultinomial, GFMOrdinal

# isort: split
# For the package's other folders. These are not public.
from fmeasure_keras.layers._decoders import check_decoder as check_decoder
from fmeasure_keras.layers._heads import IndependentJoint as IndependentJoint

__all__ = [
    "CalibratedDecoder",
    "Calibration",
    "Decoder",
    "GFMDecoder",
    "GFMMultinomial",
    "GFMOrdinal",
    "LFPDecoder",
    "StackedThresholdDecoder",
    "ThresholdDecoder",
]
