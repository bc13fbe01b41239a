"""Finding, decoding and streaming image files."""

from fmeasure_keras.data.images._decoding import FORMATS as FORMATS
from fmeasure_keras.data.images._graph_decoding import graph_decoder as graph_decoder
from fmeasure_keras.data.images._image_files import (
    describe_other_files as describe_other_files,
    describe_unreadable as describe_unreadable,
    find_images as find_images,
    find_unreadable as find_unreadable,
    report_bad as report_bad,
    walk_images as walk_images,
)
from fmeasure_keras.data.images._pipelines import (
    Images as Images,
    are_pixels as are_pixels,
    encoded as encoded,
    image_batches as image_batches,
    image_dataset as image_dataset,
    thumbnails as thumbnails,
)
