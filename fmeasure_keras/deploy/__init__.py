"""Shipping a predictor: export to a SavedModel, and tagging files."""

from fmeasure_keras.deploy._export import export_saved_model as export_saved_model
from fmeasure_keras.deploy._prediction import predict as predict
from fmeasure_keras.deploy._writers import WRITERS as WRITERS
