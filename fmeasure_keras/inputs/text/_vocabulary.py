"""Fitting TF-IDF to training texts, and its sparse features."""

import keras
import numpy as np

from fmeasure_keras._matrices import Matrix, stacked
from fmeasure_keras._progress import Reporter
from fmeasure_keras.inputs.text._blocks import text_blocks
from fmeasure_keras.layers import TfIdf, hashed_terms

_FEWEST_TEXTS = 2
_MOST_TERMS = 2**16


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
