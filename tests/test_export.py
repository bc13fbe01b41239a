"""What was evaluated is what is served: by TensorFlow alone, LiteRT and ONNX Runtime."""

import io

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import fmeasure_keras as fk

from instances import DECODERS, FOR_CLASSES, MASKS, model_with
from processes import run_with_tensorflow
from support import ON_TENSORFLOW, to_numpy

# Enough labels to prune.
M = 40
# Too few for that, which makes a graph a third of the size.
FEW = 6
X = np.random.default_rng(0).normal(size=(300, 4)).astype("float32")
# The eager results are what each export must give, and need no graph of their own.
pytestmark = pytest.mark.usefixtures("op_by_op")
# The converters warn of their own deprecations.
converting = pytest.mark.filterwarnings("ignore")


SERVED = [*DECODERS, *FOR_CLASSES, *(name for name in MASKS if name != "MaskDecoder")]


def predictor_with(name, m=M):
    if name not in DECODERS:
        inner = model_with(name)
        x = keras.Input((4,), name="x")
        return fk.with_decoder(keras.Model(x, inner.model(keras.layers.Dense(6)(x))), inner.decoder)
    head = fk.layers.GFMOrdinal(m, 4, kernel_initializer=keras.initializers.RandomNormal(0, 1, 0))
    model = keras.Sequential([keras.Input((4,), name="x"), head])
    head.bias.assign(head.bias - 2)
    predictor = fk.with_decoder(model, DECODERS[name](m, 4))
    assert 0 < np.mean(predictor(X)["labels"]) < 1
    return predictor


def assert_same(outputs, expected, tolerance=1e-5):
    assert outputs.keys() == expected.keys()
    for key, value in outputs.items():
        np.testing.assert_allclose(value, expected[key], atol=tolerance, equal_nan=False)


@pytest.mark.slow
@pytest.mark.colab
@pytest.mark.backend
def test_every_decoder_is_served_without_the_package(tmp_path):
    expected = {}
    for name in SERVED:
        predictor = predictor_with(name)
        fk.export_saved_model(predictor, tmp_path / name)
        expected[name] = to_numpy(predictor(X))
    np.save(tmp_path / "x.npy", X)
    script = """
import contextlib, importlib.metadata, sys, numpy as np, tensorflow as tf
for name in sys.argv[1:]:
    serve = tf.saved_model.load(name).signatures["serving_default"]
    for rows in (1, 300):
        np.savez(f"{name}-{rows}.npz", **serve(x=np.load("x.npy")[:rows]))
(command,) = importlib.metadata.entry_points(name="saved_model_cli")
line = "run --dir GFMDecoder --tag_set serve --signature_def serving_default --inputs x=x.npy"
sys.argv = [command.name, *line.split(), "--outdir", "cli"]
with contextlib.suppress(SystemExit):
    command.load()()
assert "fmeasure_keras" not in sys.modules
"""
    run_with_tensorflow(script, *SERVED, cwd=tmp_path)
    assert_same({p.stem: np.load(p) for p in (tmp_path / "cli").iterdir()}, expected["GFMDecoder"])
    for name, outputs in expected.items():
        for rows in (1, 300):
            with np.load(tmp_path / f"{name}-{rows}.npz") as served:
                assert_same(dict(served), {key: x[:rows] for key, x in outputs.items()})


@pytest.mark.smoke
@pytest.mark.backend
def test_keras_own_export_gives_a_saved_model(tmp_path):
    predictor = predictor_with("GFMDecoder", FEW)
    predictor.export(str(tmp_path / "saved"), verbose=False)
    served = tf.saved_model.load(tmp_path / "saved")
    assert_same(served.serve(X), to_numpy(predictor(X)))


def run_litert(path, x):
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(str(path)).get_signature_runner()
    return runner(**dict.fromkeys(runner.get_input_details(), x))


def run_onnx(path, x):
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {session.get_inputs()[0].name: x}), strict=True))


RUNTIMES = {"litert": ("model.tflite", run_litert), "onnx": ("model.onnx", run_onnx)}
each_format = pytest.mark.parametrize("format", RUNTIMES)
on_tensorflow = pytest.mark.skipif(not ON_TENSORFLOW, reason="the converters read TensorFlow")


@pytest.mark.slow
@converting
@on_tensorflow
@each_format
@pytest.mark.parametrize("name", SERVED)
def test_other_runtimes_give_the_same_labels(name, format, tmp_path):
    predictor, (file, run) = predictor_with(name), RUNTIMES[format]
    expected = to_numpy(predictor(X))
    predictor.export(str(tmp_path / file), format=format, verbose=False)
    # These runtimes approximate the sigmoid.
    assert_same(run(tmp_path / file, X), expected, 1e-4)


