"""Images' labels from their annotated objects: PASCAL VOC folders, and COCO's instances JSON."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from fmeasure_keras._utils.messages import listing, quoted
from fmeasure_keras.data._limits import check_distinct
from fmeasure_keras.data.formats._files import File, read_lines, read_xml
from fmeasure_keras.data.formats._records import read_json
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._table import Table

_LISTS = Path("ImageSets", "Main")

# For each image, its labels and whether every instance of that label is difficult.
_Objects = dict[str, dict[str, bool]]

# The outlines are most of a file, and would take gigabytes.
_KEPT = {
    "images",
    "annotations",
    "categories",
    "id",
    "name",
    "file_name",
    "image_id",
    "category_id",
}


def find_voc_root(path: Path) -> Path | None:
    """Return the VOC folder that `path` is, holds as its only one, or is a split list of."""
    if path.absolute().parent.parts[-2:] == _LISTS.parts:
        return path.absolute().parents[2]
    if path.absolute().parts[-2:] == _LISTS.parts:
        return path.absolute().parents[1]
    roots = [path, *path.glob("VOC*"), *path.glob("VOCdevkit/VOC*")] if path.is_dir() else []
    roots = [root for root in roots if (root / _LISTS).is_dir() or (root / "Annotations").is_dir()]
    if len(roots) > 1:
        raise ValueError(
            f"{path} holds several VOC folders. Give one: {listing([*map(str, roots)])}."
        )
    return roots[0] if roots else None


class WithheldError(ValueError):
    """A VOC split has no labels, as the test split of VOC 2012 has none."""


def read_voc(path: Path, root: Path, options: Options) -> Table:
    split, include_difficult, encoding = options.split, options.include_difficult, options.encoding
    if path.is_file():
        split = split or path.stem
    elif split is None:
        split = next(
            (s for s in ("trainval", "train") if any((root / _LISTS).glob(f"*{s}.txt"))), ""
        )
    listed = root / _LISTS / f"{split}.txt"
    suffix = f"_{split}.txt"
    by_class = sorted(file for file in (root / _LISTS).glob("*.txt") if file.name.endswith(suffix))
    if split and not (listed.is_file() or by_class):
        raise FileNotFoundError(f"{listed} does not exist, so there is no split {quoted(split)}.")

    lists = {file: _rows(file, encoding) for file in [listed] * listed.is_file() + by_class}
    ids = [row[0] for _, row in next(iter(lists.values()), [])]
    ids = ids if lists else sorted(file.stem for file in (root / "Annotations").glob("[!.]*.xml"))
    check_distinct(ids, "ids", path)
    objects: _Objects = {id_: {} for id_ in ids}
    names = [file.name.removesuffix(suffix) for file in by_class]
    for name, file in zip(names, by_class, strict=True):
        _add_list(objects, name, file, lists[file])
    if not by_class:
        objects = {x: _annotated(root / "Annotations" / f"{x}.xml", encoding) for x in ids}
        names = sorted({name for found in objects.values() for name in found})
    marks = [difficult for found in objects.values() for difficult in found.values()]
    if ids and all(marks) and not (include_difficult and not by_class):
        raise WithheldError(f"{root} has no labels for {quoted(split)}. They may be withheld.")

    sets = [[n for n, hard in objects[id_].items() if include_difficult or not hard] for id_ in ids]
    rule = "present" if include_difficult else "absent"
    note = f"Labels with only difficult instances, counted as {rule}: {sum(marks):,}"
    return _table(path, ids, sets, names, [f"PASCAL VOC's split: {split or 'all'}", note])


def _table(
    path: Path, ids: list[str], sets: list[list[str]], names: list[str], notes: list[str]
) -> Table:
    if not ids:
        raise ValueError(f"{path} has no rows.")
    texts = {0: ids, 1: [json.dumps(sorted(set(tags))) for tags in sets]}
    stated = {"id_column": 1, "tag_column": 2, "tag_separator": "list"}
    lines = range(1, len(ids) + 1)
    table = Table(path, ["image", "objects"], texts, lines, notes=notes, line_word="row")
    return replace(table, stated=stated, label_names=names)


def _rows(path: Path, encoding: str | None) -> list[tuple[int, list[str]]]:
    return [(number, line.split()) for number, line in read_lines(path, encoding)]


def _add_list(objects: _Objects, name: str, file: Path, rows: list[tuple[int, list[str]]]) -> None:
    for number, row in rows:
        if len(row) != 2 or row[0] not in objects or row[1] not in ("1", "0", "-1"):
            raise ValueError(
                f"{file}, line {number}: {quoted(' '.join(row))} is not an id of this split "
                "followed by 1, 0 or -1."
            )
        if row[1] != "-1":
            objects[row[0]][name] = row[1] == "0"
    check_distinct((row[0] for _, row in rows), "ids", file)
    if missing := sorted(objects.keys() - {row[0] for _, row in rows}):
        raise ValueError(f"{file} lacks ids of its split: {listing(missing)}.")


def _annotated(path: Path, encoding: str | None) -> dict[str, bool]:
    if not path.is_file():
        raise WithheldError(f"{path} does not exist, so that image has no labels.")
    found: dict[str, bool] = {}
    # Only direct children count: a person's parts, such as a hand, are not labels.
    for element in read_xml(path, encoding).findall("{*}object"):
        if not (name := element.findtext("{*}name", "").strip()):
            raise ValueError(f"{path} has an object without a name.")
        difficult = element.findtext("{*}difficult", "").strip().lower() in ("1", "true")
        found[name] = found.get(name, True) and difficult
    return found


def read_coco(file: File, options: Options, block_rows: int | None) -> Iterator[Table]:
    path = file.path
    content = read_json(file, object_hook=lambda d: {k: d[k] for k in d.keys() & _KEPT})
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
    yield _table(path, [name for _, name in images], [*sets.values()], [*names.values()], [])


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
