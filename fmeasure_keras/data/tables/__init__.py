"""Tables: CSV, TSV and Parquet, and what their columns and cells mean."""

from fmeasure_keras.data.tables._categories import (
    UnseenValues as UnseenValues,
    one_hot as one_hot,
    reporting_unseen as reporting_unseen,
)
from fmeasure_keras.data.tables._cells import (
    LARGEST as LARGEST,
    flag_of as flag_of,
    kind_of as kind_of,
)
from fmeasure_keras.data.tables._dataframe import read_dataframe as read_dataframe
from fmeasure_keras.data.tables._delimited import (
    allow_long_cells as allow_long_cells,
    read_delimited as read_delimited,
    share_in_columns as share_in_columns,
)
from fmeasure_keras.data.tables._headings import id_rank as id_rank, names_a_text as names_a_text
from fmeasure_keras.data.tables._parquet import read_parquet as read_parquet
from fmeasure_keras.data.tables._prose import (
    text_columns as text_columns,
    the_only_text as the_only_text,
)
from fmeasure_keras.data.tables._roles import (
    Choices as Choices,
    Column as Column,
    find_id as find_id,
    may_be_classes as may_be_classes,
    may_hold_data as may_hold_data,
)
from fmeasure_keras.data.tables._table import Table as Table
from fmeasure_keras.data.tables._table_features import (
    lacks_features as lacks_features,
    read_features as read_features,
    source_of as source_of,
)
from fmeasure_keras.data.tables._table_labels import (
    counts_rows as counts_rows,
    ids_of as ids_of,
    read_table_labels as read_table_labels,
)
from fmeasure_keras.data.tables._text_tables import read_input_table as read_input_table
