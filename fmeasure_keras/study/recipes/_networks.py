"""The networks that a comparison trains."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import layers

from fmeasure_keras.callbacks import BatchPrecisionRecall
from fmeasure_keras.layers import GFMMultinomial, GFMOrdinal
from fmeasure_keras.losses import AdaptiveBetaBCE, GFMMultinomialLoss, GFMOrdinalLoss
from fmeasure_keras.metrics import BatchStatistics
from fmeasure_keras.ops import GaussianPrior, UniformPrior

GFM_HEADS = ("gfm_mr", "gfm_or")
HEADS = ("br", *GFM_HEADS)
SOFTMAX = "softmax"
# Sigmoids again, under the adaptive loss.
ADAPTIVE_HEADS: dict[str, UniformPrior | GaussianPrior] = {
    "adaptive_uniform": UniformPrior(),
    "adaptive_gaussian": GaussianPrior(rate=0.5, variance=0.5),
}

_INPUT_DROPOUT = 0.2
_PAPER_UNITS = 128
_WIDE_DROPOUT = 0.4
_FURTHEST_IN_FLOAT16 = 256.0
_PLACES_OF_STEPS = (-1.0, 0.0, 1.0)
_STEEPNESS = 2.0
_USUAL_SHARE = 0.99
_TIMES_THE_USUAL_SIZE = 2


def classifier(
    head: str, num_features: int, y: np.ndarray, scaling: keras.Layer | None = None
) -> tuple[keras.Model, keras.Loss]:
    """Return the top of the network of Decubber et al., sized for the labels `y`, and its loss."""
    hidden = [
        *_overflow_guard(num_features),
        layers.Dropout(_INPUT_DROPOUT),
        layers.Dense(_PAPER_UNITS, "relu"),
    ]
    stack = hidden if scaling is None else [scaling, *hidden]
    return _with_head(head, num_features, y, stack, head)


def wide_classifier(
    head: str, num_features: int, y: np.ndarray, units: int
) -> tuple[keras.Model, keras.Loss]:
    hidden = [
        *_overflow_guard(num_features),
        layers.Dropout(_INPUT_DROPOUT),
        layers.Dense(units, "relu"),
        layers.Dropout(_WIDE_DROPOUT),
    ]
    return _with_head(head, num_features, y, hidden, None)


def _overflow_guard(num_features: int) -> list[keras.Layer]:
    """Clip standardised features under float16, which ends at 65,504. Infinity would give NaN."""
    if keras.config.dtype_policy().compute_dtype != "float16":
        return []
    features = keras.Input((num_features,))
    clipped = keras.ops.clip(features, -_FURTHEST_IN_FLOAT16, _FURTHEST_IN_FLOAT16)
    return [keras.Model(features, clipped, name="clipping")]


def compile_recording(
    model: keras.Model, optimizer: keras.Optimizer, loss: keras.Loss, steps_per_execution: int
) -> BatchPrecisionRecall | None:
    """Compile the model, and for the adaptive loss return the callback that records its batches."""
    is_adaptive = isinstance(loss, AdaptiveBetaBCE)
    metrics = [BatchStatistics(prior=loss.prior)] if is_adaptive else None
    model.compile(optimizer, loss, metrics=metrics, steps_per_execution=steps_per_execution)
    return BatchPrecisionRecall() if is_adaptive else None


def linear(kernel: np.ndarray, bias: np.ndarray, sparse: bool, is_multiclass: bool) -> keras.Model:
    output = layers.Dense(len(bias), "softmax" if is_multiclass else "sigmoid", dtype="float32")
    model = keras.Sequential([keras.Input((len(kernel),), sparse=sparse), output])
    model.set_weights([kernel, bias])
    return model


def steps(num_features: int) -> keras.Model:
    """Return a model that recodes each standardised feature as three smooth steps.

    In distances between those, a few features that differ greatly cannot outweigh the rest.
    """
    inputs = keras.Input((num_features,))
    parts = [keras.ops.tanh(_STEEPNESS * (inputs - place)) for place in _PLACES_OF_STEPS]
    return keras.Model(inputs, keras.ops.concatenate(parts, axis=1))


def radial_basis(centres: np.ndarray, gamma: float) -> keras.Model:
    """Return a model that gives exp(-gamma |x - c|²) for each centre c."""
    inputs = keras.Input(centres.shape[1:])
    squares = keras.ops.sum(inputs * inputs, axis=1, keepdims=True)
    bumps = layers.Dense(len(centres), "exponential", dtype="float32")
    model = keras.Model(inputs, bumps(keras.ops.concatenate([inputs, squares], axis=1)))
    kernel = np.vstack([2 * centres.T, -np.ones(len(centres))])
    model.set_weights([gamma * kernel, -gamma * np.square(centres).sum(axis=1)])
    return model


def input_like(model: keras.Model) -> keras.KerasTensor:
    """Return a new input for this model. One that is not marked sparse makes its values dense."""
    (own,) = model.inputs
    return keras.Input(own.shape[1:], dtype=own.dtype, sparse=own.sparse)


def average(models: Sequence[keras.Model], weights: Sequence[float]) -> keras.Model:
    """Return a model that gives the weighted sum of these models' outputs."""
    inputs = input_like(models[0])
    terms = [model(inputs) * weight for model, weight in zip(models, weights, strict=True)]
    return keras.Model(inputs, sum(terms[1:], terms[0]))


