"""Backbones, and the two stages of training."""

import socket
import sys
from urllib.request import ProxyHandler, build_opener

import h5py
import keras
import numpy as np
import pandas as pd
import pytest

import fmeasure_keras as fk

from support import to_numpy, write_images

pytestmark = pytest.mark.usefixtures("few_epochs")


@pytest.mark.colab
@pytest.mark.backend
def test_vgg16_is_preprocessed_and_max_pooled(vgg16_weights, rng):
    reference = keras.applications.VGG16(include_top=False, weights=str(vgg16_weights))
    images = rng.uniform(0, 255, (2, 64, 64, 3)).astype("float32")
    bgr = images[..., ::-1] - np.array([103.939, 116.779, 123.68], "float32")
    features = fk.models.load_backbone(vgg16_weights, image_size=64)(images)
    assert tuple(features.shape) == (2, 512)
    np.testing.assert_allclose(features, np.max(reference(bgr), axis=(1, 2)), atol=1e-3)
    assert fk.models.load_backbone(vgg16_weights).get_layer("resizing").height == 224
    with pytest.raises(ValueError, match="larger image size"):
        fk.models.load_backbone(vgg16_weights, image_size=16)


def test_vgg16_weights_in_the_layout_that_keras_publishes(vgg16_weights, tmp_path):
    network = keras.applications.VGG16(include_top=False, weights=str(vgg16_weights))
    with h5py.File(tmp_path / "notop.h5", "w") as file:
        file.attrs["layer_names"] = [layer.name.encode() for layer in network.layers[1:]]
        for layer in network.layers[1:]:
            group = file.create_group(layer.name)
            names = [f"{layer.name}_{kind}_1:0" for kind in "Wb"[: len(layer.weights)]]
            group.attrs["weight_names"] = np.array(names, "S")
            for name, value in zip(names, layer.get_weights(), strict=True):
                group[name] = value
    loaded = fk.models.load_backbone(tmp_path / "notop.h5").get_weights()
    for actual, expected in zip(loaded, network.get_weights(), strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_the_default_asks_for_imagenet_and_says_what_to_do_without_it(monkeypatch):
    def offline(weights, **kwargs):
        raise Exception(f"URL fetch failure for {weights}")

    monkeypatch.setattr(keras.applications, "VGG16", offline)
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda name, file, revision: offline(name)
    )
    x, y = np.zeros((2, 32, 32, 3)), np.ones((2, 1))
    with pytest.raises(
        OSError, match=r"downloaded .*for imagenet.*for timm/vgg16.*notop\.h5 and give its path"
    ):
        fk.train_taggers(x, y, validation_data=(x, y))


def test_weights_that_cannot_be_loaded_are_an_error(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        fk.models.load_backbone(tmp_path / "absent.h5")
    keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)]).save_weights(
        tmp_path / "other.weights.h5"
    )
    with pytest.raises(OSError, match="could not be read from"):
        fk.models.load_backbone(tmp_path / "other.weights.h5")
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[hub\]'"):
        fk.models.load_backbone("resnet_18_imagenet")


def test_a_keras_file_cannot_run_code(tmp_path):
    stack = [keras.Input((8, 8, 3)), keras.layers.Lambda(lambda x: x)]
    keras.Sequential(stack).save(tmp_path / "lambda.keras")
    with pytest.raises(ValueError, match="Lambda"):
        fk.models.load_backbone(tmp_path / "lambda.keras")


def test_a_backbone_must_take_images_of_the_size_asked_for():
    fixed = keras.Sequential([keras.Input((8, 6, 3)), keras.layers.Flatten()])
    assert tuple(fk.models.load_backbone(fixed)(np.zeros((1, 20, 20, 3))).shape) == (1, 144)
    with pytest.raises(ValueError, match="only 8 x 6"):
        fk.models.load_backbone(fixed, image_size=32)
    with pytest.raises(ValueError, match="RGB images"):
        fk.models.load_backbone(keras.Sequential([keras.Input((5,)), keras.layers.Identity()]))


def test_a_loaded_backbone_keeps_its_size_when_loaded_again(rng):
    network = keras.Sequential([keras.Input((None, None, 3)), keras.layers.GlobalMaxPooling2D()])
    once, images = fk.models.load_backbone(network, image_size=300), rng.random((1, 300, 300, 3))
    np.testing.assert_array_equal(fk.models.load_backbone(once)(images), once(images))


