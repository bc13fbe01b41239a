"""Layers of sparse features: TF-IDF of raw strings, in TensorFlow's ops, and a choice of columns.

Keras' `TextVectorization` lowers only ASCII, drops the punctuation that carries a text's mood, and
cannot split a script without spaces. `TfIdf` reads any language, and gives a misspelt or inflected
word the pieces of the known one.
"""

from typing import Any

import keras

from fmeasure_keras._backend import Shape, Tensor, index_dtype, take_columns
from fmeasure_keras._utils.serialization import register
from fmeasure_keras.layers._base import Float32Layer

# Saved vocabularies rest on everything in `hashed_terms`, so it never changes.
_SPACES = r"[\p{Z}\p{Cc}]+"
_EMOJI_STYLES = "[\ufe0e\ufe0f]"
_APOSTROPHES = "[\u2018\u2019]"
_WORD_BY_ITSELF = r"[^\pL\pN\pM ]|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}]"
_PIECE_LENGTH = 4
_HASHES = 2**62


def hashed_terms(texts: Tensor) -> tuple[Tensor, Tensor]:
    """Return the row and the hash of each word, pair of words and piece of a word in `(n,)`."""
    import tensorflow as tf

    # Transcoding replaces the bytes that are not UTF-8.
    texts = tf.strings.lower(tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8"), "utf-8")
    texts = tf.strings.regex_replace(texts, _SPACES, " ")
    texts = tf.strings.regex_replace(texts, _APOSTROPHES, "'")
    texts = tf.strings.regex_replace(texts, _EMOJI_STYLES, "")
    words = tf.strings.split(tf.strings.regex_replace(texts, _WORD_BY_ITSELF, r" \0 "))
    pairs = tf.strings.ngrams(words, 2)
    letters = tf.strings.unicode_split("<" + words.values + ">", "UTF-8")
    pieces = tf.strings.ngrams(letters, _PIECE_LENGTH, separator="|")

    rows_of_pieces = tf.gather(words.value_rowids(), pieces.value_rowids())
    rows = tf.concat([words.value_rowids(), pairs.value_rowids(), rows_of_pieces], axis=0)
    terms = tf.concat([words.values, pairs.values, pieces.values], axis=0)
    return rows, tf.strings.to_hash_bucket_fast(terms, _HASHES)


@register
class TfIdf(Float32Layer):
    """Weighs each known term by (1 + log count) × its `idf`, and scales each row to length 1.

    The weight `terms` holds the known terms' hashes, in rising order. Unlike a lookup table, that
    needs no file beside a saved model.
    """

    _stored = ("size",)

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size
        options = {"shape": (size,), "initializer": "zeros", "trainable": False}
        self.terms = self.add_weight(name="terms", dtype="int64", **options)
        self.idf = self.add_weight(name="idf", **options)
        # XLA has no strings.
        self.supports_jit = False

    def build(self, input_shape: Shape) -> None:
        check_strings_are_supported()

    def call(self, inputs: Tensor) -> Tensor:
        import tensorflow as tf

        rows, hashes = hashed_terms(inputs)
        columns = tf.searchsorted(self.terms.value, hashes, out_type=tf.int64)
        columns = tf.minimum(columns, self.size - 1)
        is_known = tf.gather(self.terms.value, columns) == hashes
        places = tf.sort(tf.boolean_mask(rows * self.size + columns, is_known))
        places, _, counts = tf.unique_with_counts(places)

        rows = places // self.size
        columns = places % self.size
        values = (1 + tf.math.log(tf.cast(counts, "float32"))) * tf.gather(self.idf.value, columns)
        squared_lengths = tf.math.segment_sum(values**2, rows)
        values *= tf.math.rsqrt(tf.gather(squared_lengths, rows))
        shape = (tf.size(inputs, tf.int64), self.size)
        vectors = tf.SparseTensor(tf.stack([rows, columns], axis=1), values, shape)
        vectors.set_shape((inputs.shape[0], self.size))
        return vectors

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor((inputs.shape[0], self.size), sparse=True)


def check_strings_are_supported() -> None:
    if keras.backend.backend() != "tensorflow":
        raise ValueError(
            "Only TensorFlow's graphs take strings, so a model of raw text needs "
            "KERAS_BACKEND=tensorflow."
        )


@register
class ColumnSelection(Float32Layer):
    """Gives, as a dense tensor, those columns of its input that the weight `columns` lists."""

    _stored = ("count",)

    def __init__(self, count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count = count
        self.columns = self.add_weight(
            name="columns", shape=(count,), dtype=index_dtype, initializer="zeros", trainable=False
        )

    def call(self, inputs: Tensor) -> Tensor:
        return take_columns(inputs, keras.ops.convert_to_tensor(self.columns))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.count)
