"""Finding every way in which each column's values are written, in all rows.

Classifying a value is slow, and confirming that it resembles those already seen is quick. So the first rows
are classified, and after them only the values that resemble none so far.
"""

import re
from collections.abc import Collection, Sequence

from sqlglot import exp

from indb.data.loading.cells import Cells, cell
from indb.data.loading.values import dates, numbers, screening
from indb.data.loading.values.tally import Cleaning, Tally, ValueGroup, cleaned, literally, matches, rows_of
from indb.data.spellings import NO_NUMBER, PLACE_CODE, TYPED_POINT
from indb.engines.base import Engine
from indb.sqlgen import expr as q

FIRST_ROWS = 1_000
FIRST_CELLS = 40_000
MAX_ROUNDS = 5
"""How many batches of new values are classified before the survey gives up and classifies all values."""
MIN_WORD_SHARE = 0.2
"""A column in which this share of the values are words is text, whatever the later rows hold."""

_BOOLEAN = "(?i)true|false"
_MAY_BE_UNTIDY = r"^[\s\x00]|[\s\x00]$|[\p{M}\x{a0}\x{1160}-\x{11ff}\x{2007}\x{2009}\x{202f}\x{3000}]"


def survey(
    engine: Engine, cells: Cells, nulls: Sequence[str], as_text: Collection[int], step: int
) -> list[Tally]:
    """Return a tally for each column. Each query covers `step` columns.

    `nulls` are further spellings of a missing value. The columns in `as_text` will be text whatever they hold.
    """
    indexes = range(len(cells.grid.names))
    batch = max(50, min(FIRST_ROWS, FIRST_CELLS // len(indexes)))
    parts = (indexes[start : start + step] for start in indexes[::step])
    return [tally for part in parts for tally in _survey(engine, cells, part, batch, nulls, as_text).values()]


def _survey(
    engine: Engine, cells: Cells, indexes: range, batch: int, nulls: Sequence[str], as_text: Collection[int]
) -> dict[int, Tally]:
    tallies = {index: Tally() for index in indexes}
    failure = q.call("error", q.literal("an irregular row"))
    refusal = q.when(cells.irregular or q.literal(False), failure, q.cast(exp.Null(), "VARCHAR"))

    def classify(values: dict[int, q.Expr], source: q.Source, limit: int | None = None) -> int:
        """Add the values of up to `limit` rows that have any, and return how many rows those were."""
        named = [q.named(value, cell(index).name) for index, value in values.items()]
        rows = q.select([*named, q.named(refusal, "refusal")], source)
        # The test for irregular rows is part of this filter. A separate filter might run later, and miss rows that this one
        # drops.
        has_any = q.not_null(q.coalesce(q.column("refusal"), *map(cell, values)))
        count = 0
        query = _tally_query(q.select([q.star()], rows, where=has_any, limit=limit), list(values), nulls)
        for index, (family, shape, detail), cleaning, size, example in engine.rows(query):
            if index < 0:
                count = size
            else:
                tallies[index].values.append(ValueGroup(family, shape, detail, size, example))
                tallies[index].cleaning = max(tallies[index].cleaning, Cleaning(cleaning))
        return count

    if classify({index: cell(index) for index in indexes}, cells.source, batch) < batch:
        return tallies
    unsure, unusual = list(indexes), None
    may_screen = not nulls and len(indexes) == len(cells.grid.names)
    for _ in range(MAX_ROUNDS):
        checks = {index: _is_known(index, tallies[index], nulls, index in as_text) for index in unsure}
        novel = {index: q.when(check, exp.Null(), cell(index)) for index, check in checks.items() if check}
        if novel and may_screen and not (unusual and unusual.is_complete):
            unusual = _screen(engine, cells, tallies, as_text)
            may_screen = unusual is not None
        is_settled = not novel or classify(novel, unusual.source if unusual else cells.source, batch) < batch
        if is_settled and novel and unusual and not unusual.is_complete:
            may_screen, unusual = False, None  # many lines are unusual, yet hold nothing new
        elif is_settled:
            unsure = [index for index in unsure if _is_mixed(tallies[index]) and index not in as_text]
            break
    # Count the mixed columns in full, since their type depends on how few the odd values are.
    for index in unsure:
        tallies[index] = Tally()
    if unsure:
        classify({index: cell(index) for index in unsure}, cells.source)
    return tallies


def _screen(
    engine: Engine, cells: Cells, tallies: dict[int, Tally], as_text: Collection[int]
) -> screening.Unusual | None:
    if cells.lines is None:
        return None
    patterns = [
        screening.any_cell(cells.lines)
        if _is_mixed(tally) and index not in as_text
        else screening.known_cell(cells.lines, tally, index in as_text or _is_surely_text(tally))
        for index, tally in tallies.items()
    ]
    return screening.unusual_lines(engine, cells.lines, patterns)


def _is_text(tally: Tally) -> bool:
    words = rows_of(tally.of("word"))
    return words >= max(20, MIN_WORD_SHARE * rows_of(tally.present)) or 0 < words == rows_of(tally.present)


def _is_surely_text(tally: Tally) -> bool:
    return _is_text(tally) and rows_of(tally.present) >= 20


def _is_mixed(tally: Tally) -> bool:
    if _is_text(tally):
        return False
    if len({each.family for each in tally.present}) > 1:
        return True
    if numbers.zero_padded(tally.of("number")) and numbers.decimals(tally.of("number")):
        return True
    return not (numbers.agree(tally.of("number")) and dates.agree(tally.of("date")))


def _is_known(index: int, tally: Tally, nulls: Sequence[str], is_text: bool) -> q.Expr | None:
    """Return SQL for whether a cell adds nothing new to the tally, or None if the column must be counted in full."""
    raw = cell(index)
    text = cleaned(raw, tally.cleaning)
    is_known_missing = q.one_of(text, tally.spellings) if tally.spellings else None
    if is_text or _is_surely_text(tally):
        missing = _missing_pattern(nulls)
        is_notable = q.call("regexp_matches", text, q.literal(f"{_MAY_BE_UNTIDY}|^(?:{missing})$"))
        is_tidy = q.eq(cleaned(raw, Cleaning.NORMALIZE), text)
        is_value = q.negated(matches(text, missing))
        return q.when(is_notable, q.all_of([is_tidy, q.any_of([is_known_missing, is_value])]), True)
    if _is_mixed(tally):
        return None
    resembles = None
    if values := tally.of("number"):
        resembles = numbers.resembles(text, values)
    elif values := tally.of("date"):
        resembles = dates.resembles(text, values)
    elif tally.of("time"):
        resembles = dates.is_time(text)
    elif tally.of("boolean"):
        resembles = matches(text, _BOOLEAN)
    if resembles and nulls:
        resembles = q.all_of([resembles, q.negated(matches(text, null_pattern(nulls)))])
    return q.any_of([resembles, is_known_missing])


def null_pattern(nulls: Sequence[str]) -> str:
    """Return a regular expression for these spellings of a missing value. -200 also matches -200.0 and -200,00."""
    wholes = (re.fullmatch(r"(-?[0-9]+)(?:\.0+)?", null) for null in nulls)
    return "|".join(
        f"{whole[1]}(?:[.,{TYPED_POINT}]0+)?" if whole else _with_any_mark(null)
        for null, whole in zip(nulls, wholes, strict=True)
    )


def _with_any_mark(null: str) -> str:
    # Before three digits, a mark may separate thousands.
    if match := re.fullmatch(r"(-?[0-9]+)([.,])([0-9]+)", null):
        return f"{match[1]}[{match[2] if len(match[3]) == 3 else '.,'}{TYPED_POINT}]{match[3]}0*"
    return literally(null)


def _missing_pattern(nulls: Sequence[str]) -> str:
    return f"(?i:{null_pattern(NO_NUMBER)})|{null_pattern(['', *nulls])}"


def _tally_query(rows: exp.Select, indexes: Sequence[int], nulls: Sequence[str]) -> exp.Select:
    """Return a query with a row for each column and way of writing. The row of column -1 counts the input rows."""
    index, raw, text, size = map(q.column, ("position", "raw", "text", "size"))
    lists = {"position": [q.literal(n) for n in (-1, *indexes)], "raw": [q.literal(""), *map(cell, indexes)]}
    unnested = (q.named(q.call("unnest", exp.Array(expressions=each)), name) for name, each in lists.items())
    selected = [index, raw, q.named(cleaned(raw, Cleaning.NORMALIZE), "text"), q.named(q.count(), "size")]
    distinct = q.select(selected, q.select(unnested, rows), where=q.not_null(raw), group_by=[index, raw])
    parts = numbers.helper_columns(text) | dates.helper_columns(text)
    taken_apart = q.select([q.star(), *(q.named(value, name) for name, value in parts.items())], distinct)

    none = q.literal("")
    ways = [
        ("missing", (matches(text, _missing_pattern(nulls)), none, text)),
        ("date", dates.kind(text)),
        *(("number", kind) for kind in numbers.kinds(text)),
        ("time", (dates.is_time(text), none, none)),
        ("boolean", (matches(text, _BOOLEAN), none, none)),
        ("word", (matches(text, PLACE_CODE), q.literal("region code"), none)),
        ("word", (q.literal(True), none, none)),
    ]
    way = q.case(
        (condition, q.call("list_value", q.literal(family), shape, detail))
        for family, (condition, shape, detail) in ways
    )
    levels = [(q.eq(cleaned(raw, level), text), int(level)) for level in (Cleaning.NONE, Cleaning.TRIM)]
    cleaning = q.case(levels, int(Cleaning.NORMALIZE))
    labelled = q.select([index, text, size, q.named(way, "way"), q.named(cleaning, "cleaning")], taken_apart)
    keys = [index, q.column("way")]
    measures = [q.max_of(q.column("cleaning")), q.sum_of(size), q.max_of(text)]
    return q.select([*keys, *measures], labelled, group_by=keys, order_by=keys)
