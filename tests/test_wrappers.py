"""The scikit-learn wrappers, as scikit-learn uses them."""

import io
import pickle
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import config_context, datasets, metrics, model_selection
from sklearn.base import clone
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import fmeasure_keras as fk
from fmeasure_keras.wrappers import TunedDecisionClassifierCV

from support import comments, to_numpy

pytestmark = pytest.mark.colab

X, Y = datasets.make_classification(
    900, n_informative=5, n_classes=3, weights=[0.8, 0.15], flip_y=0.1, random_state=0
)
NAMES = np.array(["well", "flu", "cold"])


def unpickled(data):
    """Return the object, and the modules that its pickle names."""
    modules = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    return Recorder(io.BytesIO(data)).load(), modules


# Some checks name two classes, of which binary F would ask for one as `pos_label`.
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([TunedDecisionClassifierCV(LogisticRegression(), average="macro", cv=3)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [LogisticRegression(class_weight={"flu": 2}), LinearSVC()])
def test_string_classes_get_the_rule_of_their_out_of_fold_scores(estimator):
    cv = model_selection.KFold(3)
    tuned = TunedDecisionClassifierCV(estimator, cv=cv).fit(X, NAMES[Y])
    has_logits = isinstance(estimator, LinearSVC)
    method = "decision_function" if has_logits else "predict_proba"
    fits = ((clone(estimator).fit(X[a], NAMES[Y][a]), b) for a, b in cv.split(X))
    scores = np.concatenate([getattr(fitted, method)(X[rows]) for fitted, rows in fits])
    scores = pd.DataFrame(scores, columns=tuned.classes_)
    decoder, report = fk.select_decoder(NAMES[Y], scores, from_logits=has_logits)
    assert tuned.report_ == report
    expected = to_numpy(decoder(getattr(estimator.fit(X, NAMES[Y]), method)(X))["classes"])
    np.testing.assert_array_equal(tuned.predict(X), tuned.classes_[expected])

    copy, modules = unpickled(pickle.dumps(tuned))
    assert {x for x in modules if "keras" in x} == {"fmeasure_keras.wrappers"}
    assert copy.report_ == report
    np.testing.assert_array_equal(copy.predict(X), tuned.predict(X))
    assert copy.report_._repr_html_() == tuned.report_._repr_html_()


@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()])
@pytest.mark.parametrize("positive", ["ill", "well"])
def test_a_prefit_estimator_keeps_a_floor_for_either_class(estimator, positive):
    y = np.where(Y > 0, "ill", "well")
    fitted = clone(estimator).fit(X[:400], y[:400])
    options = {"cv": "prefit", "min_recall": 0.8, "pos_label": positive}
    tuned = TunedDecisionClassifierCV(fitted, **options).fit(X[400:], y[400:])
    cut = tuned.report_.floor.cuts[positive]
    scores = metrics.precision_recall_fscore_support(
        y[400:], tuned.predict(X[400:]), pos_label=positive, average="binary"
    )
    assert scores[:2] == pytest.approx((cut.precision, cut.recall))
    assert 0.8 < cut.recall < 0.9
    assert cut.precision > np.mean(y[400:] == positive) + 0.02
    assert tuned.estimator_ is fitted


@pytest.mark.parametrize(
    "estimator",
    [OneVsRestClassifier(LogisticRegression()), RandomForestClassifier(20, random_state=0)],
)
def test_a_pipeline_of_texts_with_several_labels(estimator, rng):
    table = comments(rng)
    pipeline = make_pipeline(TfidfVectorizer(), estimator)
    y = table[["praise", "anger"]]
    tuned = TunedDecisionClassifierCV(pipeline, average="macro").fit(table.comment, y)
    assert list(tuned.report_.labels) == ["praise", "anger"]
    predicted = tuned.predict(table.comment)
    assert metrics.f1_score(y, predicted, average="macro") > 0.9
    labels = tuned.decoder_(tuned.predict_proba(table.comment))["labels"]
    np.testing.assert_array_equal(labels, predicted)


def test_a_grid_search_scores_it_by_our_f():
    tuned = TunedDecisionClassifierCV(LogisticRegression(), cv=2)
    scoring = {
        "ours": metrics.make_scorer(fk.wrappers.fbeta_score, beta=2, average="macro"),
        "theirs": metrics.make_scorer(metrics.fbeta_score, beta=2, average="macro"),
    }
    grid = {"estimator__fit_intercept": [False, True], "beta": [2]}
    search = model_selection.GridSearchCV(tuned, grid, scoring=scoring, refit="ours", cv=2)
    results = search.fit(X, NAMES[Y]).cv_results_
    np.testing.assert_allclose(results["mean_test_ours"], results["mean_test_theirs"], 1e-6)
    assert search.best_estimator_.report_.beta == 2


