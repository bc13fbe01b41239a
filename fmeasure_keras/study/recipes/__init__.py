"""The recipes that train a comparison's heads, and their networks."""

from fmeasure_keras.study.recipes._networks import (
    ADAPTIVE_HEADS as ADAPTIVE_HEADS,
    GFM_HEADS as GFM_HEADS,
    HEADS as HEADS,
    joint_size as joint_size,
    small_cnn as small_cnn,
)
from fmeasure_keras.study.recipes._recipes import RECIPES as RECIPES, Trained as Trained
from fmeasure_keras.study.recipes._training import Trainer as Trainer
