"""The options of a scorecard."""

import math
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np

from indb.core.errors import UsageError
from indb.core.options import Help, flag
from indb.methods.monotone import Monotone
from indb.methods.options import LearnerOptions

ByColumn = list[str] | dict[str, Any]
"""Entries such as "age=25,40", or a mapping from the columns' names."""
MAX_NUMBERS = 63
EXAMPLES = {
    "bin_edges": "age=25,40,60",
    "special_codes": "income=-1,-9",
    "reason_text": "'debt=Too much debt'",
}


class ScorecardOptions(LearnerOptions, frozen=True, kw_only=True):
    base_score: Annotated[float, Help("The points at the base odds.", ge=-1e6, le=1e6)] = 600.0
    base_odds: Annotated[
        float, Help("The odds against the positive class at the base score.", ge=1e-6, le=1e6)
    ] = 50.0
    pdo: Annotated[float, Help("The points that double those odds.", ge=0.01, le=1e6)] = 20.0
    max_bins: Annotated[int, Help("The most bins of a column, besides NULL's.", ge=2, le=64)] = 8
    min_bin_share: Annotated[
        float, Help("The least share of the rows in a bin, with both classes counting alike.", ge=0, le=0.5)
    ] = 0.02
    monotone: Monotone = []
    bin_edges: Annotated[ByColumn, Help("A number's own bins, by their upper ends, as age=25,40,60.")] = []
    special_codes: Annotated[ByColumn, Help("Values of a number that each get a bin, as income=-1,-9.")] = []
    reason_text: Annotated[ByColumn, Help("The wording of a column's reason, as 'debt=Too much debt'.")] = []

    def __post_init__(self) -> None:
        for option in ("bin_edges", "special_codes"):
            self.numbers(option)
        self.texts()

    def numbers(self, option: str) -> dict[str, list[float]]:
        """Return each column's `bin_edges` or `special_codes`, in ascending order."""
        found = {}
        for name, given in _entries(option, getattr(self, option)):
            try:
                parts = given.split(",") if isinstance(given, str) else np.ravel(given)
                numbers = sorted({float(each) + 0.0 for each in parts})
            except (TypeError, ValueError, OverflowError):
                numbers = []
            if not 0 < len(numbers) <= MAX_NUMBERS or not all(map(math.isfinite, numbers)):
                cause = f'{flag(option)} needs 1 to {MAX_NUMBERS} numbers for "{name}".'
                raise UsageError(cause, _remedy(option))
            found[name] = numbers
        return found

    def number_columns(self) -> list[str]:
        return [*super().number_columns(), *self.numbers("bin_edges"), *self.numbers("special_codes")]

    def texts(self) -> dict[str, str]:
        found = dict(_entries("reason_text", self.reason_text))
        for name, text in found.items():
            if not isinstance(text, str) or not text.strip() or not text.isprintable():
                raise UsageError(f'--reason-text needs a line of text for "{name}".', _remedy("reason_text"))
        return found

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        fine = {"max_bins": 16, "min_bin_share": 0.005}
        return [{"max_bins": 3}, {"max_bins": 5}, fine, {"min_bin_share": 0.1}]


def _remedy(option: str) -> str:
    return f"Write it as {flag(option)} {EXAMPLES[option]}, and repeat the option for each column."


def _entries(option: str, given: ByColumn) -> Iterator[tuple[str, Any]]:
    """Yield each column's name and what is given for it. A name may hold "=" unless a text follows it."""
    if isinstance(given, dict):
        yield from given.items()
        return
    seen = set()
    for entry in given:
        name, equals, value = entry.partition("=") if option == "reason_text" else entry.rpartition("=")
        if not (equals and name.strip()):
            raise UsageError(f'{flag(option)} cannot be "{entry}".', _remedy(option))
        if name.strip() in seen:
            raise UsageError(f'{flag(option)} names "{name.strip()}" twice.', "Give each column once.")
        seen.add(name.strip())
        yield name.strip(), value.strip()
