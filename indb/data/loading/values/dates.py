"""Recognising and parsing dates and times, in the many ways that people write them."""

from indb.data.loading.cells import texts
from indb.data.loading.values.tally import Parsing, ValueGroup, either, matches, replaced, rows_of
from indb.data.spellings import quoted
from indb.engines.reading import ColumnReading
from indb.sqlgen import expr as q

_CLOCK = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?(?: ?[AaPp][Mm])?"
_AT = f"(?:T|,? +){_CLOCK}"
_ISO = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ISO_AT = r"[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?"
_YEAR_FIRST = "[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}"
_MONTH = r"[A-Za-z]{3,9}\.?"
_DAYS = {
    "year first": _YEAR_FIRST,
    "month name": f"[0-9]{{1,2}}[-/. ]+{_MONTH}[-/, ]+(?:[0-9]{{2}}){{1,2}}|{_MONTH} [0-9]{{1,2}},? [0-9]{{4}}",
    "dots": r"[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{4}|[0-9]{2}\.[0-9]{2}\.[0-9]{2}",
    "numbers": "[0-9]{1,2}[-/][0-9]{1,2}[-/][0-9]{4}|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}|[0-9]{2}-[0-9]{2}-[0-9]{2}",
}
SHAPES = {
    "iso": _ISO,
    "iso, time": _ISO + _ISO_AT,
    "zoned, time": f"{_ISO}{_ISO_AT}(?:Z| UTC| ?[-+][0-9]{{2}}(?::?[0-9]{{2}})?)",
    **_DAYS,
    **{f"{name}, time": f"(?:{pattern}){_AT}" for name, pattern in _DAYS.items()},
}
"""The patterns of dates, by name. A value has the first shape that matches it."""

