"""DuckDB's errors, as a cause and a remedy."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from indb.errors import DatabaseError


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") + "."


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
    except duckdb.OutOfMemoryException as error:
        raise DatabaseError(first_line(error), "Raise --memory-limit or lower --threads.") from error
    except duckdb.IOException as error:
        raise DatabaseError(
            first_line(error), "Check the path, its permissions and the free space."
        ) from error
    except duckdb.Error as error:
        raise DatabaseError(first_line(error), "Run with --show-sql to see the statement.") from error
