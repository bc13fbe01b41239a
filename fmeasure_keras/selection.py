"""The import path of `select_decoder` and its results."""

from fmeasure_keras.rules._report import Report as Report
from fmeasure_keras.rules._report import RuleScore as RuleScore
from fmeasure_keras.rules._selection import Selection as Selection
from fmeasure_keras.rules._selection import select_decoder

__all__ = ["select_decoder"]
