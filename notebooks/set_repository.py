"""Set the URL that every notebook installs from: python notebooks/set_repository.py URL."""

import argparse
import json
import re
from pathlib import Path

import nbformat

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("url", help="this repository's git URL")
line = f"REPOSITORY = {json.dumps(parser.parse_args().url)}"

for path in Path(__file__).parent.glob("*.ipynb"):
    notebook = nbformat.read(path, 4)
    first = notebook.cells[0]
    first.source = re.sub(r'REPOSITORY = ".*?"', lambda _: line, first.source)
    nbformat.write(notebook, path)
