"""Files from earlier releases keep working.

`python tests/test_promises.py` adds new classes to `stored/`. It replaces no file.
"""

import json
import pickle
import re
import shutil
import tempfile
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
from matplotlib import pyplot

import fmeasure_keras as fk
from fmeasure_keras.inputs._features import score_model
from fmeasure_keras.inputs._text import fit_tf_idf
from fmeasure_keras.layers._heads import IndependentJoint
from fmeasure_keras.layers._sparse_features import ColumnSelection
from fmeasure_keras.models._preprocessing import Preprocessing
from fmeasure_keras.models._text_encoder import TextEncoder

from instances import BATCH_WISE, TEXTS, blend_of_two, load, run, save_models
from processes import run_with_tensorflow
from support import ON_TENSORFLOW, STORED, assert_close

pytestmark = pytest.mark.smoke

RESULTS, OF_0_3 = STORED / "results", STORED / "0.3.0"
CASES_OF_0_3 = json.loads((OF_0_3 / "results.json").read_text())


def stored_results():
    """The first models share one file. Each later one has its own, so that none is rewritten."""
    later = {path.stem: json.loads(path.read_text()) for path in RESULTS.glob("*.json")}
    return later | json.loads((STORED / "results.json").read_text())


def test_importing_the_package_registers_every_class():
    script = "import fmeasure_keras, keras; print(*keras.saving.get_custom_objects())"
    in_source = sum(
        x.read_text("utf-8").count("@register\n") for x in Path(fk.__path__[0]).rglob("*.py")
    )
    assert run_with_tensorflow(script).count("fmeasure_keras>") == in_source


@pytest.mark.backend
@pytest.mark.parametrize("name", sorted(path.stem for path in OF_0_3.glob("*.keras")))
def test_a_stored_model_keeps_the_defaults_that_it_was_saved_with(name, op_by_op):
    case = CASES_OF_0_3[name]
    # It keeps them when it is saved again, too.
    load(OF_0_3 / f"{name}.keras").save("again.keras")
    model, x = load("again.keras"), np.array(case["x"])
    model.run_eagerly = ON_TENSORFLOW
    if "fbeta" in case:
        logs = model.evaluate(x, np.array(case["y"]), verbose=0, return_dict=True)
        assert logs["fbeta"] == pytest.approx(case["fbeta"])
    else:
        assert model.predict(x, verbose=0)["labels"].tolist() == case["labels"]


def test_a_config_without_a_key_means_the_default_of_its_release():
    assert fk.layers.MaskDecoder.from_config({"beta": 2}).min_peak == 0
    assert fk.metrics.FBeta.from_config({"average": "macro"}).zero_division == 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(
    "name", sorted(str(x.relative_to(STORED)) for x in STORED.rglob("*.pickle"))
)
def test_a_pickled_wrapper_opens_whole(name):
    pytest.importorskip("sklearn", "1.8", reason="an older one cannot run the stored estimator")
    path = STORED / name
    case = json.loads(path.with_name("results.json").read_text())[path.stem]
    tuned = pickle.loads(path.read_bytes())
    assert tuned.predict(case["x"]).tolist() == case["predicted"]
    report = tuned.report_
    assert (report.selected, report.has_gain) == (case["selected"], case["has_gain"])
    description = report.rules[report.selected].description
    assert f"Selected: {description}" in str(report)
    report.save("report.html")
    assert f"<b>{description}</b>" in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("0.3.0/report-floor", "keep a recall of 70%"),
        ("0.3.0/report-masks", "Dice"),
        ("0.4.0/report-models", "own floor on recall"),
    ],
)
def test_a_pickled_report_opens_whole_and_is_stored_anew(name, said):
    report = pickle.loads((STORED / f"{name}.pkl").read_bytes())
    again = pickle.loads(pickle.dumps(report))
    assert again == report
    assert said in str(again)
    again.save("report.html")
    assert said in Path("report.html").read_text("utf-8")
    assert "beta=" not in Path("report.html").read_text("utf-8")
    assert "This page shows your data" in Path("mistakes.html").read_text("utf-8")


@pytest.mark.backend
@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("*.keras")))
def test_a_stored_model_gives_what_it_gave(name, op_by_op):
    is_old_keras = "input_axes" not in keras.initializers.GlorotUniform().get_config()
    if is_old_keras and name in BATCH_WISE:
        pytest.skip("this Keras cannot read its own Dense layer from a newer Keras' Sequential")
    if name in ("TfIdf", "TextEncoder") and not ON_TENSORFLOW:
        pytest.skip("only TensorFlow has strings")
    if name == "TextEncoder":
        pytest.importorskip("keras_hub")
    model = load(STORED / f"{name}.keras")
    # The contract has each class in a graph, and tracing would take most of this test's time.
    model.run_eagerly = ON_TENSORFLOW
    assert_close(run(model), stored_results()[name])


def test_every_stored_result_has_its_model():
    assert stored_results().keys() == {path.stem for path in STORED.glob("*.keras")}


