"""Writing predictions to a CSV or Parquet file."""

import csv
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sqlglot import exp

from indb.core.errors import DatabaseError, DataError, UsageError
from indb.data.loading import streams
from indb.data.loading.cells import query_columns, reader
from indb.data.loading.values.tally import matches
from indb.engines.base import Engine
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERAL

_CSV = {"FORMAT": "csv", "HEADER": "true"}
_SETTINGS = {
    ".csv": _CSV,
    ".csv.gz": {**_CSV, "COMPRESSION": "gzip"},
    ".tsv": {**_CSV, "DELIMITER": "\t"},
    ".parquet": {"FORMAT": "parquet"},
}
FORMULA = r"(?s)(?:\s*[-+=@＝＋－＠]|[\t\r]).+"
"""Matches text that a spreadsheet would run as a formula, unless it is a plain number."""


def _settings(path: Path) -> dict[str, str]:
    for suffix, settings in _SETTINGS.items():
        if path.name.lower().endswith(suffix):
            return settings
    raise UsageError(f"--out cannot write {path}.", f"End its name with {', '.join(_SETTINGS)}.")


def output_path(engine: Engine, name: str, replace: bool, columns: Sequence[str]) -> Path:
    """Check --out, and return its path.

    An existing file may be replaced only if it has exactly these `columns`: nothing else shows that indb wrote it.
    """
    path = Path(os.path.expanduser(name))
    local, settings = engine.files.local, _settings(path)
    if not os.path.isdir(path.parent):
        raise DataError(f"There is no folder {path.parent}.", "Make it, or choose another --out.")
    if not os.path.lexists(path):
        return path
    if not replace:
        raise DataError(f"{path} exists already.", "Add --replace, or choose another --out.")
    try:
        if settings["FORMAT"] == "parquet":
            names = [each.name for each in query_columns(local, reader("read_parquet", [path], {}))]
        else:
            names = next(csv.reader(streams.lines(path, None), delimiter=settings.get("DELIMITER", ",")), [])
    except (DataError, DatabaseError, csv.Error):
        names = []
    if names != (list(columns) if settings["FORMAT"] == "parquet" else _header(local, columns)):
        cause = f"{path} exists, and indb predict did not make it with these columns."
        raise DataError(cause, "Choose another --out, or delete the file.")
    return path


def _escape_formula(text: q.Expr) -> q.Expr:
    """Put an apostrophe before text that looks like a formula, so that spreadsheets show it as text."""
    is_formula = q.all_of([matches(text, FORMULA), q.negated(matches(text, NUMERAL))])
    return q.when(is_formula, q.concat(q.literal("'"), text), text)


def _header(local: Engine, names: Sequence[str]) -> list[str]:
    return list(local.rows(q.select(_escape_formula(q.literal(name)) for name in names))[0])


def _without_formulas(local: Engine, query: exp.Query) -> exp.Query:
    columns = query_columns(local, query)
    names = _header(local, [column.name for column in columns])
    values: list[q.Expr] = []
    for column in columns:
        value = q.column(column.name)
        is_text = column.kind in ("text", "other")
        values.append(_escape_formula(q.cast(value, "VARCHAR")) if is_text else value)
    return q.select(map(q.named, values, names), query)


@contextmanager
def written(engine: Engine, query: exp.Query, path: Path) -> Iterator[int]:
    """Write the rows to a temporary file, and yield their count. The file is renamed to `path` when the block ends."""
    local, settings, rows = engine.files.local, _settings(path), engine.files.to_local(query)
    if settings["FORMAT"] == "csv":
        rows = _without_formulas(local, rows)
    final = Path(os.path.realpath(path))
    partial = final.with_name(f".indb-{secrets.token_hex(4)}.partial")
    parameters = [
        exp.CopyParameter(this=exp.Var(this=key), expression=q.literal(value))
        for key, value in {**settings, "USE_TMP_FILE": "false"}.items()
    ]
    files = [q.literal(str(partial))]
    copy = exp.Copy(this=exp.Subquery(this=rows), kind=False, files=files, params=parameters)
    try:
        partial.touch()
        if final.exists():
            shutil.copymode(final, partial)
        [(count,)] = local.rows(copy)
        yield count
        partial.replace(final)
    except OSError as error:
        cause = f"{path} cannot be written: {error.strerror}."
        raise DatabaseError(cause, "Choose another --out.") from error
    finally:
        partial.unlink(missing_ok=True)
