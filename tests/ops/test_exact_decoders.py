"""`ops.gfm` and `ops.lfp` against float64 oracles."""

import functools
import math

import keras
import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

import fmeasure_keras as fk
from fmeasure_keras.ops.decoding import _blocks, _gfm, _search, _sorting
from fmeasure_keras.ops.decoding._integral import reciprocal_rule

import oracles
from support import ON_TENSORFLOW, ON_TORCH, XLA_CHOICES, compiled, needs_graphs, to_numpy

BETAS = [0.25, 1, math.sqrt(2), 2, math.pi, 10]
TOLERANCE = 2e-6


def assert_optimal(decision, distribution, beta, min_labels=0, max_labels=None):
    labels, expected_f = to_numpy(decision)
    values = oracles.expected_f_of_every_set(distribution, beta)
    sizes = oracles.all_sets(labels.shape[1]).sum(1)
    values[:, (sizes < min_labels) | (sizes > (np.inf if max_labels is None else max_labels))] = -1
    achieved = values[np.arange(len(labels)), oracles.index_of(labels)]
    np.testing.assert_allclose(achieved, values.max(1), atol=TOLERANCE, rtol=0)
    np.testing.assert_allclose(expected_f, achieved, atol=TOLERANCE, rtol=0)


def dependent(rng, n, m):
    concentration = rng.choice([0.002, 0.02, 1], (n, 1)) * np.ones(2**m)
    concentration[:, 0] = rng.choice([0.01, 1, 10], n)
    return np.array([rng.dirichlet(row) for row in concentration])


@pytest.fixture
def patch(monkeypatch, request):
    """Change a constant of the search, which no stored graph may then bypass."""

    def change(module, name, value):
        request.getfixturevalue("op_by_op")
        monkeypatch.setattr(module, name, value)

    return change


@pytest.fixture(params=["default", "narrow", "narrow, by chords"])
def shortlists(request, patch):
    """With narrow shortlists and tiny blocks, brute force reaches every stage of the pruning."""
    if request.param != "default":
        patch(_search, "FIRST_WIDTH", 1)
        patch(_search, "_SECOND_WIDTH", 2)
        patch(_search, "_WIDENING", 2)
        patch(_blocks, "_BLOCK_FLOATS", 4000)
        patch(_blocks, "_STATIC_BLOCK_FLOATS", 4000)
    if request.param.endswith("chords"):
        patch(_gfm, "_WIDEST_SQUARE", 0)
    # JAX keeps a compiled kernel for each shape, so each setting gets its own batch size.
    return 200 + request.param_index


@pytest.mark.parametrize("beta", BETAS)
@pytest.mark.parametrize("m", [1, 3, 9])
class TestBruteForce:
    def test_gfm(self, rng, shortlists, m, beta):
        distribution = dependent(rng, shortlists, m)
        assert_optimal(fk.ops.gfm(*oracles.joint_of(distribution), beta=beta), distribution, beta)

    def test_lfp(self, rng, shortlists, m, beta):
        p = (rng.random((shortlists, m)) ** rng.choice([0.3, 1, 4, 12], (shortlists, 1))).astype(
            "f"
        )
        assert_optimal(fk.ops.lfp(p, beta=beta), oracles.independent(p), beta)


@pytest.mark.parametrize("limits", [(0, 0), (1, None), (0, 2), (3, 3), (2, 5), (8, 50)])
def test_size_limits(rng, shortlists, op_by_op, limits):
    options = dict(zip(["min_labels", "max_labels"], limits, strict=True), beta=2)
    distribution, p = dependent(rng, shortlists, 8), rng.random((shortlists, 8)) ** 4
    assert_optimal(fk.ops.gfm(*oracles.joint_of(distribution), **options), distribution, **options)
    assert_optimal(fk.ops.lfp(p, **options), oracles.independent(p), **options)


@given(
    p=arrays("float32", (4, 6), elements=st.floats(0, 1, width=32)),
    beta=st.sampled_from([1e-3, 0.7, 1e3]),
)
def test_both_are_optimal_for_any_independent_labels(p, beta):
    distribution = oracles.independent(p)
    assert_optimal(fk.ops.lfp(p, beta=beta), distribution, beta)
    assert_optimal(fk.ops.gfm(*oracles.joint_of(distribution), beta=beta), distribution, beta)


