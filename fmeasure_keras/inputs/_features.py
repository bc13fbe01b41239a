"""Tables of features, `(n, d)`."""

from collections.abc import Callable
from typing import Any

import keras

from fmeasure_keras._files import StrPath
from fmeasure_keras._matrices import Matrix, is_sparse
from fmeasure_keras._messages import option
from fmeasure_keras.data import feature_blocks
from fmeasure_keras.inputs._kind import Backbone, InputKind, Rows, Source, Stream, Usage
from fmeasure_keras.inputs._scaling import standardised, standardizer
from fmeasure_keras.models import Placement, Predictor


class _Features(InputKind):
    name = "features"
    default_backbone = None
    has_trainable_backbone = False
    is_standardised = True
    ids_are_paths = False
    has_text_column = False
    usage = Usage("a row for each example, with the columns that predictor.feature_names lists")

    def backbone(self, x: Any, source: Backbone, image_size: int | None) -> keras.Model:
        if source is not None:
            raise ValueError(
                "Backbones are for images and text, and these rows are features. Leave it out, or "
                f"give the images' folder with --images, or the texts with {option('text_column')}."
            )
        return standardizer(x)

    def extractor(
        self, backbone: keras.Model, placement: Placement, cache_dir: StrPath | None, verbose: bool
    ) -> Callable[[Rows], Matrix]:
        return lambda rows: standardised(backbone, rows.x)

    def scaling(self, features: Matrix) -> keras.Layer | None:
        return None if is_sparse(features) else standardizer(features, name="scaling")

    def read(self, predictor: Predictor, source: Source) -> Stream:
        if predictor.feature_names is None or source.path.is_dir():
            raise ValueError(
                "This model takes no images, so it needs a table as input, and the `feature_names` "
                "of `with_decoder` to match its columns by."
            )
        return Stream(feature_blocks(source.path, predictor.feature_names, source.id_column), None)


FEATURES: InputKind = _Features()
