"""Markdown tables, as the manual shows them."""

import argparse
from collections.abc import Collection, Iterable, Sequence


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def parse_sections(description: str | None, sections: Collection[str]) -> argparse.Namespace:
    """Read which sections to run, which is all by default, and where to save a figure."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", default=list(sections), help=", ".join(sections))
    parser.add_argument("--figure", help="where to save the figure")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"unknown sections: {', '.join(sorted(unknown))}")
    return arguments
