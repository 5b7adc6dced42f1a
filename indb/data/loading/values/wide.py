"""Reading a wide file some columns at a time. DuckDB reserves memory for each column of a query, however few
the rows."""

from collections.abc import Sequence
from pathlib import Path

from sqlglot import exp

from indb.engines.base import Engine
from indb.sqlgen import expr as q

COLUMNS_AT_ONCE = 250
MAX_FILE_BYTES = 4_000_000
"""A larger file is read in one part: each part scans the file again, which then costs too much time."""


def columns_at_once(paths: Sequence[Path], width: int) -> int:
    return COLUMNS_AT_ONCE if sum(path.stat().st_size for path in paths) <= MAX_FILE_BYTES else width


def in_parts(engine: Engine, columns: Sequence[q.Expr], source: q.Source, step: int) -> exp.Select:
    """Return a query of these columns, which are first computed into work tables, `step` at a time."""
    keeps_order = q.select([q.call("current_setting", q.literal("preserve_insertion_order"))])
    if len(columns) <= step or not engine.rows(keeps_order)[0][0]:
        return q.select(columns, source)
    starts = range(0, len(columns), step)
    first, *others = (engine.work.create(q.select(columns[start : start + step], source)) for start in starts)
    return q.select([q.star()], first, joins=[exp.Join(this=each, method="POSITIONAL") for each in others])
