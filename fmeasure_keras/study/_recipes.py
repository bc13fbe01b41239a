"""The two ways to get trained heads: the paper's protocol, and a cross-validated ensemble."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from fmeasure_keras._progress import stage
from fmeasure_keras.layers._heads import IndependentJoint
from fmeasure_keras.models import _networks
from fmeasure_keras.ops._heads import true_classes
from fmeasure_keras.study._linear import fit_kernel, fit_linear
from fmeasure_keras.study._members import Member, blend, outputs_of
from fmeasure_keras.study._mlp import fit_mlp
from fmeasure_keras.study._splits import Rows, Splits
from fmeasure_keras.study._training import Trainer
from fmeasure_keras.thresholds._held_out import deal_folds

_FOLDS = 5


@dataclass(frozen=True)
class Head:
    """A whole model, its outputs on held-out and test rows, and how its training went."""

    model: keras.Model
    on_validation: np.ndarray
    on_test: np.ndarray
    history: dict[str, Any]


@dataclass(frozen=True)
class Trained:
    """What a recipe gives. Nothing in it depends on β."""

    heads: dict[str, Head]
    y_train: np.ndarray
    y_validation: np.ndarray


def paper(trainer: Trainer, splits: Splits, seed: int, verbose: bool) -> Trained:
    heads = {}
    for name in _networks.HEADS:
        tagger = trainer.fit(name)
        outputs = (trainer.predict(tagger, rows) for rows in (splits.validation, splits.test))
        heads[name] = Head(tagger.model, next(outputs), next(outputs), tagger.history)
    return Trained(heads, splits.train.y, splits.validation.y)


def tuned(trainer: Trainer, splits: Splits, seed: int, verbose: bool) -> Trained:
    """Train on every row that is not for testing, and validate on out-of-fold predictions."""
    parts = [trainer.features(rows) for rows in (splits.train, splits.validation)]
    x, y = np.concatenate([part.x for part in parts]), np.concatenate([part.y for part in parts])
    if splits.train.are_images:
        scaling = _networks.feature_scaling(x)
    else:
        scaling = _networks.standardizer(x, name="scaling")
    rows = Rows(outputs_of(scaling, x), y)
    members = _ensembles(rows, deal_folds(y, _FOLDS, seed), verbose)

    heads, x_test = {}, trainer.features(splits.test).x
    with stage("Predicting the test rows", verbose):
        for name, member in members.items():
            top = keras.Sequential([keras.Input(x.shape[1:]), scaling, member.model], name=name)
            on_test = outputs_of(top, x_test)
            model = _networks.chain(trainer.backbone, top)
            heads[name] = Head(model, member.out_of_fold, on_test, member.details)
    return Trained(heads, y, y)


RECIPES = {"paper": paper, "tuned": tuned}


def _ensembles(rows: Rows, folds: np.ndarray, verbose: bool) -> dict[str, Member]:
    sigmoids, members = {}, {}
    for penalty in ("l1", "l2"):
        with stage(f"Searching linear models with {penalty.upper()}", verbose):
            sigmoids[penalty] = fit_linear(penalty, rows.x, rows.y, folds)
    with stage("Searching kernel models", verbose):
        sigmoids["rbf"] = fit_kernel(rows.x, rows.y, folds)
    for head in _networks.HEADS:
        with stage(f"Training {head} on {_FOLDS} folds", verbose) as reporter:
            members[head] = fit_mlp(head, rows, folds, reporter)
    members["br"] = blend({**sigmoids, "mlp": members["br"]}, rows.y)

    # Expected F is linear in the joint, so a mixture needs to be decoded only once.
    largest = _networks.max_cardinality(rows.y)
    joint = keras.Sequential([keras.Input(rows.y.shape[1:]), IndependentJoint(largest)])
    independent = Member(
        keras.Sequential([keras.Input(rows.x.shape[1:]), members["br"].model, joint]),
        outputs_of(joint, members["br"].out_of_fold),
        members["br"].details,
    )
    classes = keras.ops.convert_to_numpy(true_classes(rows.y.astype("float32"), largest))
    truth = classes[:, :, None] == np.arange(largest + 1)
    return {**members, "gfm_mix": blend({**members, "br": independent}, truth)}
