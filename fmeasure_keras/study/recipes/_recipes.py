"""The two ways to get trained heads: the paper's protocol, and a cross-validated ensemble.

A recipe gets a `Trainer`, which holds no test rows, and decides itself which rows validate.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import keras
import numpy as np

from fmeasure_keras._utils.matrices import Matrix, is_sparse, stacked
from fmeasure_keras._utils.messages import stage, tell
from fmeasure_keras.contest._folds import deal_folds
from fmeasure_keras.held_out._reading import read_held_out
from fmeasure_keras.held_out._related_rows import with_copies, with_related_rows_together
from fmeasure_keras.held_out._rows import HeldOut, Truth
from fmeasure_keras.inputs._kind import Rows
from fmeasure_keras.layers._heads import IndependentJoint
from fmeasure_keras.models._graphs import outputs_of
from fmeasure_keras.ops.heads import true_classes
from fmeasure_keras.study.recipes import _networks
from fmeasure_keras.study.recipes._columns import MOST_COLUMNS, network_width
from fmeasure_keras.study.recipes._members import Member, blend, fit_kernel, fit_linear
from fmeasure_keras.study.recipes._mlp import fit_mlp
from fmeasure_keras.study.recipes._plan import Plan, plan_search
from fmeasure_keras.study.recipes._tagger import Tagger
from fmeasure_keras.study.recipes._training import Trainer

_FOLDS = 5


@dataclass(frozen=True)
class Trained:
    """For each head, a tagger and its outputs on rows that it was not trained on.

    Only the choice of an epoch of fine-tuning depends on which F is meant.
    """

    taggers: dict[str, Tagger]
    held_out: dict[str, HeldOut]
    y_train: np.ndarray
    left_out: list[str] = field(default_factory=list)  # Sentences


def paper(trainer: Trainer, heads: Sequence[str]) -> Trained:
    """Train on the training rows, and validate on those that were set aside."""
    left_out = _unread_features(trainer.features(trainer.train).x, MOST_COLUMNS)
    trained = Trained({}, {}, trainer.train.y, left_out)
    _announce(trained, trainer)
    rows = trainer.validation
    for number, head in enumerate(heads, start=1):
        tagger = trained.taggers[head] = trainer.fit(head, heads_to_come=len(heads) - number)
        trained.held_out[head] = _held_out(rows.y, tagger.predict(rows), rows.groups)
    return trained


def tuned(trainer: Trainer, heads: Sequence[str]) -> Trained:
    """Train on every row, and validate on out-of-fold predictions."""
    parts = [trainer.features(rows) for rows in (trainer.train, trainer.validation)]
    x = stacked([part.x for part in parts])
    y = np.concatenate([part.y for part in parts])
    groups = None
    if trainer.train.groups is not None:
        groups = np.concatenate([part.groups for part in parts])
    plan = plan_search(x, y, heads)
    trained = Trained(
        {}, {}, y, [*plan.left_out, *_unread_features(x, network_width(x, y.shape[1]))]
    )
    _announce(trained, trainer)

    scaling = trainer.kind.scaling(x)
    scaled = x if scaling is None else outputs_of(scaling, x)
    folds = deal_folds(Truth(labels=y > 0, groups=groups), _FOLDS, trainer.settings.seed)
    for head, member in _ensembles(plan, scaled, y, folds, trainer.settings.verbose).items():
        stack = [member.model] if scaling is None else [scaling, member.model]
        top = keras.Sequential([_networks.input_like(member.model), *stack], name=head)
        trained.taggers[head] = trainer.on_frozen_backbone(top, member.details, member.batches)
        trained.held_out[head] = _held_out(y, member.out_of_fold, groups)
    return trained


RECIPES = {"paper": paper, "tuned": tuned}


def judged_on(trained: Trained, rows: Rows, are_groups_copies: bool) -> Trained:
    """Replace the validation outputs by those of the finished models, on rows new to them."""
    held_out = {
        head: with_copies(
            _held_out(rows.y, tagger.predict(rows), rows.groups),
            rows.groups if are_groups_copies else None,
        )
        for head, tagger in trained.taggers.items()
    }
    taggers = {head: replace(tagger, optimism=0.0) for head, tagger in trained.taggers.items()}
    return replace(trained, taggers=taggers, held_out=held_out)


def _held_out(y: np.ndarray, outputs: np.ndarray, groups: np.ndarray | None) -> HeldOut:
    held_out = read_held_out(y, outputs, groups=groups)
    # The rows are shuffled, and their inputs have shown any copies, so there are no more to find.
    return held_out if groups is None else with_related_rows_together(held_out)


def _unread_features(x: Matrix, width: int) -> list[str]:
    if not is_sparse(x) or width >= x.shape[1]:
        return []
    return [f"Networks read only the {width:,} most informative of the {x.shape[1]:,} features."]


def _announce(trained: Trained, trainer: Trainer) -> None:
    for sentence in trained.left_out:
        tell(sentence, trainer.settings.verbose)


def _ensembles(
    plan: Plan, x: Matrix, y: np.ndarray, folds: np.ndarray, verbose: bool
) -> dict[str, Member]:
    names = [*plan.regressions, *plan.heads]
    plain = plan.heads[0]
    is_multiclass = plain == _networks.SOFTMAX
    fitted = {}
    for number, name in enumerate(names, start=1):
        title = f"Training model {number} of {len(names)}, {name}"
        with stage(title, verbose) as reporter:
            if name in plan.heads:
                fitted[name] = fit_mlp(name, x, y, folds, plan.schedule, reporter)
            elif name == "rbf":
                fitted[name] = fit_kernel(x, y, folds, reporter.enter, is_multiclass)
            else:
                fitted[name] = fit_linear(name, x, y, folds, reporter.enter, is_multiclass)
            reporter.description = title
    regressions = {name: fitted[name] for name in plan.regressions}
    members = {head: fitted[head] for head in plan.heads}
    members[plain] = blend({**regressions, "mlp": members[plain]}, y)
    if any(head in members for head in _networks.GFM_HEADS):
        members["gfm_mix"] = _mixture(members, y)
    return members


def _mixture(members: dict[str, Member], y: np.ndarray) -> Member:
    # Expected F is linear in the joint, so a mixture needs to be decoded only once.
    largest = _networks.max_cardinality(y)
    joint = keras.Sequential([keras.Input(y.shape[1:]), IndependentJoint(largest)])
    sigmoids = members["br"]
    independent = Member(
        keras.Sequential([_networks.input_like(sigmoids.model), sigmoids.model, joint]),
        outputs_of(joint, sigmoids.out_of_fold),
        sigmoids.details,
    )
    classes = keras.ops.convert_to_numpy(true_classes(y.astype("float32"), largest))
    truth = classes[:, :, None] == np.arange(largest + 1)
    return blend({**members, "br": independent}, truth)
