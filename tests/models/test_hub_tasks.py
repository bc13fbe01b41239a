"""keras-hub classifiers, whose preprocessors must travel with the predictor."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import fmeasure_keras as fk

from processes import run_with_tensorflow
from support import GRADIENT, ON_TENSORFLOW, encode

keras_hub = pytest.importorskip("keras_hub")

pytestmark = pytest.mark.colab

WORDS = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]", "the", "cat", "dog", "sat"]
TEXTS = ["the cat", "dog sat, café", ""]


def image_task(activation="sigmoid"):
    converter = keras_hub.layers.ResNetImageConverter(
        (16, 16), scale=[1 / 255, 1 / 200, 1 / 100], offset=[-0.5, 0, 0.1], interpolation="bicubic"
    )
    preprocessor = keras_hub.models.ResNetImageClassifierPreprocessor(converter)
    backbone = keras_hub.models.ResNetBackbone([64], [3], [64], [1], [1], "basic_block")
    return keras_hub.models.ResNetImageClassifier(backbone, 3, preprocessor, activation=activation)


def text_task():
    tokenizer = keras_hub.models.BertTokenizer(WORDS)
    preprocessor = keras_hub.models.BertTextClassifierPreprocessor(tokenizer, sequence_length=8)
    backbone = keras_hub.models.BertBackbone(len(WORDS), 1, 1, 8, 8, max_sequence_length=8)
    task = keras_hub.models.BertTextClassifier(backbone, 3, preprocessor, activation="sigmoid")
    # Fresh weights are too small to tell texts apart.
    task.set_weights([np.random.default_rng(0).normal(0, 0.5, w.shape) for w in task.weights])
    return task


def reloaded(predictor, folder):
    predictor.save(folder / "model.keras")
    return keras.saving.load_model(folder / "model.keras")


def test_an_image_classifier_keeps_its_preprocessor(tmp_path):
    task, images = image_task(), GRADIENT[None]
    expected = task.predict(images, verbose=0)
    predictor = fk.with_decoder(task, fk.layers.ThresholdDecoder())
    # A direct call comes first, since in training mode it would change the batch statistics.
    results = [predictor(images), reloaded(predictor, tmp_path).predict(images, verbose=0)]
    if ON_TENSORFLOW:
        fk.export_saved_model(predictor, tmp_path / "saved")
        served = tf.saved_model.load(tmp_path / "saved")
        results += [served.serve(images.astype("float32"))]
        results += [served.serve_images([encode("RGB", "PNG")])]
    else:
        with pytest.raises(ValueError, match="KERAS_BACKEND=tensorflow"):
            fk.export_saved_model(predictor, tmp_path / "saved")
    for outputs in results:
        np.testing.assert_allclose(outputs["marginals"], expected, atol=1e-5)


def test_a_text_classifier_takes_strings(tmp_path):
    task = text_task()
    if not ON_TENSORFLOW:
        with pytest.raises(ValueError, match="Only TensorFlow's graphs take strings"):
            fk.with_decoder(task, fk.layers.ThresholdDecoder())
        return
    expected = task.predict(TEXTS, verbose=0)
    assert np.ptp(expected, axis=0).max() > 1e-3
    predictor = reloaded(fk.with_decoder(task, fk.layers.ThresholdDecoder()), tmp_path)
    for outputs in (
        predictor.predict(TEXTS, verbose=0),
        predictor.predict_on_batch(pd.Series(TEXTS)),
    ):
        np.testing.assert_allclose(outputs["marginals"], expected, atol=1e-5)
    fk.export_saved_model(predictor, tmp_path / "saved")
    script = """
import sys, numpy as np, tensorflow as tf, tensorflow_text
model = tf.saved_model.load("saved")
np.save("served.npy", model.signatures["serving_default"](text=sys.argv[1:])["marginals"])
"""
    run_with_tensorflow(script, *TEXTS, cwd=tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "served.npy"), expected, atol=1e-5)


def test_a_classifiers_default_logits_are_refused():
    with pytest.raises(ValueError, match="from_logits=True"):
        fk.with_decoder(image_task(activation=None), fk.layers.ThresholdDecoder())


def test_a_preprocessor_that_cannot_go_in_the_graph_is_refused():
    task = image_task()
    task.preprocessor = lambda images: images / 255
    with pytest.raises(ValueError, match="preprocessor = None"):
        fk.with_decoder(task, fk.layers.ThresholdDecoder())
