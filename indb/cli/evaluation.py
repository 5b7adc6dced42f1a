"""Commands that measure models."""

from typing import Any

from indb.cli.command import ModelName, Table, command
from indb.database import Database
from indb.loading.sources import SourceOptions
from indb.tasks.evaluate import EvaluateOptions


@command(EvaluateOptions, SourceOptions)
def evaluate(db: Database, model: ModelName, table: Table, **options: Any) -> object:
    """Measure a model on a table that holds the target.

    Example: indb evaluate risk --table loans_2026
    """
    return db.evaluate(model, table, **options)
