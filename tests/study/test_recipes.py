"""The parts of the tuned recipe."""

import collections

import keras
import numpy as np
import pytest
from scipy import optimize
from sklearn.linear_model import LogisticRegression

from fmeasure_keras.layers._heads import IndependentJoint
from fmeasure_keras.study.recipes._members import Member, blend, fit_kernel, fit_linear
from fmeasure_keras.study.recipes._regression import fit_logistic

import oracles
from support import to_numpy


@pytest.mark.parametrize("largest", [1, 3, 7])
def test_the_joint_of_independent_labels_equals_brute_force(largest, rng):
    p = rng.random((20, 7)).astype("float32")
    p[0], p[1], p[2] = 0, 1, 0.5
    joint, p_empty = oracles.joint_of(oracles.independent(p))
    expected = np.dstack([1 - p, joint[..., : largest - 1], joint[..., largest - 1 :].sum(-1)])
    output = to_numpy(IndependentJoint(largest)(p))
    np.testing.assert_allclose(output[:, :-1], expected, atol=2e-6)
    np.testing.assert_allclose(output[:, -1, 0], p_empty, atol=2e-6)


def test_a_blend_has_the_least_squared_error(rng):
    truth = rng.random((200, 2)) < 0.5
    outputs = [np.clip(truth + rng.normal(0, noise, truth.shape), 0, 1) for noise in (0.3, 0.5, 9)]
    models = [keras.Sequential([keras.Input((2,)), keras.layers.Identity()]) for _ in outputs]
    members = {str(i): Member(models[i], p, {}) for i, p in enumerate(outputs)}
    expected = optimize.minimize(
        lambda w: np.square(np.tensordot(w, outputs, 1) - truth).sum(),
        np.ones(3) / 3,
        bounds=[(0, 1)] * 3,
        constraints=optimize.LinearConstraint(np.ones(3), 1, 1),
    )
    weights = [details["weight"] for details in blend(members, truth).details.values()]
    np.testing.assert_allclose(weights, expected.x, atol=1e-3)


def test_the_joint_solver_equals_scikit_learn(rng):
    x = rng.normal(1, 1, (200, 5)).astype("float32")
    y = (x[:, :2] + rng.normal(size=(200, 2)) > 1).astype("float32")
    kernel, bias = fit_logistic(x, y, l2=10)
    # scikit-learn 1.10 renames its strength of penalty, so C = 0.1 is given as the rows' weight.
    weights = np.full(len(x), 0.1)
    for label in range(2):
        expected = LogisticRegression().fit(x, y[:, label], sample_weight=weights)
        np.testing.assert_allclose(kernel[:, label], expected.coef_[0], atol=0.01)
        np.testing.assert_allclose(bias[label], expected.intercept_, atol=0.02)


@pytest.mark.colab
def test_only_the_l1_member_drops_features(rng, monkeypatch):
    fits = collections.defaultdict(list)

    def record(x, y, is_multiclass, **penalty):
        (key,) = penalty.items()
        fits[key].append(fit_logistic(x, y, is_multiclass=is_multiclass, **penalty))
        return fits[key][-1]

    monkeypatch.setattr("fmeasure_keras.study.recipes._members.fit_logistic", record)
    x = rng.normal(size=(200, 30)).astype("float32")
    y, folds = (x[:, :1] + rng.normal(size=(200, 1)) > 0).astype("int32"), np.arange(200) % 5
    for penalty, least, most in [("l1", 0.5, 29 / 30), ("l2", 0, 0)]:
        member = fit_linear(penalty, x, y, folds)
        kernels = [fit.kernel for fit in fits[penalty, 1 / member.details["C"]]]
        np.testing.assert_allclose(member.model.get_weights()[0], np.mean(kernels, axis=0), 1e-5)
        assert least <= np.mean(np.array(kernels) == 0) <= most
        assert np.mean((member.out_of_fold > 0.5) == y) > 0.65


def test_the_kernel_member_learns_what_a_linear_one_cannot(rng):
    x = rng.normal(size=(400, 2)).astype("float32")
    y, folds = (x[:, :1] * x[:, 1:] > 0).astype("int32"), np.arange(200) % 5
    kernel, linear = fit_kernel(x[:200], y[:200], folds), fit_linear("l2", x[:200], y[:200], folds)
    assert np.mean((kernel.out_of_fold > 0.5) == y[:200]) > 0.9
    assert np.mean((to_numpy(kernel.model(x[200:])) > 0.5) == y[200:]) > 0.9
    assert np.mean((linear.out_of_fold > 0.5) == y[:200]) < 0.65
