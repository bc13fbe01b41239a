"""Training the three heads, and comparing the methods on them."""

from fmeasure_keras.study._compare import compare
from fmeasure_keras.study._taggers import train_taggers

__all__ = ["compare", "train_taggers"]
