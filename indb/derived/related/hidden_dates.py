"""Finding dates that are held as text or as numbers."""

from collections.abc import Sequence

from indb.data.rows.naming import words_of
from indb.engines.base import Engine
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, Column

FIRST_ROWS = 200
_YEAR, _MONTH, _DAY = "(19|20)[0-9]{2}", "(0[1-9]|1[0-2])", "(0[1-9]|[12][0-9]|3[01])"
_SHORT, _ANY_YEAR = "[0-3]?[0-9]", "(19|20)?[0-9]{2}"
_NAME = "([Jj][Aa][Nn]|[Ff][Ee][Bb]|[Mm][Aa][RrYy]|[Aa][Pp][Rr]|[Jj][Uu][NnLl]|[Aa][Uu][Gg]|[Ss][Ee][Pp]|[Oo][Cc][Tt]"
_NAME += "|[Nn][Oo][Vv]|[Dd][Ee][Cc])[A-Za-z]*"
_WRITTEN = [
    f"{_YEAR}[-/.]{_SHORT}[-/.]{_SHORT}",
    f"{_SHORT}[-/.]{_SHORT}[-/.]{_YEAR}",
    f"{_SHORT}/{_SHORT}/[0-9]{{2}}",
    f"{_SHORT}[- ]?{_NAME}[-, ]*{_ANY_YEAR}",
    f"{_NAME}[- ]({_SHORT},? )?{_ANY_YEAR}",
    f"{_YEAR}[-/]{_MONTH}|{_MONTH}/{_YEAR}|{_YEAR}[- ]?(Q[1-4]|W[0-5][0-9])",
]
WRITTEN_DATE = f" *({'|'.join(_WRITTEN)})([T :][0-2]?[0-9]:[0-5][0-9].*)? *"
"""Matches the usual ways to write a day or a longer period, with or without a time."""
DIGITS_DATE = f"{_YEAR}{_MONTH}({_DAY}([0-9]{{4}}|[0-9]{{6}})?)?"
"""Matches 202401, 20240131 and 20240131235959."""
EPOCH_TIME = "[12][0-9]{9}([0-9]{3}){0,3}"
"""Matches the seconds since 1970, or their thousandths and so on. Many identifiers do too, so the name must agree."""
_TIME_WORDS = {"at", "on", "date", "datetime", "time", "timestamp", "ts", "epoch", "created", "updated"}


def hidden_dates(engine: Engine, source: q.Source, columns: Sequence[Column]) -> list[Column]:
    """Return the columns of text that mostly hold dates, and those in which all the numbers spell dates."""
    dialect = engine.dialect
    columns = [each for each in columns if each.kind in ("text", *NUMERIC)]

    def holds_dates(column: Column) -> q.Expr:
        value: q.Expr = q.column(column.name)
        if column.kind in NUMERIC:
            number = q.cast(value, "DOUBLE")
            # Zero and the like stand for no date.
            value = q.when(q.between(number, 100_000, 9e18), q.cast(q.floor(number), "BIGINT"))
        text, is_named = q.cast(value, "VARCHAR"), not _TIME_WORDS.isdisjoint(words_of(column.name))

        def count(pattern: str) -> q.Expr:
            return q.count(q.when(dialect.matches(text, pattern), 1))

        spelled = count(f"{DIGITS_DATE}|{EPOCH_TIME}" if is_named else DIGITS_DATE)
        are_most = q.gt(q.mul(2, spelled), q.count(q.column(column.name)))
        are_spelled = q.all_of([are_most, q.eq(spelled, q.count(text))])
        return q.any_of([are_spelled, q.gt(q.mul(2, count(WRITTEN_DATE)), q.count(text))])

    if not columns:
        return []
    first = q.select((q.column(each.name) for each in columns), source, limit=FIRST_ROWS)
    [found] = engine.rows(q.select(map(holds_dates, columns), first))
    return [column for column, is_date in zip(columns, found, strict=True) if is_date]
