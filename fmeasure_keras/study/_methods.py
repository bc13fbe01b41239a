"""The methods that a comparison scores. A method is a head and a rule."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fmeasure_keras._progress import stage
from fmeasure_keras.inputs import Rows
from fmeasure_keras.layers import Decoder, GFMDecoder, ThresholdDecoder
from fmeasure_keras.ops import Objective
from fmeasure_keras.rules import (
    RULES,
    Entrant,
    HeldOut,
    Rule,
    Truth,
    bootstrap,
    decide,
    interval_of,
    run_contest,
)
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study.recipes import Trained

_FOLDS = 5
_BASELINE_METHOD = "br"


class _Method(NamedTuple):
    head: str
    rule: Rule


def _gfm_with_fewest_labels(held_out: HeldOut, objective: Objective) -> Decoder:
    # The mixture includes independent labels, which give the empty set a chance it may not have.
    return GFMDecoder(objective.beta, min_labels=held_out.fewest_labels)


# These names are in users' reports, so each is always there.
_PAPER = {
    _BASELINE_METHOD: _Method("br", RULES["half"]),
    "br_avg": _Method("br", RULES["average"]),
    "br_glob": _Method("br", RULES["global"]),
    "br_stack": _Method("br", RULES["stacked"]),
    "lfp": _Method("br", RULES["lfp"]),
    "gfm_mr": _Method("gfm_mr", replace(RULES["gfm"], description="GFM, softmax head")),
    "gfm_or": _Method("gfm_or", replace(RULES["gfm"], description="GFM, ordinal head")),
}
_MIXTURE = replace(RULES["gfm"], description="GFM, all heads", fit=_gfm_with_fewest_labels)
_NAMED_METHODS = {
    "paper": _PAPER,
    "tuned": {
        **_PAPER,
        "lfp_cal": _Method("br", RULES["lfp_cal"]),
        "gfm_mix": _Method("gfm_mix", _MIXTURE),
    },
}
# The rules that compete only as far as the names above say. Any other joins under its own key.
_NAMED_RULES = (
    *("half", "average", "global", "global_cal", "per_label", "stacked"),
    *("lfp", "lfp_cal", "gfm", "expected_cal", "expected_context", "lfp_context"),
)


@dataclass(frozen=True)
class Comparison:
    """The method that won on validation rows, and how every method did on test rows."""

    selected: str
    selected_head: str
    decoders: dict[str, Decoder]
    results: dict[str, dict[str, Any]]  # The report's `methods`
    test_outputs: dict[str, np.ndarray]  # For each head


def compare_methods(
    trained: Trained, test: Rows, objective: Objective, settings: Settings
) -> Comparison:
    methods = _methods_for(settings.recipe, trained, objective)
    entrants = {
        name: Entrant(rule, trained.held_out[head]) for name, (head, rule) in methods.items()
    }
    with stage("Validating the methods", settings.verbose):
        contest = run_contest(entrants, objective, _FOLDS, settings.seed, verbose=False)
        decoders = {name: entrant.fit(objective) for name, entrant in entrants.items()}

    # Everything is chosen by now.
    outputs = {head: tagger.predict(test) for head, tagger in trained.taggers.items()}
    decisions = {
        name: _widened(decide(decoders[name], outputs[method.head]), test.y.shape[1])
        for name, method in methods.items()
    }
    truth = Truth(labels=test.y > 0)
    resampled = bootstrap(truth, decisions, objective, settings.seed)
    results = {
        name: {
            "description": method.rule.description,
            "validation": contest.scores[name],
            "test": truth.score(decisions[name], objective),
            **describe_sets(decisions[name]),
            **_describe_decoder(decoders[name]),
            "test_interval": list(interval_of(resampled[name])),
            "gain_interval": list(interval_of(resampled[name] - resampled[_BASELINE_METHOD])),
        }
        for name, method in methods.items()
    }
    return Comparison(contest.winner, methods[contest.winner].head, decoders, results, outputs)


def describe_sets(labels: np.ndarray) -> dict[str, float]:
    sizes = labels.sum(axis=1, dtype="float64")
    return {"mean_labels": float(sizes.mean()), "empty_share": float(np.mean(sizes == 0))}


def _methods_for(recipe: str, trained: Trained, objective: Objective) -> dict[str, _Method]:
    """Return the recipe's named methods, and each further rule on the first head that it suits."""
    methods = dict(_NAMED_METHODS[recipe])
    for key, rule in RULES.items():
        heads = [head for head, rows in trained.held_out.items() if rule.suits(objective, rows)]
        if heads and key not in _NAMED_RULES:
            methods[key] = _Method(heads[0], rule)
    return methods


def _widened(decisions: np.ndarray, num_labels: int) -> np.ndarray:
    """Add the labels that only test rows have, which the model never predicts."""
    return np.pad(decisions, ((0, 0), (0, num_labels - decisions.shape[1])))


def _describe_decoder(decoder: Decoder) -> dict[str, Any]:
    if isinstance(decoder, ThresholdDecoder):
        return {"threshold": decoder.get_config()["threshold"]}
    return {}