def many_marginals(rng, m):
    """Rows that stop at each shortlist, and rows that give pruning nothing: flat, tied, certain."""
    sparse = [rng.random(m) ** power * 0.95 for power in (2000, 400, 100, 30, 8)]
    steps = rng.choice([0, 0.001, 0.3, 1], m, p=[0.5, 0.45, 0.04, 0.01])
    flat = [rng.uniform(0.05, 0.1, m), rng.uniform(0, 0.002, m)]
    tied = [np.full(m, value) for value in (0, 1e-5, 0.003, 0.1, 1)]
    return np.array([*sparse, steps, *flat, *tied], "float32")


def many_joints(rng, m, largest):
    p = many_marginals(rng, m)
    own_sizes = rng.dirichlet(np.full(largest, 0.3), p.shape)
    same_sizes = rng.dirichlet(np.ones(largest), (len(p), 1))
    # Scaled so that expected F stays below 1, as it does for a true distribution.
    p = p / np.maximum(p.sum(1, keepdims=True), 1)
    return np.concatenate([p[..., None] * own_sizes, p[..., None] * same_sizes]).astype("float32")


@pytest.mark.parametrize("beta", [1, math.e])
class TestThousandLabels:
    @pytest.mark.parametrize("largest", [1, 12])
    def test_gfm_equals_the_dense_algorithm(self, rng, beta, largest):
        joints = many_joints(rng, 1000, largest)
        labels, expected_f = to_numpy(fk.ops.gfm(joints, 0.004, beta=beta))
        for joint, chosen, value in zip(joints, labels > 0, expected_f, strict=True):
            best, delta = oracles.dense_gfm(joint, 0.004, beta)
            achieved = delta[chosen, chosen.sum() - 1].sum() if chosen.any() else 0.004
            np.testing.assert_allclose([achieved, value], best.max(), rtol=TOLERANCE)

    def test_lfp_equals_convolution(self, rng, beta):
        rows = many_marginals(rng, 1000)
        labels, expected_f = to_numpy(fk.ops.lfp(rows, beta=beta))
        for p, chosen, value in zip(rows, labels > 0, expected_f, strict=True):
            values = oracles.lfp_by_convolution(p, beta)
            assert set(np.flatnonzero(chosen)) == set(np.argsort(-p, kind="stable")[: chosen.sum()])
            np.testing.assert_allclose([values[chosen.sum()], value], values.max(), atol=TOLERANCE)

    def test_pruned_equals_unpruned(self, rng, beta, patch):
        inputs = {fk.ops.gfm: many_joints(rng, 1000, 5), fk.ops.lfp: many_marginals(rng, 1000)}
        # A limit keeps LFP to its shortlists. A cut may choose another of two sets that tie.
        options = {"beta": beta, "max_labels": 1000 - 1}
        pruned = {op: to_numpy(op(x, **options)) for op, x in inputs.items()}
        patch(_search, "growing_widths", lambda *_: [1000])
        for op, x in inputs.items():
            # The extra axis keeps JAX from reusing the pruned kernel.
            unpruned = to_numpy(op(x[None], **options))
            np.testing.assert_array_equal(pruned[op].labels, unpruned.labels[0])
            np.testing.assert_allclose(pruned[op].expected_f, unpruned.expected_f[0], atol=1e-6)


@pytest.mark.parametrize("xla", XLA_CHOICES)
def test_gfm_through_every_width_in_a_graph(rng, xla):
    joints = many_joints(rng, 1100, 2)[[0, 6, 11]]
    _, expected_f = compiled(fk.ops.gfm, xla)(joints)
    best = [oracles.dense_gfm(joint, 0, 1)[0].max() for joint in joints]
    np.testing.assert_allclose(expected_f, best, rtol=TOLERANCE)


def test_the_best_set_may_be_larger_than_any_true_one():
    labels, expected_f = to_numpy(fk.ops.gfm([[0, 2 / 3]] * 3))
    assert labels.tolist() == [1, 1, 1]
    assert expected_f == pytest.approx(0.8)


def test_gfm_may_prefer_a_less_likely_label():
    # {0} with 0.35, or all of 1..19 with 0.4, or nothing. One label: 0.35 against 0.04.
    joint = np.zeros((20, 19))
    joint[0, 0], joint[1:, 18] = 0.35, 0.4
    assert np.flatnonzero(fk.ops.gfm(joint, 0.25, max_labels=1).labels).tolist() == [0]
    assert np.flatnonzero(fk.ops.gfm(joint[::-1], 0.25, max_labels=1).labels).tolist() == [19]


