"""The `indb` program."""

from indb.cli import evaluation, exchange, models, tables
from indb.cli.command import app

__all__ = ["app", "evaluation", "exchange", "main", "models", "tables"]


def main() -> None:
    app(prog_name="indb")
