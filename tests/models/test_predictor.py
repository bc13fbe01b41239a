"""`with_decoder` and `export_saved_model`, as a user would ship a model."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import fmeasure_keras as fk
from fmeasure_keras.models._predictor import Predictor

from support import ON_TENSORFLOW, to_numpy

NAMES = ["café", "=1+1", "NA", *map(str, range(3))]


def sigmoid_model(m=3):
    return keras.Sequential([keras.Input((4,)), keras.layers.Dense(m, "sigmoid")])


def serve(path, *args, **kwargs):
    signature = tf.saved_model.load(str(path)).signatures["serving_default"]
    return {key: value.numpy() for key, value in signature(*args, **kwargs).items()}


@pytest.fixture
def head_model(rng):
    scaling = keras.layers.Normalization()
    scaling.adapt(rng.normal(5, 0.3, (50, 4)))
    stack = [keras.Input((4,)), scaling, keras.layers.Dropout(0.5), fk.layers.GFMOrdinal(6, 4)]
    return keras.Sequential(stack)


@pytest.mark.parametrize("rule", ["gfm", "lfp", "fit_global", "fit_stacked"])
def test_the_decision_travels_in_both_formats(rule, head_model, op_by_op, rng, tmp_path):
    x = rng.normal(5, 1, (40, 4)).astype("float32")
    output = head_model.predict(x, verbose=0)
    if rule.startswith("fit"):
        y = rng.random((40, 6)) > output[:, :-1, 0]
        decoder = getattr(fk.thresholds, rule)(y, output, beta=2)
    else:
        decoder = fk.layers.GFMDecoder(0.5) if rule == "gfm" else fk.layers.LFPDecoder(0.5)
    expected = to_numpy(decoder(output))
    assert ("expected_f" in expected) == (rule in ("gfm", "lfp"))
    assert 0 < expected["labels"].mean() < 1

    fk.with_decoder(head_model, decoder, label_names=NAMES).save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.label_names == NAMES
    assert loaded.decoder.get_config() == decoder.get_config()
    fk.export_saved_model(loaded, tmp_path / "saved")
    names = tf.saved_model.load(tmp_path / "saved").label_names()["label_names"].numpy()
    assert [name.decode() for name in names] == NAMES
    served = serve(tmp_path / "saved", tf.constant(x))
    for outputs in (loaded.predict(x, batch_size=7, verbose=0), served):
        assert outputs.keys() == expected.keys()
        for key, value in outputs.items():
            np.testing.assert_allclose(value, expected[key], atol=1e-5)


def test_the_predictor_leaves_the_training_set_up_behind(rng, tmp_path):
    model, x = sigmoid_model(), rng.normal(size=(8, 4))
    model.compile("adam", lambda y, p: keras.ops.square(y - p))
    predictor = fk.with_decoder(model, fk.layers.LFPDecoder())
    model.fit(x, np.ones((8, 3)), verbose=0)
    predictor.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.label_names is None
    np.testing.assert_allclose(loaded(x)["marginals"], model(x), atol=1e-6)


@pytest.mark.smoke
@pytest.mark.backend
def test_a_direct_call_does_not_train_behind_a_resizing_layer(rng):
    stack = [keras.layers.BatchNormalization(), keras.layers.GlobalAveragePooling2D()]
    network = keras.Sequential([keras.Input((None, None, 3)), *stack])
    model = keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Resizing(4, 4), network])
    x = rng.random((2, 4, 4, 3), "float32")
    predictor = fk.with_decoder(model, fk.layers.ThresholdDecoder())
    for marginals in (predictor(x)["marginals"], fk.models.load_backbone(network, image_size=4)(x)):
        np.testing.assert_allclose(marginals, x.mean(axis=(1, 2)), atol=1e-3)
    assert not stack[0].moving_mean.numpy().any()


@pytest.mark.smoke
@pytest.mark.backend
def test_a_newer_keras_defaults_do_not_stop_loading():
    model = keras.Sequential([keras.Input((4,)), keras.layers.BatchNormalization(name="norm")])
    config = fk.with_decoder(model, fk.layers.ThresholdDecoder()).get_config()
    options = config["model"]["config"]["layers"][1]["config"]
    options |= {"renorm": False, "renorm_clipping": None, "renorm_momentum": 0.99, "epsilon": 0.5}
    assert Predictor.from_config(config).model.get_layer("norm").epsilon == 0.5


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = keras.layers.Dense(3, "sigmoid")

    def call(self, x):
        return self.dense(x)


@pytest.mark.parametrize(
    "build", [Subclassed, lambda: keras.Sequential([keras.layers.Dense(3, "sigmoid")])]
)
def test_a_model_without_an_input_layer_works_once_it_is_built(build, rng, tmp_path):
    model, x = build(), rng.normal(size=(9, 4)).astype("float32")
    with pytest.raises(ValueError, match=r"keras\.Input"):
        fk.with_decoder(model, fk.layers.LFPDecoder())
    model(x[:2])
    predictor = fk.with_decoder(model, fk.layers.LFPDecoder())
    fk.export_saved_model(predictor, tmp_path / "saved")
    for outputs in (predictor.predict(x, verbose=0), serve(tmp_path / "saved", tf.constant(x))):
        np.testing.assert_array_equal(outputs["labels"], fk.ops.lfp(model(x)).labels)


def test_the_input_of_a_model_that_looks_up_ids_is_not_guessed():
    model = Subclassed()
    model.words = keras.layers.Embedding(5, 1)
    model.words.build()
    model(np.ones((1, 4), "int32"))
    with pytest.raises(ValueError, match="dtype=dtype"):
        fk.with_decoder(model, fk.layers.LFPDecoder())


@pytest.mark.smoke
@pytest.mark.backend
def test_named_inputs_keep_their_names(rng, tmp_path):
    inputs = {name: keras.Input((2,), name=name) for name in ("left", "right")}
    model = keras.Model(inputs, keras.ops.sigmoid(inputs["left"] - inputs["right"]))
    x = {name: rng.normal(size=(5, 2)).astype("float32") for name in inputs}
    fk.with_decoder(model, fk.layers.ThresholdDecoder()).save(tmp_path / "model.keras")
    fk.export_saved_model(keras.saving.load_model(tmp_path / "model.keras"), tmp_path / "saved")
    np.testing.assert_array_equal(serve(tmp_path / "saved", **x)["labels"], x["left"] > x["right"])


@pytest.mark.skipif(not ON_TENSORFLOW, reason="string inputs need TensorFlow")
def test_a_text_tagger_takes_its_vocabulary_along(tmp_path):
    words = keras.layers.TextVectorization(vocabulary=["cat", "dog"], output_mode="multi_hot")
    text = keras.Input((), dtype="string")
    model = keras.Model(text, keras.ops.cast(words(text), "float32"))
    fk.with_decoder(model, fk.layers.LFPDecoder()).save(tmp_path / "model.keras")
    fk.export_saved_model(keras.saving.load_model(tmp_path / "model.keras"), tmp_path / "saved")
    labels = serve(tmp_path / "saved", tf.constant(["dog", "a cat"]))["labels"]
    assert labels.tolist() == [[0, 0, 1], [1, 1, 0]]


def test_logits_are_served_as_nan(tmp_path):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Identity()])
    fk.export_saved_model(fk.with_decoder(model, fk.layers.ThresholdDecoder()), tmp_path / "saved")
    labels = serve(tmp_path / "saved", tf.constant([[0.2, 0.9], [-3, 0.9]]))["labels"]
    np.testing.assert_array_equal(labels, [[0, 1], [np.nan, np.nan]])


def test_export_replaces_only_a_saved_model(tmp_path, monkeypatch):
    x = tf.zeros((1, 4))
    for threshold in (0.9, 0.1):
        predictor = fk.with_decoder(sigmoid_model(), fk.layers.ThresholdDecoder(threshold))
        fk.export_saved_model(predictor, tmp_path / "saved")
        assert serve(tmp_path / "saved", x)["labels"].all() == (threshold < 0.5)
    with pytest.raises(FileExistsError, match="not a SavedModel"):
        fk.export_saved_model(predictor, tmp_path)

    def fail(*args, **kwargs):
        raise OSError("disk full")

    monkeypatch.setattr(tf.saved_model, "save", fail)
    with pytest.raises(OSError, match="disk full"):
        fk.export_saved_model(predictor, tmp_path / "saved")
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]
    assert serve(tmp_path / "saved", x)["labels"].all()


@pytest.mark.parametrize(
    ("decoder", "names", "error", "message"),
    [
        (fk.layers.GFMDecoder, None, ValueError, "use `LFPDecoder`"),
        (lambda: fk.layers.LFPDecoder, None, TypeError, "decoder layer"),
        (lambda: fk.layers.LFPDecoder(min_labels=4), None, ValueError, "at most the number"),
        (lambda: fk.layers.ThresholdDecoder([0.5, 0.5]), None, ValueError, "has 2 and the input"),
        (lambda: fk.layers.ThresholdDecoder(50), None, ValueError, r"\[0, 1\]"),
        (lambda: fk.layers.StackedThresholdDecoder([1]), None, ValueError, "has 1 and the input"),
        (fk.layers.LFPDecoder, ["a", "b"], ValueError, "has 2 and the model has 3"),
        (fk.layers.LFPDecoder, ["a", "b", "a"], ValueError, "Repeated"),
        (fk.layers.LFPDecoder, "abc", TypeError, "list of strings"),
    ],
)
def test_with_decoder_names_what_is_wrong(decoder, names, error, message):
    with pytest.raises(error, match=message):
        fk.with_decoder(sigmoid_model(), decoder(), label_names=names)


def test_export_needs_a_decoder(tmp_path):
    with pytest.raises(TypeError, match="with_decoder"):
        fk.export_saved_model(sigmoid_model(), tmp_path / "saved")
