"""Bayes-optimal F-measure decisions inside Keras models."""

from fmeasure_keras import (
    _old_pickles,  # noqa: F401
    callbacks,
    data,
    layers,
    losses,
    metrics,
    models,
    ops,
    plots,
    thresholds,
    wrappers,
)
from fmeasure_keras._version import __version__
from fmeasure_keras.commands._predict import predict
from fmeasure_keras.export import export_saved_model
from fmeasure_keras.models._predictor import with_decoder
from fmeasure_keras.selection import select_decoder
from fmeasure_keras.study import compare, train_taggers

__all__ = [
    "__version__",
    "callbacks",
    "compare",
    "data",
    "export_saved_model",
    "layers",
    "losses",
    "metrics",
    "models",
    "ops",
    "plots",
    "predict",
    "select_decoder",
    "thresholds",
    "train_taggers",
    "with_decoder",
    "wrappers",
]
