"""Words and signs that people put in cells. The patterns suit both Python and DuckDB."""

import re
import unicodedata

MISSING = ("?", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "\\N", "<NA>")
"""Missing in any column."""
NO_NUMBER = (
    *(spelling.lower() for spelling in MISSING),
    *("-", "--", "–", "—", ".", "..", "n.a.", "none", "nil", "missing", "unknown", "nat", "0000-00-00"),
    *("0000-00-00 00:00:00", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)
"""Missing, in any letter case, among numbers and dates. Among words they may mean something."""

PLACE_CODE = "[A-MO-Z][A-Z]|N[A-NP-Z]|EMEA|APAC|LATAM"
"""Among these, NA is Namibia or North America. NO is left out, as it more often stands beside YES."""

CURRENCY = r"[A-Z]{0,2}\$|[€£¥₹₩₽₺₪₫₱฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|kr|zł"
MEASURE = "kg|mg|lbs?|km|cm|mm|ml|km/h|mph|kWh?|°[CF]?|m²| (?:g|m|l)"
UNIT = f"%|{CURRENCY}|{MEASURE}"

TOTAL = r"\s*(?i:(?:grand )?totals?|totale|sum|summe|gesamt(?:ergebnis)?|合计|合計|итого):?\s*"

TYPED_POINT = "\x02"
"""The decimal mark of a number that its file has typed, so that no convention of text applies to it."""

MAX_QUOTE_LENGTH = 40


def untyped(text: str) -> str:
    return text.replace(TYPED_POINT, ".")


def plain_name(name: str) -> str:
    """A column's name on one line, in Unicode's usual form."""
    return unicodedata.normalize("NFC", re.sub(r"\s*[\r\n\0\xa0]\s*", " ", untyped(name)).strip())


def quoted(text: str) -> str:
    """A cell, for a message."""
    text = untyped(text)
    return f'"{text}"' if len(text) <= MAX_QUOTE_LENGTH else f'"{text[:MAX_QUOTE_LENGTH]}…"'
