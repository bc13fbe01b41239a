"""What a table's columns and cells mean, whichever format it came from."""

from fmeasure_keras.data.tables._cells import LARGEST as LARGEST, flag_of as flag_of
from fmeasure_keras.data.tables._features import Encoder as Encoder
from fmeasure_keras.data.tables._grids import (
    SAMPLE_ROWS as SAMPLE_ROWS,
    MisshapenError as MisshapenError,
    Row as Row,
    grid_tables as grid_tables,
)
from fmeasure_keras.data.tables._headings import (
    names_a_text as names_a_text,
    names_an_id as names_an_id,
    names_tags as names_tags,
)
from fmeasure_keras.data.tables._ids import (
    counts_rows as counts_rows,
    find_id as find_id,
    find_id_of_new_rows as find_id_of_new_rows,
    ids_of as ids_of,
)
from fmeasure_keras.data.tables._prose import (
    text_columns as text_columns,
    the_only_text as the_only_text,
)
from fmeasure_keras.data.tables._roles import kind_in as kind_in, may_hold_data as may_hold_data
from fmeasure_keras.data.tables._table import Choices as Choices, Column as Column, Table as Table
from fmeasure_keras.data.tables._table_labels import (
    read_input_table as read_input_table,
    read_table_labels as read_table_labels,
)
from fmeasure_keras.data.tables._tags import with_tag_range_joined as with_tag_range_joined
