"""Write api.md from the docstrings, and commands.md from the parser: python docs/generate.py."""

import argparse
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import fmeasure_keras as fk
from fmeasure_keras import cli

NOTICE = "<!-- Written by docs/generate.py. Edit the source, and run that. -->"
API_INTRODUCTION = """# API

These are all the public names, after `import fmeasure_keras as fk`. For a name's arguments, shapes
and an example, call `help` on it, as in `help(fk.select_decoder)`. There are n rows and m labels,
and the other terms are explained with [the idea](idea.md#terms)."""
COMMANDS_INTRODUCTION = """# Commands

`--help` prints the same for each command, and `fmeasure-keras --version` prints the version."""
MODULES = (
    "layers",
    "losses",
    "metrics",
    "callbacks",
    "thresholds",
    "ops",
    "data",
    "models",
    "plots",
    "wrappers",
)


def api_page() -> str:
    functions = [name for name in fk.__all__ if inspect.isfunction(getattr(fk, name))]
    sections = [_section("Top level", ("Name", "What it does"), _name_rows(fk, "", functions))]
    for name in MODULES:
        module = getattr(fk, name)
        rows = _name_rows(module, f"{name}.", module.__all__)
        sections.append(_section(f"fk.{name}", ("Name", "What it does"), rows))
    return _page(API_INTRODUCTION, sections)


def commands_page() -> str:
    (commands,) = (action for action in cli.parser()._actions if action.choices)
    headings = ("Argument", "What it means")
    sections = []
    reading = {}
    for name, command in dict(commands.choices).items():
        groups = command._action_groups
        shared = [group for group in groups if group.title.startswith("reading")]
        reading |= {row[0]: row for group in shared for row in _flag_rows(group)}
        rows = [row for group in groups if group not in shared for row in _flag_rows(group)]
        sections.append(_section(f"fmeasure-keras {name}", headings, rows, command.description))
    scope = "`select`, `compare` and `score` take these, where a file is [ambiguous](data.md)."
    sections.append(_section("Reading label files", headings, reading.values(), scope))
    return _page(COMMANDS_INTRODUCTION, sections)


def _name_rows(module: Any, prefix: str, names: Iterable[str]) -> Iterator[tuple[str, str]]:
    for name in names:
        member = getattr(module, name)
        docstring = inspect.getdoc(member) or ""
        text = docstring.partition("\n")[0]
        if returned := re.search(r"^Returns:\n(.*?)\n\n", docstring, re.M | re.S):
            text += f" **Returns:** {' '.join(returned[1].split())}"
        yield f"`{prefix}{name}({_parameters(member)})`", text


def _parameters(function: Callable[..., Any]) -> str:
    signature = inspect.signature(function)
    bare = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in signature.parameters.items()
        if name[0] != "_" and parameter.kind != parameter.VAR_KEYWORD
    ]
    text = str(inspect.Signature(bare))[1:-1].replace("'", '"')
    # The default priors of a plot would fill its row.
    return re.sub(r"priors=\(.*\)\)", "priors=...", text)


def _flag_rows(group: Any) -> Iterator[tuple[str, str]]:
    for action in group._group_actions:
        if not isinstance(action, argparse._HelpAction):
            value = "" if action.nargs == 0 else action.metavar or "|".join(action.choices)
            usage = f"{', '.join(action.option_strings)} {value}".strip()
            yield f"`{usage}`", action.help[0].upper() + action.help[1:]


def _section(
    title: str, headings: tuple[str, str], rows: Iterable[tuple[str, str]], text: str = ""
) -> str:
    escaped = ([cell.replace("|", r"\|") for cell in row] for row in rows)
    table = "\n".join(f"| {' | '.join(row)} |" for row in (headings, ("---", "---"), *escaped))
    return "\n\n".join(filter(None, [f"## {title}", text, table]))


def _page(introduction: str, sections: list[str]) -> str:
    return "\n\n".join([NOTICE, introduction, *sections]) + "\n"


PAGES = {"api.md": api_page, "commands.md": commands_page}

if __name__ == "__main__":
    for file_name, write in PAGES.items():
        Path(__file__).with_name(file_name).write_text(write(), "utf-8")
