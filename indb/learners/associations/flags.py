"""Finding the columns that say whether an item is in the basket, so that its absence is no item."""

from dataclasses import dataclass

from indb.core.errors import listed
from indb.data.columns.feature import Feature
from indb.data.columns.levels import level_text
from indb.data.loading.basket_shape import MAX_LEADING_COLUMNS
from indb.data.training import BaseTraining
from indb.sqlgen.kinds import NUMERIC

MAX_QUANTITY_SHARE = 1 / 3
"""In a table of mostly zeros, up to this share of the other cells may be above 1. Answers on a scale have more."""
MAX_STRAY_SHARE = 0.05
"""In any table of flags, this share of the cells that are not 0 may be something other than 1."""
MAX_SPARSE_SHARE = 1 / 3
"""A basket holds few of the items. Where more cells than this say yes, "no" is an answer too, as in a vote."""
MIN_FLAGS_PER_OTHER_COLUMN = 3
ABOVE_ZERO = 2
"""The code of a number's upper bin, when it is cut at 0."""

_YES = {"1", "true", "t", "yes", "y", "x", "✓", "✔", "checked", "selected", "ja", "oui", "si", "sí", "sim"}
_NOTHING = {"", "0", "false", "-", "?"}
_NO = {"f", "no", "n", "unchecked", "not selected", "nein", "nee", "non", "não"}
_UNDO = "To make each value an item, add --by-column."


@dataclass(frozen=True)
class Flag:
    """A column that says whether one item is in the basket."""

    codes: list[int]
    """The codes that mean that the item is present."""
    cells: int
    present: int
    above_one: int = 0
    says_no: bool = False
    """Whether absence is written as a word, which may be an answer."""


def flag_columns(training: BaseTraining) -> tuple[dict[str, Flag], list[str]]:
    """Return the flag columns by name, and a sentence for the summary. An ordinary table has none."""
    found = {
        each.name: _level_flag(each, training.rows.count)
        if each.is_category
        else _number_flag(each, training)
        for each in training.features
    }
    flags = {name: flag for name, flag in found.items() if flag}
    others = [name for name in found if name not in flags]
    cells, present = sum(each.cells for each in flags.values()), sum(each.present for each in flags.values())
    has_words = any(each.says_no for each in flags.values())
    if len(others) > min(MAX_LEADING_COLUMNS, len(flags) // MIN_FLAGS_PER_OTHER_COLUMN):
        return {}, []
    is_too_full = present > MAX_SPARSE_SHARE * cells
    if (others or has_words) and (is_too_full or len(flags) < MIN_FLAGS_PER_OTHER_COLUMN):
        return {}, []
    share = MAX_QUANTITY_SHARE if 2 * present <= cells else MAX_STRAY_SHARE
    if sum(each.above_one for each in flags.values()) > max(1, share * present):
        return {}, []

    columns = f"column but {listed(others)}" if others else "column"
    if quantities := [name for name, flag in flags.items() if flag.above_one]:
        note = f"Each {columns} is an item where it is above 0, so the quantities in {listed(quantities)} count as 1."
    else:
        note = f"Every {columns} is a flag, so it is an item where it is true, 1, yes or marked."
    return flags, [f"{note} {_UNDO}"]


def _level_flag(feature: Feature, rows: int) -> Flag | None:
    words = [level_text(level).strip().casefold().removesuffix(".0") for level in feature.levels]
    yes = {*_YES, feature.name.casefold()} - _NO - _NOTHING
    codes = [code for code, word in enumerate(words, 1) if word in yes]
    # Two different marks, such as x and y, are the levels of a category.
    if feature.pooled_rows or len({word[0] for word in words if word in yes}) != 1:
        return None
    if not {*words} <= yes | _NO | _NOTHING:
        return None
    present = sum(feature.level_rows[code - 1] for code in codes)
    return Flag(codes, rows, present, says_no=not _NO.isdisjoint(words))


def _number_flag(feature: Feature, training: BaseTraining) -> Flag | None:
    if feature.kind not in (*NUMERIC, "numeral"):
        return None
    spread = training.spreads[feature.name]
    is_zero, is_one = ((spread.lows == value) & (spread.highs == value) for value in (0, 1))
    ones, others = int(spread.counts[is_one].sum()), int(spread.counts[~is_zero & ~is_one].sum())
    if others:
        # A quantity is sometimes 0 or missing, and most of its other values are 1.
        is_ever_absent = is_zero.any() or feature.missing_share > 0
        is_odd = (spread.lows < 0) | (spread.lows % 1 != 0)
        has_odd_values = spread.counts[is_odd].sum() > max(1, MAX_STRAY_SHARE * ones)
        if not is_ever_absent or has_odd_values or others > ones + 2:
            return None
    return Flag([ABOVE_ZERO], round(spread.present / (1 - feature.missing_share)), ones + others, others)
