"""Finding the columns of text that hold numbers or dates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from indb.core.errors import NAMES_LISTED, listed
from indb.core.sections import counted
from indb.data.columns.moments import ISO_MOMENT
from indb.data.columns.spread import chunks
from indb.data.rows.rows import SIZE, VALUE, Rows
from indb.data.spellings import NO_NUMBER, quoted
from indb.engines.base import Engine
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import Column

FIRST_ROWS = 200
MAX_CODES = 20
"""A text column with up to this many distinct whole numbers is a category, unless blanks explain why it is text."""
_CODE = r" *(0[0-9].*|[0-9]{16,}|\+[0-9]{9,}) *"
"""Matches a code that is no quantity: one with leading zeros, or with too many digits."""


def are_few(odd: int, usual: int) -> bool:
    """Whether the odd values in a column are slips, as opposed to a sign that it holds text."""
    return odd <= max(2, usual / 100) and 5 * odd <= usual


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
    return q.one_of(lowered, ["", *NO_NUMBER])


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
        for column, as_numbers, as_dates in _check_first_rows(rows, chunk):
            numeral = _try_as_numbers(rows, column) if as_numbers else None
            if numeral := numeral or (_try_as_dates(rows, column) if as_dates else None):
                found[column.name] = numeral
    return found


def _is_no_date(dialect: Dialect, name: str) -> q.Expr:
    value = q.column(name)
    return q.negated(q.any_of([dialect.matches(value, ISO_MOMENT), _is_blank(value)]))


def _check_first_rows(rows: Rows, columns: Sequence[Column]) -> list[tuple[Column, bool, bool]]:
    """Return whether each column's first rows could be numbers, and dates. Only such columns are read in full."""
    names, index = [q.column(each.name) for each in columns], q.column("column_index")
    head = q.select(names, rows.table, where=rows.condition, limit=FIRST_ROWS)
    first = rows.engine.work.stacked(head, list(map(rows.dialect.text, names)))
    odd = [_count_if(test(rows.dialect, VALUE.name)) for test in (_is_odd, _is_no_date)]
    found = rows.engine.rows(q.select([index, *odd], first, group_by=[index], order_by=[index]))
    seen = min(FIRST_ROWS, rows.count)
    return [(columns[i], 2 * no_numbers < seen, 2 * no_dates < seen) for i, no_numbers, no_dates in found]


def _aggregate_distinct(rows: Rows, column: Column, measures: list[q.Expr]) -> list[tuple[Any, ...]]:
    """Compute aggregates over a column's distinct values, which saves most of the pattern matching."""
    return rows.engine.rows(q.select(measures, rows.tallies(q.column(column.name))))


def _rows_if(condition: q.Expr) -> q.Expr:
    return q.coalesce(q.sum_of(q.when(condition, SIZE)), 0)


def _try_as_dates(rows: Rows, column: Column) -> Numeral | None:
    value, odd = VALUE, _is_no_date(rows.dialect, VALUE.name)
    is_date = rows.dialect.matches(value, ISO_MOMENT)
    has_time = q.all_of([is_date, rows.dialect.matches(value, ".*:.*")])
    measures = [_rows_if(is_date), _rows_if(odd), q.min_of(q.when(odd, value)), _count_if(has_time)]
    [(dates, slips, example, times)] = _aggregate_distinct(rows, column, measures)
    if not dates or not are_few(int(slips), int(dates)):
        return None
    return Numeral(replace(column, kind="timestamp" if times else "date"), False, int(slips), example or "")


def _try_as_numbers(rows: Rows, column: Column) -> Numeral | None:
    dialect, value = rows.dialect, VALUE
    number, odd = dialect.numeral(value), _is_odd(dialect, VALUE.name)
    measures = [
        _rows_if(q.not_null(number)),
        _rows_if(odd),
        q.min_of(q.when(odd, value)),
        q.count(number),
        _count_if(dialect.matches(value, r"[^.]*\.[0-9]*[1-9].*")),
        _count_if(_is_blank(value)),
        _rows_if(q.all_of([q.not_null(number), dialect.matches(value, _CODE)])),
    ]
    [figures] = _aggregate_distinct(rows, column, measures)
    numbers, slips, example, different, fractions, blanks, codes = figures
    is_measure = different > MAX_CODES or fractions > 0
    are_codes = codes and not (fractions and are_few(int(codes), int(numbers - codes)))
    are_numbers = numbers and not are_codes and are_few(int(slips), int(numbers))
    if not are_numbers or not (is_measure or (blanks and not slips)):
        return None
    return Numeral(replace(column, kind="numeral"), different > MAX_CODES, int(slips), example or "")


def odd_value_notes(engine: Engine, table: q.Source, columns: Sequence[Column]) -> list[str]:
    """Return notes on the values that a model will take as missing, because it reads these text columns as numbers."""
    texts, notes = [each.name for each in columns if each.kind == "text"], []
    for chunk in chunks(texts):
        odd = [q.when(_is_odd(engine.dialect, name), q.cast(q.column(name), "VARCHAR")) for name in chunk]
        [found] = engine.rows(q.select([*map(q.count, odd), *map(q.min_of, odd)], table))
        tallies = zip(chunk, found[: len(chunk)], found[len(chunk) :], strict=True)
        notes += [_odd_note(name, count, example) for name, count, example in tallies if count]
    return notes[:NAMES_LISTED]
