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
from fmeasure_keras.study.recipes import ADAPTIVE_HEADS, HEADS, Trained

_FOLDS = 5
_BASELINE_METHOD = "br"
_ONE_THRESHOLD = "br_glob"


class _Method(NamedTuple):
    head: str
    rule: Rule


def _gfm_with_fewest_labels(held_out: HeldOut, objective: Objective) -> Decoder:
    # The mixture includes independent labels, which give the empty set a chance it may not have.
    return GFMDecoder(
        objective.beta, min_labels=held_out.fewest_labels, zero_division=objective.zero_division
    )


_GFM = RULES["gfm"]
_HALF = RULES["half"]
# These names are in users' reports, so they never change.
_NAMES_OF_RULES = {
    "half": _BASELINE_METHOD,
    "average": "br_avg",
    "global": _ONE_THRESHOLD,
    "stacked": "br_stack",
}
_RULES_OF_HEADS = {
    "gfm_mr": replace(_GFM, description="GFM, softmax head"),
    "gfm_or": replace(_GFM, description="GFM, ordinal head"),
    "gfm_mix": replace(_GFM, description="GFM, all heads", fit=_gfm_with_fewest_labels),
    "adaptive_uniform": replace(_HALF, description="adaptive, uniform"),
    "adaptive_gaussian": replace(_HALF, description="adaptive, Gaussian"),
}


@dataclass(frozen=True)
class Comparison:
    """The method that won on validation rows, and how every method did on test rows."""

    selected: str
    selected_head: str
    decoders: dict[str, Decoder]
    results: dict[str, dict[str, Any]]  # The report's `methods`
    test_outputs: dict[str, np.ndarray]  # For each head


def heads_for(objective: Objective) -> tuple[str, ...]:
    """The first paper's heads serve instance-wise F, and the second paper's loss binary F."""
    if objective.is_instance_wise:
        return HEADS
    return ("br", *ADAPTIVE_HEADS) if objective.average == "binary" else ("br",)


def compare_methods(
    trained: Trained, test: Rows, objective: Objective, settings: Settings
) -> Comparison:
    methods = _methods_for(trained, objective)
    entrants = {
        name: Entrant(rule, trained.held_out[head]) for name, (head, rule) in methods.items()
    }
    with stage("Validating the methods", settings.verbose):
        contest = run_contest(entrants, objective, _FOLDS, settings.seed, verbose=False)
        decoders = {name: entrant.fit(objective) for name, entrant in entrants.items()}

    # Everything is chosen by now.
    outputs = {head: tagger.predict(test) for head, tagger in trained.taggers.items()}
    decisions = {
        name: widened(decide(decoders[name], outputs[method.head]), test.y.shape[1])
        for name, method in methods.items()
    }
    truth = Truth(labels=test.y > 0, groups=test.groups)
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
            "gain_over_threshold_interval": list(
                interval_of(resampled[name] - resampled[_ONE_THRESHOLD])
            ),
        }
        for name, method in methods.items()
    }
    return Comparison(contest.winner, methods[contest.winner].head, decoders, results, outputs)


def describe_sets(labels: np.ndarray) -> dict[str, float]:
    sizes = labels.sum(axis=1, dtype="float64")
    return {"mean_labels": float(sizes.mean()), "empty_share": float(np.mean(sizes == 0))}


def _methods_for(trained: Trained, objective: Objective) -> dict[str, _Method]:
    """Return each rule that suits the plain sigmoids, and then each other head under its own."""
    sigmoids = trained.held_out["br"]
    keys = dict.fromkeys([*_NAMES_OF_RULES, *RULES])
    suitable = (key for key in keys if RULES[key].suits(objective, sigmoids))
    methods = {_NAMES_OF_RULES.get(key, key): _Method("br", RULES[key]) for key in suitable}
    others = (head for head in trained.held_out if head != "br")
    return methods | {head: _Method(head, _RULES_OF_HEADS[head]) for head in others}


def widened(x: np.ndarray, num_labels: int) -> np.ndarray:
    """Add the labels that only test rows have, which the model never predicts."""
    return np.pad(x, ((0, 0), (0, num_labels - x.shape[1])))


def _describe_decoder(decoder: Decoder) -> dict[str, Any]:
    if isinstance(decoder, ThresholdDecoder):
        return {"threshold": decoder.get_config()["threshold"]}
    return {}
