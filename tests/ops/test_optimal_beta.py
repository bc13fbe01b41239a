"""The two distributions of F, and their knee."""

import itertools

import numpy as np
import pytest
from scipy import integrate, stats

import fmeasure_keras as fk
from fmeasure_keras.ops import GaussianPrior, UniformPrior, optimal_beta

import oracles
from support import ON_TORCH, XLA_CHOICES, compiled, to_numpy

PRIORS = [
    UniformPrior(),
    UniformPrior(1.5),
    GaussianPrior(0.5, 2),
    *(GaussianPrior(*pair) for pair in itertools.product([0.01, 100], repeat=2)),
]
each_prior = pytest.mark.parametrize("prior", PRIORS, ids=repr)


def laws(prior):
    """The distributions of beta' and beta''."""
    if isinstance(prior, UniformPrior):
        return stats.uniform(0, prior.beta_max), stats.uniform(0, prior.beta_max)
    return stats.norm(0, prior.variance**0.5), stats.expon(0, 1 / prior.rate)


@each_prior
def test_the_cdf_matches_numerical_integration(prior):
    levels = [0, 1e-4, 0.05, 0.4, 0.401, 0.8, 1]
    z, p, r = np.array(list(itertools.product(levels, repeat=3))).T
    first, second = laws(prior)

    def given_second(log_odds):
        # The quantile is a sigmoid, which spreads out whatever happens near 0 and 1.
        value = second.isf(stats.logistic.sf(log_odds))
        return first.cdf(z * (r + value) - p * r) * stats.logistic.pdf(log_odds)

    grid = np.linspace(-18, 18, 14401)
    expected = integrate.simpson(given_second(grid[:, None]), x=grid, axis=0)
    np.testing.assert_allclose(prior.cdf(z, p, r), expected, atol=1e-5, rtol=0)


@each_prior
def test_the_cdf_matches_monte_carlo(prior, rng):
    first, second = (law.rvs(400_000, random_state=rng) for law in laws(prior))
    f = (0.7 * 0.4 + first) / (0.4 + second)
    for z in (0.1, 0.75):
        assert float(prior.cdf(z, 0.7, 0.4)) == pytest.approx(np.mean(f <= z), abs=3e-3)


def test_reference_values():
    priors = [UniformPrior(16), UniformPrior(8), GaussianPrior(0.5, 0.5), GaussianPrior(2, 0.5)]
    table = np.array(
        [
            [0.2, 0.8, 0.56915, 0.36650, 0.68276, 0.62573],
            [0.8, 0.2, 0.81973, 0.71898, 0.77031, 0.80894],
            [0.5, 0.6, 0.70186, 0.54542, 0.71396, 0.70650],
            [0.95, 0.05, 0.89124, 0.82978, 0.84635, 0.88211],
            [0.05, 0.95, 0.33844, 0.11315, 0.57997, 0.47417],
            [0.4, 0.4, 1, 1, 1, 1],
        ]
    )
    for prior, expected in zip(priors, table.T[2:], strict=True):
        np.testing.assert_allclose(optimal_beta(*table.T[:2], prior=prior), expected, atol=2e-5)


@each_prior
def test_the_knee_matches_float64_across_the_square(prior):
    levels = np.array([0, 0.01, *np.linspace(0.1, 1, 10)])
    pairs = [*itertools.product(levels, repeat=2)]
    pairs += [pair for x in levels[2:] for pair in ((x, x - 0.001), (x - 0.001, x))]
    p, r = np.array(pairs, "float32").T
    expected = [oracles.knee(float(a), float(b), prior) for a, b in zip(p, r, strict=True)]
    for xla in XLA_CHOICES:
        actual = compiled(lambda p, r: optimal_beta(p, r, prior=prior), xla)(p, r)
        np.testing.assert_allclose(actual, expected, atol=1e-3, rtol=0)


@each_prior
def test_the_knee_is_right_where_float64_is_not(prior):
    close = np.nextafter(np.float32(0.5), np.float32(1))
    p, r = np.array(
        [(0.5, close), (close, 0.5), (1e-6, 1), (1, 1e-6), (1e-9, 3e-9), (0.002, 0.001)], "float32"
    ).T
    expected = [oracles.knee(float(a), float(b), prior, True) for a, b in zip(p, r, strict=True)]
    np.testing.assert_allclose(optimal_beta(p, r, prior=prior), expected, atol=1e-3, rtol=0)


def test_arguments_broadcast_and_an_undefined_one_gives_1():
    values = to_numpy(optimal_beta([[0.2], [np.nan]], [0.8, np.nan, 0]))
    np.testing.assert_allclose(values, [[0.56915, 1, 1], [1, 1, 1]], atol=2e-5)
    assert tuple(optimal_beta(0.2, 0.8).shape) == ()


@pytest.mark.parametrize("function", [optimal_beta, lambda p, r: PRIORS[2].cdf(0.5, p, r)])
def test_values_out_of_range_raise_eagerly_and_are_nan_in_a_graph(function):
    p, r = np.array([[0.2, 80, 0.2], [0.8, 0.8, -0.1]], "float32")
    with pytest.raises(ValueError, match=r"`precision` must be in \[0, 1\]"):
        function(p, r)
    if not ON_TORCH:
        assert np.isnan(compiled(function)(p, r)).tolist() == [False, True, True]


def test_a_prior_names_what_is_wrong():
    with pytest.raises(ValueError, match="`variance` must be a positive"):
        GaussianPrior(1, 0)
    with pytest.raises(ValueError, match="`beta_max` must be a positive"):
        UniformPrior(np.inf)
    with pytest.raises(TypeError, match=r"ops\.UniformPrior\(\)"):
        fk.losses.AdaptiveBetaBCE("uniform")
