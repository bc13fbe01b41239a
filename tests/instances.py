"""An instance of every public layer, loss and metric, and a saved model with each."""

import json
import warnings

import keras
import numpy as np

import fmeasure_keras as fk
from fmeasure_keras.layers._blends import Blend, BlendedDecoder
from fmeasure_keras.layers._calibration import ClassCalibration, ContextCalibration
from fmeasure_keras.layers._classes import CalibratedMapDecoder
from fmeasure_keras.layers._heads import IndependentJoint
from fmeasure_keras.layers._masks import GatedMaskDecoder, MaskThresholdDecoder

from support import head_output

# Each entry builds an instance, with arguments that are not the defaults, for m labels and S sizes.
HEADS = {
    "GFMMultinomial": lambda m, s: fk.layers.GFMMultinomial(m, s, kernel_regularizer="l1"),
    "GFMOrdinal": lambda m, s: fk.layers.GFMOrdinal(m, s, kernel_initializer="he_normal"),
    "GFMOrdinal-free": lambda m, s: fk.layers.GFMOrdinal(m, s, cut_points="free"),
}
CALIBRATIONS = {
    "Calibration": lambda m, s: fk.layers.Calibration(*np.linspace(0.5, 1.5, 3 * m).reshape(3, m)),
    "ContextCalibration": lambda m, s: ContextCalibration(
        CALIBRATIONS["Calibration"](m, s),
        np.linspace(0.5, -0.3, 10),
        np.linspace(-1, 1, 2 * m).reshape(m, 2),
        np.linspace(0.5, -0.2, 2 * m).reshape(2, m),
        np.linspace(-1, 0, m),
    ),
}
DECODERS = {
    "CalibratedDecoder": lambda m, s: fk.layers.CalibratedDecoder(
        CALIBRATIONS["Calibration"](m, s), fk.layers.ThresholdDecoder(0.4)
    ),
    "CalibratedDecoder-lfp": lambda m, s: fk.layers.CalibratedDecoder(
        CALIBRATIONS["Calibration"](m, s), fk.layers.LFPDecoder(0.5)
    ),
    "GFMDecoder": lambda m, s: fk.layers.GFMDecoder(2, max_labels=3),
    "LFPDecoder": lambda m, s: fk.layers.LFPDecoder(0.5, min_labels=1),
    "ThresholdDecoder": lambda m, s: fk.layers.ThresholdDecoder(0.3),
    "ThresholdDecoder-each": lambda m, s: fk.layers.ThresholdDecoder(np.linspace(0.2, 0.8, m)),
    "ThresholdDecoder-limit": lambda m, s: fk.layers.ThresholdDecoder(
        np.linspace(0.1, 0.3, m), max_labels=2
    ),
    "StackedThresholdDecoder": lambda m, s: fk.layers.StackedThresholdDecoder(
        np.linspace(-0.1, 0.2, m), 0.4, np.full(m, 0.3)
    ),
}
# These take a head's output too, as sequences with S + 1 classes.
MASKS = {
    "MaskDecoder": lambda m, s: fk.layers.MaskDecoder(2, zero_division=0, min_peak=0),
    "MaskDecoder-peak": lambda m, s: fk.layers.MaskDecoder(min_peak=0.7),
    "MaskDecoder-exclusive": lambda m, s: fk.layers.MaskDecoder(min_peak=0.5, exclusive=True),
    "MaskThresholdDecoder": lambda m, s: MaskThresholdDecoder(np.linspace(0.3, 0.6, s + 1)),
    "GatedMaskDecoder": lambda m, s: GatedMaskDecoder(
        np.outer([1, 0.2, -0.1, -1], np.linspace(1, 2, s + 1)),
        np.linspace(0.5, 1.5, 3 * (s + 1)).reshape(3, -1),
    ),
    "CalibratedMapDecoder": lambda m, s: CalibratedMapDecoder(
        FOR_CLASSES["ClassCalibration"](s, s), np.linspace(1, 2, s + 1), 0.1
    ),
    "ClassDecoder": lambda m, s: fk.layers.ClassDecoder(np.linspace(1, 2, s + 1), 0.1),
}
# These take the probabilities of m + 1 classes.
FOR_CLASSES = {
    "ClassCalibration": lambda m, s: ClassCalibration(
        0.7,
        np.linspace(-1, 1, m + 1),
        np.linspace(-1, 1, 2 * m + 2).reshape(-1, 2),
        np.linspace(0.5, -0.2, 2 * m + 2).reshape(2, -1),
    ),
    "CalibratedDecoder-classes": lambda m, s: fk.layers.CalibratedDecoder(
        ClassCalibration(1.3, np.linspace(0.5, -0.5, m + 1)),
        fk.layers.ClassDecoder(np.linspace(1, 2, m + 1), np.linspace(0, 0.1, m + 1)),
    ),
}
PRIOR = fk.ops.GaussianPrior(2, 0.5, beta_max=8)
LOSSES = {
    "AdaptiveBetaBCE": lambda m, s: fk.losses.AdaptiveBetaBCE(PRIOR, reduction="sum"),
    "GFMMultinomialLoss": lambda m, s: fk.losses.GFMMultinomialLoss(label_weights=range(1, m + 1)),
    "GFMOrdinalLoss": lambda m, s: fk.losses.GFMOrdinalLoss(reduction="sum"),
}
METRICS = {
    "BatchStatistics": lambda m, s: fk.metrics.BatchStatistics(
        2, prior=fk.ops.UniformPrior(8), name="own"
    ),
    "FBeta": lambda m, s: fk.metrics.FBeta(2, zero_division=0),
    "FBeta-macro": lambda m, s: fk.metrics.FBeta(
        0.5, "macro", DECODERS["StackedThresholdDecoder"](m, s), name="macro"
    ),
}
# These take marginals, and depend on the batch by design.
BATCH_WISE = {"AdaptiveBetaBCE", "BatchStatistics"}
LAYERS = HEADS | DECODERS | CALIBRATIONS | MASKS | FOR_CLASSES
EVERYTHING = LAYERS | LOSSES | METRICS

