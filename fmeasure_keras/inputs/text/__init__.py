"""Raw text as a kind of input."""

from fmeasure_keras.inputs.text._text import TEXT as TEXT