def test_every_registered_class_is_in_a_stored_model():
    stored = set()
    for path in STORED.glob("*.keras"):
        with zipfile.ZipFile(path) as archive:
            stored.update(re.findall(r"fmeasure_keras>\w+", archive.read("config.json").decode()))
    registered = keras.saving.get_custom_objects()
    assert stored == {name for name in registered if name.startswith("fmeasure_keras>")}


def test_a_stored_rule_is_known_to_take_scores():
    Path("logits.csv").write_text("a,b,c,d,p_cat,p_dog\n0,0,0,0,-0.5,0.3\n0,0,0,0,0.5,\n")
    with pytest.raises(ValueError, match=r"no value.*'p_dog'"):
        fk.predict(STORED / "select-rule.keras", "logits.csv", verbose=False)


@pytest.mark.parametrize("name", ["report", "compare-classes-report", "compare-floor-report"])
def test_a_stored_report_can_be_plotted(name):
    report = json.loads((STORED / f"{name}.json").read_text())
    figure = fk.plots.method_scores(report)
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == [*report["methods"]]
    pyplot.close(figure)


def newer_predictors():
    """Return models with what `instances` lacks, such as a preprocessor and unknown labels."""
    inputs = keras.Input((6,))
    scaled = Preprocessing(
        keras.layers.Rescaling(2), {"": {"shape": (None, 6), "dtype": "float32"}}
    )(inputs)
    pairs = keras.layers.Reshape((3, 2))(keras.layers.Dense(6)(scaled))
    model = keras.Model(inputs, {"pairs": pairs, "scaled": scaled})
    options = {"from_logits": True, "two_class": True, "label_names": list("abc")}
    decoder = fk.layers.LFPDecoder(zero_division=0, **options)
    pixels = keras.Model(inputs, keras.layers.Reshape((4, 4, 3))(keras.layers.Dense(48)(inputs)))
    masks = fk.layers.MaskDecoder(from_logits="softmax")
    head = keras.Sequential([keras.Input((6,)), fk.layers.GFMOrdinal(5, 3)])
    metric = fk.metrics.FBeta(average="micro", ignore_label=np.nan)
    head.compile("adam", fk.losses.GFMOrdinalLoss(), metrics=[metric])
    head.optimizer.build(head.trainable_variables)
    names = {"label_names": ["cat", "dog"], "feature_names": [*"abcd", "p_cat", "p_dog"]}
    cuts = fk.layers.ThresholdDecoder([0.3, 0.6], from_logits=True)
    return {
        "BlendedDecoder": blend_of_two(),
        "BlendedDecoder-one": blend_of_two("b"),
        "select-rule": fk.with_decoder(score_model(6, [4, 5]), cuts, **names),
        "Preprocessing": fk.with_decoder(model, decoder, output="pairs"),
        "MaskDecoder-softmax": fk.with_decoder(pixels, masks),
        "FBeta-unknown": head,
    }


def text_predictors():
    """Return a model of strings for each kind of features. Storing these needs keras-hub."""
    import keras_hub

    words = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]", "the", "cat", "sat"]
    tokenizer = keras_hub.models.BertTokenizer(words)
    preprocessor = keras_hub.models.BertTextClassifierPreprocessor(tokenizer, sequence_length=8)
    network = keras_hub.models.BertBackbone(len(words), 1, 1, 4, 4, max_sequence_length=8)
    selection = ColumnSelection(4)
    selection.columns.assign([0, 3, 5, 8])
    stacks = {
        "TfIdf": [fit_tf_idf(np.array(TEXTS * 2, object)), selection],
        "TextEncoder": [TextEncoder(preprocessor, network)],
    }
    predictors = {}
    for name, stack in stacks.items():
        output = keras.layers.Dense(3, "sigmoid")
        model = keras.Sequential([keras.Input((), dtype="string"), *stack, output])
        predictors[name] = fk.with_decoder(model, fk.layers.LFPDecoder(), feature_names=["text"])
    return predictors


def store():
    with tempfile.TemporaryDirectory() as scratch:
        results = {name: run(model) for name, model in save_models(Path(scratch)).items()}
        stack = [keras.Input((6,)), keras.layers.Dense(5, "sigmoid"), IndependentJoint(3)]
        predictor = fk.with_decoder(keras.Sequential(stack), fk.layers.GFMDecoder())
        predictor.save(Path(scratch, "IndependentJoint.keras"))
        results["IndependentJoint"] = run(predictor)
        for name, predictor in (newer_predictors() | text_predictors()).items():
            predictor.save(Path(scratch, f"{name}.keras"))
            results[name] = run(predictor)
        for path in Path(scratch).iterdir():
            if not (STORED / path.name).exists():
                shutil.copy(path, STORED)
    for name in results.keys() - stored_results().keys():
        (RESULTS / f"{name}.json").write_text(json.dumps(results[name]) + "\n")


if __name__ == "__main__":
    store()
