"""Commands that carry models out of a database."""

from typing import Any

from indb.cli.command import ModelName, command
from indb.database import Database
from indb.tasks.export import ExportOptions


@command(ExportOptions, read_only=True)
def export(db: Database, model: ModelName, **options: Any) -> object:
    """Print a model as a query that runs without indb.

    Example: indb export risk --table applications > risk.sql
    """
    return db.export(model, **options)