_REAL_DAY = either(
    [
        "[12][0-9]{3}-(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])",
        "[12][0-9]{3}-(?:(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)",
        "[12][0-9](?:0[48]|[2468][048]|[13579][26])-02-29",
    ]
)
_REAL_MINUTE = f"{_REAL_DAY}[T ](?:[01][0-9]|2[0-3]):[0-5][0-9]"
_REAL_SECOND = r":[0-5][0-9](?:\.[0-9]{1,9})?"
_CERTAIN = {
    "iso": _REAL_DAY,
    "iso, time": f"{_REAL_MINUTE}(?:{_REAL_SECOND})?",
    "zoned, time": f"{_REAL_MINUTE}{_REAL_SECOND}(?:Z| UTC|[-+](?:0[0-9]|1[0-4])(?::[0-5][0-9])?)",
}
"""For some shapes, a pattern that only valid dates match."""

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_FORMATS = {"dmy": ["%d %m %y", "%d %m %Y"], "mdy": ["%m %d %y", "%m %d %Y"], "ymd": ["%y %m %d"]}
_NAMED_FORMATS = ["%d %b %y", "%d %b %Y", "%d %B %y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
_DIFFER = "differ"


def time_of_day(text: q.Expr) -> q.Expr:
    clock = q.call("upper", replaced(q.call("regexp_extract", text, q.literal(_CLOCK)), " ", ""))
    twelve_hours = q.call("try_strptime", clock, texts(["%I:%M%p", "%I:%M:%S%p", "%I:%M:%S.%f%p"]))
    has_half = q.call("ends_with", clock, q.literal("M"))
    return q.when(has_half, q.cast(twelve_hours, "TIME"), q.try_cast(clock, "TIME"))


def is_time(text: q.Expr) -> q.Expr:
    return q.when(matches(text, _CLOCK), q.not_null(time_of_day(text)), False)


def _parse_timestamp(text: q.Expr, shapes: set[str], order: str) -> q.Expr:
    """Parse text of one of these shapes as a timestamp, which is NULL if there is no such day."""
    moment = q.try_cast(text, "TIMESTAMP")
    if not shapes <= {"iso", "iso, time", "zoned, time"}:
        words = replaced(replaced(text, f"{_AT}$", ""), "[-/., ]+", " ")
        year_first = q.call("try_strptime", words, q.literal("%Y %m %d"))
        in_order = q.call("try_strptime", words, texts(_FORMATS[order] + _NAMED_FORMATS))
        day = q.when(matches(words, "[0-9]{4} .*"), year_first, in_order)
        has_time = q.call("contains", text, q.literal(":"))
        moment = q.when(has_time, q.add(q.cast(day, "DATE"), time_of_day(text)), day)
    if "zoned, time" not in shapes:
        return moment
    zoned = q.try_cast(replaced(replaced(text, " UTC$", "Z"), " ([-+])", r"\1"), "TIMESTAMPTZ")
    in_utc = q.call("make_timestamp", q.call("epoch_us", zoned))
    return q.when(matches(text, SHAPES["zoned, time"]), in_utc, moment)


def helper_columns(text: q.Expr) -> dict[str, q.Expr]:
    """Return the helper columns that `kind` reads: the text parsed in each order of day, month and year."""
    is_candidate = matches(text, either(SHAPES.values()))
    moments = {order: q.when(is_candidate, _parse_timestamp(text, set(SHAPES), order)) for order in ORDERS}
    # Nobody writes a year as one digit.
    return moments | {"ymd": q.when(q.negated(matches(text, "[0-9][-/.][0-9].*")), moments["ymd"])}


def kind(text: q.Expr) -> tuple[q.Expr, q.Expr, q.Expr]:
    """Return SQL for whether the text is a date, for its shape, and for the orders in which it is valid."""
    moments = [q.column(order) for order in ORDERS]
    allowed = [q.when(q.not_null(q.column(order)), q.literal(order)) for order in ORDERS]
    differ = q.when(q.ne(q.least(*moments), q.greatest(*moments)), q.literal(_DIFFER))
    shape = q.case((matches(text, pattern), q.literal(name)) for name, pattern in SHAPES.items())
    return q.not_null(q.coalesce(*moments)), shape, q.call("concat_ws", q.literal(" "), *allowed, differ)


def possible_orders(values: list[ValueGroup]) -> list[str]:
    """Return the orders of day, month and year under which the most values are valid dates."""
    rows = {order: rows_of(each for each in values if order in each.detail) for order in ORDERS}
    return [order for order in ORDERS if rows[order] == max(rows.values())]


def _depends_on_order(value: ValueGroup) -> bool:
    return value.shape.startswith(("dots", "numbers"))


def are_dotted(values: list[ValueGroup]) -> bool:
    return all(each.shape.startswith("dots") for each in values if _depends_on_order(each))


def mixed_zones(values: list[ValueGroup]) -> tuple[str, str] | None:
    """Return a cause and a remedy if only some of the times have an offset. Their order is then unknown."""
    examples = {each.shape == "zoned, time": quoted(each.example) for each in values}
    if len(examples) < 2:
        return None
    return (
        f"times with a zone, as {examples[True]}, and without one, as {examples[False]}",
        "Give them all an offset, or name the column in --text and convert it in a view.",
    )


def proven_order(values: list[ValueGroup]) -> str:
    """Return the only order that the values allow, or an empty text if they allow several."""
    orders = possible_orders(values)
    return orders[0] if len(orders) == 1 and any(map(_depends_on_order, values)) else ""


def resembles(text: q.Expr, values: list[ValueGroup]) -> q.Expr:
    """Return the SQL condition that a text is a date written like these values, and so cannot change how they are parsed."""
    shapes = {each.shape for each in values}
    orders = possible_orders(values)[: None if any(map(_depends_on_order, values)) else 1]
    first, *others = (_parse_timestamp(text, shapes, order) for order in orders)
    if any(_DIFFER in each.detail for each in values):
        agrees = [q.not_null(moment) for moment in others]
    else:
        agrees = [q.eq(first, moment) for moment in others]
    has_shape = matches(text, either(SHAPES[name] for name in sorted(shapes)))
    return q.all_of([has_shape, q.not_null(first), *agrees])


def certain_pattern(values: list[ValueGroup]) -> str | None:
    """Return a pattern of dates that resemble these values, or None if only parsing can tell."""
    shapes = sorted({each.shape for each in values})
    return either(_CERTAIN[name] for name in shapes) if set(shapes) <= set(_CERTAIN) else None


def choose_parsing(text: q.Expr, values: list[ValueGroup], preferred: list[str]) -> Parsing:
    """Choose how to parse a column of dates. `preferred` are the orders to assume if the values allow several."""
    orders = possible_orders(values)
    if are_dotted(values):
        preferred = [*preferred, "dmy"]
    order = next((each for each in preferred if each in orders), None)
    ambiguous = next((each for each in values if _DIFFER in each.detail), None)
    doubt = None
    if order is None and len(orders) > 1 and ambiguous:
        doubt = (
            f"{quoted(ambiguous.example)}, and no date that tells {' from '.join(ORDERS[each] for each in orders[:2])}",
            f"Add {' or '.join(f'--date-order {each}' for each in orders)}.",
        )
    told = order or proven_order(values)
    order = order or orders[0]
    values = [each for each in values if order in each.detail]
    shapes = {each.shape for each in values}
    changes = {
        f"dates read {ORDERS[order]}": any(map(_depends_on_order, values)),
        "dates with a month's name read": any(shape.startswith("month name") for shape in shapes),
        "dates like 2025/3/4 read": any(shape.startswith("year first") for shape in shapes),
    }
    type_name = "TIMESTAMP" if any(shape.endswith("time") for shape in shapes) else "DATE"
    value = q.cast(_parse_timestamp(text, shapes, order), type_name)
    found = ColumnReading(has_offsets=shapes == {"zoned, time"})
    if told and any(map(_depends_on_order, values)):
        found = ColumnReading(date_order=told, has_dotted_dates=are_dotted(values))
    conversions = [change for change, made in changes.items() if made]
    return Parsing(type_name, value, values, conversions, doubt, found)


def agree(values: list[ValueGroup]) -> bool:
    """Whether one order makes dates of all of these values."""
    return any(all(order in each.detail for each in values) for order in ORDERS)
