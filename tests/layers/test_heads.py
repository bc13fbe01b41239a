"""The GFM heads and their losses."""

import keras
import numpy as np
import pytest
from scipy.special import expit, log_expit, softmax

import fmeasure_keras as fk

import oracles
from support import ON_TENSORFLOW, head_output, to_numpy

PAIRS = {
    "mr": (fk.layers.GFMMultinomial, {}, fk.losses.GFMMultinomialLoss),
    "or": (fk.layers.GFMOrdinal, {}, fk.losses.GFMOrdinalLoss),
    "free": (fk.layers.GFMOrdinal, {"cut_points": "free"}, fk.losses.GFMOrdinalLoss),
}
each_pair = pytest.mark.parametrize(("head", "options", "loss"), PAIRS.values(), ids=PAIRS)
each_loss = pytest.mark.parametrize(
    "loss", [fk.losses.GFMMultinomialLoss, fk.losses.GFMOrdinalLoss]
)


def test_the_multinomial_head_is_a_softmax_for_each_row(rng):
    head, x = fk.layers.GFMMultinomial(4, 2), rng.normal(size=(6, 3))
    output = to_numpy(head(x))
    kernel, bias = head.get_weights()
    expected = softmax((x @ kernel + bias).reshape(6, 5, 3), axis=-1)
    np.testing.assert_allclose(output, expected, atol=1e-6)


def ordinal_head(cuts, cut_points):
    """A head for 3 labels whose input is each row's logit, then each row's location."""
    head = fk.layers.GFMOrdinal(3, 3, cut_points=cut_points)
    head.build((None, 8))
    head.set_weights([np.eye(8), np.zeros(8), np.tile(cuts, (4, 1))])
    return head


@pytest.mark.parametrize(
    ("weights", "cut_points", "cuts"),
    [([-1, 0.5], "free", [-1, 0.5]), ([-1, -9], "ordered", [-1, -1 + np.log1p(np.exp(-9))])],
)
def test_the_ordinal_head_has_proportional_odds_even_in_the_tails(rng, weights, cut_points, cuts):
    x = rng.uniform(-14, 14, (50, 8)).astype("float32")
    cdf = expit(np.array([-np.inf, *cuts, np.inf]) - x[:, 4:, None])
    present = expit(x[:, :4, None].astype(float))
    expected = np.concatenate([1 - present, present * np.diff(cdf)], axis=-1)
    np.testing.assert_allclose(to_numpy(ordinal_head(weights, cut_points)(x)), expected, rtol=1e-3)


def test_crossed_cut_points_cost_log_epsilon():
    output = to_numpy(ordinal_head([1, -1], "free")(np.full((1, 8), 0.3)))
    np.testing.assert_allclose(np.sum(output, -1), 1, atol=1e-6)
    assert np.all(output[:, :, 2] == 0)
    # Two labels and "not empty" are positive, at the crossed size. One label is negative.
    expected = -3 * (log_expit(0.3) + np.log(1e-10)) - log_expit(-0.3)
    assert float(fk.losses.GFMOrdinalLoss()([[1, 1, 0]], output)) == pytest.approx(expected)


@each_loss
def test_a_loss_is_the_weighted_negative_log_likelihood(loss, rng):
    y, output = rng.random((4, 4)) < 0.5, head_output(rng, 4, 4, 2)
    y[0], y[1] = False, True
    label_weights, sample_weight = rng.random(4), rng.random(4)
    expected = np.zeros(4)
    for row in range(4):
        size = min(y[row].sum(), 2)
        expected[row] = -np.log(output[row, 4, size])
        for i in range(4):
            expected[row] -= label_weights[i] * np.log(output[row, i, size if y[row, i] else 0])
    values = loss(label_weights=label_weights, reduction=None)(y, output, sample_weight)
    np.testing.assert_allclose(values, expected * sample_weight, rtol=1e-5)


@each_pair
def test_fit_takes_any_target_dtype_and_ignores_rows_of_weight_0(
    head, options, loss, unoptimised_graphs, rng
):
    x, y = rng.normal(size=(16, 3)), rng.random((16, 4)) < 0.4
    weight = np.repeat([1.0, 0.0], 8)
    model = keras.Sequential([keras.Input((3,)), head(4, 3, **options)])
    # Each dtype is traced anew, and the metric reads every head alike, so one head has it.
    metrics = [fk.metrics.FBeta()] if head is fk.layers.GFMMultinomial else None
    model.compile("sgd", loss(), metrics=metrics)
    start, results = model.get_weights(), []
    for dtype in ["bool", "uint8", "int64", "float16", "float64"]:
        model.set_weights(start)
        y[8:] = rng.random((8, 4)) < 0.5
        model.fit(x, y.astype(dtype), sample_weight=weight, verbose=0)
        results.append(model.get_weights()[0])
    assert not np.allclose(results[0], start[0])
    np.testing.assert_allclose(results[1:], [results[0]] * 4, atol=1e-6)


# Four contexts over 5 labels. In the first three, the marginals point to the wrong set.
CONTEXTS = [
    {(): 0.6, (0, 2, 4): 0.2, (0, 1, 2, 4): 0.2},
    {(1,): 0.7, (0, 2, 3, 4): 0.3},
    {(): 0.2, (0,): 0.35, (3,): 0.3, (4,): 0.15},
    {(0, 1): 0.3, (0, 2): 0.3, (1, 2): 0.3, (3,): 0.1},
]


