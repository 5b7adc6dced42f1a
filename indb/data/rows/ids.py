"""Reading the values that name things, such as nodes, entities and items, so that one thing has one name."""

from collections.abc import Sequence

from indb.core.errors import DataError
from indb.core.sections import counted
from indb.data.columns.values import finite_value, item_text, trimmed
from indb.data.rows.rows import Rows
from indb.engines.base import Engine
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import NUMERIC, Column

MAX_EXACT = 2.0**53
"""From here on, a double cannot hold every whole number."""


def id_text(dialect: Dialect, column: Column) -> q.Expr:
    """Return a cell as text without the spaces around it, or NULL if it is blank."""
    return dialect.text(q.call("NULLIF", trimmed(item_text(dialect, column)), q.literal("")))


def id_text_beside_numbers(dialect: Dialect, column: Column) -> q.Expr:
    """Return `id_text`, with a whole number such as 007 or 7.0 written as a column of numbers would write it."""
    text = id_text(dialect, column)
    if column.kind != "text":
        return text
    number = dialect.text(q.cast(text, "DECIMAL(38, 0)"))
    return dialect.text(q.when(dialect.matches(text, "[+-]?[0-9]{1,38}([.]0+)?"), number, text))


def check_exact(rows: Rows, columns: Sequence[Column]) -> None:
    """Refuse columns that name the same things, if floating point in one of them would merge different ids."""
    if not (real := next((each for each in columns if each.kind == "real"), None)):
        return
    values = (finite_value(rows.dialect, each.name, each.kind) for each in columns if each.kind in NUMERIC)
    if rows.where(q.any_of(q.ge(q.call("ABS", each), MAX_EXACT) for each in values)).count:
        raise DataError(
            f'"{real.name}" is {real.type}, and ids of 2^53 or more cannot be told apart in floating point.',
            "Load the ids as BIGINT or as text. In pandas, a column with gaps needs the type Int64.",
        )


def letter_case_notes(engine: Engine, source: q.Source, name: q.Expr, noun: str) -> list[str]:
    """Say how many of these names differ from another only in letter case."""
    distinct = q.select([name], source, group_by=[name])
    [(twins,)] = engine.rows(q.select([q.sub(q.count(), q.count_distinct(q.call("LOWER", name)))], distinct))
    subject = counted(twins, f"{noun} differs", f"{noun}s differ")
    remedy = "To merge them, use lower() in a --query."
    return [f"{subject} from another only in letter case. {remedy}"] if twins else []
