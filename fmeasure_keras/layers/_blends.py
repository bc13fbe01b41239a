"""Layers that read the outputs of several models."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras._utils.arguments import check_finite, check_names
from fmeasure_keras._utils.frames import column_names, headings_of, with_rows_of
from fmeasure_keras._utils.messages import listing, quoted
from fmeasure_keras._utils.serialization import register
from fmeasure_keras.layers import Calibration, Decoder
from fmeasure_keras.layers._base import FittedLayer, ScoreLayer
from fmeasure_keras.layers._decoders import check_decoder
from fmeasure_keras.ops._values import nan_unless
from fmeasure_keras.ops.logit_terms import blended


@register
class Blend(FittedLayer):
    """Turns a list of models' outputs into one probability for each label or class.

    Each array becomes a weight of its name.

    Args:
        calibrations: For each model, the `Calibration` that reads and corrects its output.
        shares: Each model's weight in the mean of their probabilities.
        correction: `(3, m)`: the arguments of the `Calibration` that corrects that mean.
        slopes: `(2 * models + 1, m)`. For each label, these multiply each model's calibrated logit,
            then each model's own probability, and then 1.
        is_multiclass: Whether the result is to sum to 1.
    """

    _stored = ("calibrations", "is_multiclass")

    def __init__(
        self,
        calibrations: Sequence[Calibration],
        shares: Any,
        correction: Any,
        slopes: Any,
        is_multiclass: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.calibrations = list(calibrations)
        self.is_multiclass = bool(is_multiclass)
        arrays = {
            "shares": check_finite("shares", shares, ranks=(1,)),
            "correction": check_finite("correction", correction, ranks=(2,)),
            "slopes": check_finite("slopes", slopes, ranks=(2,)),
        }
        count, num_labels = len(calibrations), calibrations[0].intercepts.shape[0]
        self._add_all_fitted(arrays, [(count,), (3, num_labels), (2 * count + 1, num_labels)])

    def build(self, input_shape: Sequence[Shape]) -> None:
        for calibration, shape in zip(self.calibrations, input_shape, strict=True):
            calibration.build(shape)

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        outputs = [*map(ScoreLayer._read, self.calibrations, inputs)]
        calibrated = [layer._apply(x) for layer, x in zip(self.calibrations, outputs, strict=True)]
        given = [output.marginals for output in outputs]
        weights = map(ops.convert_to_tensor, (self.shares, self.correction, self.slopes))
        marginals = blended(calibrated, given, *weights, is_multiclass=self.is_multiclass)
        # Clipping may hide the NaN of an invalid row.
        return nan_unless(ops.logical_not(ops.isnan(sum(given))), marginals)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return self.calibrations[0].compute_output_shape(input_shape[0])


@register
class BlendedDecoder(Decoder):
    """Decides from a dict of several models' outputs. `select_decoder` fits it.

    It reads only the models that `models_used` lists, so the others need not be run.

    Args:
        source: A `Blend` of all the models, or the name of the only one that is used.
        decoder: What decides from the blend's probabilities, or from that model's output.
        model_names: The keys of the dict, in the order of the blend.
        columns: For each model whose labels are in another order, the column of each label.
    """

    _stored = ("source", "decoder", "model_names")

    def __init__(
        self,
        source: Blend | str,
        decoder: Decoder,
        model_names: Iterable[str],
        columns: Mapping[str, Sequence[int]] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.source = source
        self.decoder = check_decoder(decoder)
        self.task = decoder.task
        self._model_names = tuple(check_names("model_names", model_names))
        self._columns = tuple((name, tuple(x)) for name, x in (columns or {}).items())

    @property
    def model_names(self) -> list[str]:
        return list(self._model_names)

    @property
    def models_used(self) -> list[str]:
        return list(self.readers)

    @property
    def readers(self) -> dict[str, ScoreLayer]:
        """The layer that reads each model's output."""
        if isinstance(self.source, str):
            return {self.source: self.decoder}
        return dict(zip(self._model_names, self.source.calibrations, strict=True))

    def check_keys(self, given: Any) -> None:
        """Raise unless this is a dict that has each model which is used."""
        missing = [x for x in self.models_used if not (isinstance(given, Mapping) and x in given)]
        if missing:
            found = (
                f"the keys {list(given)}" if isinstance(given, Mapping) else type(given).__name__
            )
            raise ValueError(
                "This decoder was selected for several models, so it needs a dict with their "
                f"names as keys. Missing: {listing(missing)}. Received: {found}"
            )

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        self.check_keys(inputs)
        frames = [inputs[x] for x in self._model_names if headings_of(inputs.get(x))]
        arrays = {}
        for name, reader in self.readers.items():
            # Columns are put in order by name here, or else by `columns` in the graph.
            arrays[name] = reader._arranged(
                with_rows_of(frames[0], inputs[name], quoted(name)) if frames else inputs[name]
            )
            if column_names(inputs[name]) and (order := dict(self._columns).get(name)):
                arrays[name] = ops.take(arrays[name], np.argsort(order), axis=1)
        if len({x.shape[0] for x in arrays.values() if isinstance(x.shape[0], int)}) > 1:
            shapes = {name: tuple(x.shape) for name, x in arrays.items()}
            raise ValueError(f"Each model's output must have the same rows. Received: {shapes}")
        outputs = FittedLayer.__call__(self, arrays, *args, **kwargs)
        # Beside an array, whose columns have no names, the answer keeps the decoder's own order.
        are_all_frames = all(headings_of(inputs[x]) for x in self._model_names if x in inputs)
        return self._in_order_of(frames[0], outputs) if are_all_frames else outputs

    def build(self, input_shape: Any) -> None:
        if not isinstance(self.source, str):
            self.source.build([input_shape[name] for name in self._model_names])
        self.decoder.build(self._shape_decided(input_shape))

    def call(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        columns = dict(self._columns)
        of_models = [
            ops.take(inputs[name], columns[name], axis=1) if name in columns else inputs[name]
            for name in self.models_used
        ]
        return self.decoder(
            of_models[0] if isinstance(self.source, str) else self.source(of_models)
        )

    def compute_output_shape(self, input_shape: Any) -> dict[str, Shape]:
        return self.decoder.compute_output_shape(self._shape_decided(input_shape))

    def compute_output_spec(
        self, inputs: Mapping[str, keras.KerasTensor], **kwargs: Any
    ) -> dict[str, Any]:
        shape = self._shape_decided({name: x.shape for name, x in inputs.items()})
        return self.decoder.compute_output_spec(keras.KerasTensor(shape))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "columns": {name: list(x) for name, x in self._columns}}

    def _shape_decided(self, shapes: Mapping[str, Shape]) -> Shape:
        if isinstance(self.source, str):
            return shapes[self.source]
        return self.source.compute_output_shape([shapes[name] for name in self._model_names])
