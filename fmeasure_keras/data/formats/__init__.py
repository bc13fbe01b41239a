"""The syntax of each format. All but PASCAL VOC, COCO and tensorflow-datasets become a `Table`."""

from fmeasure_keras.data.formats._arrays import open_array as open_array
from fmeasure_keras.data.formats._choice import format_of as format_of, read_tables as read_tables
from fmeasure_keras.data.formats._delimited import (
    csv_reader as csv_reader,
    share_in_columns as share_in_columns,
)
from fmeasure_keras.data.formats._objects import (
    find_voc_root as find_voc_root,
    labelled_test_list as labelled_test_list,
    read_coco as read_coco,
    read_voc as read_voc,
)
from fmeasure_keras.data.formats._records import read_dataframe as read_dataframe
from fmeasure_keras.data.formats._tfds import load_tfds as load_tfds, read_tfds as read_tfds
