"""The default backbone, with real weights, where only Hugging Face can be reached."""

import json
import sys

import keras
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from numpy.lib.stride_tricks import sliding_window_view
from safetensors import safe_open
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score

import fmeasure_keras as fk

from processes import run_with_tensorflow
from support import GRADIENT, downloaded, fine_tuned, to_numpy, write_images

pytestmark = pytest.mark.slow

WEIGHTS = "timm/vgg16.tv_in1k"


@pytest.fixture(autouse=True)
def _without_keras_weights_or_extras(monkeypatch):
    downloaded(f"hf://{WEIGHTS}")
    build = keras.applications.VGG16

    def offline(weights, **options):
        if weights == "imagenet":
            raise Exception("URL fetch failure")
        return build(weights=weights, **options)

    monkeypatch.setattr(keras.applications, "VGG16", offline)
    monkeypatch.setitem(sys.modules, "keras_hub", None)


def torchvision_features(image):
    """Run the network in NumPy, in PyTorch's layout and from its published description."""
    x = (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = x.transpose(2, 0, 1)
    number = 0
    with safe_open(hf_hub_download(WEIGHTS, "model.safetensors"), "numpy") as file:
        for depth in (2, 2, 3, 3, 3):
            for _ in range(depth):
                kernel, bias = (
                    file.get_tensor(f"features.{number}.{k}") for k in ("weight", "bias")
                )
                windows = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
                sums = np.einsum("oikl,ihwkl->ohw", kernel, windows, optimize=True)
                x = np.maximum(sums + bias[:, None, None], 0)
                number += 2
            x = x.reshape(len(x), x.shape[1] // 2, 2, -1, 2).max(axis=(2, 4))
            number += 1
    return x.max(axis=(1, 2))


@pytest.mark.colab
def test_the_features_are_torchvisions_maxima(rng, capsys):
    image = rng.uniform(0, 255, (64, 64, 3))
    image[8:32, 8:48] = GRADIENT
    features = to_numpy(fk.models.load_backbone(image_size=64)(image[None].astype("float32")))
    np.testing.assert_allclose(features[0], torchvision_features(image), atol=1e-3)
    assert f"so VGG16 has torchvision's ImageNet weights, from Hugging Face's {WEIGHTS}" in (
        capsys.readouterr().err
    )


def test_from_images_to_a_served_model(few_epochs, vgg16_weights, rng, tmp_path, capsys):
    write_images(tmp_path, rng, count=60)
    data = tmp_path / "labels.csv"
    options = {"images": tmp_path / "images", "image_size": 32, "cache_dir": tmp_path / "cache"}
    fk.compare(data, backbone=vgg16_weights, average="micro", out=tmp_path / "other", **options)
    report = fk.compare(data, average="micro", out=tmp_path / "run", **options)
    assert "of them cached" not in capsys.readouterr().err
    assert WEIGHTS in report["settings"]["backbone_weights"]
    assert WEIGHTS in (tmp_path / "run/report.html").read_text("utf-8")
    assert report["methods"][report["selected"]]["test"] > 0.7

    fk.predict(tmp_path / "run", tmp_path / "images", out=tmp_path / "tags.jsonl")
    rows = [*map(json.loads, (tmp_path / "tags.jsonl").read_text().splitlines())]
    script = """
import json, sys, tensorflow as tf
serve = tf.saved_model.load("run/saved_model").signatures["serve_images"]
files = tf.stack([tf.io.read_file(f"images/{name}") for name in sys.argv[1:]])
names = serve(image_bytes=files)["label_names"].numpy()
print(json.dumps([[name.decode() for name in row if name] for row in names]))
"""
    served = run_with_tensorflow(script, *(row["id"] for row in rows), cwd=tmp_path)
    assert json.loads(served) == [row["labels"] for row in rows]


def test_fine_tuning_that_helps_is_kept_and_one_that_harms_is_dropped(monkeypatch):
    backbone = fk.models.load_backbone("vgg16", image_size=32)
    digits = load_digits()
    x, y = np.repeat(digits.images[..., None] * 15, 3, axis=-1), np.eye(10)[digits.target]
    x, y = (rows[np.random.default_rng(0).permutation(len(y))] for rows in (x, y))
    train, validation = ((x[rows], y[rows]) for rows in np.s_[:400, 400:650])

    tuned, _ = fine_tuned(train, validation, backbone, 3, "softmax", "classes")
    assert tuned.note.startswith("Fine-tuning softmax was kept")
    assert not tuned.history["fine_tuning"]["mirrored"]
    frozen, *_ = tuned.history["fine_tuning"]["validation_fbeta"]
    classes = tuned.model.predict(validation[0], verbose=0).argmax(axis=1)
    assert f1_score(validation[1].argmax(axis=1), classes, average="macro") > frozen + 0.03

    monkeypatch.setattr("fmeasure_keras.study.recipes._fine_tuning._PEAK_RATE", 0.01)
    few = ((x[rows], y[rows]) for rows in np.s_[:32, 32:64])
    harmed, _ = fine_tuned(*few, backbone, 1, "softmax", "classes")
    assert harmed.note.startswith("Fine-tuning softmax was dropped")
    assert all(map(np.array_equal, harmed.model.get_weights(), backbone.get_weights()))
