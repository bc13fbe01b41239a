"""Raw strings, `(n,)`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from fmeasure_keras._files import StrPath
from fmeasure_keras._matrices import Matrix, is_sparse
from fmeasure_keras.data import read_texts
from fmeasure_keras.inputs._kind import Backbone, InputKind, Rows, Source, Stream, Usage
from fmeasure_keras.inputs._scaling import feature_scaling
from fmeasure_keras.inputs.text._blocks import text_blocks
from fmeasure_keras.inputs.text._extraction import TextExtractor
from fmeasure_keras.inputs.text._vocabulary import fit_tf_idf
from fmeasure_keras.layers import check_strings_are_supported
from fmeasure_keras.models import Placement, Predictor, load_text_encoder, text_backbone

# An encoder's attention takes memory by the square of a text's length.
_TEXTS_A_BATCH = 128


class _Text(InputKind):
    name = "text"
    default_backbone = None
    has_trainable_backbone = False
    is_standardised = False
    ids_are_paths = False
    has_text_column = True
    usage = Usage("a list of strings", dtype="string", backbone_library="tensorflow_text")

    def backbone(self, x: Any, source: Backbone, image_size: int | None) -> keras.Model:
        check_strings_are_supported()
        return text_backbone(fit_tf_idf(x)) if source is None else load_text_encoder(source)

    def extractor(
        self, backbone: keras.Model, placement: Placement, cache_dir: StrPath | None, verbose: bool
    ) -> Callable[[Rows], Matrix]:
        return TextExtractor(backbone, cache_dir, verbose)

    def scaling(self, features: Matrix) -> keras.Layer | None:
        return None if is_sparse(features) else feature_scaling(features)

    def read(self, predictor: Predictor, source: Source) -> Stream:
        heading = predictor.feature_names[0] if predictor.feature_names else None

        def batches() -> Iterator[tuple[list[str], np.ndarray]]:
            for ids, texts in read_texts(
                source.path, heading, source.text_column, source.id_column
            ):
                for block in text_blocks(texts, _TEXTS_A_BATCH):
                    yield ids[block], np.array(texts[block], object)

        return Stream(batches(), None)

    def previews(self, x: Any, rows: Sequence[int]) -> Sequence[bytes | str | None]:
        return [x[row] for row in rows]


TEXT: InputKind = _Text()
