"""Labels and a model's outputs, for rows that the model was not trained on."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras.layers import Decoder, ScoreLayer
from fmeasure_keras.ops.heads import Form, OutputKind
from fmeasure_keras.rules._truth import Truth, row_blocks

_Result = TypeVar("_Result")
_Layer = TypeVar("_Layer", bound=ScoreLayer)

# A call of a layer has a high fixed cost, so its blocks are large.
_ENTRIES_A_CALL = 2**19


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOut(Truth):
    """The truth, and what a model made of it. `read_held_out` checks a user's."""

    marginals: np.ndarray  # (n, m), exactly as a decoder will see them
    places: np.ndarray  # (n,), of these rows among those that the user gave
    joint: np.ndarray | None = None  # The output of a GFM head
    form: Form = field(default_factory=Form)  # Of the output that these were read from
    label_names: list[str] | None = None
    class_names: list[str] | None = None  # The headings of one label's two classes
    _results: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def kind(self) -> OutputKind:
        return OutputKind.MARGINALS if self.joint is None else OutputKind.JOINT

    @property
    def outputs(self) -> np.ndarray:
        return self.marginals if self.joint is None else self.joint

    def once(self, compute: Callable[..., _Result], *arguments: Hashable) -> _Result:
        """Return `compute(self, *arguments)`, which rules that need it then share."""
        key = (compute, *arguments)
        if key not in self._results:
            self._results[key] = compute(self, *arguments)
        return self._results[key]

    def corrected_by(self, calibration: ScoreLayer) -> Self:
        marginals = np.empty_like(self.marginals)
        for rows in row_blocks(self.outputs, _ENTRIES_A_CALL):
            marginals[rows] = as_marginals(calibration(self.outputs[rows]))
        return replace(self, marginals=marginals, joint=None)

    def for_model(self, layer: _Layer) -> _Layer:
        """Return a layer that was fitted on these probabilities, to read the model's own output."""
        reading = {
            "from_logits": self.form.from_logits,
            "two_class": self.class_names or self.form.two_class,
            "label_names": self.label_names,
        }
        return layer.from_config(layer.get_config() | reading) if any(reading.values()) else layer


def as_marginals(probabilities: Tensor) -> np.ndarray:
    marginals = np.minimum(ops.convert_to_numpy(probabilities), 1, order="C")
    # Graphs read denormal numbers as 0.
    marginals[marginals < np.finfo("float32").tiny] = 0
    return marginals


def decide(decoder: Decoder, outputs: np.ndarray) -> np.ndarray:
    """Return the decoder's labels, as booleans."""
    blocks = (decoder(outputs[rows])["labels"] for rows in row_blocks(outputs, _ENTRIES_A_CALL))
    return np.concatenate([ops.convert_to_numpy(labels) > 0 for labels in blocks])


def decode(decoder: Decoder, outputs: np.ndarray) -> dict[str, np.ndarray]:
    """Return all that the decoder gives."""
    blocks = [decoder(outputs[rows]) for rows in row_blocks(outputs, _ENTRIES_A_CALL)]
    return {
        key: np.concatenate([ops.convert_to_numpy(x[key]) for x in blocks]) for key in blocks[0]
    }