@pytest.mark.slow
@converting
@on_tensorflow
@pytest.mark.parametrize("name", ["LFPDecoder", "GFMDecoder", "MaskDecoder"])
def test_litert_takes_any_batch_where_an_empty_set_scores_nothing(name, tmp_path):
    stack, options = [keras.layers.Dense(6, "sigmoid")], {}
    if name == "GFMDecoder":
        stack = [fk.layers.GFMOrdinal(6, 3)]
    elif name == "MaskDecoder":
        stack, options = [*stack, keras.layers.Reshape((2, 3, 1))], {"min_peak": 0.6}
    model = keras.Sequential([keras.Input((4,)), *stack])
    predictor = fk.with_decoder(model, getattr(fk.layers, name)(zero_division=0, **options))
    expected = to_numpy(predictor(X))
    predictor.export(str(tmp_path / "model.tflite"), format="litert", verbose=False)
    assert_same(run_litert(tmp_path / "model.tflite", X), expected, 1e-4)


@pytest.mark.slow
@converting
@on_tensorflow
@each_format
def test_other_runtimes_take_a_tuned_ensemble(format, tmp_path):
    from fmeasure_keras.inputs._features import standardizer
    from fmeasure_keras.layers._heads import IndependentJoint
    from fmeasure_keras.study.recipes._networks import radial_basis

    x = np.where(X < -2, np.nan, X)
    parts = [standardizer(x), radial_basis(X[:5], 0.3)]
    parts += [keras.layers.Dense(6, "sigmoid"), IndependentJoint(3)]
    model = keras.Sequential([keras.Input((4,)), *parts])
    predictor, (file, run) = fk.with_decoder(model, fk.layers.GFMDecoder(0.5)), RUNTIMES[format]
    expected = to_numpy(predictor(x))
    assert 0 < expected["labels"].mean() < 1
    predictor.export(str(tmp_path / file), format=format, verbose=False)
    assert_same(run(tmp_path / file, x), expected)


def calibrated_lfp(beta):
    calibration = fk.layers.Calibration(*np.ones((3, FEW)))
    return fk.layers.CalibratedDecoder(calibration, fk.layers.LFPDecoder(beta))


@pytest.mark.parametrize(
    ("kind", "option", "before", "after"),
    [
        (fk.layers.GFMDecoder, "beta", 0.5, 3),
        (calibrated_lfp, "beta", 3, 0.5),
        (fk.layers.ThresholdDecoder, "threshold", 0.5, 0.2),
    ],
)
def test_a_changed_decoder_takes_effect(kind, option, before, after, tmp_path):
    model = predictor_with("ThresholdDecoder", FEW).model
    predictor = fk.with_decoder(model, kind(before))
    old = predictor.predict(X, verbose=0)
    setattr(predictor.decoder, option, after)
    expected = to_numpy(kind(after)(model(X)))
    assert (old["labels"] != expected["labels"]).any()
    assert_same(predictor.predict(X, verbose=0), expected)
    predictor.save(tmp_path / "model.keras")
    assert_same(to_numpy(keras.saving.load_model(tmp_path / "model.keras")(X)), expected)
    fk.export_saved_model(predictor, tmp_path / "saved")
    served = tf.saved_model.load(tmp_path / "saved")
    assert_same(served.serve(X), expected)
    with pytest.raises(ValueError, match=option):
        setattr(predictor.decoder, option, -1)
    with pytest.raises(AttributeError, match="has no"):
        setattr(predictor.decoder, "threshold" if option == "beta" else "beta", 0.5)


@pytest.mark.colab
@pytest.mark.backend
@pytest.mark.parametrize(
    "first",
    [
        lambda: [keras.Input((12, 10, 3))],
        lambda: [keras.Input((12, 10, 1))],
        lambda: [keras.Input((None, None, 3)), keras.layers.Resizing(12, 10)],
        lambda: [keras.Input((None, None, 3))],
    ],
    ids=["fixed size", "grey", "resizing", "any size"],
)
def test_encoded_images_of_mixed_sizes_are_served(first, rng, tmp_path):
    names, images, files = ["café", "b", "c", "d"], [], []
    for shape, format in [((9, 14), "PNG"), ((30, 21), "JPEG"), ((12, 10), "WEBP")]:
        pixels = rng.integers(0, 60, (*shape, 3)) + rng.integers(0, 190, 3)
        Image.fromarray(pixels.astype("uint8")).save(file := io.BytesIO(), format)
        files.append(file.getvalue())
        images.append(np.array(Image.open(file), "float32"))
    stack = [keras.layers.Rescaling(1 / 32, -4), keras.layers.Conv2D(4, 3, activation="sigmoid")]
    model = keras.Sequential([*first(), *stack, keras.layers.GlobalAveragePooling2D()])
    predictor = fk.with_decoder(model, fk.layers.LFPDecoder(0.3), label_names=names)
    fk.export_saved_model(predictor, tmp_path / "saved")
    serve = tf.saved_model.load(tmp_path / "saved").signatures["serve_images"]
    outputs = {key: x.numpy() for key, x in serve(image_bytes=tf.constant(files)).items()}

    for row, image in enumerate(images):
        _, height, width, channels = model.input_shape
        image = tf.image.resize(image, (height, width)) if height else image
        image = np.array(tf.image.rgb_to_grayscale(image) if channels == 1 else image)
        expected = {key: x[0] for key, x in to_numpy(predictor(image[None])).items()}
        for key, value in expected.items():
            np.testing.assert_allclose(outputs[key][row], value, atol=1e-3)
        served = [name.decode() for name in outputs["label_names"][row] if name]
        assert served == np.array(names)[expected["labels"] > 0].tolist()
