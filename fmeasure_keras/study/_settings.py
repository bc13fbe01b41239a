"""Everything that a user chose for a run."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import keras

from fmeasure_keras._utils.files import StrPath, without_folders
from fmeasure_keras.data._readers import shareable
from fmeasure_keras.inputs._kind import Backbone, InputKind
from fmeasure_keras.models._placement import Placement
from fmeasure_keras.models._vgg16 import downloaded_weights_of

_ONE_CPU = Placement(("cpu:0",), "float32")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments of `compare`, once they are checked."""

    data: Any = None  # A path, a DataFrame or `Labels`
    images: StrPath | None = None
    test: Any = None
    read_options: Mapping[str, Any] = field(default_factory=dict)
    is_multiclass: bool = False
    needs_one_f: bool = False  # Whether nothing says which F is meant, if there are two classes
    skip_bad_images: bool = False
    allow_new_categories: bool = False
    backbone: Backbone = None
    image_size: int | None = None
    fine_tune_epochs: int = 0
    recipe: str = "paper"
    seed: int = 0
    placement: Placement = _ONE_CPU
    cache_dir: StrPath | None = None
    verbose: bool = False

    def for_report(self, kind: InputKind, backbone: keras.Model) -> dict[str, Any]:
        return {
            "data": _name(self.data),
            "images": _name(self.images),
            "test": _name(self.test),
            "read_options": json.loads(json.dumps(shareable(self.read_options), default=str)),
            "backbone": _name(self.backbone) or kind.default_backbone,
            "backbone_weights": downloaded_weights_of(backbone),
            "image_size": None if self.image_size is None else int(self.image_size),
            "fine_tune_epochs": self.fine_tune_epochs,
            "recipe": self.recipe,
            "seed": self.seed,
            "devices": list(self.placement.devices),
            "dtype_policy": self.placement.policy,
        }


def _name(source: Any) -> str | None:
    if source is None:
        return None
    if isinstance(source, keras.Model):
        return source.name
    is_path = isinstance(source, str | os.PathLike)
    return without_folders(source) if is_path else f"<{type(source).__name__}>"
