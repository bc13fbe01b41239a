"""The import path of `select_decoder` and its results."""

from fmeasure_keras.rules import (
    LabelScore as LabelScore,
    Report as Report,
    RuleScore as RuleScore,
    Selection as Selection,
    select_decoder,
)

__all__ = ["select_decoder"]