def max_cardinality(y: np.ndarray) -> int:
    """Return the most labels that a row has, leaving out the few rows that have far more."""
    sizes = y.sum(axis=1)
    if not sizes.any():
        return 1
    usual = np.quantile(sizes[sizes > 0], _USUAL_SHARE, method="lower")
    return int(min(sizes.max(), _TIMES_THE_USUAL_SIZE * usual))


def joint_size(y: np.ndarray) -> int:
    """Return how many numbers a GFM head for these labels gives for a row."""
    return (y.shape[1] + 1) * (max_cardinality(y) + 1)


def _with_head(
    head: str, num_features: int, y: np.ndarray, hidden: list[keras.Layer], name: str | None
) -> tuple[keras.Model, keras.Loss]:
    if head == "br" or head in ADAPTIVE_HEADS:
        output = layers.Dense(y.shape[1], "sigmoid", dtype="float32")
        prior = ADAPTIVE_HEADS.get(head)
        loss = keras.losses.BinaryCrossentropy() if prior is None else AdaptiveBetaBCE(prior)
    elif head == SOFTMAX:
        output = layers.Dense(y.shape[1], "softmax", dtype="float32")
        loss = keras.losses.CategoricalCrossentropy()
    elif head == "gfm_mr":
        output = GFMMultinomial(y.shape[1], max_cardinality(y))
        loss = GFMMultinomialLoss()
    else:
        output = GFMOrdinal(y.shape[1], max_cardinality(y))
        loss = GFMOrdinalLoss()
    return keras.Sequential([keras.Input((num_features,)), *hidden, output], name=name), loss


def small_cnn(side: int) -> keras.Model:
    """Return an untrained network whose features each see 8 x 8 pixels."""
    return keras.Sequential(
        [
            keras.Input((side, side, 3)),
            layers.Rescaling(4 / 255, -1),
            layers.Conv2D(32, 4, strides=2, activation="relu"),
            layers.Conv2D(96, 3, strides=2, activation="relu"),
            layers.GlobalMaxPooling2D(),
        ],
        name="small_cnn",
    )


def chain(backbone: keras.Model, top: keras.Model) -> keras.Model:
    """Return `top(backbone(inputs))`, sharing their weights but not their optimizers."""
    inputs = keras.Input(
        backbone.input.shape[1:], dtype=backbone.input.dtype, name=backbone.input.name
    )
    outputs = backbone(inputs)
    for layer in top.layers:
        outputs = layer(outputs)
    return keras.Model(inputs, outputs, name=top.name)