def test_ties_go_to_the_smaller_set_then_the_lower_index(op_by_op):
    assert keras.ops.sum(fk.ops.lfp([0.5]).labels) == 0
    assert keras.ops.sum(fk.ops.gfm([[0.5]], 0.5).labels) == 0
    # {0} and {0, 1} both score 2/3.
    assert keras.ops.sum(fk.ops.gfm([[2 / 3], [1 / 3]]).labels) == 1
    for decision in [
        fk.ops.lfp(np.full(100, 0.3), max_labels=11),
        fk.ops.gfm(np.full((100, 7), 0.001), max_labels=11),
        fk.ops.gfm(np.zeros((100, 7)), min_labels=11),
    ]:
        assert np.flatnonzero(decision.labels).tolist() == list(range(11))


@pytest.mark.parametrize(("beta", "size"), [(1e-200, 1), (1e200, 3)])
def test_extreme_beta_is_precision_or_recall(beta, size):
    p = np.array([[0.9, 0.6, 0.2]])
    joint, p_empty = oracles.joint_of(oracles.independent(p))
    assert keras.ops.sum(fk.ops.lfp(p, beta=beta).labels) == size
    assert keras.ops.sum(fk.ops.gfm(joint, p_empty, beta=beta).labels) == size


@pytest.fixture(params=["gfm", "lfp"])
def op_and_input(request, rng):
    if request.param == "gfm":
        return fk.ops.gfm, many_joints(rng, 70, 4)[:12]
    return fk.ops.lfp, many_marginals(rng, 70)[:12]


graph_of = functools.cache(compiled)


def with_leading_axes(x):
    """Every call of `graph_of` gets this shape, so that each op is compiled once."""
    return x.reshape(3, 4, *x.shape[1:])


@pytest.mark.parametrize("xla", XLA_CHOICES)
def test_graphs_equal_eager_with_leading_axes(op_and_input, xla, op_by_op):
    op, x = op_and_input
    eager = to_numpy(op(x))
    labels, expected_f = graph_of(op, xla)(with_leading_axes(x))
    np.testing.assert_array_equal(labels, with_leading_axes(eager.labels))
    np.testing.assert_allclose(expected_f, with_leading_axes(eager.expected_f), atol=1e-6)


def test_no_batch_axis_and_an_empty_batch(op_and_input, op_by_op):
    op, x = op_and_input
    np.testing.assert_array_equal(op(x[3]).labels, op(x).labels[3])
    assert [tuple(y.shape) for y in op(x[:0])] == [(0, 70), (0,)]
    in_graph = graph_of(op, False)(with_leading_axes(x)[:0])
    assert [y.shape for y in in_graph] == [(0, 4, 70), (0, 4)]


def test_a_batch_of_many_blocks(op_and_input):
    op, x = op_and_input
    repeated = to_numpy(op(np.concatenate([x] * 700)))
    np.testing.assert_array_equal(repeated.labels, np.concatenate([op(x).labels] * 700))


@pytest.mark.parametrize("xla", XLA_CHOICES)
def test_bad_values_raise_or_give_nan(op_and_input, xla):
    op, x = op_and_input
    clean, spoiled = to_numpy(op(x)), [2, 5, 7, 11]
    for row, bad in zip(spoiled[::-1], [np.nan, np.inf, -0.1, 1.5], strict=True):
        x[row, 60] = bad
        with pytest.raises(
            ValueError,
            match=rf"{'missing' if np.isnan(bad) else 'probabilities'}.*Received: \w+\[{row}",
        ):
            op(x)
    if ON_TORCH:
        return
    labels, expected_f = graph_of(op, xla)(with_leading_axes(x))
    labels, expected_f = labels.reshape(12, 70), expected_f.ravel()
    assert np.isnan(labels[spoiled]).all()
    assert np.isnan(expected_f[spoiled]).all()
    np.testing.assert_array_equal(*(np.delete(y, spoiled, 0) for y in (labels, clean.labels)))


@needs_graphs
def test_a_negative_entry_cannot_hide_in_a_likely_label():
    joint = np.array([[[0.9, -0.2]], [[0.9, 0]]], "float32")
    assert np.isnan(compiled(fk.ops.gfm)(joint).expected_f).tolist() == [True, False]


@pytest.mark.parametrize("length", [1, 2, 5, 7, 8, 9, 17, 50, 80, 256])
def test_the_sorting_network_sorts(rng, length):
    # A network that sorts every column of 0 and 1 sorts anything.
    binary = np.resize(oracles.all_sets(8).T, (length, 256))
    x = np.hstack([binary, rng.random((length, 600)).round(2)]).astype("float32")
    count = min(length, 8)
    np.testing.assert_array_equal(_sorting.largest(x, count), -np.sort(-x, axis=0)[:count])


