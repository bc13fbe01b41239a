"""Raw strings as inputs, `(n,)`, and their features: TF-IDF, or an encoder's, which are cached."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.matrices import Matrix, is_sparse, stacked
from fmeasure_keras._utils.messages import Reporter, quoted, stage
from fmeasure_keras.data._new_rows import read_texts
from fmeasure_keras.inputs._cache import Fingerprint, fingerprint_of, open_cache
from fmeasure_keras.inputs._features import feature_scaling
from fmeasure_keras.inputs._kind import BATCH_SIZE, Backbone, InputKind, Rows, Source, Stream, Usage
from fmeasure_keras.layers._sparse_features import TfIdf, check_strings_are_supported, hashed_terms
from fmeasure_keras.models._placement import Placement
from fmeasure_keras.models._predictor import Predictor
from fmeasure_keras.models._text_encoder import load_text_encoder, text_backbone

# An encoder's attention takes memory by the square of a text's length.
_TEXTS_A_BATCH = 128

# An interrupted run loses at most this many texts' features.
_CHUNK = 512
_PROBE = ("Is this a Question?", "Caf\u00e9s in 2 towns don't open, so we stay at home.")

_FEWEST_TEXTS = 2
_MOST_TERMS = 2**16

_MOST_TEXTS = 1024
_MOST_CHARACTERS = 2**19
_LONGEST_TEXT = 10**7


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
            for ids, texts in read_texts(source.path, heading, source.options):
                for block in text_blocks(texts, _TEXTS_A_BATCH):
                    yield ids[block], np.array(texts[block], object)

        return Stream(batches(), None)

    def previews(self, x: Any, rows: Sequence[int]) -> Sequence[bytes | str | None]:
        return [x[row] for row in rows]


TEXT: InputKind = _Text()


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


def fit_tf_idf(texts: np.ndarray) -> TfIdf:
    """Keep the terms that the most texts have."""
    hashes = np.concatenate([_once_a_text(texts[block]) for block in text_blocks(texts)])
    terms, counts = np.unique(hashes, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_TERMS]
    kept = np.sort(commonest[counts[commonest] >= _FEWEST_TEXTS])
    if not len(kept):
        raise ValueError("No two training texts share a word, so there is nothing to learn from.")
    layer = TfIdf(len(kept))
    layer.terms.assign(terms[kept])
    layer.idf.assign(1 + np.log((1 + len(texts)) / (1 + counts[kept])))
    return layer


def sparse_features(backbone: keras.Model, texts: np.ndarray, reporter: Reporter) -> Matrix:
    from scipy import sparse

    parts = []
    for block in text_blocks(texts):
        vectors = backbone(keras.ops.convert_to_tensor(texts[block], "string"))
        places = tuple(vectors.indices.numpy().T.astype("int32"))
        parts.append(sparse.csr_array((vectors.values.numpy(), places), tuple(vectors.shape)))
        reporter.show(block.stop, len(texts))
    return stacked(parts)


def _once_a_text(texts: np.ndarray) -> np.ndarray:
    rows, hashes = (x.numpy() for x in hashed_terms(texts))
    terms, numbers = np.unique(hashes, return_inverse=True)
    return terms[np.unique(numbers * len(texts) + rows) // len(texts)]


def text_blocks(
    texts: Sequence[str] | np.ndarray, most_texts: int = _MOST_TEXTS
) -> Iterator[slice]:
    start = 0
    characters = 0
    for end, text in enumerate(texts, start=1):
        if len(text) > _LONGEST_TEXT:
            raise ValueError(
                f"The text {quoted(text)} has {len(text):,} characters, and the limit is "
                f"{_LONGEST_TEXT:,}. Shorten or split it."
            )
        characters += len(text)
        if characters >= _MOST_CHARACTERS or end - start == most_texts or end == len(texts):
            yield slice(start, end)
            start = end
            characters = 0