def test_the_scorer_takes_a_positive_class():
    y, other = NAMES[Y % 2], NAMES[(X[:, 0] > 0).astype(int)]
    expected = metrics.f1_score(y, other, pos_label="flu")
    assert fk.wrappers.fbeta_score(y, other, pos_label="flu") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("classes", "options", "average"),
    [
        ([0, 1], {}, "binary"),
        ([-1, 1], {}, "binary"),
        ([False, True], {}, "binary"),
        ([-1, 1], {"average": "macro"}, "macro"),
        ([-1, 0, 1], {"average": "macro"}, "macro"),
        (["b", "a", "c"], {"average": "weighted"}, "weighted"),
        (["a"], {"average": "macro"}, "macro"),
    ],
)
def test_the_scorer_reads_classes_as_scikit_learn_does(classes, options, average, rng):
    y, other = rng.choice(classes, (2, 50))
    expected = metrics.f1_score(y, other, average=average)
    assert fk.wrappers.fbeta_score(pd.Series(y), other, **options) == pytest.approx(expected)


@pytest.mark.parametrize("pos_label", [None, "Fraud", 1])
def test_the_scorer_asks_for_a_class_that_is_there(pos_label):
    with pytest.raises(ValueError, match=r"`pos_label` must be one of.*'fraud', 'ok'"):
        fk.wrappers.fbeta_score(["fraud", "ok"], ["ok", "fraud"], pos_label=pos_label)


@pytest.mark.parametrize(
    ("y_pred", "message"), [([0.2, 0.7], "must hold classes"), (["0", "1"], "both numbers")]
)
def test_the_scorer_refuses_what_are_not_the_same_kind_of_classes(y_pred, message):
    with pytest.raises(ValueError, match=message):
        fk.wrappers.fbeta_score([0, 1], y_pred)


def test_scores_for_pairs_of_classes_are_refused():
    pipeline = make_pipeline(SVC(decision_function_shape="ovo"))
    with pytest.raises(ValueError, match="svc__decision_function_shape='ovr'"):
        TunedDecisionClassifierCV(pipeline, response_method="decision_function").fit(X, Y)


def test_a_group_is_never_scored_by_a_model_that_saw_it(rng):
    groups = np.arange(300) // 5
    x, y = rng.normal(size=(60, 3))[groups] + rng.normal(0, 0.01, (300, 3)), groups % 2
    options = {"cv": np.int64(5), "random_state": np.random.RandomState(0)}
    tuned = TunedDecisionClassifierCV(KNeighborsClassifier(3), **options)
    assert tuned.fit(x, y).report_.rules["half"].fbeta > 0.9
    assert tuned.fit(x, y, groups=groups).report_.rules["half"].fbeta < 0.7


def test_folds_that_skip_rows_or_lack_a_class():
    y = np.where(np.arange(900) == 800, 3, Y)
    cv = model_selection.TimeSeriesSplit(2)
    tuned = TunedDecisionClassifierCV(LogisticRegression(), cv=cv).fit(X, y)
    assert (tuned.report_.rows, tuned.report_.labels["3"].support) == (600, 1)


def test_too_few_rows_stay_untuned_but_keep_no_floor():
    y = np.arange(40) < 3
    tuned = TunedDecisionClassifierCV(LogisticRegression(), cv=3)
    with pytest.warns(UserWarning, match="used untuned"):
        tuned.fit(X[:40], y)
    np.testing.assert_array_equal(tuned.predict(X), tuned.estimator_.predict(X))
    with pytest.raises(ValueError, match="Hold out more"):
        tuned.set_params(min_precision=0.8).fit(X[:40], y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pos_label": 1}, "one of two classes"),
        ({"min_precision": 0.8}, "is for labels"),
        ({"average": "samples"}, "average"),
        ({"response_method": "predict"}, "response_method"),
        ({"cv": "prefit"}, "not fitted"),
    ],
)
def test_what_cannot_be_done_is_refused_before_fitting(options, message):
    with pytest.raises(ValueError, match=message):
        TunedDecisionClassifierCV(LogisticRegression(tol="unfit"), **options).fit(X, Y)


