"""Finding the columns of text that hold numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from indb import expr as q
from indb.engines.base import Engine
from indb.engines.dialect import Dialect
from indb.engines.relation import Column
from indb.errors import NAMES_LISTED, listed
from indb.expr import Expr
from indb.features.rows import Rows
from indb.loading.spellings import NO_NUMBER, quoted
from indb.sections import counted

FIRST_ROWS = 200
COLUMNS_PER_QUERY = 100
MOST_CODES = 20
"""Up to this many whole numbers, in text that has no blanks to explain its type, are a category's codes."""
_CODE = r" *(0[0-9].*|[0-9]{16,}|\+[0-9]{9,}) *"
"""Leading zeros, and digits too many to be a quantity."""


def are_few(odd: int, usual: int) -> bool:
    """Whether the odd values in a column are slips, as opposed to a sign that it holds text."""
    return odd <= max(2, usual / 100) and 5 * odd <= usual


@dataclass(frozen=True)
class Numeral:
    column: Column
    has_many_values: bool
    odd: int
    example: str


def _odd_note(name: str, count: int, example: str) -> str:
    values = counted(count, "value is not a number and counts", "values are not numbers and count")
    return f"In {name}, {values} as missing: {quoted(example)}{', …' if count > 1 else '.'}"


def numeral_notes(numerals: dict[str, Numeral]) -> list[str]:
    if not numerals:
        return []
    slips = [_odd_note(name, each.odd, each.example) for name, each in numerals.items() if each.odd]
    return [f"Read as numbers, though held as text: {listed(numerals)}.", *slips[:NAMES_LISTED]]


def _is_blank(value: Expr) -> Expr:
    return q.one_of(q.call("LOWER", q.call("TRIM", value)), ["", *NO_NUMBER])


def _is_odd(dialect: Dialect, name: str) -> Expr:
    """Whether a column of text holds neither a number nor a spelling of missing."""
    value = q.cast(q.column(name), "VARCHAR")
    return q.all_of([q.is_null(dialect.numeral(value)), q.negated(_is_blank(value))])


def _count_if(condition: Expr) -> Expr:
    return q.count(q.when(condition, 1))


def find_numerals(rows: Rows, columns: Sequence[Column]) -> dict[str, Numeral]:
    """Those of the columns that are text, yet hold numbers but for blanks and a few slips."""
    texts = [each for each in columns if each.kind == "text" and each.type == "VARCHAR"]
    found = {}
    for start in range(0, len(texts), COLUMNS_PER_QUERY):
        chunk = texts[start : start + COLUMNS_PER_QUERY]
        for column in _promising(rows, chunk):
            if numeral := _examined(rows, column):
                found[column.name] = numeral
    return found


def _promising(rows: Rows, columns: Sequence[Column]) -> list[Column]:
    """The columns that their first rows do not rule out, which saves reading the others in full."""
    first = q.select(
        (q.column(each.name) for each in columns), rows.table, where=rows.condition, limit=FIRST_ROWS
    )
    [counts] = rows.engine.rows(
        q.select((_count_if(_is_odd(rows.dialect, each.name)) for each in columns), first)
    )
    seen = min(FIRST_ROWS, rows.count)
    return [each for each, odd in zip(columns, counts, strict=True) if 2 * odd < seen]


def _examined(rows: Rows, column: Column) -> Numeral | None:
    dialect, value, size = rows.dialect, q.column(column.name), q.column("__indb_rows")
    number, odd = dialect.numeral(value), _is_odd(dialect, column.name)
    distinct = q.select(
        [value, q.named(q.count(), size.name)], rows.table, where=rows.condition, group_by=[value]
    )
    measures = [
        q.coalesce(q.sum_of(q.when(q.not_null(number), size)), 0),
        q.coalesce(q.sum_of(q.when(odd, size)), 0),
        q.min_of(q.when(odd, value)),
        q.count(number),
        _count_if(dialect.matches(value, r"[^.]*\.[0-9]*[1-9].*")),
        _count_if(_is_blank(value)),
        _count_if(q.all_of([q.not_null(number), dialect.matches(value, _CODE)])),
    ]
    [(numbers, slips, example, different, fractions, blanks, codes)] = rows.engine.rows(
        q.select(measures, distinct)
    )
    is_measure = different > MOST_CODES or fractions > 0
    if (
        not numbers
        or codes
        or not are_few(int(slips), int(numbers))
        or not (is_measure or (blanks and not slips))
    ):
        return None
    return Numeral(replace(column, kind="numeral"), different > MOST_CODES, int(slips), example or "")


def odd_value_notes(engine: Engine, table: q.Source, columns: Sequence[Column]) -> list[str]:
    """What a model that reads these columns as numbers will take as missing."""
    texts, notes = [each.name for each in columns if each.kind == "text"], []
    for start in range(0, len(texts), COLUMNS_PER_QUERY):
        chunk = texts[start : start + COLUMNS_PER_QUERY]
        odd = [q.when(_is_odd(engine.dialect, name), q.cast(q.column(name), "VARCHAR")) for name in chunk]
        [found] = engine.rows(q.select([*map(q.count, odd), *map(q.min_of, odd)], table))
        tallies = zip(chunk, found[: len(chunk)], found[len(chunk) :], strict=True)
        notes += [_odd_note(name, count, example) for name, count, example in tallies if count]
    return notes[:NAMES_LISTED]
