"""The import path of `export_saved_model`."""

from fmeasure_keras.deploy import export_saved_model

__all__ = ["export_saved_model"]
