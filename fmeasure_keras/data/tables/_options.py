"""What a user may say of a file."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fmeasure_keras._utils.arguments import check_choice
from fmeasure_keras._utils.messages import option

Column = str | int


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments of `read_labels`, and the last four, which the commands add."""

    header: bool | None = None
    id_column: Column | None = None
    label_columns: Sequence[Column] | None = None
    tag_column: Column | None = None
    tag_separator: str | None = None
    ignore_columns: Sequence[Column] = ()
    positive_label: str | int | None = None
    group_column: Column | None = None
    text_column: Column | None = None
    unknown_labels: str | None = None
    label_names: Sequence[str] | None = None
    split: str | None = None
    include_difficult: bool = False
    encoding: str | None = None
    weight_column: Column | None = None
    allow_new_categories: bool = False
    is_multiclass: bool = False  # Whether the task is "classes"
    expected_headings: Collection[str] = ()  # A first row with one of these is a header.

    def __post_init__(self) -> None:
        if self.label_columns is not None and self.tag_column is not None:
            raise ValueError(f"Give {option('label_columns')} or {option('tag_column')}, not both.")
        if self.is_multiclass and self.positive_label is not None:
            raise ValueError(
                f"{option('positive_label')} scores one class, and the task 'classes' scores them "
                "all. Leave one of the two out."
            )
        if self.is_multiclass and self.unknown_labels == "absent":
            raise ValueError(
                "Each row needs a class, so an unknown one cannot be read as absent. Set "
                f"{option('unknown_labels')} to 'drop'."
            )
        if self.unknown_labels is not None:
            check_choice("unknown_labels", self.unknown_labels, ("absent", "drop", "keep"))
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise ValueError(
                f"{option('encoding')} must be the name of an encoding, such as 'cp1251' or 'gbk'. "
                f"Received: encoding={self.encoding!r}"
            ) from None

    @property
    def names_the_labels(self) -> bool:
        return bool(self.label_columns) or self.tag_column is not None
