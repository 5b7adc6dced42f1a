"""Words and signs that people type in cells. The patterns are valid in both Python and DuckDB."""

import re
import unicodedata

MISSING = ("?", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "\\N", "<NA>")
"""These spellings mean a missing value in any column."""
NO_NUMBER = (
    *(spelling.lower() for spelling in MISSING),
    *("-", "--", "–", "—", ".", "..", "n.a.", "none", "nil", "missing", "unknown", "nat", "0000-00-00"),
    *("0000-00-00 00:00:00", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)
"""These mean a missing value among numbers and dates, in any letter case. Among words they may mean something."""

PLACE_CODE = "[A-MO-Z][A-Z]|N[A-NP-Z]|EMEA|APAC|LATAM"
"""Codes of countries and regions, among which NA is Namibia or North America. NO is more often the opposite of YES."""

CURRENCY = r"[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫₱฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|kr|zł"
MEASURE = "kg|mg|lbs?|km|cm|mm|ml|km/h|mph|kWh?|°[CF]?|m²| (?:g|m|l)"
UNIT = f"%|{CURRENCY}|{MEASURE}"

TOTAL = r"\s*(?i:(?:grand )?totals?|totale|sum|summe|gesamt(?:ergebnis)?|合计|合計|итого):?\s*"

TYPED_POINT = "\x02"
"""Stands for the decimal mark of a cell that the file itself marks as a number, which must not be read as local
text."""

MAX_QUOTE_LENGTH = 40


def untyped(text: str) -> str:
    return text.replace(TYPED_POINT, ".")


def plain_name(name: str) -> str:
    """Return a column's name on one line, in Unicode's normal form NFC."""
    return unicodedata.normalize("NFC", re.sub(r"\s*[\r\n\0\xa0]\s*", " ", untyped(name)).strip())


def quoted(text: str) -> str:
    """Quote and shorten a cell for a message."""
    text = untyped(text)
    return f'"{text}"' if len(text) <= MAX_QUOTE_LENGTH else f'"{text[:MAX_QUOTE_LENGTH]}…"'
