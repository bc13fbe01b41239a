"""The import path of `select_decoder` and its results."""

from fmeasure_keras.rules._label_scores import LabelScore as LabelScore
from fmeasure_keras.rules._report import Report as Report
from fmeasure_keras.rules._selection import Selection as Selection, select_decoder
from fmeasure_keras.rules._standings import RuleScore as RuleScore

__all__ = ["select_decoder"]