class Normalizing(keras.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.inner = keras.layers.BatchNormalization()

    def build(self, shape):
        self.inner.build(shape)

    def call(self, x):
        return self.inner(x)


def test_a_backbone_that_cannot_be_copied_is_refused_before_training(monkeypatch):
    class Unsaveable(keras.Model):
        def __init__(self):
            super().__init__()

        def call(self, x):
            return x

    monkeypatch.setattr(keras.Model, "fit", None)
    x, y = np.zeros((2, 4, 4, 3)), np.ones((2, 1))
    with pytest.raises(ValueError, match="get_config"):
        fk.train_taggers(x, y, validation_data=(x, y), backbone=Unsaveable(), fine_tune_epochs=1)


def small_backbone():
    return keras.Sequential(
        [
            keras.Input((8, 8, 3)),
            keras.layers.Rescaling(1 / 64, -2),
            keras.layers.Conv2D(8, 3),
            Normalizing(),
        ]
    )


def test_frozen_features_are_computed_once_for_all_heads(rng, tmp_path, monkeypatch):
    pixels, y = write_images(tmp_path, rng, count=400, side=8)
    predict, passes = keras.Model.predict, []

    def counting(self, *args, **kwargs):
        result = predict(self, *args, **kwargs)
        passes.append((self.name, len(result)))
        return result

    monkeypatch.setattr(keras.Model, "predict", counting)
    models = fk.train_taggers(
        pixels[:300], y[:300], validation_data=(pixels[300:], y[300:]), backbone=small_backbone()
    )
    assert passes == [("backbone", 300), ("backbone", 100)]
    assert list(models) == ["br", "gfm_mr", "gfm_or"]
    for model in models.values():
        _, _, _, dropout, hidden, _ = model.layers
        assert (dropout.rate, hidden.units, hidden.activation) == (0.2, 128, keras.activations.relu)
        assert fk.metrics.FBeta()(y[300:], model(pixels[300:])) > 0.9


def test_fine_tuning_trains_a_copy_and_keeps_batch_statistics(fine_tuning_kept, rng, tmp_path):
    pixels, y = write_images(tmp_path, rng, count=400, side=8)
    paths = sorted((tmp_path / "images").rglob("*.png"), key=lambda path: path.name)
    backbone = small_backbone()
    backbone.trainable = False
    before = backbone.get_weights()
    model = fk.train_taggers(
        paths,
        y,
        validation_data=(paths, y),
        backbone=backbone,
        heads=["gfm_or"],
        fine_tune_epochs=2,
    )["gfm_or"]
    tuned = model.get_layer("backbone").get_weights()
    assert [np.array_equal(*pair) for pair in zip(tuned, before, strict=True)] == [0, 0, 1, 1, 1, 1]
    assert all(map(np.array_equal, backbone.get_weights(), before))
    assert not backbone.trainable_weights
    assert fk.metrics.FBeta()(y, model(pixels)) > 0.9


def test_a_backbones_scale_changes_nothing_in_either_stage(fine_tuning_kept, rng, tmp_path):
    pixels, y = write_images(tmp_path, rng, count=200, side=8)
    # The last unit is silent on every training row.
    pixels[:150, ..., 2] = 0
    outputs = []
    for scale in (1, 200):
        keras.utils.set_random_seed(0)
        convolution = keras.layers.Conv2D(3, 1, use_bias=False)
        stack = [keras.Input((8, 8, 3)), convolution, keras.layers.Rescaling(scale / 255)]
        backbone = keras.Sequential(stack)
        convolution.kernel.assign(np.eye(3)[None, None])
        rows = pixels[:150], y[:150]
        model = fk.train_taggers(
            *rows, validation_data=rows, backbone=backbone, heads="gfm_mr", fine_tune_epochs=1
        )["gfm_mr"]
        assert not np.array_equal(model.get_weights()[0], backbone.get_weights()[0])
        outputs.append(to_numpy(model(pixels)))
    np.testing.assert_allclose(*outputs, atol=0.01)


def test_fine_tuning_that_does_not_help_is_dropped(rng, tmp_path):
    pixels, y = write_images(tmp_path, rng, count=400, side=8)
    backbone = small_backbone()
    # Whatever is learned from these training labels is wrong for the validation ones.
    model = fk.train_taggers(
        pixels, y, validation_data=(pixels, ~y), backbone=backbone, heads="br", fine_tune_epochs=2
    )["br"]
    assert all(
        map(np.array_equal, model.get_layer("backbone").get_weights(), backbone.get_weights())
    )


def test_features_are_standardised_inside_the_model(rng):
    x = np.column_stack([rng.normal(1000, 50, 60), rng.random(60) < 0.1, np.full(60, 0.1)])
    y = x[:, :1] > 1000
    frame = pd.DataFrame(x).astype({1: bool})
    model = fk.train_taggers(frame, y, validation_data=(x, y), heads=["br"])["br"]
    scaled = to_numpy(model.get_layer("standardizer")(x))
    expected = np.column_stack([(x[:, 0] - x[:, 0].mean()) / x[:, 0].std(), x[:, 1], np.zeros(60)])
    np.testing.assert_allclose(scaled, expected, atol=1e-5)
    assert not to_numpy(model.get_layer("standardizer")(np.full((1, 3), np.nan))).any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"heads": ["lfp"]}, "must be one of"),
        ({"y": np.full((4, 2), 2)}, "only 0 and 1"),
        ({"y": np.ones((3, 2))}, "a row for each row"),
        ({"x": np.ones((4, 8, 8))}, "image paths"),
        ({"x": np.full((4, 3), np.inf)}, "infinity"),
        ({"validation_data": (np.ones((4, 3)), np.ones((4, 1)))}, "validation_data"),
        ({"validation_data": (np.ones((4, 5)), np.ones((4, 2)))}, "validation_data"),
        ({"fine_tune_epochs": 1}, "for images"),
    ],
)
def test_training_names_what_is_wrong(changes, message):
    x, y = np.ones((4, 3)), np.ones((4, 2))
    with pytest.raises(ValueError, match=message):
        fk.train_taggers(**{"x": x, "y": y, "validation_data": (x, y), **changes})


def test_a_stalled_download_ends(monkeypatch):
    def stalled(weights, **kwargs):
        urlopen(f"http://127.0.0.1:{server.getsockname()[1]}/weights.h5")

    def from_the_hub(name, file, revision):
        raise OSError(f"asked for {revision}")

    monkeypatch.setattr(keras.applications, "VGG16", stalled)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", from_the_hub)
    monkeypatch.setattr("fmeasure_keras.models._vgg16._MOST_SILENT_SECONDS", 0.2)
    urlopen = build_opener(ProxyHandler({})).open
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        pytest.raises(OSError, match=r"timed out.*asked for [0-9a-f]{40}"),
    ):
        fk.models.load_backbone()
    assert socket.getdefaulttimeout() is None
