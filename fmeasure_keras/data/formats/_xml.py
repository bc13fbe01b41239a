"""XML files, whose entities are never expanded."""

from pathlib import Path
from typing import Any

from defusedxml import DefusedXmlException, ElementTree

from fmeasure_keras.data._text import open_text


def read_xml(path: Path) -> Any:
    """Return the root element. The text is decoded first, as editors leave declarations stale."""
    with open_text(path) as file:
        text = file.read().lstrip()
    try:
        return ElementTree.fromstring(text)
    except DefusedXmlException as error:
        raise ValueError(
            f"{path} declares XML entities, which are not expanded. Remove them."
        ) from error
    except ElementTree.ParseError as error:
        raise ValueError(f"{path} is not valid XML: {error}.") from error
