"""F-measure and its exact maximisers, as functions of tensors."""

from fmeasure_keras.ops._fbeta import fbeta_score
from fmeasure_keras.ops._gfm import gfm
from fmeasure_keras.ops._lfp import lfp

__all__ = ["fbeta_score", "gfm", "lfp"]
