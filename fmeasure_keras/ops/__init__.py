"""F-measure, its exact maximisers and the adaptive β, as functions of tensors."""

from fmeasure_keras.ops._fbeta import fbeta_score
from fmeasure_keras.ops._gfm import gfm
from fmeasure_keras.ops._knee import optimal_beta
from fmeasure_keras.ops._lfp import lfp
from fmeasure_keras.ops._priors import GaussianPrior, UniformPrior

__all__ = ["GaussianPrior", "UniformPrior", "fbeta_score", "gfm", "lfp", "optimal_beta"]
