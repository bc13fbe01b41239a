"""Each method's F in a report, and its gains over 0.5 and over one threshold."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fmeasure_keras.report._plain_names import PLAIN_NAMES


class _Gain(NamedTuple):
    points: float
    interval: Sequence[float]


class _Method(NamedTuple):
    key: str
    name: str
    fbeta: float
    over_half: _Gain | None
    over_threshold: _Gain | None
    validation: float | None = None


def compared_methods(report: Mapping[str, Any]) -> dict[str, _Method]:
    scores = {key: result["test"] for key, result in report["methods"].items()}
    return {
        key: _method(key, result, scores, "br", "br_glob")._replace(validation=result["validation"])
        for key, result in report["methods"].items()
    }


def selected_rules(report: Mapping[str, Any]) -> dict[str, _Method]:
    scores = {key: rule["fbeta"] for key, rule in report["rules"].items()}
    return {key: _method(key, x, scores, "half", "global") for key, x in report["rules"].items()}


def _method(
    key: str, result: Mapping[str, Any], scores: Mapping[str, float], half: str, threshold: str
) -> _Method:
    def gain(rival: str, interval: str) -> _Gain | None:
        return None if key == rival else _Gain(scores[key] - scores[rival], result[interval])

    gains = gain(half, "gain_interval"), gain(threshold, "gain_over_threshold_interval")
    return _Method(key, PLAIN_NAMES.get(key, result["description"]), scores[key], *gains)
