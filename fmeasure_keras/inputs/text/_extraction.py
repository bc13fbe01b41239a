"""A frozen backbone's features of texts. An encoder's are computed once for each text."""

import functools
from collections.abc import Sequence

import keras
import numpy as np

from fmeasure_keras._files import StrPath
from fmeasure_keras._matrices import Matrix
from fmeasure_keras._progress import stage
from fmeasure_keras.inputs._cache import open_cache
from fmeasure_keras.inputs._fingerprint import Fingerprint, fingerprint_of
from fmeasure_keras.inputs._kind import BATCH_SIZE, Rows
from fmeasure_keras.inputs.text._blocks import text_blocks
from fmeasure_keras.inputs.text._vocabulary import sparse_features

# An interrupted run loses at most this many texts' features.
_CHUNK = 512
_PROBE = ("Is this a Question?", "Caf\u00e9s in 2 towns don't open, so we stay at home.")


class TextExtractor:
    """Maps rows of texts to their features."""

    def __init__(self, backbone: keras.Model, cache_dir: StrPath | None, verbose: bool) -> None:
        self._backbone = backbone
        self._cache_dir = cache_dir
        self._verbose = verbose

    @functools.cached_property
    def _fingerprint(self) -> Fingerprint:
        return fingerprint_of(self._backbone, np.array(_PROBE, object))

    def __call__(self, rows: Rows) -> Matrix:
        texts = rows.x
        with stage(f"Computing the features of {len(texts):,} texts", self._verbose) as reporter:
            if self._backbone.output.sparse:
                return sparse_features(self._backbone, texts, reporter)
            # A batch takes as long as its longest text would.
            order = np.argsort([len(text) for text in texts], kind="stable")
            features = []
            with open_cache(self._cache_dir, self._fingerprint) as cache:
                for block in text_blocks(texts[order], _CHUNK):
                    encoded = [text.encode() for text in texts[order[block]]]
                    features.append(cache.features_of(encoded, self._run))
                    reporter.show(block.stop, len(texts))
            if cache.hits:
                reporter.description += f", {cache.hits:,} of them cached"
        return np.concatenate(features)[np.argsort(order)]

    def _run(self, texts: Sequence[bytes]) -> np.ndarray:
        x = np.array([text.decode() for text in texts], object)
        return self._backbone.predict(x, BATCH_SIZE, verbose=0).astype("float32")
