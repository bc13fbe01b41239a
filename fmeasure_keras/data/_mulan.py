"""Mulan's XML files, which say which attributes of an ARFF file are labels."""

import re
from pathlib import Path
from xml.parsers import expat

from fmeasure_keras.data._text import check_distinct


def read_label_names(arff_path: Path) -> list[str]:
    """Return the label names from the XML file that belongs to an ARFF file."""
    path = _find_xml(arff_path)
    names = []

    def start(tag: str, attributes: dict[str, str]) -> None:
        if tag.rpartition(":")[2] == "label":
            names.append(attributes.get("name", ""))

    def refuse_entity(*_: object) -> None:
        raise ValueError(f"{path} declares XML entities, which are not expanded. Remove them.")

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(path.read_bytes(), True)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(f"{path} is not valid XML: {error}.") from error
    if not names or not all(names):
        raise ValueError(f'{path} must name each label, as in <label name="beach"/>.')
    check_distinct(names, "label names", path)
    return names


def _find_xml(arff_path: Path) -> Path:
    base = re.sub(r"[-_.](train|test)$", "", arff_path.stem, flags=re.IGNORECASE)
    for stem in (arff_path.stem, base):
        if (path := arff_path.with_name(f"{stem}.xml")).is_file():
            return path
    others = list(arff_path.parent.glob("*.xml"))
    if len(others) != 1:
        raise FileNotFoundError(
            f"{arff_path} needs Mulan's XML file of label names beside it, as {base}.xml."
        )
    return others[0]