@each_pair
def test_a_trained_head_is_near_bayes_optimal_and_beats_lfp(head, options, loss, rng):
    sets = oracles.all_sets(5)
    distribution = np.zeros((4, 32))
    for context, outcomes in enumerate(CONTEXTS):
        for members, probability in outcomes.items():
            distribution[context, oracles.index_of(np.isin(range(5), members))] = probability
    values = oracles.expected_f_of_every_set(distribution, 1)

    def draw_inputs(contexts):
        return (np.eye(4)[contexts] + rng.normal(0, 0.1, (len(contexts), 4))).astype("float32")

    contexts = np.repeat(range(4), 4000)
    y = np.concatenate([sets[rng.choice(32, 4000, p=row)] for row in distribution])
    model = keras.Sequential(
        [keras.Input((4,)), keras.layers.Dense(32, "relu"), head(5, 4, **options)]
    )
    schedule = keras.optimizers.schedules.CosineDecay(0.02, 20 * 63)
    model.compile(keras.optimizers.Adam(schedule), loss(), steps_per_execution=21)
    model.fit(draw_inputs(contexts), y, batch_size=256, epochs=20, verbose=0)

    predictor = fk.with_decoder(model, fk.layers.GFMDecoder())
    labels = predictor.predict(draw_inputs(contexts), batch_size=4000, verbose=0)["labels"]
    achieved = values[contexts, oracles.index_of(labels)].mean()
    lfp_on_true_marginals = values[range(4), oracles.index_of(fk.ops.lfp(distribution @ sets)[0])]
    assert achieved > values.max(1).mean() - 0.01
    assert achieved > lfp_on_true_marginals.mean() + 0.1


@each_pair
@pytest.mark.parametrize(("m", "largest"), [(1, 1), (3, 1), (3, 2), (4, 4)])
@pytest.mark.parametrize("logit", [-100, 100])
def test_gradients_are_finite_at_extreme_logits(head, options, loss, m, largest, logit, rng):
    model = keras.Sequential([keras.Input((2,)), head(m, largest, **options)])
    kernel, *others = model.get_weights()
    kernel[0], kernel[1] = logit, logit * rng.choice([-1, 1], kernel.shape[1])
    model.set_weights([kernel, *others])
    model.compile("sgd", loss(label_weights=[1000] * m), run_eagerly=ON_TENSORFLOW)
    y = np.repeat(oracles.all_sets(m), 2, axis=0)
    assert np.isfinite(model.train_on_batch(np.tile(np.eye(2), (2**m, 1)), y))
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


@each_pair
@pytest.mark.parametrize("logit", [40, 1000])
def test_a_confidently_wrong_head_still_learns(head, options, loss, logit):
    model = keras.Sequential([keras.Input((1,)), head(1, 1, **options)])
    kernel, bias = model.get_weights()
    wrong = [logit, 0] * 2 if len(bias) == 4 else [-logit] * 2
    model.set_weights([0 * kernel, np.array(wrong)])
    model.compile(keras.optimizers.SGD(1.0), loss())
    model.train_on_batch(np.zeros((1, 1)), np.ones((1, 1)))
    np.testing.assert_allclose(np.abs(to_numpy(model.weights[1]) - wrong), 1, atol=1e-4)


def test_an_ordinal_head_wrong_about_presence_and_size_still_learns():
    model = keras.Sequential([keras.Input((1,)), fk.layers.GFMOrdinal(2, 2)])
    kernel, bias, cuts = model.get_weights()
    model.set_weights([0 * kernel, bias - 100, cuts])
    model.compile(keras.optimizers.SGD(1.0), fk.losses.GFMOrdinalLoss())
    model.train_on_batch(np.zeros((1, 1)), np.ones((1, 2)))
    np.testing.assert_allclose(model.get_weights()[1], -99, atol=1e-4)


@each_pair
def test_the_kernel_can_be_regularised(head, options, loss):
    layer = head(2, 2, kernel_initializer="ones", kernel_regularizer="l2", **options)
    layer(np.ones((1, 3)))
    assert to_numpy(layer.losses[0]) == pytest.approx(0.01 * np.prod(layer.kernel.shape))


@each_loss
@pytest.mark.parametrize(
    ("y", "output", "options", "message"),
    [
        (np.ones((2, 3)), np.full((2, 3), 0.5), {}, "BinaryCrossentropy"),
        (np.ones((2, 4)), np.full((2, 4, 2), 0.5), {}, r"shape \(batch, 3\)"),
        (np.ones(2), np.full((2, 4, 2), 0.5), {}, "multi-hot"),
        (np.ones((2, 3)), np.full((2, 4, 2), 0.5), {"label_weights": [1, 2]}, "one entry for each"),
        (np.ones((2, 3)), np.full((2, 4, 2), 0.5), {"label_weights": [1, 2, -1]}, "negative"),
        (np.ones((2, 3)), np.full((2, 4, 2), 0.5), {"label_weights": {0: 2}}, "a list"),
    ],
)
def test_a_loss_names_what_is_wrong(loss, y, output, options, message):
    with pytest.raises(ValueError, match=message):
        loss(**options)(y, output)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: fk.layers.GFMOrdinal(3, 4), "at most `num_labels`"),
        (lambda: fk.layers.GFMOrdinal(3, 2, cut_points="sorted"), "must be one of"),
        (lambda: fk.layers.GFMMultinomial(3, 0), "at least 1"),
        (lambda: fk.layers.GFMMultinomial(2.5, 1), "integer"),
        (lambda: fk.layers.GFMMultinomial(3, 2)(keras.Input((4, 4, 3))), "Pool or flatten"),
    ],
)
def test_a_head_names_what_is_wrong(build, message):
    with pytest.raises(ValueError, match=message):
        build()
