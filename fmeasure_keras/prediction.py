"""The import path of `predict`."""

from fmeasure_keras.deploy import predict

__all__ = ["predict"]
