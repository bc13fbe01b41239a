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
from fmeasure_keras.layers._masks import MaskDecoder

# isort: split
# For the package's other folders. These are not public.
from fmeasure_keras.layers._base import ScoreLayer as ScoreLayer
from fmeasure_keras.layers._calibration import ContextCalibration as ContextCalibration
from fmeasure_keras.layers._decoders import check_decoder as check_decoder
from fmeasure_keras.layers._heads import IndependentJoint as IndependentJoint
from fmeasure_keras.layers._sparse_features import (
    ColumnSelection as ColumnSelection,
    TfIdf as TfIdf,
    check_strings_are_supported as check_strings_are_supported,
    hashed_terms as hashed_terms,
)

__all__ = [
    "CalibratedDecoder",
    "Calibration",
    "Decoder",
    "GFMDecoder",
    "GFMMultinomial",
    "GFMOrdinal",
    "LFPDecoder",
    "MaskDecoder",
    "StackedThresholdDecoder",
    "ThresholdDecoder",
]
