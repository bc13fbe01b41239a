"""Images' labels from their annotated objects: PASCAL VOC folders, and COCO's instances JSON."""

from pathlib import Path
from typing import Any

from fmeasure_keras._utils.messages import listing, quoted
from fmeasure_keras.data._labels import Labels, Naming, Summary, multi_hot
from fmeasure_keras.data._text import check_distinct, filled_lines, read_xml
from fmeasure_keras.data.formats._records import read_json

_LISTS = Path("ImageSets", "Main")

# For each image, its labels and whether every instance of that label is difficult.
_Objects = dict[str, dict[str, bool]]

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


def labelled_test_list(root: Path) -> Path | None:
    """Return the test split's list, unless its labels are withheld, as VOC 2012's are."""
    test = root / _LISTS / "test.txt"
    if not test.is_file():
        return None
    marks = (row[-1] for file in test.parent.glob("*_test.txt") for _, row in _rows(file))
    annotated = all((root / "Annotations" / f"{row[0]}.xml").is_file() for _, row in _rows(test))
    return test if annotated or "1" in marks else None


def read_voc(path: Path, root: Path, split: str | None, include_difficult: bool) -> Labels:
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

    if listed.is_file() or by_class:
        first = listed if listed.is_file() else by_class[0]
        ids = [row[0] for _, row in _rows(first)]
        check_distinct(ids, "ids", first)
    else:
        ids = sorted(file.stem for file in (root / "Annotations").glob("[!.]*.xml"))
    if by_class:
        names = [file.name.removesuffix(suffix) for file in by_class]
        objects = _from_lists(ids, dict(zip(names, by_class, strict=True)))
    else:
        objects = {id_: _from_annotation(root / "Annotations" / f"{id_}.xml") for id_ in ids}
        names = sorted({name for found in objects.values() for name in found})
    marks = [difficult for found in objects.values() for difficult in found.values()]
    if ids and all(marks) and not (include_difficult and not by_class):
        raise ValueError(
            f"The split {quoted(split)} of {root} has no labels. They may be withheld."
        )

    sets = [[n for n, hard in objects[id_].items() if include_difficult or not hard] for id_ in ids]
    rule = "present" if include_difficult else "absent"
    summary = Summary(
        f"PASCAL VOC, {f'split {split}' if split else 'all annotations'}",
        [f"Labels with only difficult instances, counted as {rule}: {sum(marks):,}"],
    )
    naming = Naming(names_every_label=False)
    return Labels(ids, names, multi_hot(sets, names, root), _summary=summary, _naming=naming)


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    return [(number, line.split()) for number, line in filled_lines(path)]


def _from_lists(ids: list[str], files: dict[str, Path]) -> _Objects:
    objects: _Objects = {id_: {} for id_ in ids}
    for name, file in files.items():
        rows = _rows(file)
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
    return objects


def _from_annotation(path: Path) -> dict[str, bool]:
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist, so that image has no labels.")
    found: dict[str, bool] = {}
    # Only direct children count: a person's parts, such as a hand, are not labels.
    for element in read_xml(path).findall("{*}object"):
        if not (name := element.findtext("{*}name", "").strip()):
            raise ValueError(f"{path} has an object without a name.")
        difficult = element.findtext("{*}difficult", "").strip().lower() in ("1", "true")
        found[name] = found.get(name, True) and difficult
    return found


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
