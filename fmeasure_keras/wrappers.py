"""`select_decoder` and `fbeta_score`, as scikit-learn takes them."""

import json
import numbers
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, ClassVar, Self

import keras
import numpy as np

# Keras loads scikit-learn anyway, for its own wrappers.
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.model_selection import cross_validate
from sklearn.utils import _safe_indexing, check_random_state, get_tags, indexable
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d

from fmeasure_keras import ops
from fmeasure_keras._utils.arguments import check_choice
from fmeasure_keras._utils.class_names import numbered_together
from fmeasure_keras._utils.frames import headings_of, matched_to, shape_of
from fmeasure_keras._utils.matrices import dense
from fmeasure_keras._utils.messages import warn
from fmeasure_keras.contest._request import Request
from fmeasure_keras.held_out._estimator_folds import (
    mean_of_repeats,
    originals_of,
    splitter_for,
    without_copies_of_held_rows,
)
from fmeasure_keras.held_out._misread_scores import loses_order_in_float32
from fmeasure_keras.held_out._rows import TooFewRowsError
from fmeasure_keras.layers import ClassDecoder, ThresholdDecoder
from fmeasure_keras.layers._running import decide
from fmeasure_keras.ops._ignored import Ignored
from fmeasure_keras.ops._objective import AVERAGES, ZeroDivision
from fmeasure_keras.ops._targets import check_ignore_label
from fmeasure_keras.ops._tasks import is_one_column
from fmeasure_keras.report._report import Report
from fmeasure_keras.rules._floors import Floor, Minimum
from fmeasure_keras.selection import select_rule

__all__ = ["TunedDecisionClassifierCV", "fbeta_score"]

_RESPONSE_METHODS = ("predict_proba", "decision_function")
# The logit of a class that a fold's training rows lack.
_NEVER = -30.0
_TINY = np.finfo("float64").tiny


def fbeta_score(
    y_true: Any,
    y_pred: Any,
    *,
    average: str = "auto",
    pos_label: Any = None,
    sample_weight: Any = None,
    **kwargs: Any,
) -> float:
    """Return `ops.fbeta_score` as a float, which scikit-learn's `make_scorer` needs.

    Args:
        y_true: The true labels or classes.
        y_pred: The predicted ones.
        average: Which F. `"auto"` is `"binary"` for two classes or a `pos_label`, and `"samples"`
            for several labels. For more classes, name it, since a fold may hold only two.
        pos_label: For binary F, the class to score. Without it, that is 1, beside 0 or -1.
        sample_weight: A weight for each row.
        **kwargs: The other arguments of `ops.fbeta_score`, such as `beta`.

    Example:
        >>> from sklearn.metrics import make_scorer
        >>> scorer = make_scorer(fk.wrappers.fbeta_score, beta=2, average="macro")
        >>> fk.wrappers.fbeta_score(["fraud", "ok"], ["fraud", "ok"], pos_label="fraud")
        1.0
    """
    check_choice("average", average, [*filter(None, AVERAGES)])
    are_columns = is_one_column(shape_of(y_true)) and is_one_column(shape_of(y_pred))
    may_be_binary = kwargs.get("task", "auto") == "auto" and not np.size(
        kwargs.get("ignore_classes", ())
    )
    if are_columns and average in ("auto", "binary") and may_be_binary:
        y_pred, sample_weight = matched_to(y_true, y_pred, sample_weight)
        ignore_label = check_ignore_label(kwargs.pop("ignore_label", None))
        rows, classes, (y_true, y_pred) = numbered_together(y_true, y_pred, ignore_label)
        if np.ndim(sample_weight):
            sample_weight = np.asarray(sample_weight)[rows]
        if average == "auto" and pos_label is None and len(classes) > 2:
            raise ValueError(
                f"There are {len(classes)} classes, so pass `average`, such as 'macro'. Otherwise "
                "a fold that holds only two of them would get binary F."
            )
        # The last entry serves predictions of `ignore_label`.
        is_positive = np.append(_is_positive(classes, pos_label), False)
        y_true, y_pred = is_positive[y_true], is_positive[y_pred]
    elif pos_label is not None and not (are_columns and average not in ("auto", "binary")):
        raise ValueError("`pos_label` is for binary F of two vectors of classes, with no `task`.")
    options = {"average": average, "sample_weight": sample_weight, **kwargs}
    return float(ops.fbeta_score(y_true, y_pred, **options))