X = np.sin(np.arange(54, dtype="float32") ** 2).reshape(9, 6) * 2
Y = (X[:, :5] > 0.5).astype("int32")
TEXTS = ["The cat sat.", "Don\u2019t, CAFÉ!", "好吃 cats", ""]


def model_with(name, m=5, s=3):
    """Return a predictor around a decoder or calibration, or else a compiled model."""
    if name in MASKS:
        # Enough positions for the search that sorts nothing.
        inputs = keras.Input((6,))
        p = keras.layers.Reshape((17, 17, 2))(keras.layers.Dense(578, "sigmoid")(inputs))
        return fk.with_decoder(keras.Model(inputs, p), MASKS[name](m, 1), label_names=["a", "b"])
    if name in FOR_CLASSES:
        model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(m + 1, "softmax")])
        layer = FOR_CLASSES[name](m, s)
        if isinstance(layer, fk.layers.Decoder):
            return fk.with_decoder(model, layer)
        model.add(layer)
        return fk.with_decoder(model, fk.layers.ClassDecoder())
    head = HEADS.get(name, HEADS["GFMOrdinal"])(m, s)
    model = keras.Sequential(
        [keras.Input((6,)), keras.layers.Dense(m, "sigmoid") if name in BATCH_WISE else head]
    )
    if name in CALIBRATIONS:
        model.add(CALIBRATIONS[name](m, s))
        return fk.with_decoder(model, fk.layers.ThresholdDecoder())
    if name in DECODERS:
        names = {"label_names": map(str, range(m)), "feature_names": list("abcdef")}
        return fk.with_decoder(model, DECODERS[name](m, s), **names)
    loss = LOSSES.get("AdaptiveBetaBCE" if name in BATCH_WISE else name, LOSSES["GFMOrdinalLoss"])
    model.compile("adam", loss(m, s), metrics=[METRICS[name](m, s)] if name in METRICS else None)
    return model


def blend_of_two(chosen=None):
    """Return a predictor of two models, which uses their blend or only the chosen one."""
    models = {
        x: keras.Sequential([keras.Input((6,)), keras.layers.Dense(3, "sigmoid")]) for x in "ab"
    }
    calibrations = [fk.layers.Calibration(*np.full((3, 3), x)) for x in (0.8, 1.1)]
    slopes = np.linspace(-0.2, 0.6, 15).reshape(5, 3)
    source = chosen or Blend(calibrations, [0.3, 0.7], np.full((3, 3), 0.9), slopes)
    return fk.with_decoder(
        models, BlendedDecoder(source, fk.layers.LFPDecoder(), models, {"b": [2, 0, 1]})
    )


def exact_parts(rng):
    """Return each layer that multiplies matrices to reach a decision, with an input."""
    joint = head_output(rng, 9, 300, 4)
    marginals = rng.random((9, 300), "float32")
    return [
        (fk.layers.GFMDecoder(), joint),
        (fk.layers.LFPDecoder(), marginals),
        (fk.layers.MaskDecoder(), rng.random((2, 400, 2), "float32")),
        (IndependentJoint(3), marginals[:, :9]),
        (CALIBRATIONS["ContextCalibration"](300, 4), marginals),
        (FOR_CLASSES["ClassCalibration"](299, 4), marginals),
    ]


def run(model):
    if model.compiled:
        return model.evaluate(X, Y, verbose=0, return_dict=True)
    x = TEXTS if model.input.dtype == "string" else X
    outputs = model.predict(x, verbose=0)
    # Sums over a mask keep the stored results short.
    return {key: (a.sum((1, 2)) if a.ndim > 2 else a).tolist() for key, a in outputs.items()}


def save_models(folder):
    """Save a `.keras` file for each instance, and return the models."""
    models = {name: model_with(name) for name in EVERYTHING}
    for name, model in models.items():
        if model.compiled:
            model.optimizer.build(model.trainable_variables)
        model.save(folder / f"{name}.keras")
    return models


def load(path):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        return keras.saving.load_model(path)


def contents_of(model):
    """Return a model's weights and the arguments of our classes in it, as JSON has them."""
    ours = []

    def note(entry):
        if str(entry.get("registered_name")).startswith("fmeasure_keras>"):
            plain = {k: x for k, x in entry["config"].items() if not isinstance(x, dict)}
            ours.append([entry["registered_name"], plain])
        return entry

    json.loads(json.dumps(keras.saving.serialize_keras_object(model)), object_hook=note)
    return [ours, [weight.tolist() for weight in model.get_weights()]]
