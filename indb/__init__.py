"""Classification and prediction inside a SQL database."""

from indb.database import Database, connect
from indb.errors import DatabaseError, DataError, IndbError, UsageError

__all__ = ["DataError", "Database", "DatabaseError", "IndbError", "UsageError", "connect"]
