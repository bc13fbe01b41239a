"""Image backbones."""

from fmeasure_keras.models._backbones import load_backbone

__all__ = ["load_backbone"]
