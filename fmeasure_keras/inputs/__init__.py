"""Kinds of input: for each, its backbone, its batches, and how it is read and served."""

from fmeasure_keras.inputs._features import FEATURES as FEATURES
from fmeasure_keras.inputs._images import IMAGES as IMAGES
from fmeasure_keras.inputs._kind import (
    BATCH_SIZE as BATCH_SIZE,
    Backbone as Backbone,
    Endpoint as Endpoint,
    InputKind as InputKind,
    Rows as Rows,
    Source as Source,
    SparseBatches as SparseBatches,
    Usage as Usage,
)
from fmeasure_keras.inputs._recognition import (
    are_alike as are_alike,
    kind_taken_by as kind_taken_by,
    rows_of as rows_of,
)
from fmeasure_keras.inputs._text import TEXT as TEXT
