"""Write api.md from the docstrings, and commands.md from the parser: python docs/generate.py."""

import argparse
import inspect
import re
from collections import defaultdict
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
    parsers = dict(commands.choices)
    # A group that several commands have is listed once. Their first two are argparse's own.
    takers = defaultdict(dict)
    for name, command in parsers.items():
        for group in command._action_groups[2:]:
            takers[group.title][name] = group
    shared = {title: groups for title, groups in takers.items() if len(groups) > 1}
    sections = []
    for name, command in parsers.items():
        own = (group for group in command._action_groups if group.title not in shared)
        rows = [row for group in own for row in _flag_rows(group)]
        sections.append(_section(f"fmeasure-keras {name}", headings, rows, command.description))
    for title, groups in shared.items():
        heading = title[0].upper() + title[1:].partition(",")[0]
        scope = f"For {', '.join(f'`{name}`' for name in groups)}."
        sections.append(_section(heading, headings, _flag_rows(next(iter(groups.values()))), scope))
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
