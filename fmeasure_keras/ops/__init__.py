"""F-measure, its exact maximisers and the adaptive β, as functions of tensors."""

from fmeasure_keras.ops._fbeta import fbeta_score
from fmeasure_keras.ops.adaptive import GaussianPrior, UniformPrior, optimal_beta
from fmeasure_keras.ops.decoding._gfm import gfm
from fmeasure_keras.ops.decoding._lfp import lfp

__all__ = ["GaussianPrior", "UniformPrior", "fbeta_score", "gfm", "lfp", "optimal_beta"]
