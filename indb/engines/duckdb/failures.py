"""Translating DuckDB's errors into indb's, which have a cause and a remedy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from indb.core.errors import DatabaseError
from indb.engines.statements import SEE_SQL, first_line

_NO_SPACE = re.compile("No space left|File too large|quota exceeded|max_temp_directory_size", re.IGNORECASE)
_BAD_ARCHIVE = re.compile("GZIP|zstd|frame|corruption detected", re.IGNORECASE)


class UnreadableInput(DatabaseError):
    """DuckDB could not parse a file or convert a value."""

    @property
    def problem(self) -> str:
        return re.sub(r"^[A-Za-z ]+ Error: ", "", self.cause)


def explanation(error: duckdb.Error) -> DatabaseError:
    cause = first_line(error)
    if _NO_SPACE.search(str(error)):
        return DatabaseError(
            f"There is no room to write: {cause}",
            "Free some space beside the database, or raise --memory-limit so that less is spilled.",
        )
    if isinstance(error, duckdb.OutOfMemoryException):
        return DatabaseError(cause, "Raise --memory-limit or lower --threads.")
    if isinstance(error, duckdb.TransactionException) and "onflict" in cause:
        return DatabaseError(f"Another connection wrote at the same time. {cause}", "Try again.")
    if isinstance(error, duckdb.IOException):
        kind = UnreadableInput if _BAD_ARCHIVE.search(cause) else DatabaseError
        return kind(cause, "Check the path, its permissions and the free space.")
    is_input = isinstance(error, duckdb.InvalidInputException | duckdb.ConversionException)
    return (UnreadableInput if is_input else DatabaseError)(cause, SEE_SQL)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except RuntimeError as error:
        if "interrupted" in str(error):  # how DuckDB reports Ctrl-C
            raise KeyboardInterrupt from None
        raise
    except duckdb.Error as error:
        raise explanation(error) from error
