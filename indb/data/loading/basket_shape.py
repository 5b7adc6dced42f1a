"""Detecting whether rows are shopping baskets (lists of items) or the rows of an ordinary table.

In baskets a cell's position means nothing: the same items turn up in every position, the empty cells come last, and
a basket seldom holds an item twice. Votes, survey answers and repeated measurements also share their values between
columns, but a row of those repeats a value at least as often as chance would have it.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations, zip_longest

SAMPLE_ROWS = 2_000
SEPARATORS = "\t;|, "
MIN_ROWS = 4
MAX_LEADING_COLUMNS = 3
"""How many columns may come before the items, such as a basket's number, date and size."""
MAX_SCALE_LEVELS = 12
"""Cells with more distinct words than this are not answers on a survey's scale."""
POSITIONS_COMPARED = 12

_MEASUREMENT = re.compile(r"[-+]?\d*[.,]\d+|-\d+|\d+[-/.:]\d+[-/.:]\d+.*")
_ITEM_NAME = re.compile(
    r"(?i)(?:item|product|basket|transaction|article|good|purchase)(?:s|\(s\))?(?:[\W_].*|\d+)?"
)
_ORDERED_NAME = re.compile(r"(?i)rank|choice|pref|priority|first|second|1st|2nd|step|stage|round|wave")

Row = Sequence[str]
"""Trimmed cells, with an empty text for a missing value."""


def are_numbered(names: Sequence[str]) -> bool:
    """Whether the names differ only in a number, like item1 and item2."""
    return len({re.sub(r"\d+", "#", name).casefold() for name in names}) == 1 < len(set(names))


def names_items(name: str) -> bool:
    """Whether a column's name says that it holds items, as "products" and "Item 3" do."""
    return _ITEM_NAME.fullmatch(name) is not None


def are_ordered(names: Sequence[str]) -> bool:
    """Whether the names say that the position matters, as on a ranked ballot."""
    return sum(bool(_ORDERED_NAME.search(name)) for name in names) >= 2


def leading_columns(rows: Sequence[Row]) -> int:
    """How many of the first columns describe the basket instead of holding an item."""
    for index in range(MAX_LEADING_COLUMNS):
        if any(len(row) <= index or not row[index] for row in rows):
            return index
        values = [row[index] for row in rows]
        later = [[cell for cell in row[index + 1 :] if cell] for row in rows]
        is_key = len(set(values)) == len(values) >= 30
        is_size = values == [str(len(items)) for items in later]
        # Values that occur only in this position are no items, unless many rows have nothing else: those may be sorted baskets.
        is_apart = set(values).isdisjoint(item for items in later for item in items)
        if not (is_key or is_size or (is_apart and sum(map(bool, later)) >= 0.9 * len(rows))):
            return index
    return MAX_LEADING_COLUMNS


def are_baskets(rows: Sequence[Row], *, may_repeat: bool = False, may_be_one_size: bool = False) -> bool:
    """Whether the rows are baskets. A caller with evidence of its own can relax the test with the keywords."""
    rows = [row for row in rows if any(row)]
    baskets = [[cell for cell in row if cell] for row in rows]
    with_gaps = sum(not all(row[: len(basket)]) for row, basket in zip(rows, baskets, strict=True))
    if len(rows) < MIN_ROWS or with_gaps > 0.02 * len(rows):
        return False
    sizes, items = Counter(map(len, baskets)), Counter(item for basket in baskets for item in basket)
    sizes_vary = max(sizes.values()) <= 0.9 * len(rows) and (len(sizes) >= 3 or may_repeat or may_be_one_size)
    # Rows that all hold every value are rankings.
    if not (sizes_vary or (may_be_one_size and 3 <= min(sizes) < len(items))):
        return False
    positions = [Counter(filter(None, cells)) for cells in zip_longest(*baskets)]
    measurements = sum(count for item, count in items.items() if _MEASUREMENT.fullmatch(item))
    if measurements > 0.1 * items.total() or not _share_items(positions):
        return False

    repeats, expected = _count_repeats(baskets, positions)
    if expected >= 3 and repeats <= expected / 4:
        return True
    if 2 * sum(count for item, count in items.items() if item.isdecimal()) > items.total():
        return (
            sizes_vary and not repeats and all(basket == sorted(basket, key=_by_value) for basket in baskets)
        )
    has_many_items = len(items) > MAX_SCALE_LEVELS and repeats <= 2 * expected + 3
    is_varied = len(items) > 5 and sum(len(set(basket)) for basket in baskets) >= 0.75 * items.total()
    return sizes_vary and (not repeats or has_many_items or (may_repeat and is_varied))


def _by_value(digits: str) -> tuple[int, str]:
    return len(digits), digits


def _share_items(positions: Sequence[Counter[str]]) -> bool:
    """Whether the first position, and the later ones, hold items that other positions hold too."""
    spread = Counter(item for position in positions for item in position)
    shared = [sum(count for item, count in each.items() if spread[item] > 1) for each in positions]
    later = sum(position.total() for position in positions[1:])
    return shared[0] > 0 and sum(shared[1:]) >= 0.4 * later


def _count_repeats(baskets: Sequence[Row], positions: Sequence[Counter[str]]) -> tuple[int, float]:
    """How many pairs of cells in a row are equal, and how many would be if the positions were independent."""
    counts = (Counter(basket[:POSITIONS_COMPARED]) for basket in baskets)
    found = sum(count * (count - 1) // 2 for each in counts for count in each.values())
    expected = sum(
        sum(earlier[item] * count for item, count in later.items()) / earlier.total()
        for earlier, later in combinations(positions[:POSITIONS_COMPARED], 2)
    )
    return found, expected


def may_be_prose(rows: Sequence[Row]) -> bool:
    """Whether text that was split at its spaces may be sentences or names, which must stay whole."""
    words = [word for row in rows for word in row if word]
    punctuated = sum(word[-1] in ".,;:!?" for word in words)
    repeated = sum(len(row) - len(set(row)) for row in ([word for word in row if word] for row in rows))
    is_varied = len(set(words)) > len(words) / 3 and not all(word.isdecimal() for word in words)
    return punctuated + repeated > 0.01 * len(words) or (is_varied and len(rows) >= 30)


def list_separator(texts: Sequence[str]) -> str | None:
    """Return the separator that splits these texts into baskets, or None if they are not lists of items."""
    for separator in SEPARATORS:
        if any(separator in text for text in texts):
            rows = [[cell.strip() for cell in text.split(separator) if cell.strip()] for text in texts]
            if separator == " ":
                return separator if are_baskets(rows) and not may_be_prose(rows) else None
            if are_baskets(rows, may_repeat=True, may_be_one_size=True):
                return separator
    return None
