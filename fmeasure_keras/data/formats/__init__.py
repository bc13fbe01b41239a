"""Formats that state their labels: ARFF, PASCAL VOC, COCO and tensorflow-datasets."""

from fmeasure_keras.data.formats._arff import (
    arff_features as arff_features,
    find_ids as find_ids,
    read_arff as read_arff,
)
from fmeasure_keras.data.formats._arff_syntax import read_blocks as read_blocks
from fmeasure_keras.data.formats._coco import read_coco as read_coco
from fmeasure_keras.data.formats._tfds import load_tfds as load_tfds, read_tfds as read_tfds
from fmeasure_keras.data.formats._voc import (
    find_voc_root as find_voc_root,
    labelled_test_list as labelled_test_list,
    read_voc as read_voc,
)
