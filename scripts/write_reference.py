"""Writes the parts of the manual that come from the code. Run it after changing a command, an option or a docstring.

Those are docs/reference/cli.md, docs/reference/python.md, and the table of options on each page of docs/algorithms.
"""

import inspect
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, get_args

import indb
from indb.api.keywords import by_heading
from indb.catalog.model import Model
from indb.cli.commands import COMMANDS, PURPOSES
from indb.cli.program import command_options, usage
from indb.core.options import Option, flag
from indb.core.sections import Result
from indb.learners.algorithms import ALGORITHMS
from indb.methods.options import LearnerOptions

DOCS = Path(__file__).parents[1] / "docs"
GENERATED = "<!-- Written by scripts/write_reference.py. Change the code, and run that. -->"
OPTIONS_BLOCK = re.compile(r"(<!-- options: (.*?) -->\n).*?(<!-- end of options -->)", re.DOTALL)
COMMON = "Database and output"
MEMBERS = {
    indb.Database: [name for name in vars(indb.Database) if not name.startswith("_")],
    Model: ["predict", "reference", "metrics", "warnings", "ranked_importance"],
    Result: ["to_dict", "to_pandas", "to_polars", "to_arrow"],
}
CLI_INTRODUCTION = """\
`indb COMMAND --help` prints the same descriptions, and `indb fit --algorithm svm --help` prints only what applies to
one algorithm. A default is given in parentheses. `N` stands for a whole number, and `X` for any number.
[Conventions](conventions.md) explains what all commands share."""
PYTHON_INTRODUCTION = """\
Each command is a method of `Database`, and each of its options is a keyword of the same name: `--max-depth 8` is
`max_depth=8`. A keyword that is `None` keeps its default. [The command line](cli.md) lists the options, and so does
`help(db.fit)`. In the examples, `db` is `indb.connect()` in a folder where `indb demo` has been run."""


def escaped(text: str) -> str:
    """Keep help text as it is written, although Markdown gives some of its characters a meaning."""
    text = re.sub(r"(?<![\w`-])--[a-z][a-z-]*", r"`\g<0>`", text)
    return re.sub(r"[*|]", r"\\\g<0>", text).replace("<", "&lt;")


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def option_row(option: Option) -> list[str]:
    name, _, value = usage(option).partition(" ")
    if "|" not in value:
        return [f"`{usage(option)}`", escaped(option.description)]
    choices = ", ".join(f"`{each}`" for each in value.split("|"))
    return [f"`{name}`", f"{escaped(option.description)} One of {choices}."]


def options_table(options: Iterable[Option]) -> str:
    return table(["Option", "Meaning"], map(option_row, options))


def algorithm_pages() -> dict[str, Path]:
    return {
        name: path
        for path in sorted((DOCS / "algorithms").glob("*.md"))
        for block in OPTIONS_BLOCK.finditer(path.read_text(encoding="utf-8"))
        for name in block[2].split()
    }


def is_of_every_algorithm(option: Option) -> bool:
    return option.name in LearnerOptions.__struct_fields__


def algorithm_options(names: list[str]) -> str:
    own = [
        each for each in command_options("fit") if each.heading in names and not is_of_every_algorithm(each)
    ]
    if not own:
        return "It has no options of its own."
    rows = []
    for heading, options in by_heading(own).items():
        takers = heading.removeprefix("Options of ")
        rows += [[*option_row(each), *([takers] if names[1:] else [])] for each in options]
    return table(["Option", "Meaning", *(["Applies to"] if names[1:] else [])], rows)


def option_groups(name: str) -> dict[str, list[Option]]:
    """Return a command's options by their heading, without those that belong to some of the algorithms."""
    options = [
        each._replace(heading="") if is_of_every_algorithm(each) else each for each in command_options(name)
    ]
    return by_heading([each for each in options if each.heading not in ALGORITHMS])


def argument_rows(name: str) -> Iterator[list[str]]:
    for key, annotation in COMMANDS[name].arguments.items():
        parameter = get_args(annotation)[1]
        is_option = type(parameter).__name__ == "OptionInfo"
        yield [f"`{flag(key) if is_option else parameter.metavar or key.upper()}`", escaped(parameter.help)]


