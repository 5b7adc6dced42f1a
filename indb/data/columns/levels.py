"""Converting levels, which are the values of a category or the labels of classes, to and from text."""

import zlib
from collections.abc import Sequence
from decimal import Decimal

from indb.data.columns.moments import in_utc
from indb.sqlgen.kinds import Kind, Level

MAX_SHOWN_LENGTH = 100


def level_from_text(text: str, kind: Kind) -> Level:
    if kind == "timestamp":
        return in_utc(text)
    if kind == "boolean":
        return text == "true"
    if kind == "integer":
        # A column of whole numbers may arrive as decimals, as pandas makes it when a value is missing.
        number = Decimal(text)
        return int(number) if number.is_finite() and number == int(number) else float(number)
    return float(text) if kind in ("real", "numeral") else text


def level_text(level: Level) -> str:
    """Return a level as it is written in the data."""
    return str(level).lower() if isinstance(level, bool) else str(level)


def shortened(text: str) -> str:
    """Shorten a text for display. A checksum tells apart long texts that begin alike."""
    if len(text) <= MAX_SHOWN_LENGTH:
        return text
    return f"{text[: MAX_SHOWN_LENGTH // 2]}…{zlib.crc32(text.encode(errors='replace')):08x}"


def shown_levels(levels: Sequence[Level]) -> list[str]:
    """Format levels for display, with quotes where bare text would be invisible or would read as something else."""

    def shown(level: Level) -> str:
        text = shortened(level_text(level))
        return f"'{text}'" if text in ("", "NULL") or text != text.strip() or "," in text else text

    return [shown(level) for level in levels]
