"""COCO's instances JSON."""

from pathlib import Path
from typing import Any

from fmeasure_keras.data._labels import Labels, Naming, Summary, multi_hot
from fmeasure_keras.data._text import check_distinct
from fmeasure_keras.data.formats._records import read_json

# The outlines are most of a file, and would take gigabytes.
_KEPT = {
    "images",
    "annotations",
    "categories",
    "id",
    "file_name",
    "name",
    "image_id",
    "category_id",
}


def read_coco(path: Path) -> Labels:
    content = read_json(path, object_hook=lambda d: {k: d[k] for k in d.keys() & _KEPT})
    images = _records(content, "images", ("id", "file_name"), path)
    categories = _records(content, "categories", ("id", "name"), path)
    check_distinct((id_ for id_, _ in images), "image ids", path)
    check_distinct((name for _, name in images), "file names", path)
    check_distinct((id_ for id_, _ in categories), "category ids", path)
    if all(id_.isdecimal() for id_, _ in categories):
        categories.sort(key=lambda category: int(category[0]))

    names = dict(categories)
    sets: dict[str, list[str]] = {id_: [] for id_, _ in images}
    annotations = _records(content, "annotations", ("image_id", "category_id"), path)
    for index, (image, category) in enumerate(annotations):
        if image not in sets or category not in names:
            unknown = f"image {image!r}" if image not in sets else f"category {category!r}"
            raise ValueError(f"{path}, annotations[{index}]: the {unknown} is not listed.")
        sets[image].append(names[category])
    y = multi_hot(list(sets.values()), list(names.values()), path)
    return Labels(
        [name for _, name in images],
        list(names.values()),
        y,
        _summary=Summary("COCO instances"),
        _naming=Naming(names_every_label=False),
    )


def _records(content: Any, key: str, fields: tuple[str, str], path: Path) -> list[tuple[str, str]]:
    records = content.get(key) if isinstance(content, dict) else None
    if not isinstance(records, list):
        raise ValueError(
            f"{path} has no list of {key!r}, so it is not a COCO instances file. Other JSON is "
            "unsupported, unless it is an array of objects or has one a line."
        )
    pairs = []
    for index, record in enumerate(records):
        first, second = (
            record.get(field) if isinstance(record, dict) else None for field in fields
        )
        if not all(isinstance(x, str | int | float) and x != "" for x in (first, second)):
            raise ValueError(f"{path}, {key}[{index}]: expected {fields[0]!r} and {fields[1]!r}.")
        pairs.append((_text(first), _text(second)))
    return pairs


def _text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
