"""Callbacks for `model.fit`."""

from fmeasure_keras.callbacks._batches import BatchPrecisionRecall
from fmeasure_keras.callbacks._decoder import RefitDecoder

__all__ = ["BatchPrecisionRecall", "RefitDecoder"]