@pytest.mark.parametrize("m", [1, 2, 17, 1000, 10**6])
def test_the_quadrature_is_exact_to_float32(m):
    t, weights = reciprocal_rule(m)
    x = np.geomspace(1, m, 3001)
    np.testing.assert_allclose(np.exp(-np.outer(x, t)) @ weights, 1 / x, rtol=1.1e-7)


@pytest.mark.parametrize("beta", [0.3, 1, 3])
@pytest.mark.parametrize("limits", [(0, 40), (3, 20), (9, 9)])
def test_a_large_batch_of_every_kind_of_row(rng, beta, limits):
    """Enough rows for the sorting network, with sizes that differ wildly between labels."""
    p = (rng.random((600, 40)) ** rng.choice([0.5, 3, 20, 100], (600, 1))).astype("float32")
    joints = (
        p[..., None]
        * rng.dirichlet(np.full(15, 0.1), p.shape)
        / p.sum(1, keepdims=True).clip(1)[..., None]
    )
    options = {"beta": beta, "min_labels": limits[0], "max_labels": limits[1]}
    allowed = slice(limits[0], limits[1] + 1)
    labels, expected_f = to_numpy(fk.ops.gfm(joints, 0.1, **options))
    for joint, chosen, value in zip(joints, labels > 0, expected_f, strict=True):
        best, delta = oracles.dense_gfm(joint, 0.1, beta)
        achieved = delta[chosen, chosen.sum() - 1].sum() if chosen.any() else 0.1
        np.testing.assert_allclose([achieved, value], best[allowed].max(), rtol=TOLERANCE)
    labels, expected_f = to_numpy(fk.ops.lfp(p, **options))
    for row, chosen, value in zip(p, labels > 0, expected_f, strict=True):
        values = oracles.lfp_by_convolution(row, beta)
        assert row[chosen].min(initial=1) >= row[~chosen].max(initial=0)
        np.testing.assert_allclose(
            [values[chosen.sum()], value], values[allowed].max(), atol=TOLERANCE
        )


@pytest.mark.skipif(not ON_TENSORFLOW, reason="JAX compiles once for each shape")
def test_a_new_batch_size_or_beta_is_not_traced_again(op_and_input, monkeypatch):
    op, x = op_and_input
    # The second call traces, if the first did not.
    op(x), op(x)
    monkeypatch.setattr("tensorflow.Graph.__init__", None)
    with monkeypatch.context() as only_graphs:
        only_graphs.setattr(_search, "search", None)
        for rows in (1, 5, 12):
            assert tuple(op(x[:rows], beta=rows).labels.shape) == (rows, 70)
    # Nor are rows whose length keeps changing.
    for m in range(61, 66):
        assert tuple(op(x[:, :m]).labels.shape) == (12, m)


@pytest.mark.parametrize("p", [0, 1e-40, 1e-37, 1e-20])
def test_min_labels_holds_however_unlikely_the_labels_are(p):
    assert keras.ops.sum(fk.ops.lfp(np.full((1, 300), p), min_labels=1).labels) >= 1


@pytest.mark.skipif(not ON_TENSORFLOW, reason="a TensorFlow graph")
def test_a_graph_traced_without_xla_still_compiles_under_it(op_and_input, op_by_op):
    op, x = op_and_input
    # Only some of these rows go on to a second shortlist, so its blocks are of varying size.
    x = x[:, :20]
    import tensorflow as tf

    traced = tf.function(op).get_concrete_function(tf.constant(x))
    np.testing.assert_array_equal(compiled(lambda x: traced(x), True)(x).labels, op(x).labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_labels": -1}, "min_labels"),
        ({"min_labels": 71}, "at most the number of labels"),
        ({"max_labels": 1.5}, "max_labels"),
        ({"min_labels": 3, "max_labels": 2}, "at least `min_labels`"),
    ],
)
def test_bad_size_limits(op_and_input, options, message):
    op, x = op_and_input
    with pytest.raises(ValueError, match=message):
        op(x, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fk.ops.lfp(0.5), "shape"),
        (lambda: fk.ops.lfp(np.zeros((2, 0))), "above 0"),
        (lambda: fk.ops.gfm([0.5, 0.2]), "use `lfp`"),
        (lambda: fk.ops.gfm(np.zeros((4, 3, 2)), np.zeros((4, 1))), "p_empty.shape"),
        (lambda: fk.ops.gfm(np.zeros((1, 3, 2)), [1.5]), "`p_empty` must hold probabilities"),
    ],
)
def test_bad_shapes(call, message):
    with pytest.raises(ValueError, match=message):
        call()