def _is_positive(classes: np.ndarray, pos_label: Any) -> np.ndarray:
    """Mark the class that binary F scores. A fold may lack it, if it has only one other."""
    found = classes.tolist()
    if pos_label is None and ({*found} <= {0, 1} or {*found} <= {-1, 1}):
        return classes == 1
    if pos_label is None or (pos_label not in found and len(found) > 1):
        raise ValueError(
            f"For binary F, `pos_label` must be one of the classes {found}. To score them all, "
            f"pass average='macro'. Received: {pos_label=}"
        )
    return np.array([name == pos_label for name in found])


def _estimator_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class TunedDecisionClassifierCV(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """A scikit-learn classifier that predicts by the rule that `select_decoder` finds for it.

    It is `TunedThresholdClassifierCV` for several labels, several classes and floors too. The rule
    is chosen on out-of-fold scores, and the estimator is then fitted on all the rows. A floor holds
    only for the model whose scores set it, so there the last split's model is kept instead,
    and a number of folds counts as at most 3.

    Args:
        estimator: Any classifier or `Pipeline`. For several labels, it must take multi-hot `y`.
        beta: How many times more recall matters than precision.
        average: Which F to raise. `"auto"` is `"binary"` for two classes, `"macro"` for more, and
            `"samples"` for several labels. `"micro"` and, for classes, `"weighted"` work too.
        zero_division: F where nothing is true and nothing is predicted, 0 or 1. `"auto"` is 1 for
            the mean of each row's or mask's F, and 0 for every other average.
        min_precision: The lowest precision that you can accept on new rows. The rule then aims for
            the most recall at that precision, in place of the highest F. The floor holds for all
            labels together with the average `"micro"`, and for each with `"macro"`. To give each
            label its own, pass a dict by name, or a list in the order of the scores.
        min_recall: The lowest recall that you can accept, likewise, with the most precision.
        confidence: How sure you need to be that the floor holds on rows like the held-out ones.
        max_labels: The most labels that a row may get. `None` means no limit.
        rules: `"all"`, or `"thresholds"` to try only rules that are a threshold for each label,
            which you can then apply anywhere, as in SQL.
        ignore_classes: The classes to leave out of F, such as "no relation".
        pos_label: Which of two classes is to be detected. Binary F requires it, unless the
            classes are 0 and 1, or -1 and 1.
        response_method: `"predict_proba"`, or `"decision_function"`, which is read as logits.
            `"auto"` takes the first that the estimator has.
        cv: A number of shuffled folds; the share of rows to hold out once, such as 0.3; a splitter;
            or `"prefit"` for an estimator that is already fitted, on other rows than those that
            `fit` gets. A row that is held out several times gets the mean of its scores.
        n_jobs: How many folds to fit at once.
        random_state: Seeds the folds and the bootstrap.

    Attributes:
        estimator_: The fitted estimator.
        decoder_: The rule, as a Keras layer that reads the estimator's scores. With a `pos_label`,
            give it that class's. If `from_logits` is set beside `predict_proba`, float32 would have
            tied the probabilities, and it reads their logits.
        report_: The report of `select_decoder`. It is None, with a warning, if the rows were too
            few to choose by. The rule is then a cut at 0.5, or argmax.
        classes_: The classes, or the labels' numbers.

    Example:
        >>> from sklearn.datasets import make_classification
        >>> from sklearn.linear_model import LogisticRegression
        >>> x, y = make_classification(600, weights=[0.9], random_state=0)
        >>> tuned = fk.wrappers.TunedDecisionClassifierCV(LogisticRegression(), beta=2).fit(x, y)
        >>> tuned.predict(x).shape, tuned.report_.average
        ((600,), 'binary')
    """

    # Under metadata routing, an outer search hands these on unasked.
    __metadata_request__fit: ClassVar = {"groups": True, "sample_weight": True}
    # Wrappers from release 0.3.0 lack these.
    max_labels: int | None = None
    rules = "all"
    ignore_classes: Iterable[int | str] = ()
    _takes_logits_of_probabilities = False

    def __init__(
        self,
        estimator: Any,
        *,
        beta: float = 1.0,
        average: str = "auto",
        zero_division: ZeroDivision = "auto",
        min_precision: Minimum = None,
        min_recall: Minimum = None,
        confidence: float = 0.9,
        max_labels: int | None = None,
        rules: str = "all",
        ignore_classes: Iterable[int | str] = (),
        pos_label: Any = None,
        response_method: str = "auto",
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.beta = beta
        self.average = average
        self.zero_division = zero_division
        self.min_precision = min_precision
        self.min_recall = min_recall
        self.confidence = confidence
        self.max_labels = max_labels
        self.rules = rules
        self.ignore_classes = ignore_classes
        self.pos_label = pos_label
        self.response_method = response_method
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, groups: Any = None, **params: Any) -> Self:
        """Fit the estimator, with `params`, and its rule.

        A group stays in one fold, and a `sample_weight` weights the rule's tuning too.
        """
        X, y, groups = indexable(X, y, groups)
        names = headings_of(y)
        y = self._read_targets(y)
        request = self._request(y)
        originals = originals_of(X, y) if groups is None else None
        weights = self._tuning_weights(params)
        if self._is_prefit:
            if others := sorted(params.keys() - {"sample_weight"}):
                raise ValueError(f"With cv='prefit', nothing is fitted with {others}.")
            self.estimator_ = self.estimator
            rows, scores = np.arange(len(y)), self._scores(self.estimator_, X)
        else:
            rows, scores = self._fit_with_folds(X, y, groups, originals, params)

        if y.ndim == 1:
            y = np.argmax(y[:, None] == self._columns, axis=1)
            names = [*map(str, self._columns if request.task == "classes" else self._columns[1:])]
        y = y[rows]
        self._takes_logits_of_probabilities = self._would_tie(y, scores)
        if self._takes_logits_of_probabilities:
            scores, request = self._as_decoder_input(scores), replace(request, from_logits=True)
        weights, groups, originals = (
            None if x is None else np.asarray(x)[rows] for x in (weights, groups, originals)
        )
        try:
            contest, held_out = request.read(y, scores, weights, groups, names, originals)
        except TooFewRowsError as error:
            if request.floor:
                raise
            warn(f"{error} The estimator's scores are used untuned.")
            untuned = ClassDecoder if request.task == "classes" else ThresholdDecoder
            has_pairs = scores.ndim == y.ndim + 1 and request.task == "labels"
            options = {"two_class": True} if has_pairs else {}
            self.decoder_ = untuned(from_logits=request.from_logits, **options)
            self.report_ = None
            return self
        outcome = select_rule(contest, held_out, "auto", rows, has_fixed_scores=self._is_prefit)
        self.decoder_, self.report_ = outcome.decoder, outcome.report
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class, or multi-hot labels."""
        check_is_fitted(self, "decoder_")
        labels = decide(self.decoder_, self._as_decoder_input(self._scores(self.estimator_, X)))
        if self._has_labels:
            return labels.astype(int)
        is_binary = self.decoder_.task == "labels"
        return self._columns[labels[:, 0].astype(int) if is_binary else labels.argmax(axis=1)]

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """Return the estimator's own probabilities."""
        check_is_fitted(self, "estimator_")
        return self.estimator_.predict_proba(X)

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, X: Any) -> Any:
        """Return the estimator's own decision function."""
        check_is_fitted(self, "estimator_")
        return self.estimator_.decision_function(X)

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimator_.feature_names_in_

    def get_metadata_routing(self) -> MetadataRouter:
        """Return where the arguments of `fit` go, if metadata routing is enabled."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if self._is_prefit:
            return router
        router.add(
            estimator=self.estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit")
        )
        return router.add(
            splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
        )

    def __getstate__(self) -> dict[str, Any]:
        """Store the rule and its report as plain data, which no later layout can break."""
        state = dict(super().__getstate__())
        if "decoder_" in state:
            state["decoder_"] = json.dumps(keras.saving.serialize_keras_object(self.decoder_))
            state["report_"] = self.report_ and self.report_._as_plain_data()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Release 0.3.0 stored the objects themselves.
        if isinstance(state.get("decoder_"), str):
            decoder = keras.saving.deserialize_keras_object(json.loads(state["decoder_"]))
            report = state["report_"] and Report._of_plain_data(state["report_"])
            state = state | {"decoder_": decoder, "report_": report}
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.input_tags.positive_only = inner.input_tags.positive_only
        tags.classifier_tags.multi_label = getattr(inner.classifier_tags, "multi_label", False)
        return tags

    @property
    def _is_prefit(self) -> bool:
        return isinstance(self.cv, str) and self.cv == "prefit"

    @property
    def _has_floor(self) -> bool:
        return self.min_precision is not None or self.min_recall is not None

    def _read_targets(self, y: Any) -> np.ndarray:
        """Settle the classes, and their order among the scores: the positive one is last."""
        if y is None:
            raise ValueError("`fit` requires y to be passed, but the target y is None.")
        check_classification_targets(y)
        if self._is_prefit:
            check_is_fitted(self.estimator)
        self._has_labels = type_of_target(y) == "multilabel-indicator"
        if self._has_labels:
            y = np.asarray(dense(y))
            self.classes_ = np.arange(y.shape[1])
        else:
            y = column_or_1d(y, warn=True)
            self.classes_ = (
                np.asarray(_classes_of(self.estimator)) if self._is_prefit else np.unique(y)
            )
            if unseen := set(y.tolist()) - set(self.classes_.tolist()):
                raise ValueError(f"`y` has classes that the estimator lacks: {sorted(unseen)}.")
        has_two = len(self.classes_) == 2 and not self._has_labels
        if len(self.classes_) == 1:
            raise ValueError("`y` has only one class.")
        if self.pos_label is not None and not (
            has_two and self.pos_label in self.classes_.tolist()
        ):
            raise ValueError(
                f"`pos_label` must be one of two classes. Received: pos_label={self.pos_label!r}, "
                f"for the classes {self.classes_.tolist()}"
            )
        is_reversed = self.pos_label is not None and self.pos_label == self.classes_[0]
        self._columns = self.classes_[::-1] if is_reversed else self.classes_
        return y

    def _request(self, y: np.ndarray) -> Request:
        check_choice("response_method", self.response_method, ("auto", *_RESPONSE_METHODS))
        methods = _RESPONSE_METHODS if self.response_method == "auto" else [self.response_method]
        self._method = next((name for name in methods if hasattr(self.estimator, name)), None)
        if self._method is None:
            raise ValueError(f"The estimator must be a classifier with `{'` or `'.join(methods)}`.")
        if self._method == "decision_function" and len(self.classes_) > 2 and not self._has_labels:
            _refuse_pairwise_scores(self.estimator)
        request = Request(
            beta=self.beta,
            average=self.average,
            zero_division=self.zero_division,
            floor=Floor.checked(self.min_precision, self.min_recall, self.confidence),
            max_labels=self.max_labels,
            rules=self.rules,
            ignored=Ignored.checked(self.ignore_classes),
            from_logits=self._method == "decision_function",
            seed=self._seed(),
        )
        self._task = "labels" if self._has_labels else request.task_for_classes(len(self.classes_))
        if self._task == "labels" and not self._has_labels:
            _is_positive(self.classes_, self.pos_label)
        # What cannot be asked for is refused before any fitting.
        request.check_for(self._task, y.shape[1] if self._has_labels else 1)
        return replace(request, task=self._task)

    def _seed(self) -> int:
        if isinstance(self.random_state, numbers.Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _tuning_weights(self, params: dict[str, Any]) -> Any:
        """Return `sample_weight`, or else the weights that the estimator gets by another name."""
        if "sample_weight" in params or not params or self._is_prefit:
            return params.get("sample_weight")
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "fit", **params).estimator.fit
        return next((x for key, x in params.items() if key.endswith("sample_weight")), None)

    def _fit_with_folds(
        self, X: Any, y: np.ndarray, groups: Any, originals: Any, params: dict[str, Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit `estimator_`, and return the rows that were held out, with their scores.

        `cross_val_predict` would rename the classes, and refuse most splitters.
        """
        cv = 5 if self.cv is None else self.cv
        # A model would know a held-out row by its copy.
        kept_together = originals if groups is None and isinstance(cv, numbers.Real) else groups
        fit_params, split_params = params, {"groups": kept_together}
        if get_config()["enable_metadata_routing"]:
            given = params | ({} if groups is None else split_params)
            routed = process_routing(self, "fit", **given)
            fit_params = routed.estimator.fit
            split_params = routed.splitter.split or split_params
            # `cross_validate` routes these again.
            consumed = get_routing_for_object(self.estimator).consumes("fit", given)
            params = {key: given[key] for key in consumed}
        splitter = splitter_for(
            cv, y, kept_together is not None, self._has_floor, self.random_state
        )
        rows = np.arange(len(y))
        splits = [
            without_copies_of_held_rows((rows[train], rows[held]), originals)
            for train, held in splitter.split(X, y, **split_params)
        ]
        splits = splits[-1:] if self._has_floor else splits
        folds = cross_validate(
            self.estimator,
            X,
            y,
            # A named function would make each worker import this package, and so TensorFlow.
            scoring=lambda estimator, X, y: 0.0,
            cv=splits,
            n_jobs=self.n_jobs,
            params=params,
            return_estimator=True,
            error_score="raise",
        )
        if self._has_floor:
            (self.estimator_,) = folds["estimator"]
        else:
            self.estimator_ = clone(self.estimator).fit(X, y, **fit_params)
        held = [rows for _, rows in splits]
        pairs = zip(folds["estimator"], held, strict=True)
        scores = [self._scores(estimator, _safe_indexing(X, rows)) for estimator, rows in pairs]
        return mean_of_repeats(np.concatenate(held), np.concatenate(scores))

    def _would_tie(self, y: np.ndarray, scores: np.ndarray) -> bool:
        """Whether probabilities as sure as naive Bayes' would lose their order in float32."""
        if self._method != "predict_proba" or self._task != "labels":
            return False
        return loses_order_in_float32(y > 0, scores[..., 1] if scores.ndim > y.ndim else scores)

    def _as_decoder_input(self, scores: np.ndarray) -> np.ndarray:
        if not self._takes_logits_of_probabilities:
            return scores
        has_pairs = scores.ndim > 2 or not self._has_labels
        absent, present = np.moveaxis(scores, -1, 0) if has_pairs else (1 - scores, scores)
        return np.log(np.maximum(present, _TINY)) - np.log(np.maximum(absent, _TINY))

    def _scores(self, estimator: Any, X: Any) -> np.ndarray:
        """Return an estimator's scores in one layout, though it may have seen only some classes."""
        scores = getattr(estimator, str(self._method))(X)
        if not self._has_labels:
            scores = self._in_order(np.asarray(scores), _classes_of(estimator), self._columns)
            is_one_logit = self._task == "labels" and self._method == "decision_function"
            return scores[:, 1] - scores[:, 0] if is_one_logit else scores
        if not isinstance(scores, list):
            return np.asarray(dense(scores))
        pairs = zip(scores, estimator.classes_, strict=True)
        return np.stack([self._in_order(*pair, np.arange(2)) for pair in pairs], axis=1)

    def _in_order(self, scores: np.ndarray, classes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores]) / 2
        if scores.shape[1] != len(classes):
            raise ValueError(f"The estimator's `{self._method}` must have a column for each class.")
        columns = dict(zip(np.asarray(classes).tolist(), scores.T, strict=True))
        absent = np.full(len(scores), 0 if self._method == "predict_proba" else _NEVER)
        return np.column_stack([columns.get(name, absent) for name in wanted.tolist()])


def _refuse_pairwise_scores(estimator: Any) -> None:
    """Three classes have three pairs, so the scores' shape would not show it."""
    for name, value in estimator.get_params().items():
        if name.endswith("decision_function_shape") and value == "ovo":
            raise ValueError(f"The scores must have a column for each class. Set {name}='ovr'.")


def _classes_of(fitted: Any) -> Any:
    if not hasattr(fitted, "classes_"):
        raise ValueError(
            f"The estimator must be a classifier, and {type(fitted).__name__} has no `classes_`. "
            "For a detector's scores, call `select_decoder` with from_logits=True."
        )
    return fitted.classes_
