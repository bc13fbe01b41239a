"""The methods that a comparison scores. A method is a head and a rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fmeasure_keras._utils.matrices import Matrix
from fmeasure_keras._utils.messages import stage
from fmeasure_keras.contest._contest import Contest
from fmeasure_keras.contest._resampling import Record, record_of
from fmeasure_keras.contest._standings import Standings
from fmeasure_keras.contest._tasks import Task
from fmeasure_keras.held_out._rows import HeldOut, Truth
from fmeasure_keras.inputs._kind import Rows
from fmeasure_keras.layers import Decoder, ThresholdDecoder
from fmeasure_keras.layers._running import decide
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.rules._fitted import BestSets
from fmeasure_keras.rules._floor_cuts import kept_floor
from fmeasure_keras.rules._label_rules import LABEL_RULES
from fmeasure_keras.rules._rule import Rule, capped
from fmeasure_keras.study.recipes._networks import ADAPTIVE_HEADS, HEADS, SOFTMAX
from fmeasure_keras.study.recipes._recipes import Trained


class _Method(NamedTuple):
    head: str
    rule: Rule


def _gfm_with_fewest_labels(held_out: HeldOut, objective: Objective) -> BestSets:
    # The mixture includes independent labels, which give the empty set a chance it may not have.
    return BestSets(objective, held_out.fewest_labels, uses_joint=True)


def _variant(key: str, description: str, explanation: str, **changes: Any) -> Rule:
    return replace(LABEL_RULES[key], description=description, explanation=explanation, **changes)


# These keys are in users' reports, so they never change.
_METHODS_OF_RULES = {"half": "br", "average": "br_avg", "global": "br_glob", "stacked": "br_stack"}
_RULES_OF_HEADS = {
    "gfm_mr": _variant(
        "gfm",
        "GFM, softmax head",
        "Gives each row its best set, from a network that also predicts how many labels it has",
    ),
    "gfm_or": _variant(
        "gfm",
        "GFM, ordinal head",
        "Gives each row its best set, from a network that predicts its number of labels as a rank",
    ),
    "gfm_mix": _variant(
        "gfm",
        "GFM, all heads",
        "Gives each row its best set, from the mean of all the networks",
        fit=_gfm_with_fewest_labels,
    ),
    "adaptive_uniform": _variant(
        "half",
        "adaptive, uniform",
        "Cuts at 0.5, after training on a loss that adapts to each batch's precision and recall",
    ),
    "adaptive_gaussian": _variant(
        "half",
        "adaptive, Gaussian",
        "Cuts at 0.5, after training on another form of that adaptive loss",
    ),
}


@dataclass(frozen=True)
class Comparison:
    """The method that won on validation rows, and how every method did on test rows."""

    task: Task
    standings: Standings
    selected_head: str
    selected_counts: Counts
    decoders: dict[str, Decoder]
    results: dict[str, dict[str, Any]]  # The report's `methods`
    test_outputs: dict[str, np.ndarray]  # For each head
    notes: Sequence[str] = ()

    @property
    def selected(self) -> str:
        return self.standings.selected


def heads_for(contest: Contest) -> tuple[str, ...]:
    """The plain head is first. GFM's serve instance-wise F, and the adaptive loss binary F."""
    objective = contest.objective
    if objective.is_multiclass:
        return (SOFTMAX,)
    if objective.is_instance_wise:
        return HEADS
    # The best of several heads on the validation rows would overstate how surely a floor holds.
    return ("br", *ADAPTIVE_HEADS) if objective.is_binary and not contest.task.floor else ("br",)


def with_kept_floor(comparison: Comparison, trained: Trained, names: list[str]) -> Comparison:
    """Add what the validation rows promise of the floor, if there is one."""
    if not comparison.task.floor:
        return comparison
    held_out, objective = trained.held_out[comparison.selected_head], comparison.standings.objective
    floor, notes = kept_floor(held_out, objective, comparison.task.floor, names, len(held_out))
    return replace(comparison, standings=replace(comparison.standings, floor=floor), notes=notes)


def compare_methods(trained: Trained, test: Rows, contest: Contest, verbose: bool) -> Comparison:
    task, objective, *_ = contest
    methods = _methods_for(task, trained, objective)
    validated: dict[str, Record] = {}
    decoders: dict[str, Decoder] = {}
    with stage("Validating the methods", verbose):
        for head, rows in trained.held_out.items():
            rules = {key: method.rule for key, method in methods.items() if method.head == head}
            validated |= contest.cross_validate(rules, rows)
            decoders |= {key: rule.fit(rows, objective).layer() for key, rule in rules.items()}
    validation = {
        key: max(record.score - trained.taggers[methods[key].head].optimism, 0.0)
        for key, record in validated.items()
    }
    plain, *other_heads = trained.held_out
    of_plain = {key: validated[key] for key in methods if key not in other_heads}
    finalists = [contest.winner_of(of_plain, trained.held_out[plain]), *other_heads]
    selected = max(finalists, key=validation.__getitem__)

    # Everything is chosen by now.
    outputs = {head: tagger.predict(test) for head, tagger in trained.taggers.items()}
    truth = Truth(labels=test.y > 0, groups=test.groups)
    tested = {}
    for key, (head, _) in methods.items():
        labels = widened(decide(decoders[key], outputs[head]), truth.num_labels)
        tested[key] = record_of(task, truth, truth.count(labels), objective)
    baseline, rival = (x._replace(key=_method_of(x.key)) for x in task.opponents)
    of_methods = contest._replace(task=replace(task, baseline=baseline, rival=rival))
    rules = {key: method.rule for key, method in methods.items()}
    standings = Standings.measure(of_methods, rules, tested, truth, selected, validation=validation)
    results = {
        key: {
            "description": rule.description,
            "validation": validation[key],
            "test": rule.fbeta,
            **describe_sets(tested[key].counts.predicted_size),
            **_describe_decoder(decoders[key]),
            "test_interval": list(standings.intervals[key]),
            "gain_interval": list(rule.gain_interval),
            "gain_over_threshold_interval": list(rule.gain_over_threshold_interval),
        }
        for key, rule in standings.rules.items()
    }
    head = methods[selected].head
    return Comparison(task, standings, head, tested[selected].counts, decoders, results, outputs)


def describe_sets(labels: Matrix) -> dict[str, float]:
    sizes = labels.sum(axis=1, dtype="float64")
    return {"mean_labels": float(sizes.mean()), "empty_share": float(np.mean(sizes == 0))}


def _method_of(rule_key: str) -> str:
    return _METHODS_OF_RULES.get(rule_key, rule_key)


def _methods_for(task: Task, trained: Trained, objective: Objective) -> dict[str, _Method]:
    """Return each rule that suits the plain head, and then each other head under its own."""
    plain, *others = trained.held_out
    rules = task.suitable_rules(trained.held_out[plain], objective)
    papers_first = [key for key in dict.fromkeys([*_METHODS_OF_RULES, *rules]) if key in rules]
    methods = {_method_of(key): _Method(plain, rules[key]) for key in papers_first}
    return methods | {head: _Method(head, capped(_RULES_OF_HEADS[head])) for head in others}


def widened(x: np.ndarray, num_labels: int) -> np.ndarray:
    """Add the labels that only test rows have, which the model never predicts."""
    return np.pad(x, ((0, 0), (0, num_labels - x.shape[1])))


def _describe_decoder(decoder: Decoder) -> dict[str, Any]:
    if isinstance(decoder, ThresholdDecoder):
        return {"threshold": decoder.get_config()["threshold"]}
    return {}
