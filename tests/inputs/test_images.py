"""Finding and streaming images, the cache of their features, and tfds."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image

import fmeasure_keras as fk
from fmeasure_keras.data.images._image_files import find_images
from fmeasure_keras.inputs._images import IMAGES, ImageExtractor
from fmeasure_keras.inputs._kind import Rows
from fmeasure_keras.models._placement import choose_placement

from support import encode, serve_archive, to_numpy, write_images, write_voc


def test_images_are_found_by_name_or_path(tmp_path):
    for name in ["a/1.jpg", "b/1.png", "b/v1.2.JPG", ".checkpoints/v1.2.jpg", "e\u0301.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(encode("RGB", "PNG"))
    (tmp_path / "a/loop").symlink_to(tmp_path)
    ids = ["a\\1", "1.png", "v1.2", f"{tmp_path.name}/a/1.jpg", "é"]
    found = [
        Path(p).relative_to(tmp_path).as_posix()
        for p in find_images(tmp_path, ids, False, False)[0]
    ]
    assert found == ["a/1.jpg", "b/1.png", "b/v1.2.JPG", "a/1.jpg", "e\u0301.png"]
    with pytest.raises(ValueError, match="several images"):
        find_images(tmp_path, ["1"], False, False)


def test_other_formats_are_found_or_named(tmp_path):
    for name in ["1.jpg", "1.tif", "2.TIFF", "3.webp", "4.heic"]:
        (tmp_path / name).write_bytes(encode("RGB", "TIFF"))
    files, _ = find_images(tmp_path, ["1.jpg", "1.tif", "2", "3"], False, False)
    assert [Path(path).name for path in files] == ["1.jpg", "1.tif", "2.TIFF", "3.webp"]
    with pytest.raises(ValueError, match="'1' matches several images"):
        find_images(tmp_path, ["1"], False, False)
    with pytest.raises(ValueError, match=r"4\.heic'\. Convert such files"):
        find_images(tmp_path, ["3", "4"], False, False)


def test_bad_images_are_listed_together_or_skipped(rng, tmp_path):
    pixels, y = write_images(tmp_path, rng, count=9, side=4)
    labels, images = fk.data.read_labels(tmp_path / "labels.csv"), tmp_path / "images"
    (images / "part0/000.png").unlink()
    (images / "part1/001.png").write_bytes(encode("RGB", "JPEG")[:-60])
    with pytest.raises(ValueError, match=r"file: '000'\.\n.*001\.png.*--skip-bad-images"):
        fk.data.image_dataset(labels, images)
    with pytest.warns(UserWarning, match="Skipped") as said:
        batches = fk.data.image_dataset(
            labels, images, image_size=4, batch_size=4, skip_bad_images=True
        )
    assert "001.png" in str(said[-1].message)
    for actual, expected in zip(zip(*batches, strict=True), (pixels, y), strict=True):
        np.testing.assert_array_equal(np.concatenate(actual), expected[2:])


@pytest.mark.smoke
@pytest.mark.backend
def test_the_cache_survives_an_interruption_and_is_never_stale(rng, tmp_path, monkeypatch, capsys):
    pixels, y = write_images(tmp_path, rng, count=10, side=4)
    paths = np.array(sorted(map(str, tmp_path.rglob("*.png")), key=lambda path: path[-7:]))

    def check(scale, cached):
        network = keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Rescaling(scale)])
        backbone, placement = fk.models.load_backbone(network), choose_placement("cpu", False)
        features = ImageExtractor(backbone, placement, tmp_path / "cache", True)(
            Rows(paths, y, IMAGES)
        )
        np.testing.assert_allclose(features, to_numpy(backbone(pixels)), rtol=1e-6)
        printed = capsys.readouterr().err
        assert f"{cached} of them cached" in printed if cached else "cached" not in printed

    def run_once(self, *args, run=ImageExtractor._run):
        if args[3]:
            raise KeyboardInterrupt
        return run(self, *args)

    with monkeypatch.context() as patch:
        patch.setattr("fmeasure_keras.inputs._images._IMAGES_A_COMMIT", 4)
        patch.setattr(ImageExtractor, "_run", run_once)
        with pytest.raises(KeyboardInterrupt):
            check(1, 0)
    check(1, cached=4)
    pixels[0] = 255 - pixels[0]
    Image.fromarray(pixels[0]).save(paths[0])
    check(1, cached=9)
    check(2, cached=0)


@pytest.mark.smoke
@pytest.mark.backend
def test_the_cache_outlives_names_and_rounding_but_not_other_code(rng, tmp_path, capsys):
    _, y = write_images(tmp_path, rng, count=4, side=4)
    paths = np.array([*map(str, tmp_path.rglob("*.png"))])

    def is_cached(hidden_factor=1.0, activation="relu", shift=0.0, dtype="float32"):
        class Custom(keras.Layer):
            def call(self, x):
                return x * hidden_factor

        kernel = keras.initializers.Constant(1 + shift)
        convolution = keras.layers.Conv2D(2, 1, activation=activation, dtype=dtype)
        network = keras.Sequential([keras.Input((4, 4, 3)), convolution, Custom()])
        convolution.kernel.assign(kernel(convolution.kernel.shape))
        backbone, placement = fk.models.load_backbone(network), choose_placement("cpu", False)
        ImageExtractor(backbone, placement, tmp_path / "cache", True)(Rows(paths, y, IMAGES))
        return "4 of them cached" in capsys.readouterr().err

    assert not is_cached()
    # Keras names these layers anew, and a GPU's outputs would differ as much.
    assert is_cached(hidden_factor=1 + 1e-4)
    assert not is_cached(hidden_factor=2)
    assert is_cached(hidden_factor=2)
    # These hardly change the output, or not at all.
    assert not is_cached(activation="leaky_relu")
    assert not is_cached(shift=1e-6)
    assert not is_cached(dtype="mixed_float16")


@pytest.fixture
def tfds():
    pytest.importorskip("tensorflow_datasets")


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
@pytest.mark.slow
class TestTFDS:
    @pytest.mark.parametrize(
        ("year", "sizes"),
        [(2007, [30, 10, 5]), pytest.param(2012, [24, 6, 10], marks=pytest.mark.colab)],
    )
    def test_the_real_voc_builder(self, tfds, year, sizes, rng, tmp_path, monkeypatch):
        marks = {
            k: rng.integers(-1, 2, (n, 2)) for k, n in {"train": 30, "val": 10, "test": 5}.items()
        }
        write_voc(tmp_path / "voc", marks, year=year)
        serve_archive(monkeypatch, tmp_path / "voc")
        *pipelines, names = fk.data.load_tfds(f"voc/{year}", image_size=4, batch_size=64)
        assert len(names) == 20
        for (images, y), size in zip((next(iter(p)) for p in pipelines), sizes, strict=True):
            assert images.shape == (size, 4, 4, 3)
            pets = y.numpy()[:, [names.index("cat"), names.index("dog")]]
            np.testing.assert_array_equal(images[:, 0, 0, :2] > 100, pets)
        if year == 2007:
            monkeypatch.setattr("fmeasure_keras.study.recipes._training._MAX_EPOCHS", 2)
            backbone = keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Rescaling(0.01)])
            report = fk.compare(
                "tfds:voc/2007",
                backbone=backbone,
                fine_tune_epochs=1,
                average="micro",
                out=tmp_path,
            )
            assert report["data"]["test"]["mean_labels"] == (marks["test"] > 0).sum() / 5

    def test_the_real_coco_builder(self, tfds, tmp_path, monkeypatch):
        root = tmp_path / "coco"
        (root / "annotations").mkdir(parents=True)
        for split in ("train2014", "val2014", "test2014", "test2015"):
            (root / split).mkdir()
            images = [
                {"id": i, "file_name": f"{i}.jpg", "width": 40, "height": 24} for i in range(10)
            ]
            for image in images:
                (root / split / image["file_name"]).write_bytes(encode("RGB", "JPEG"))
            box = {"category_id": 3, "area": 1, "bbox": [0, 0, 1, 1], "iscrowd": 0}
            content = {
                "images": images,
                "categories": [{"id": i, "name": f"thing{i}"} for i in range(80)],
                "annotations": [{"id": i, "image_id": i // 2, **box} for i in range(8)],
            }
            kind = "image_info" if split.startswith("test") else "instances"
            (root / f"annotations/{kind}_{split}.json").write_text(json.dumps(content))
        serve_archive(monkeypatch, root)
        train, validation, test, names = fk.data.load_tfds("coco/2014", image_size=4)
        (_, first), (_, second), (_, y) = (next(iter(part)) for part in (train, validation, test))
        assert (len(first), len(second), names[3]) == (8, 2, "thing3")
        assert sorted(y.numpy()[:, 3]) == [0] * 6 + [1] * 4 == sorted(y.numpy().sum(axis=1))

    def test_an_unknown_name(self, tfds, tmp_path, monkeypatch):
        (tmp_path / "empty").mkdir()
        serve_archive(monkeypatch, tmp_path / "empty")
        with pytest.raises(ValueError, match="never run"):
            fk.data.load_tfds("huggingface:anything")
        with pytest.raises(OSError, match="could not be loaded"):
            fk.data.load_tfds("no_such_set")
