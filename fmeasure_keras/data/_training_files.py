"""What `compare` reads: a file of training rows, and any test file, lined up with it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from fmeasure_keras._utils.matrices import Matrix
from fmeasure_keras._utils.messages import listing, option
from fmeasure_keras.data._labels import Labels, Precedent, Texts, check_hand_made, check_one_class
from fmeasure_keras.data._readers import name_of, read_like


@dataclass(frozen=True)
class TrainingFiles:
    """Each method gives the training file's rows, and then the test file's."""

    train: Labels
    train_path: Path
    test: Labels | None = None
    test_path: Path | None = None

    @classmethod
    def read(cls, source: Any, options: Mapping[str, Any], has_inputs: bool, verbose: bool) -> Self:
        """Read a path, a DataFrame or `Labels`. With `has_inputs`, it holds the inputs too."""
        # The test file may still need an encoding.
        unused = [name for name in options if name not in ("encoding", "has_one_class")]
        if unused and isinstance(source, Labels):
            raise ValueError(f"`Labels` are read already. Give {listing(unused)} to `read_labels`.")
        return cls(_read(source, None, options, has_inputs, verbose), name_of(source))

    def with_test(
        self, source: Any, options: Mapping[str, Any], has_inputs: bool, verbose: bool
    ) -> Self:
        options = {key: value for key, value in options.items() if key != "split"}
        test = _read(source, self.train._precedent, options, has_inputs, verbose)
        return replace(self, test=test, test_path=name_of(source))

    @property
    def ids(self) -> list[str]:
        return self.train.ids + (self.test.ids if self.test else [])

    @property
    def has_ids(self) -> bool:
        return self.train._naming.has_ids

    @property
    def is_test(self) -> np.ndarray:
        return np.arange(len(self.ids)) >= len(self.train.ids)

    def labels(self) -> tuple[np.ndarray, list[str]]:
        """Return the labels, matched by name, and the names that only the test file has."""
        train, test = self.train, self.test
        if test is None:
            return train.y, []
        absent = sorted(set(train.names) - set(test.names))
        if absent and (test._naming.names_every_label or len(absent) == len(train.names)):
            raise ValueError(
                f"{self.test_path} lacks labels of the training file: {listing(absent)}."
            )
        extra = sorted(set(test.names) - set(train.names))
        if extra and len(train.names) == 1:
            raise ValueError(
                f"{self.train_path} has one label, and {self.test_path} has more: {listing(extra)}."
            )
        position = {name: index for index, name in enumerate(train.names + extra)}
        y = np.pad(train.y, ((0, len(test.y)), (0, len(extra))))
        y[len(train.y) :, [position[name] for name in test.names]] = test.y
        return y, extra

    def group_numbers(self) -> np.ndarray | None:
        groups = self.train._others.groups
        if groups is None:
            return None
        test_groups = self.test._others.groups if self.test else []
        if test_groups is None:
            raise ValueError("The training rows have groups, so read the test rows with theirs.")
        if shared := sorted(set(groups) & set(test_groups)):
            raise ValueError(
                f"The training and test rows share groups: {listing(shared)}. Keep each on one "
                "side."
            )
        return np.unique([*groups, *test_groups], return_inverse=True)[1]

    def texts(self) -> Texts | None:
        texts = self.train._others.texts(None)
        if texts is None or self.test is None:
            return texts
        test_texts = self.test._others.texts(texts.heading)
        if test_texts is None:
            raise ValueError(f"{self.test_path} has no column of text, and {self.train_path} has.")
        return Texts(texts.heading, [*texts.cells, *test_texts.cells])

    def features(self) -> list[Matrix]:
        """Return each file's features, in the training file's columns."""
        if not self.train.feature_names:
            raise ValueError(
                f"{self.train_path} has labels but no features. Give its image folder with "
                f"--images, or its column of text with {option('text_column')}."
            )
        if self.test is None:
            return [self.train._features.x]
        if self.test._others.features is None:
            raise ValueError(f"{self.test_path} has no features, and {self.train_path} has.")
        return [self.train._features.x, self.test._others.features(self.train.feature_names).x]


def _read(
    source: Any, like: Precedent | None, options: Mapping[str, Any], has_inputs: bool, verbose: bool
) -> Labels:
    if not isinstance(source, Labels):
        return read_like(like, source, **options, has_inputs=has_inputs, verbose=verbose)
    check_hand_made(source)
    if options.get("has_one_class"):
        check_one_class(np.asarray(source.y), source.ids, "`Labels`")
    return replace(source, ids=list(map(str, source.ids)), y=np.asarray(source.y, "int32"))
