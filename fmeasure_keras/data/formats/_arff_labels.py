"""Which attributes of an ARFF file are labels: Mulan lists them in XML, and MEKA counts them."""

import re
from collections.abc import Sequence
from pathlib import Path

from fmeasure_keras._messages import listing, option
from fmeasure_keras.data._text import check_distinct, unpacked_name
from fmeasure_keras.data.formats._xml import read_xml

_LAYOUT = "ARFF, with labels named by"


def find_labels(path: Path, relation: str, attributes: Sequence[str]) -> tuple[list[int], str]:
    """Return the labels' columns, and where they were found."""
    name = unpacked_name(path).stem
    base = re.sub(r"[-_.](train|test|tra|tst|valid|validation|val|dev)\d*$", "", name, flags=re.I)
    own = [xml for stem in (name, base) if (xml := path.with_name(f"{stem}.xml")).is_file()]
    count = re.search(r"(?:^|[\s:])-[Cc]\s*(-?\d+)", relation)
    # The XML file comes first: filters leave a stale -C behind, as in Mulan's own medical set.
    if count and not own:
        number = int(count[1])
        if not 0 < abs(number) <= len(attributes):
            raise ValueError(f"{path} says -C {number}, but it has {len(attributes)} attributes.")
        columns = list(range(len(attributes)))
        return columns[:number] if number > 0 else columns[number:], f"{_LAYOUT} -C {number}"
    files = own[:1] or list(path.parent.glob("*.xml"))
    if len(files) != 1:
        raise FileNotFoundError(
            f"{path} does not say which attributes are labels. Put Mulan's {base}.xml beside it, "
            f"add MEKA's -C to its relation, or give {option('label_columns')} or "
            f"{option('positive_label')}."
        )
    elements = (e for e in read_xml(files[0]).iter() if e.tag.rpartition("}")[2] == "label")
    names = [element.get("name", "") for element in elements]
    if not names or not all(names):
        raise ValueError(f'{files[0]} must name each label, as in <label name="beach"/>.')
    check_distinct(names, "label names", files[0])
    if missing := sorted(set(names) - set(attributes)):
        raise ValueError(f"{path} lacks labels that {files[0].name} names: {listing(missing)}.")
    listed = set(names)
    return [i for i, name in enumerate(attributes) if name in listed], f"{_LAYOUT} {files[0].name}"
