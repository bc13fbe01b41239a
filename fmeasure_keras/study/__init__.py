"""Training the three heads, and comparing the methods on them."""

from fmeasure_keras.study._compare import compare
from fmeasure_keras.study._taggers import train_taggers

# isort: split
# For the command. This is not public.
from fmeasure_keras.study._select import select_from_files as select_from_files

__all__ = ["compare", "train_taggers"]
