"""What `compare` reads: a file of training rows, and any test file, by the same `Schema`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from fmeasure_keras._utils.frames import describe_mismatch
from fmeasure_keras._utils.matrices import Matrix
from fmeasure_keras._utils.messages import option
from fmeasure_keras.data._labels import Labels, rows_of
from fmeasure_keras.data.formats._choice import read_table
from fmeasure_keras.data.formats._objects import WithheldError
from fmeasure_keras.data.inference._ids import TEST, TRAINING, VALIDATION
from fmeasure_keras.data.inference._roles import infer
from fmeasure_keras.data.inference._training import for_training, parts_of
from fmeasure_keras.data.tables._cells import composed
from fmeasure_keras.data.tables._features import features_of
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._rows import LabelledRows
from fmeasure_keras.data.tables._table_labels import labels_of, with_names


@dataclass(frozen=True)
class TrainingFiles:
    """Each method gives the training file's rows, and then the test file's."""

    train: LabelledRows
    test: LabelledRows | None

    @classmethod
    def read(
        cls, data: Any, test: Any, options: Options, has_images: bool, may_be_withheld: bool
    ) -> Self:
        """Each is a path, a DataFrame or `Labels`. VOC's own test labels may be withheld."""
        train = _read(data, options, None)
        train = replace(train, schema=for_training(train.table, train.schema, has_images))
        # Any faults of the features belong in the same error as the other doubts.
        _ = train.features
        with suppress(*[WithheldError] * may_be_withheld):
            if test is not None:
                return cls(train, _read(test, replace(options, split=None), train))
        return cls(train, None)

    @property
    def each(self) -> list[LabelledRows]:
        return [self.train] if self.test is None else [self.train, self.test]

    @property
    def ids(self) -> list[str]:
        return [id_ for rows in self.each for id_ in rows.ids]

    def labels(self) -> tuple[np.ndarray, list[str]]:
        """Return the labels, matched by name, and the names that only the test file has."""
        train, test = self.train, self.test
        if test is None:
            return train.dense_y(), []
        absent = sorted(set(train.names) - set(test.names))
        extra = sorted(set(test.names) - set(train.names))
        may_lack = test.schema.layout == "tags" and len(absent) < len(train.names)
        if (absent and not may_lack) or (extra and len(train.names) == 1):
            paths = (test.table.path, "the training file")
            raise ValueError(describe_mismatch("labels", test.names, train.names, *paths))
        return np.vstack([with_names(x, train.names + extra).dense_y() for x in self.each]), extra

    def groups(self) -> list[str] | None:
        if self.train.schema.group is None:
            return None
        if any(rows.schema.group is None for rows in self.each):
            raise ValueError("The training rows have groups, so read the test rows with theirs.")
        return [group for rows in self.each for group in rows.groups() or ()]

    def parts(self) -> np.ndarray:
        """Return where the files put each row. A split's only held-out part is the test."""
        table, split = self.train.table, self.train.schema.split
        parts = np.full(len(table.lines), TRAINING) if split is None else parts_of(table, split)
        if self.test is not None:
            # Beside a test file, whatever the training file holds out is for validation.
            return np.r_[np.minimum(parts, VALIDATION), [TEST] * len(self.test.ids)]
        return parts if TEST in parts else np.where(parts == VALIDATION, TEST, parts)

    def notes(self) -> Iterator[str]:
        table, schema = self.train.table, self.train.schema
        if schema.split is not None:
            yield f"The rows are split as the column {table.name_all([schema.split])} says."
        if schema.group is not None:
            yield f"Rows with the same {table.name_all([schema.group])} are never split up."

    def texts(self) -> list[str] | None:
        if not self.train.schema.texts:
            return None
        if not all(rows.schema.texts for rows in self.each):
            raise ValueError(
                "The training rows have a column of text, and the test rows have none."
            )
        return [composed(x) for rows in self.each for x in rows.table.cells(rows.schema.texts[0])]

    def features(self, allow_new_categories: bool) -> list[Matrix]:
        """Return each file's features, in the training file's columns."""
        if not (names := self.train.feature_names):
            raise ValueError(
                f"{self.train.table.path} has labels but no features. Give its image folder with "
                f"--images, or its column of text with {option('text_column')}."
            )
        encode = partial(features_of, names=names, allow_new_categories=allow_new_categories)
        return [self.train.features, *(encode(rows.table) for rows in self.each[1:])]


def _read(source: Any, options: Options, train: LabelledRows | None) -> LabelledRows:
    if isinstance(source, Labels):
        rows = rows_of(source)
        if options.is_multiclass:
            rows.check_one_class()
        return rows
    if train is None or not train.schema.labels:
        table = read_table(source, options)
        return labels_of(table, infer(table, options))
    schema = train.schema
    expected = [schema.headings[column] for column in schema.labels]
    header = None if schema.has_header else False
    table = read_table(source, replace(options, header=header, expected_headings=expected))
    return labels_of(table, schema.for_test(table))
