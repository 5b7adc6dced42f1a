"""Reading a column in SQL, as a number or as a level."""

from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from indb.data.columns.matching import index_among, spelled_number
from indb.data.columns.moments import MOMENTS, digits_seconds, iso_seconds, level_seconds
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import NUMERIC, TEMPORAL, Column, Kind, Level, column_of_type, is_zoned

SEARCHED_FROM_LEVELS = 128
MAX_SLOTS_PER_LEVEL = 10


def number_value(dialect: Dialect, name: str, kind: Kind) -> q.Expr:
    """Read a column as a double, which may still be NaN or infinite. Dates and times become seconds."""
    column = q.column(name)
    if kind == "numeral":
        return dialect.numeral(column)
    return dialect.seconds(column, kind) if kind in TEMPORAL else q.cast(column, "DOUBLE")


def finite_value(dialect: Dialect, name: str, kind: Kind) -> q.Expr:
    """Read a column as a double that is NULL where the value is missing, NaN or infinite."""
    raw = number_value(dialect, name, kind)
    return raw if kind == "integer" else dialect.finite(raw)


def level_value(dialect: Dialect, name: str, kind: Kind) -> q.Expr:
    """Read a column in the type that its levels are stored in."""
    if kind in ("real", "numeral"):
        return finite_value(dialect, name, kind)
    return q.column(name) if kind in ("boolean", "integer") else dialect.text(q.column(name))


def item_text(dialect: Dialect, column: Column) -> q.Expr:
    """Return a cell as text. 3.0 is written as 3, since a column of whole numbers with gaps often holds floats."""
    value = level_value(dialect, column.name, column.kind)
    if column.kind != "real":
        return dialect.text(value)
    is_whole = q.all_of([q.eq(value, q.floor(value)), q.between(value, -1e15, 1e15)])
    return q.when(is_whole, dialect.text(q.cast(value, "BIGINT")), dialect.text(value))


def trimmed(text: q.Expr) -> q.Expr:
    return exp.Trim(this=text, expression=q.literal(" \t\r\n\xa0"))


def listed_value(dialect: Dialect, column: Column) -> q.Expr:
    """Return what to group by to list a column's levels. `level_from_text` parses its text."""
    value = level_value(dialect, column.name, column.kind)
    if not is_zoned(column.type):
        return value
    return q.coalesce(dialect.text(finite_value(dialect, column.name, column.kind)), value)


def level_index(dialect: Dialect, column: Column, levels: Sequence[Level]) -> q.Expr:
    """Return the index of the column's value among the levels, or NULL if it is none of them."""
    value = level_value(dialect, column.name, column.kind)
    if column.kind in NUMERIC and len(levels) > SEARCHED_FROM_LEVELS and dialect.lists:
        return _searched_index(dialect, value, levels)
    if column.kind not in MOMENTS:
        return dialect.level_index(value, levels)
    # A date's text depends on the session, so it serves only for the odd level that has no seconds.
    seconds = [level_seconds(str(level), is_zoned(column.type)) for level in levels]
    by_text = {levels[index]: index for index, each in enumerate(seconds) if each is None}
    by_value: dict[Level, int] = {each: index for index, each in enumerate(seconds) if each is not None}
    if len(by_value) == len(levels) > SEARCHED_FROM_LEVELS and dialect.lists:
        return _searched_index(dialect, number_value(dialect, column.name, column.kind), list(by_value))
    number = number_value(dialect, column.name, column.kind)
    return index_among(dialect, [(value, by_text), (number, by_value)])


def _searched_index(dialect: Dialect, value: q.Expr, levels: Sequence[Level]) -> q.Expr:
    """Find a value's index among many numeric levels by a lookup, because a CASE would try them one by one."""
    numbers, number = np.array(levels, dtype=np.float64), q.cast(value, "DOUBLE")
    low, high = float(numbers.min()), float(numbers.max())
    if max(-low, high) >= 2**53:
        return dialect.level_index(value, levels)
    if high - low < MAX_SLOTS_PER_LEVEL * len(levels) and not (numbers % 1).any():
        indexes = np.full(int(high - low) + 1, -1)
        indexes[(numbers - low).astype(np.int64)] = np.arange(len(levels))
        slot, is_listed = q.cast(q.sub(number, low), "INTEGER"), q.eq(q.floor(number), number)
    else:  # each level gets a bin that holds nothing else
        edges = np.union1d(numbers, np.nextafter(numbers, -np.inf))
        indexes = np.full(len(edges) + 2, -1)
        indexes[1 + np.searchsorted(edges, numbers)] = np.arange(len(levels))
        slot, is_listed = dialect.bin_code(number, edges), None
    is_known = q.all_of([q.between(number, low, high), is_listed])
    found = q.when(is_known, dialect.lookup(slot, indexes.tolist()))
    return q.call("NULLIF", found, -1)


def matched_level(dialect: Dialect, column: Column, levels: Sequence[Level]) -> q.Expr:
    """Return `level_value`, except that a date that is among the levels is spelled as it is there."""
    value = level_value(dialect, column.name, column.kind)
    if column.kind not in MOMENTS:
        return value
    index = level_index(dialect, column, levels)
    return q.coalesce(q.switch(index, enumerate(map(q.literal, levels))), value)


def holds_iso_text(type_name: str, kind: Kind) -> bool:
    return kind in MOMENTS and type_name == "VARCHAR"


def holds_date_digits(type_name: str, kind: Kind) -> bool:
    """Whether numbers such as 20240131 or 20240131235959 are read as dates or timestamps."""
    return kind in MOMENTS and column_of_type("", type_name).kind in NUMERIC


def read_number(dialect: Dialect, column: Column) -> q.Expr:
    """Read a column as `finite_value` does, also if it holds dates as text or as whole numbers."""
    if holds_date_digits(column.type, column.kind):
        return digits_seconds(
            finite_value(dialect, column.name, column_of_type("", column.type).kind), column.kind
        )
    if holds_iso_text(column.type, column.kind):
        return iso_seconds(dialect, q.column(column.name), column.kind)
    return finite_value(dialect, column.name, column.kind)


def is_null_code(dialect: Dialect, column: Column, codes: Sequence[str]) -> q.Expr | None:
    """Return the condition that the value is one that --null named, or None if no value of this column can be."""
    value, tests = q.column(column.name), []
    if column.kind in ("text", "numeral") or holds_iso_text(column.type, column.kind):
        tests += [q.one_of(dialect.text(q.call("TRIM", q.cast(value, "VARCHAR"))), codes)] if codes else []
        number, numbers = dialect.numeral(value), [spelled_number(code) for code in codes]
    elif column.kind in NUMERIC or holds_date_digits(column.type, column.kind):
        number, numbers = q.cast(value, "DOUBLE"), [spelled_number(code) for code in codes]
        numbers += [float(np.float32(each)) for each in numbers if each]  # as a FLOAT column holds them
    elif column.kind in MOMENTS:
        number = number_value(dialect, column.name, column.kind)
        numbers = [level_seconds(code, zoned=False) for code in codes]
    else:
        return None
    if found := sorted({each for each in numbers if each is not None}):
        tests.append(q.one_of(number, found))
    return q.any_of(tests) if tests else None
