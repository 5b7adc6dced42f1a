"""Finding the columns of text that hold numbers or dates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from sqlglot import exp

from indb.core.errors import NAMES_LISTED, listed
from indb.core.sections import counted
from indb.data.columns.moments import ISO_MOMENT, MOMENTS
from indb.data.columns.spread import chunks
from indb.data.columns.values import read_number
from indb.data.rows.rows import VALUE, Rows
from indb.data.spellings import NO_NUMBER, quoted
from indb.engines.base import Engine
from indb.engines.work import COLUMN_INDEX, COUNT
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import NUMERIC, Column

FIRST_ROWS = 200
MAX_CODES = 20
"""A text column with up to this many distinct whole numbers is a category, unless blanks explain why it is text."""
_CODE = r" *(0[0-9].*|[0-9]{16,}|\+[0-9]{9,}) *"
"""Matches a code that is no quantity: one with leading zeros, or with too many digits."""
DATE_SECONDS = (-2.2e9, 4.1e9)
"""The seconds since 1970 of plausible dates, from about 1900 to 2100."""
_NUMBER, _IS_DATE, _IS_BLANK = map(q.column, ("number", "is_date", "is_blank"))


def are_few(odd: int, usual: int) -> bool:
    """Whether the odd values in a column are slips, as opposed to a sign that it holds text."""
    return odd <= max(2, usual / 100) and 5 * odd <= usual


def read_as_date(time: Column, rows: Rows) -> Column:
    """Read the column as moments if it holds numbers such as 202401, 20240131 or 20240131235959, which jump at each new year."""
    if time.kind not in NUMERIC:
        return time
    readings = [replace(time, kind=kind) for kind in MOMENTS]
    are_moments = (q.between(read_number(rows.dialect, each), *DATE_SECONDS) for each in readings)
    figures = [q.count(read_number(rows.dialect, time)), *map(_count_if, are_moments)]
    [(present, *counts)] = rows.engine.rows(rows.select(figures))
    moments = max(counts)
    return readings[counts.index(moments)] if moments and are_few(present - moments, moments) else time


@dataclass(frozen=True)
class Numeral:
    """A text column that is read as numbers or dates. `odd` counts the values that are neither, such as `example`."""

    column: Column
    has_many_values: bool
    odd: int
    example: str

    @property
    def noun(self) -> str:
        return "number" if self.column.kind == "numeral" else "date"


def _odd_note(name: str, count: int, example: str, noun: str = "number") -> str:
    values = counted(count, f"value is not a {noun} and counts", f"values are not {noun}s and count")
    return f"In {name}, {values} as missing: {quoted(example)}{', …' if count > 1 else '.'}"


def numeral_notes(numerals: dict[str, Numeral]) -> list[str]:
    notes = []
    for noun in ("number", "date"):
        if found := {name: each for name, each in numerals.items() if each.noun == noun}:
            slips = [_odd_note(name, one.odd, one.example, noun) for name, one in found.items() if one.odd]
            notes += [f"Read as {noun}s, though held as text: {listed(found)}.", *slips[:NAMES_LISTED]]
    return notes


def _is_blank(value: q.Expr) -> q.Expr:
    # The first LOWER of a Spark session takes two seconds, to build its tables of Unicode.
    trimmed = q.call("TRIM", value)
    lowered = q.call("TRANSLATE", trimmed, q.literal(ascii_uppercase), q.literal(ascii_lowercase))
    return q.one_of(lowered, dict.fromkeys(["", *NO_NUMBER]))


def _is_odd(dialect: Dialect, name: str) -> q.Expr:
    """Whether a column of text holds neither a number nor a spelling of missing."""
    value = q.cast(q.column(name), "VARCHAR")
    return q.all_of([q.is_null(dialect.numeral(value)), q.negated(_is_blank(value))])


def _count_if(condition: q.Expr) -> q.Expr:
    return q.count(q.when(condition, 1))


def find_numerals(rows: Rows, columns: Sequence[Column]) -> dict[str, Numeral]:
    """Find the text columns that hold numbers or ISO dates, apart from blanks and a few slips."""
    texts = [each for each in columns if each.kind == "text" and each.type == "VARCHAR"]
    found = {}
    for chunk in chunks(texts):
        readings = _check_first_rows(rows, chunk)
        for column, (numbers, dates) in _read_in_full(rows, list(readings)).items():
            as_numbers, as_dates = readings[column]
            numeral = _as_numbers(column, *numbers) if as_numbers else None
            if numeral := numeral or (_as_dates(column, *dates) if as_dates else None):
                found[column.name] = numeral
    return found


def _classified(dialect: Dialect, counts: exp.Query) -> exp.Select:
    """Add _NUMBER, _IS_DATE and _IS_BLANK to a query of `value_counts`, so that each distinct value is matched once."""
    tests = [dialect.numeral(VALUE), dialect.matches(VALUE, ISO_MOMENT), _is_blank(VALUE)]
    named = map(q.named, tests, (_NUMBER.name, _IS_DATE.name, _IS_BLANK.name))
    return dialect.computed_once(q.select([q.star(), *named], counts))


def _are_odd() -> tuple[q.Expr, q.Expr]:
    """Return the conditions that a `_classified` value is a slip among numbers, and among dates."""
    return q.all_of([q.is_null(_NUMBER), q.negated(_IS_BLANK)]), q.negated(q.any_of([_IS_DATE, _IS_BLANK]))


def _rows_if(condition: q.Expr) -> q.Expr:
    return q.cast(q.sum_of(q.when(condition, COUNT, 0)), "BIGINT")


def _check_first_rows(rows: Rows, columns: Sequence[Column]) -> dict[Column, tuple[bool, bool]]:
    """Return the columns whose first rows could be numbers or dates, and which. Only these are read in full."""
    names, keys = [q.column(each.name) for each in columns], [COLUMN_INDEX, VALUE]
    head = q.select(names, rows.table, where=rows.condition, limit=FIRST_ROWS)
    first = rows.engine.work.stacked(head, list(map(rows.dialect.text, names)))
    counts = q.select([*keys, q.named(q.count(), COUNT.name)], first, where=q.not_null(VALUE), group_by=keys)
    figures = [COLUMN_INDEX, *map(_rows_if, _are_odd())]
    found = rows.engine.rows(q.select(figures, _classified(rows.dialect, counts), group_by=[COLUMN_INDEX]))
    slips, seen = {index: odd for index, *odd in found}, min(FIRST_ROWS, rows.count)
    readings = {}
    for index, column in enumerate(columns):
        as_numbers, as_dates = (
            2 * odd < seen and are_few(odd, rows.count) for odd in slips.get(index, (0, 0))
        )
        if as_numbers or as_dates:
            readings[column] = as_numbers, as_dates
    return readings


def _read_in_full(rows: Rows, columns: Sequence[Column]) -> dict[Column, tuple[list[Any], list[Any]]]:
    """Return the arguments of `_as_numbers` and `_as_dates` for each column that has a value."""
    if not columns:
        return {}
    dialect, names = rows.dialect, [q.column(each.name) for each in columns]
    (no_number, no_date), is_number = _are_odd(), q.not_null(_NUMBER)
    numbers = [
        _rows_if(is_number),
        _rows_if(no_number),
        q.min_of(q.when(no_number, VALUE)),
        q.count(_NUMBER),
        _count_if(dialect.matches(VALUE, r"[^.]*\.[0-9]*[1-9].*")),
        _count_if(_IS_BLANK),
        _rows_if(q.all_of([is_number, dialect.matches(VALUE, _CODE)])),
    ]
    has_time = q.all_of([_IS_DATE, dialect.matches(VALUE, ".*:.*")])
    dates = [_rows_if(_IS_DATE), _rows_if(no_date), q.min_of(q.when(no_date, VALUE)), _count_if(has_time)]
    source = rows.table if rows.condition is None else rows.select(names)
    values = _classified(dialect, rows.engine.work.value_counts(source, list(map(dialect.text, names))))
    query = q.select(
        [COLUMN_INDEX, *numbers, *dates], values, group_by=[COLUMN_INDEX], order_by=[COLUMN_INDEX]
    )
    return {
        columns[index]: (row[: len(numbers)], row[len(numbers) :]) for index, *row in rows.engine.rows(query)
    }


def _as_dates(column: Column, dates: int, slips: int, example: str | None, times: int) -> Numeral | None:
    if not dates or not are_few(slips, dates):
        return None
    return Numeral(replace(column, kind="timestamp" if times else "date"), False, slips, example or "")


def _as_numbers(
    column: Column,
    numbers: int,
    slips: int,
    example: str | None,
    different: int,
    fractions: int,
    blanks: int,
    codes: int,
) -> Numeral | None:
    is_measure = different > MAX_CODES or fractions > 0
    are_codes = codes and not (fractions and are_few(codes, numbers - codes))
    are_numbers = numbers and not are_codes and are_few(slips, numbers)
    if not are_numbers or not (is_measure or (blanks and not slips)):
        return None
    return Numeral(replace(column, kind="numeral"), different > MAX_CODES, slips, example or "")


def odd_value_notes(engine: Engine, table: q.Source, columns: Sequence[Column]) -> list[str]:
    """Return notes on the values that a model will take as missing, because it reads these text columns as numbers."""
    texts, notes = [each.name for each in columns if each.kind == "text"], []
    for chunk in chunks(texts):
        odd = [q.when(_is_odd(engine.dialect, name), q.cast(q.column(name), "VARCHAR")) for name in chunk]
        [found] = engine.rows(q.select([*map(q.count, odd), *map(q.min_of, odd)], table))
        tallies = zip(chunk, found[: len(chunk)], found[len(chunk) :], strict=True)
        notes += [_odd_note(name, count, example) for name, count, example in tallies if count]
    return notes[:NAMES_LISTED]
