"""The figures hold the numbers that they claim to."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.calibration import calibration_curve

import fmeasure_keras as fk

import oracles

GAUSSIAN = fk.ops.GaussianPrior(2, 0.5)


@pytest.fixture(autouse=True)
def _draw_every_figure():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(io.BytesIO(), dpi=20)
    pyplot.close("all")


def test_cdf_surfaces():
    assert len(fk.plots.cdf_surfaces().axes) == 12
    (axes,) = fk.plots.cdf_surfaces(GAUSSIAN, z=0.3).axes
    assert axes.get_title() == "Gaussian, λ = 2, σ² = 0.5, z = 0.3"
    # Faces run along precision first, and each is coloured by its mean height.
    faces = axes.collections[0].get_array()
    assert faces[48] == pytest.approx(oracles.f_cdf(0.3, 0.99, 0.03, GAUSSIAN), abs=1e-3)


def test_optimal_beta_surfaces():
    _, axes = fk.plots.optimal_beta_surfaces([fk.ops.UniformPrior(), GAUSSIAN]).axes
    faces = axes.collections[0].get_array()
    assert faces[48] == pytest.approx(oracles.knee(0.99, 0.03, GAUSSIAN), abs=3e-3)


def test_knee_curve():
    (axes,) = fk.plots.knee_curve(0.8, 0.2, prior=GAUSSIAN).axes
    curve, diagonal, difference, peak = (line.get_ydata() for line in axes.lines)
    b = axes.lines[0].get_xdata()
    cdf = oracles.f_cdf((1 + b**2) * 0.16 / (0.8 * b**2 + 0.2), 0.8, 0.2, GAUSSIAN)
    np.testing.assert_allclose(curve, (cdf.max() - cdf) / np.ptp(cdf), atol=1e-4)
    np.testing.assert_allclose(curve - diagonal, difference, atol=1e-6)
    assert peak == pytest.approx([0.80894], abs=1e-4)
    with pytest.raises(ValueError, match="no curve"):
        fk.plots.knee_curve(0.4, 0.4)


def test_batch_history(rng):
    names = ["precision", "recall", "beta_opt"]
    frame = pd.DataFrame(rng.random((4, 3)), columns=names)
    frame = frame.assign(epoch=[0, 0, 1, 1], batch=[0, 1, 0, 1])
    for axes, name in zip(fk.plots.batch_history(frame).axes, names, strict=True):
        np.testing.assert_allclose(axes.lines[0].get_data(), [np.arange(0.25, 2, 0.5), frame[name]])
    with pytest.raises(ValueError, match="empty"):
        fk.plots.batch_history(fk.callbacks.BatchPrecisionRecall().history)
    with pytest.raises(ValueError, match="must be the `history`"):
        fk.plots.batch_history({"loss": [1.0]})


@pytest.fixture
def held_out(rng):
    p = rng.random((300, 4)).astype("float32")
    return rng.random(p.shape) < p**2, p


def test_method_scores():
    figures = {"br": (0.5, [0.4, 0.6], [0, 0]), "lfp": (0.7, [0.65, 0.8], [0.1, 0.3])}
    keys = ("test", "test_interval", "gain_interval")
    methods = {name: dict(zip(keys, values, strict=True)) for name, values in figures.items()}
    _, gains = fk.plots.method_scores({"beta": 2, "selected": "lfp", "methods": methods}).axes
    np.testing.assert_allclose(gains.collections[0].get_segments()[1], [[10, 1], [30, 1]])
    np.testing.assert_allclose(gains.collections[1].get_offsets(), [[0, 0], [20, 1]])


def test_threshold_curve(held_out):
    (y, p), (axes,) = held_out, fk.plots.threshold_curve(*held_out, beta=2).axes
    cuts, scores = axes.lines[0].get_data()
    np.testing.assert_allclose(scores, [100 * oracles.f_measure(y, p > c, 2).mean() for c in cuts])
    assert axes.lines[1].get_ydata() == pytest.approx(scores.max())
    marked = fk.plots.threshold_curve(y, p, threshold=0.25).axes[0].lines[1]
    assert marked.get_xydata()[0] == pytest.approx(
        [0.25, 100 * oracles.f_measure(y, p > 0.25, 1).mean()]
    )


def test_reliability_diagram(held_out):
    true, predicted = calibration_curve(
        *(x.ravel() for x in held_out), n_bins=10, strategy="uniform"
    )
    line = fk.plots.reliability_diagram(*held_out).axes[0].lines[0]
    np.testing.assert_allclose(line.get_data(), [predicted, true])


def test_stacked_thresholds(held_out):
    (y, p), decoder = held_out, fk.layers.StackedThresholdDecoder([0.1, 0, 0, 0], 0.5)
    figure = fk.plots.stacked_thresholds(y, p, decoder)
    predicted, optimal = figure.axes[1].collections[0].get_offsets().T
    np.testing.assert_allclose(predicted, 0.5 + 0.1 * p[:, 0], rtol=1e-6)
    assert optimal.mean() == pytest.approx(float(fk.thresholds.fit_average(y, p).threshold))
    assert (
        figure.get_suptitle()
        == f"R² = {1 - np.mean((optimal - predicted) ** 2) / optimal.var():.2f}"
    )


@pytest.mark.parametrize("plot", [fk.plots.threshold_curve, fk.plots.reliability_diagram])
def test_logits_are_plotted_as_their_probabilities(plot, held_out):
    y, p = held_out
    expected = plot(y, p).axes[0].lines[0].get_xydata()
    found = plot(y, np.log(p / (1 - p)), from_logits=True).axes[0].lines[0].get_xydata()
    np.testing.assert_allclose(found, expected, atol=1e-4)
