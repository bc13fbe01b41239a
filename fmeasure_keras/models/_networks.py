"""The networks that a comparison trains."""

import keras
import numpy as np
from keras import layers

from fmeasure_keras.layers import GFMMultinomial, GFMOrdinal
from fmeasure_keras.losses import GFMMultinomialLoss, GFMOrdinalLoss

HEADS = ("br", "gfm_mr", "gfm_or")


def classifier(head: str, num_features: int, y: np.ndarray) -> tuple[keras.Model, keras.Loss]:
    """Return the top of the network of Decubber et al., sized for the labels `y`, and its loss."""
    num_labels, max_cardinality = y.shape[1], max(int(y.sum(axis=1).max()), 1)
    if head == "br":
        output = layers.Dense(num_labels, "sigmoid", dtype="float32")
        loss = keras.losses.BinaryCrossentropy()
    elif head == "gfm_mr":
        output, loss = GFMMultinomial(num_labels, max_cardinality), GFMMultinomialLoss()
    else:
        output, loss = GFMOrdinal(num_labels, max_cardinality), GFMOrdinalLoss()
    stack = [keras.Input((num_features,)), layers.Dropout(0.2), layers.Dense(128, "relu"), output]
    return keras.Sequential(stack, name=head), loss


def standardizer(x: np.ndarray) -> keras.Model:
    """Return a model that standardises the columns of `x`, to stand where a backbone would."""
    mean, variance = x.mean(axis=0, dtype="float64"), x.var(axis=0, dtype="float64")
    # Scaling a rare word's indicator to unit variance would let it drown the other features.
    indicator = ((x == 0) | (x == 1)).all(axis=0)
    mean[indicator] = 0
    variance[indicator | (np.ptp(x, axis=0) == 0)] = 1
    features = keras.Input(x.shape[1:], name="features")
    scaling = layers.Rescaling((variance**-0.5).tolist(), (-mean * variance**-0.5).tolist())
    return keras.Model(features, scaling(features), name="standardizer")


def small_cnn(side: int) -> keras.Model:
    """Return an untrained network whose features each see 10 x 10 pixels."""
    return keras.Sequential(
        [
            keras.Input((side, side, 3)),
            layers.Rescaling(4 / 255, -1),
            layers.Conv2D(24, 3, padding="same", activation="relu"),
            layers.Conv2D(32, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(96, 3, padding="same", activation="relu"),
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
