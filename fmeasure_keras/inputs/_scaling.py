"""Standardising features inside the model."""

import keras
import numpy as np
from keras import layers

_SMALLEST_VARIANCE_SHARE = 0.01


def standardizer(x: np.ndarray, name: str = "standardizer") -> keras.Model:
    """Return a model that standardises the columns of `x`, to stand where a backbone would.

    NaN is a missing value, and becomes the column's mean, or 0 in a column of 0 and 1.
    """
    known = np.ma.masked_invalid(x)
    mean = known.mean(axis=0, dtype="float64").filled(0)
    variance = known.var(axis=0, dtype="float64").filled(1)
    # Scaling a rare word's indicator to unit variance would let it drown the other features.
    indicator = ((x == 0) | (x == 1) | np.isnan(x)).all(axis=0)
    mean[indicator] = 0
    variance[indicator | (known.ptp(axis=0).filled(0) == 0)] = 1
    features = keras.Input(x.shape[1:], name="features")
    scale = variance**-0.5
    scaled = layers.Rescaling(scale.tolist(), (-mean * scale).tolist(), dtype="float32")(features)
    filled = keras.ops.where(keras.ops.isnan(scaled), 0.0, scaled)
    return keras.Model(features, filled, name=name)


def feature_scaling(x: np.ndarray) -> keras.Layer:
    """Return a layer that standardises a backbone's features, with the same result in any unit."""
    mean = x.mean(axis=0, dtype="float64")
    variance = x.var(axis=0, dtype="float64")
    varies = np.ptp(x, axis=0) > 0
    typical = np.median(variance[varies]) if varies.any() else 1.0
    # A unit that is silent on these rows may fire on others, or once the backbone is fine-tuned.
    scale = np.maximum(variance, _SMALLEST_VARIANCE_SHARE * typical) ** -0.5
    offset = -mean * scale
    return layers.Rescaling(scale.tolist(), offset.tolist(), name="scaling", dtype="float32")
