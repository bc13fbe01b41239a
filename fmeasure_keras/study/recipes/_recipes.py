"""The two ways to get trained heads: the paper's protocol, and a cross-validated ensemble.

A recipe gets a `Trainer`, which holds no test rows, and decides itself which rows validate.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import keras
import numpy as np

from fmeasure_keras._progress import stage
from fmeasure_keras.layers import IndependentJoint
from fmeasure_keras.models import outputs_of
from fmeasure_keras.ops.heads import true_classes
from fmeasure_keras.rules import HeldOut, Truth, read_held_out
from fmeasure_keras.study.recipes import _networks
from fmeasure_keras.study.recipes._linear import fit_kernel, fit_linear
from fmeasure_keras.study.recipes._members import Member, blend
from fmeasure_keras.study.recipes._mlp import fit_mlp
from fmeasure_keras.study.recipes._training import Tagger, Trainer

_FOLDS = 5


@dataclass(frozen=True)
class Trained:
    """For each head, a tagger and its outputs on rows that it was not trained on.

    Nothing here depends on β.
    """

    taggers: dict[str, Tagger]
    held_out: dict[str, HeldOut]
    y_train: np.ndarray


def paper(trainer: Trainer, heads: Sequence[str]) -> Trained:
    """Train on the training rows, and validate on those that were set aside."""
    trained = Trained({}, {}, trainer.train.y)
    rows = trainer.validation
    for head in heads:
        trained.taggers[head] = trainer.fit(head)
        outputs = trained.taggers[head].predict(rows)
        trained.held_out[head] = read_held_out(rows.y, outputs, groups=rows.groups)
    return trained


def tuned(trainer: Trainer, heads: Sequence[str]) -> Trained:
    """Train on every row, and validate on out-of-fold predictions."""
    parts = [trainer.features(rows) for rows in (trainer.train, trainer.validation)]
    x = np.concatenate([part.x for part in parts])
    y = np.concatenate([part.y for part in parts])
    scaling = trainer.kind.scaling(x)
    groups = None
    if trainer.train.groups is not None:
        groups = np.concatenate([part.groups for part in parts])
    folds = Truth(labels=y > 0, groups=groups).deal_folds(_FOLDS, trainer.settings.seed)
    members = _ensembles(heads, outputs_of(scaling, x), y, folds, trainer.settings.verbose)

    trained = Trained({}, {}, y)
    for head, member in members.items():
        top = keras.Sequential([keras.Input(x.shape[1:]), scaling, member.model], name=head)
        trained.taggers[head] = trainer.on_frozen_backbone(top, member.details, member.batches)
        trained.held_out[head] = read_held_out(y, member.out_of_fold, groups=groups)
    return trained


RECIPES = {"paper": paper, "tuned": tuned}


def _ensembles(
    heads: Sequence[str], x: np.ndarray, y: np.ndarray, folds: np.ndarray, verbose: bool
) -> dict[str, Member]:
    sigmoids = {}
    for penalty in ("l1", "l2"):
        with stage(f"Searching linear models with {penalty.upper()}", verbose):
            sigmoids[penalty] = fit_linear(penalty, x, y, folds)
    with stage("Searching kernel models", verbose):
        sigmoids["rbf"] = fit_kernel(x, y, folds)
    members = {}
    for head in heads:
        with stage(f"Training {head} on {_FOLDS} folds", verbose) as reporter:
            members[head] = fit_mlp(head, x, y, folds, reporter)
    members["br"] = blend({**sigmoids, "mlp": members["br"]}, y)
    if "gfm_mr" in heads:
        members["gfm_mix"] = _mixture(members, x, y)
    return members


def _mixture(members: dict[str, Member], x: np.ndarray, y: np.ndarray) -> Member:
    # Expected F is linear in the joint, so a mixture needs to be decoded only once.
    largest = _networks.max_cardinality(y)
    joint = keras.Sequential([keras.Input(y.shape[1:]), IndependentJoint(largest)])
    independent = Member(
        keras.Sequential([keras.Input(x.shape[1:]), members["br"].model, joint]),
        outputs_of(joint, members["br"].out_of_fold),
        members["br"].details,
    )
    classes = keras.ops.convert_to_numpy(true_classes(y.astype("float32"), largest))
    truth = classes[:, :, None] == np.arange(largest + 1)
    return blend({**members, "br": independent}, truth)
