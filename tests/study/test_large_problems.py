"""Comparisons on many features, many labels, and too much for the machine."""

import json
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, special
from sklearn.metrics import f1_score

import fmeasure_keras as fk
from fmeasure_keras.inputs._features import standardised, standardizer
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study._splits import load_splits
from fmeasure_keras.study.recipes import _regression
from fmeasure_keras.study.recipes._networks import HEADS, max_cardinality
from fmeasure_keras.study.recipes._plan import plan_search


def write_words(path, rng, count, width):
    """Write a sparse ARFF file, whose two labels follow its last two features."""
    header = ["@relation 'words -C -2'", *(f"@attribute w{i} numeric" for i in range(width))]
    lines = [*header, "@attribute a {0,1}", "@attribute b {0,1}", "@data"]
    y = rng.random((count, 2)) < 0.4
    for labels in y:
        entries = dict.fromkeys(rng.integers(width - 2, size=3), 3)
        for label in np.flatnonzero(labels):
            entries |= {width - 2 + label: 5, width + label: 1}
        lines.append("{" + ",".join(f"{i} {entries[i]}" for i in sorted(entries)) + "}")
    Path(path).write_text("\n".join(lines))
    return y


def test_sparse_features_are_never_made_dense(rng):
    # As a plain array, these would take 4.8 GB, and be past the limit.
    write_words("words.arff", rng, 30_000, 40_000)
    tracemalloc.start()
    splits = load_splits(Settings(data="words.arff"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 200e6
    np.testing.assert_array_equal(splits.test.x[:, -2:].toarray(), 5 * splits.test.y)


@pytest.mark.colab
@pytest.mark.backend
def test_a_network_finds_the_telling_columns_of_wide_features(few_epochs, rng, monkeypatch):
    monkeypatch.setattr("fmeasure_keras.study._splits._MOST_DENSE_FEATURES", 100)
    for module in ("_recipes", "_training"):
        monkeypatch.setattr(f"fmeasure_keras.study.recipes.{module}.MOST_COLUMNS", 20)
    write_words("train.arff", rng, 400, 300)
    y = write_words("test.arff", rng, 50, 300)
    report = fk.compare("train.arff", test="test.arff", average="micro", out="run")
    assert "Networks read only the 20 most informative of the 300 features." in report["notes"]
    fk.predict("run", "test.arff", out="tags.csv")
    tags = map(json.loads, pd.read_csv("tags.csv").labels)
    score = f1_score(y, [[name in row for name in "ab"] for row in tags], average="micro")
    assert report["methods"][report["selected"]]["test"] == pytest.approx(score)
    assert score > 0.95


def test_sparse_features_are_scaled_as_the_saved_model_scales_them():
    x = np.array([[0, 1, 3, 0], [0, 0, np.nan, 0], [0, 1, -4, 1e30]], "float32")
    model = standardizer(sparse.csr_array(x))
    expected = [[0, 1, 3 / 12.5**0.5, 0], [0, 0, 0, 0], [0, 1, -4 / 12.5**0.5, 1]]
    np.testing.assert_allclose(standardised(model, sparse.csr_array(x)).toarray(), expected, 1e-6)
    np.testing.assert_allclose(keras.ops.convert_to_numpy(model(x)), expected, 1e-6)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_the_solver_reaches_the_least_l1_loss(kind, rng, monkeypatch):
    monkeypatch.setattr(_regression, "_BLOCK_ENTRIES", 400)
    x = (rng.normal(1, 1, (200, 6)) * (rng.random((200, 6)) < 0.5)).astype("float32")
    y = (x[:, :3] + rng.normal(size=(200, 3)) > 1).astype("int32")
    kernel, bias = _regression.fit_logistic(kind(x), y, l1=4, tolerance=1e-7)
    for label in range(3):

        def loss(z, label=label):
            logits = x @ (z[:6] - z[6:12]) + z[12]
            return -special.log_expit(logits * (2 * y[:, label] - 1)).sum() + 4 * z[:12].sum()

        best = optimize.minimize(loss, np.zeros(13), bounds=[(0, None)] * 12 + [(None, None)]).x
        np.testing.assert_allclose(kernel[:, label], best[:6] - best[6:12], atol=5e-3)
        assert bias[label] == pytest.approx(best[12], abs=5e-3)


def test_one_crowded_row_does_not_size_a_head(rng):
    x = rng.normal(size=(60, 2))
    y = np.arange(2000) < rng.integers(0, 4, (60, 1))
    assert max_cardinality(y) == 3
    y[0] = True
    options = {"validation_data": (x, y), "heads": ["gfm_or"]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fmeasure_keras.study.recipes._training._MAX_EPOCHS", 1)
        assert fk.train_taggers(x, y, **options)["gfm_or"].output_shape == (None, 2001, 7)


def test_the_search_shrinks_with_size_and_says_so():
    def plan(rows, features, labels):
        y = np.broadcast_to(np.arange(labels) < 20, (rows, labels))
        return plan_search(np.broadcast_to(np.float32(1), (rows, features)), y, HEADS)

    small, large = plan(1000, 300, 30), plan(13_000, 500, 1000)
    assert (small.heads, small.regressions, small.left_out) == ([*HEADS], ["l1", "l2", "rbf"], [])
    assert (large.heads, large.regressions) == (["br"], [])
    assert "1,000 labels, the search left out: the linear models; the kernel" in large.left_out[0]
    assert "both GFM heads" in large.left_out[0]
    assert plan(40_000, 2000, 3).heads == ["br", "gfm_or"]


@pytest.mark.parametrize(
    ("free", "message"),
    [
        (1e3, "100 rows × 2 labels need about"),
        (2e4, "100 rows × 50 features need about"),
        (1.1e5, "GFM heads with 9 outputs for each of 36 rows need about .* tuned recipe"),
    ],
)
def test_what_would_not_fit_is_refused(free, message, rng, monkeypatch):
    monkeypatch.setattr("fmeasure_keras.study._memory._FOR_A_HEADS_OUTPUT", 10**4)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=free))
    monkeypatch.setattr("psutil.swap_memory", lambda: SimpleNamespace(free=0))
    write_words("words.arff", rng, 100, 50)
    with pytest.raises(MemoryError, match=message):
        fk.compare("words.arff", out="run")
    assert not Path("run").exists()
