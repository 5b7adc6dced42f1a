"""The commands as one program."""

from importlib import import_module

import typer

from indb.cli.command import COMMANDS

for module in ("models", "evaluation", "tables", "exchange"):
    import_module(f"indb.cli.{module}")


def _introduction() -> None:
    """Classification and prediction inside a SQL database. Start with: indb demo"""


def program(wanted: str = "") -> typer.Typer:
    """With only the wanted command, if there is one: setting up all their flags takes a while."""
    app = typer.Typer(
        callback=_introduction,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in [wanted] if wanted in COMMANDS else COMMANDS:
        app.command(name)(COMMANDS[name]())
    return app
