"""Image backbones."""

from fmeasure_keras.models._backbones import load_backbone

# isort: split
# For the package's other folders. These are not public.
from fmeasure_keras.models._graphs import (
    choose_output as choose_output,
    graph_of as graph_of,
    image_size_of as image_size_of,
    in_channels_of as in_channels_of,
    name_outputs as name_outputs,
    outputs_of as outputs_of,
    trainable_copy as trainable_copy,
)
from fmeasure_keras.models._placement import (
    Placement as Placement,
    choose_placement as choose_placement,
)
from fmeasure_keras.models._predictor import (
    Predictor as Predictor,
    gives_masks as gives_masks,
    names_or_numbers as names_or_numbers,
    with_decoder as with_decoder,
)
from fmeasure_keras.models._text_encoder import (
    load_text_encoder as load_text_encoder,
    text_backbone as text_backbone,
)
from fmeasure_keras.models._vgg16 import downloaded_weights_of as downloaded_weights_of

__all__ = ["load_backbone"]