def command_section(name: str, first_shown: dict[str, str]) -> Iterator[str]:
    """Describe a command. `first_shown` has the command under which each table of options has been written out."""
    command, groups = COMMANDS[name], option_groups(name)
    del groups[COMMON]
    yield f"### indb {name}\n\n{command.summary}"
    yield "\n".join(["```sh", *(f"indb {name} {each}".strip() for each in command.examples), "```"])
    if rows := [*argument_rows(name), *map(option_row, groups.pop("Options", []))]:
        yield table(["Option", "Meaning"], rows)
    shared: dict[str, list[str]] = {}
    for heading, options in groups.items():
        owner = first_shown.setdefault(options_table(options), name)
        if owner == name:
            yield f"**{heading}**\n\n{options_table(options)}"
        else:
            shared.setdefault(owner, []).append(f"*{heading}*")
    for owner, headings in shared.items():
        yield f"It also takes these groups of options of [`indb {owner}`](#indb-{owner}): {', '.join(headings)}."
    if any(each.heading in ALGORITHMS for each in command_options(name)):
        links = (f"[`{each}`](../algorithms/{path.name})" for each, path in algorithm_pages().items())
        yield f"Each algorithm's own options are on its page: {', '.join(links)}."


def cli_page() -> str:
    overview = [
        [purpose, ", ".join(f"[`{name}`](#indb-{name})" for name in names)]
        for purpose, names in PURPOSES.items()
    ]
    parts = ["# The command line", GENERATED, CLI_INTRODUCTION, table(["Purpose", "Commands"], overview)]
    parts += ["## Options of every command", options_table(option_groups("demo")[COMMON])]
    first_shown: dict[str, str] = {}
    for purpose, names in PURPOSES.items():
        parts += [f"## {purpose}", *(part for name in names for part in command_section(name, first_shown))]
    return "\n\n".join(parts) + "\n"


def docstring(member: Any) -> str:
    """Return a docstring without the list of options that `help()` adds to it."""
    return re.split(r"\n\n[A-Z][^\n]*:\n    \w+: ", inspect.getdoc(member) or "")[0]


def signature(member: Any) -> str:
    if isinstance(member, property):
        return ""
    parameters = [
        each.replace(annotation=each.empty, kind=max(each.kind, each.POSITIONAL_OR_KEYWORD))
        for each in inspect.signature(member).parameters.values()
        if each.name != "self"
    ]
    return str(inspect.Signature(parameters))


def members_of(owner: type) -> Iterator[tuple[str, str]]:
    for name in MEMBERS[owner]:
        member = getattr(owner, name)
        yield f"{owner.__name__}.{name}{signature(member)}", docstring(member)


def python_sections() -> list[tuple[str, str, list[tuple[str, str]]]]:
    """Return each section's heading and introduction, and the signature and docstring of each of its entries."""
    functions = [indb.connect], [indb.IndbClassifier, indb.IndbRegressor]
    connecting, estimators = (
        [(f"indb.{each.__name__}{signature(each)}", docstring(each)) for each in group] for group in functions
    )
    classes = [(owner.__name__, docstring(owner), list(members_of(owner))) for owner in MEMBERS]
    about_estimators = "[Queries and frames](frames.md) explains how these differ from `Database.fit`."
    return [
        ("Connecting", "", connecting),
        *classes,
        ("Estimators for scikit-learn", about_estimators, estimators),
    ]


def python_entries() -> list[tuple[str, str]]:
    return [entry for _, _, entries in python_sections() for entry in entries]


def python_page() -> str:
    parts = ["# The Python library", GENERATED, PYTHON_INTRODUCTION]
    for heading, introduction, entries in python_sections():
        parts += [f"## {heading}", introduction]
        for call, text in entries:
            description, prompt, example = text.partition(">>>")
            parts += [
                f"### {call.partition('(')[0]}",
                f"`{call}`" if "(" in call else "",
                description.strip(),
            ]
            parts.append(f"```python\n{prompt}{example}\n```")
    errors = indb.IndbError, indb.DataError, indb.DatabaseError, indb.UsageError
    parts += [
        "## Errors",
        table(["Class", "Meaning"], ([f"`indb.{e.__name__}`", docstring(e)] for e in errors)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def pages() -> dict[Path, str]:
    def filled(block: re.Match[str]) -> str:
        return f"{block[1]}\n{algorithm_options(block[2].split())}\n\n{block[3]}"

    families = {
        path: OPTIONS_BLOCK.sub(filled, path.read_text(encoding="utf-8"))
        for path in algorithm_pages().values()
    }
    return families | {DOCS / "reference/cli.md": cli_page(), DOCS / "reference/python.md": python_page()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
