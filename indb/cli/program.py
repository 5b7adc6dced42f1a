"""Building the Typer application from the table of commands and their options."""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Annotated, Any, get_args

import typer
from msgspec import inspect
from typer.core import TyperCommand, TyperGroup

from indb.api.keywords import REQUESTS, by_heading, options_of
from indb.cli.commands import COMMANDS, PURPOSES
from indb.cli.running import CommonOptions, run
from indb.core.options import Option, comma_separated, declared, flag
from indb.learners.algorithms import ALGORITHMS, algorithms_of

_METAVARS: dict[type, str] = {inspect.BoolType: "", inspect.IntType: "N", inspect.FloatType: "X"}
_FLAG_TYPES: dict[type, Any] = {inspect.BoolType: bool, inspect.ListType: list[str]}


def command_options(name: str) -> list[Option]:
    method = COMMANDS[name].method or name
    own = options_of(method) if method in REQUESTS else []
    return own + declared(CommonOptions, "Database and output")


def _for_algorithms(options: list[Option], named: str | list[str]) -> list[Option]:
    """Keep the options that apply to the algorithms on the command line, or all options if it names none."""
    from indb.training.decisions.policy import PolicyOptions

    names = set(comma_separated([named] if isinstance(named, str) else named))
    if not names <= algorithms_of("fit").keys():
        return options
    classifies = any("classification" in ALGORITHMS[name].tasks for name in names)
    hidden = () if classifies else ("positive", *PolicyOptions.__struct_fields__)
    others = algorithms_of("fit").keys() - names
    return [option for option in options if option.heading not in others and option.name not in hidden]


def usage(option: Option) -> str:
    kind = option.type
    choices = "|".join(map(str, kind.values)) if isinstance(kind, inspect.LiteralType) else None
    return f"{flag(option.name)} {choices or _METAVARS.get(type(kind), 'TEXT')}".strip()


class _CommandsByPurpose(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for purpose, names in PURPOSES.items():
            with formatter.section(purpose):
                formatter.write_dl([(name.ljust(width), COMMANDS[name].summary) for name in names])


class _TextCommand(TyperCommand):
    """A command that passes on its values as text, for the library to check.

    This skips Typer's validators, which take a sixth of the program's start-up to load.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given, extra, _ = self.make_parser(ctx).parse_args(list(args))
        ctx.meta["algorithms"] = given.get("algorithm") or given.get("algorithms") or ""
        is_incomplete = any(each.required and not given.get(each.name) for each in self.params)
        if extra or "help" in given or is_incomplete:
            return super().parse_args(ctx, args)  # Typer prints the help or the error
        ctx.params = given
        return []

    def format_options(self, ctx: Any, formatter: Any) -> None:
        name = str(self.name)
        sections: dict[str, list[Any]] = {"Arguments": [], "Options": []}
        for each in self.params:
            if each.name in COMMANDS[name].arguments:
                sections[f"{each.param_type_name.capitalize()}s"].append(each.get_help_record(ctx))
        for heading, options in by_heading(
            _for_algorithms(command_options(name), ctx.meta["algorithms"])
        ).items():
            sections.setdefault(heading, []).extend((usage(each), each.description) for each in options)
        sections["Options"].append(("--help", "Show this message and exit."))
        for heading in filter(sections.get, sections):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])


def _command_function(name: str) -> Callable[..., None]:
    """Build the function that Typer runs for a command. Typer reads the flags from its signature."""
    command = COMMANDS[name]
    annotations = command.arguments | {
        each.name: Annotated[_FLAG_TYPES.get(type(each.type), str) | None, typer.Option(flag(each.name))]
        for each in command_options(name)
    }
    parameters = []
    for key, annotation in annotations.items():
        default = None if type(None) in get_args(get_args(annotation)[0]) else Parameter.empty
        parameters.append(Parameter(key, Parameter.KEYWORD_ONLY, default=default, annotation=annotation))

    def function(**flags: Any) -> None:
        run(command, command.method or name, flags)

    function.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    function.__annotations__ = {}
    examples = [f"Example: indb {name} {each}" for each in command.examples]
    function.__doc__ = "\n\n".join([command.summary, *examples])
    return function


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print(f"indb {version('indb')}")
        raise typer.Exit


def _introduction(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version and exit.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Classification and prediction inside a SQL database. Start with: indb demo"""


def _one_command() -> None:
    """Replace `_introduction` when a command is named, since --version would load Typer's validators."""


def program(wanted: str = "") -> typer.Typer:
    """Build the application. It has only the `wanted` command, if that is one, since importing all is slow."""
    app = typer.Typer(
        cls=_CommandsByPurpose,
        callback=_one_command if wanted in COMMANDS else _introduction,
        no_args_is_help=True,
        add_completion=False,
        add_help_option=wanted not in COMMANDS,  # --help would load Typer's validators
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in [wanted] if wanted in COMMANDS else COMMANDS:
        app.command(name, cls=_TextCommand)(_command_function(name))
    return app
