"""Transformers from Hugging Face, as backbones for text and images."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest

import fmeasure_keras as fk
from fmeasure_keras.inputs._kind import Rows
from fmeasure_keras.inputs._text import TEXT
from fmeasure_keras.models._placement import choose_placement
from fmeasure_keras.models._text_encoder import load_text_encoder

from processes import run_with_tensorflow
from support import GRADIENT, RESNET, comments, downloaded, to_numpy

keras_hub = pytest.importorskip("keras_hub")

MINI_LM = "hf://sentence-transformers/all-MiniLM-L6-v2"
DISTIL_BERT = "hf://distilbert/distilbert-base-uncased"
# Colab's keras-hub looks for MiniLM's weights under other names.
ENCODER = DISTIL_BERT if keras_hub.__version__.startswith("0.26.") else MINI_LM


@pytest.mark.slow
@pytest.mark.colab
def test_a_text_encoder_is_cached_saved_and_served(few_epochs, rng, tmp_path, capsys):
    frame = comments(rng).set_index("id")
    options = {"backbone": downloaded(ENCODER), "average": "micro", "out": tmp_path / "run"}
    report = fk.compare(frame[:200], test=frame[200:], **options)
    assert report["methods"][report["selected"]]["test"] > 0.7

    predictor = keras.saving.load_model(tmp_path / "run/model.keras")
    backbone = predictor.model.get_layer("backbone")
    texts = np.array(frame.comment[200:], object)
    extract = TEXT.extractor(backbone, choose_placement("cpu", False), None, True)
    features = extract(Rows(texts, texts, TEXT))
    assert "100 texts, 100 of them cached" in capsys.readouterr().err
    # Here each text is padded to the full length, and only keras-hub's own parts run.
    encoder = backbone.layers[-1]
    accented, plain = to_numpy(encoder.preprocessor(["Café", "cafe"]))["token_ids"]
    np.testing.assert_array_equal(accented, plain)
    tokens = to_numpy(encoder.preprocessor(list(texts[:3])))
    vectors = to_numpy(encoder.network(tokens))
    vectors = vectors["sequence_output"] if ENCODER == MINI_LM else vectors
    expected = vectors.mean(axis=1, where=tokens["padding_mask"][:, :, None] > 0)
    np.testing.assert_allclose(features[:3], expected, atol=1e-4)

    script = """
import sys, tensorflow as tf, tensorflow_text
model = tf.saved_model.load("saved_model")
print(model.serve(sys.argv[1:])["marginals"].numpy().tolist())
"""
    served = json.loads(run_with_tensorflow(script, *texts[:3], cwd=tmp_path / "run"))
    np.testing.assert_allclose(
        served, predictor.predict_on_batch(texts[:3])["marginals"], atol=1e-5
    )
    assert "import tensorflow_text" in Path(tmp_path, "run/report.html").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "mean", "deviation", "options"),
    [
        ("hf://google/vit-base-patch16-224", 0.5, 0.5, {}),
        (
            "hf://facebook/dinov2-small",
            [0.485, 0.456, 0.406],
            [0.229, 0.224, 0.225],
            {"image_shape": (224, 224, 3), "apply_layernorm": True},
        ),
    ],
    ids=["ViT", "DINOv2"],
)
def test_a_vision_transformer_gets_the_pixels_it_was_trained_on(
    preset, mean, deviation, options, tmp_path
):
    images = GRADIENT[None].astype("float32")
    fk.models.load_backbone(downloaded(preset)).save(tmp_path / "backbone.keras")
    found = to_numpy(keras.saving.load_model(tmp_path / "backbone.keras")(images))
    network = keras_hub.models.Backbone.from_preset(preset, **options)
    scaled = (to_numpy(keras.ops.image.resize(images, (224, 224))) / 255 - mean) / deviation
    tokens = network({"images": scaled} if isinstance(network.input, dict) else scaled)
    np.testing.assert_allclose(found, to_numpy(tokens).mean(axis=1), atol=1e-3)


@pytest.mark.slow
@pytest.mark.colab
def test_a_convolutional_preset_keeps_its_own_preprocessing(rng, tmp_path):
    images = rng.uniform(0, 255, (1, 224, 224, 3)).astype("float32")
    fk.models.load_backbone(downloaded(RESNET)).save(tmp_path / "backbone.keras")
    found = to_numpy(keras.saving.load_model(tmp_path / "backbone.keras")(images))
    converter = keras_hub.layers.ImageConverter.from_preset(RESNET)
    maps = keras_hub.models.Backbone.from_preset(RESNET)(converter(images))
    np.testing.assert_allclose(found, to_numpy(maps).mean(axis=(1, 2)), atol=1e-3)


@pytest.mark.parametrize(
    ("config", "is_stripped"),
    [
        ({"do_lower_case": False}, False),
        ({"do_lower_case": True}, True),
        ({"do_lower_case": True, "strip_accents": None}, True),
        ({"do_lower_case": True, "strip_accents": False}, False),
        ({"do_lower_case": False, "strip_accents": True}, True),
    ],
)
def test_accents_are_stripped_as_the_tokenizers_config_says(
    config, is_stripped, tmp_path, monkeypatch
):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "한국", "uber", "über"]
    (tmp_path / "vocab.txt").write_text("\n".join(words), "utf-8")
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    network = keras_hub.models.BertBackbone(len(words), 1, 1, 4, 4, max_sequence_length=8)
    monkeypatch.setattr(keras_hub.models.Backbone, "from_preset", lambda preset: network)
    preprocessor = load_text_encoder(tmp_path).layers[-1].preprocessor
    tokens = to_numpy(preprocessor(["한국 über"]))["token_ids"][0, 1:3]
    korean, german = (words[x] for x in tokens)
    assert german == ("uber" if is_stripped else "über")
    # Stripping also takes Hangul's syllables apart.
    assert is_stripped or korean == "한국"
