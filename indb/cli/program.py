"""The commands as one program."""

from importlib import import_module
from typing import Any

import typer
from typer.core import TyperCommand

from indb.cli.command import COMMANDS

for module in ("models", "evaluation", "tables", "exchange"):
    import_module(f"indb.cli.{module}")


class _TextCommand(TyperCommand):
    """Takes values as typed. The library checks them, and typer's validators take 0.08 s to load."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given, extra, _ = self.make_parser(ctx).parse_args(list(args))
        if (
            extra
            or "help" in given
            or any(each.required and not given.get(each.name) for each in self.params)
        ):
            return super().parse_args(ctx, args)  # for its help and its errors
        ctx.params = given
        return []


def _introduction() -> None:
    """Classification and prediction inside a SQL database. Start with: indb demo"""


def program(wanted: str = "") -> typer.Typer:
    """With only the wanted command, if there is one: setting up all their flags takes a while."""
    app = typer.Typer(
        callback=_introduction,
        no_args_is_help=True,
        add_completion=False,
        add_help_option=wanted not in COMMANDS,  # it too would load the validators
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in [wanted] if wanted in COMMANDS else COMMANDS:
        app.command(name, cls=_TextCommand)(COMMANDS[name]())
    return app
