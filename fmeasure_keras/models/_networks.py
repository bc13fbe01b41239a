"""The networks that a comparison trains."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import layers

from fmeasure_keras.layers import GFMMultinomial, GFMOrdinal
from fmeasure_keras.losses import GFMMultinomialLoss, GFMOrdinalLoss

HEADS = ("br", "gfm_mr", "gfm_or")

_SMALLEST_VARIANCE_SHARE = 0.01


def classifier(
    head: str, num_features: int, y: np.ndarray, scaling: keras.Layer | None = None
) -> tuple[keras.Model, keras.Loss]:
    """Return the top of the network of Decubber et al., sized for the labels `y`, and its loss."""
    hidden = [layers.Dropout(0.2), layers.Dense(128, "relu")]
    stack = hidden if scaling is None else [scaling, *hidden]
    return _with_head(head, num_features, y, stack, head)


def wide_classifier(head: str, num_features: int, y: np.ndarray) -> tuple[keras.Model, keras.Loss]:
    hidden = [layers.Dropout(0.2), layers.Dense(256, "relu"), layers.Dropout(0.4)]
    return _with_head(head, num_features, y, hidden, None)


def linear(kernel: np.ndarray, bias: np.ndarray) -> keras.Model:
    output = layers.Dense(len(bias), "sigmoid", dtype="float32")
    model = keras.Sequential([keras.Input((len(kernel),)), output])
    model.set_weights([kernel, bias])
    return model


def radial_basis(centres: np.ndarray, gamma: float) -> keras.Model:
    """Return a model that gives exp(-gamma |x - c|²) for each centre c."""
    inputs = keras.Input(centres.shape[1:])
    squares = keras.ops.sum(inputs * inputs, axis=1, keepdims=True)
    bumps = layers.Dense(len(centres), "exponential", dtype="float32")
    model = keras.Model(inputs, bumps(keras.ops.concatenate([inputs, squares], axis=1)))
    kernel = np.vstack([2 * centres.T, -np.ones(len(centres))])
    model.set_weights([gamma * kernel, -gamma * np.square(centres).sum(axis=1)])
    return model


def average(models: Sequence[keras.Model], weights: Sequence[float]) -> keras.Model:
    """Return a model that gives the weighted sum of these models' outputs."""
    inputs = keras.Input(models[0].inputs[0].shape[1:])
    terms = [model(inputs) * weight for model, weight in zip(models, weights, strict=True)]
    return keras.Model(inputs, sum(terms[1:], terms[0]))


def max_cardinality(y: np.ndarray) -> int:
    return max(int(y.sum(axis=1).max()), 1)


def _with_head(
    head: str, num_features: int, y: np.ndarray, hidden: list[keras.Layer], name: str | None
) -> tuple[keras.Model, keras.Loss]:
    if head == "br":
        output = layers.Dense(y.shape[1], "sigmoid", dtype="float32")
        loss = keras.losses.BinaryCrossentropy()
    elif head == "gfm_mr":
        output, loss = GFMMultinomial(y.shape[1], max_cardinality(y)), GFMMultinomialLoss()
    else:
        output, loss = GFMOrdinal(y.shape[1], max_cardinality(y)), GFMOrdinalLoss()
    return keras.Sequential([keras.Input((num_features,)), *hidden, output], name=name), loss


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
    inputs = keras.Input(backbone.input.shape[1:], name=backbone.input.name)
    outputs = backbone(inputs)
    for layer in top.layers:
        outputs = layer(outputs)
    return keras.Model(inputs, outputs, name=top.name)


def trainable_copy(model: keras.Model) -> keras.Model:
    """Return a copy with its own weights, all trainable but for batch normalisation."""
    try:
        copy = keras.models.clone_model(model, recursive=True)
        copy.set_weights(model.get_weights())
    except (TypeError, ValueError, NotImplementedError) as error:
        raise ValueError(
            "Fine-tuning copies the backbone, so each of its custom layers and models needs "
            "`get_config` and `from_config`. Add them, or leave the backbone frozen."
        ) from error
    for layer in all_layers(copy):
        # New batch statistics would change every feature under a head that is already trained.
        layer.trainable = not isinstance(layer, layers.BatchNormalization)
    return copy


def all_layers(model: keras.Model) -> list[keras.Layer]:
    """Return the model and every layer in it, parents first. `layers` hides those inside layers."""
    return model._flatten_layers()
