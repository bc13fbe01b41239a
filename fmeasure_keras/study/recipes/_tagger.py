"""What training gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from fmeasure_keras.inputs._kind import Rows


@dataclass(frozen=True)
class Tagger:
    """A whole trained model, a quick way to its outputs, and how its training went."""

    model: keras.Model
    predict: Callable[[Rows], np.ndarray]
    history: dict[str, Any]
    batches: dict[str, list[float]] | None = None  # Their statistics, under the adaptive loss
    # How far its validation F is too high, because those rows chose its epoch of fine-tuning.
    optimism: float = 0.0
    note: str | None = None  # On what fine-tuning gave