def test_two_named_classes_need_a_positive_one():
    names = np.where(Y > 0, "fraud", "ok")
    with pytest.raises(ValueError, match=r"`pos_label` must be one of.*'fraud', 'ok'"):
        TunedDecisionClassifierCV(LogisticRegression(tol="unfit")).fit(X, names)
    tuned = TunedDecisionClassifierCV(LogisticRegression(), pos_label="fraud").fit(X, names)
    plain = TunedDecisionClassifierCV(LogisticRegression()).fit(X, Y > 0)
    np.testing.assert_array_equal(tuned.predict(X) == "fraud", plain.predict(X))


def test_the_scorer_needs_an_average_for_more_than_two_classes():
    with pytest.raises(ValueError, match="3 classes, so pass `average`"):
        fk.wrappers.fbeta_score(Y, Y)
    of_a_fold = [0, 0, 0, 1, 1], [0, 0, 0, 1, 0]
    expected = metrics.f1_score(*of_a_fold, average="macro")
    assert fk.wrappers.fbeta_score(*of_a_fold, task="classes") == pytest.approx(expected)


@pytest.mark.parametrize("key", ["sample_weight", "logisticregression__sample_weight"])
def test_weights_reach_the_tuning(key, rng):
    weights, cv = rng.integers(0, 4, 900), model_selection.KFold(3)
    estimator = (
        LogisticRegression() if key == "sample_weight" else make_pipeline(LogisticRegression())
    )
    tuned = TunedDecisionClassifierCV(estimator, cv=cv).fit(X, Y > 0, **{key: weights})
    options = {"cv": cv, "method": "predict_proba", "params": {key: weights}}
    scores = model_selection.cross_val_predict(estimator, X, Y > 0, **options)
    assert (
        tuned.report_.rules == fk.select_decoder(Y > 0, scores, sample_weight=weights).report.rules
    )

    prefit = TunedDecisionClassifierCV(tuned.estimator_, cv="prefit")
    assert prefit.fit(X, Y > 0, sample_weight=weights).report_.rows == np.count_nonzero(weights)


@pytest.mark.parametrize("cv", [3, model_selection.GroupKFold(3)])
def test_metadata_routing_changes_nothing(cv, rng):
    given = {"groups": np.arange(900) // 5, "sample_weight": rng.random(900)}
    expected = TunedDecisionClassifierCV(LogisticRegression(), cv=cv).fit(X, Y > 0, **given)
    with config_context(enable_metadata_routing=True):
        tuned = TunedDecisionClassifierCV(LogisticRegression(), cv=cv)
        tuned.estimator.set_fit_request(sample_weight=True)
        assert make_pipeline(tuned).fit(X, Y > 0, **given)[0].report_ == expected.report_
        tuned.estimator.set_fit_request(sample_weight="w")
        assert (
            tuned.fit(X, Y > 0, groups=given["groups"], w=given["sample_weight"]).report_
            == expected.report_
        )


def test_a_share_of_the_rows_and_repeated_folds():
    def rows_under(cv, **given):
        return (
            TunedDecisionClassifierCV(LogisticRegression(), cv=cv).fit(X, Y, **given).report_.rows
        )

    assert rows_under(0.3) == rows_under(0.3, groups=np.arange(900) // 9) == 270
    assert rows_under(model_selection.RepeatedKFold(n_splits=2, n_repeats=3, random_state=0)) == 900
    with pytest.raises(ValueError, match="`cv` must be above 0 and below 1"):
        rows_under(1.5)


@pytest.mark.parametrize("estimator", [LinearRegression(), IsolationForest(n_estimators=3)])
def test_an_estimator_without_classes_is_refused(estimator):
    with pytest.raises(ValueError, match="must be a classifier"):
        TunedDecisionClassifierCV(estimator).fit(X, Y > 0)


def test_probabilities_that_float32_would_tie_keep_their_order(rng):
    y = rng.random(1500) < 0.2
    x = rng.normal(size=(1500, 1)) + 3 * y[:, None]
    sure = GaussianNB(priors=[1e-12, 1 - 1e-12]).fit(x, y)
    tuned = TunedDecisionClassifierCV(sure, cv="prefit").fit(x, y)
    assert metrics.f1_score(y, tuned.predict(x)) > metrics.f1_score(y, x > 2) - 0.02


@pytest.mark.slow
def test_workers_do_not_import_keras():
    TunedDecisionClassifierCV(LogisticRegression(), n_jobs=2).fit(X, Y)
    # The same workers are still there.
    tasks = (joblib.delayed(lambda: {*sys.modules} & {"keras", "sklearn"})() for _ in range(8))
    assert set().union(*joblib.Parallel(2)(tasks)) <= {"sklearn"}
