"""The errors that indb raises. Each names a cause and a remedy."""

from collections.abc import Iterable
from difflib import get_close_matches

NAMES_LISTED = 12
MAX_NAME, MAX_LIST, MAX_CAUSE, MAX_REMEDY = 80, 240, 500, 400
"""Limits in characters. A name, a value or an engine's message can be of any length, and an error must stay readable."""
MAX_WHOLE_NAME = 160
"""A name up to this long is listed whole or not at all. Those of derived columns can differ in a single word."""


def abridged(text: str, max_length: int) -> str:
    """Shorten a text that is too long, by cutting out its middle."""
    if len(text) <= max_length:
        return text
    end = max_length // 3
    return f"{text[: max_length - end - 3]}...{text[-end:]}"


class IndbError(Exception):
    """The base of every error that indb raises. Its `cause` says what is wrong, and its `remedy` what to do."""

    exit_code = 1

    def __init__(self, cause: str, remedy: str) -> None:
        cause, remedy = abridged(cause, MAX_CAUSE), abridged(remedy, MAX_REMEDY)
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"


class DataError(IndbError):
    """The data, or a name in it, does not allow the request."""


class DatabaseError(IndbError):
    """The database refused or failed."""


class UsageError(IndbError):
    """The call is wrong, whatever the data."""

    exit_code = 2


def listed(names: Iterable[object]) -> str:
    """Join the first few names with commas, and say how many more there are."""
    texts = [str(name) for name in names]
    shown = texts[:NAMES_LISTED]
    if len(", ".join(shown)) > MAX_LIST:
        shown = [text if len(text) <= MAX_WHOLE_NAME else abridged(text, MAX_NAME) for text in shown]
    while len(", ".join(shown)) > MAX_LIST:
        shown.pop()
    more = len(texts) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if more else "")


def suggestion(wanted: str, existing: Iterable[str], plural: str) -> str:
    """Return the remedy for a name that was not found: the closest matches, then the names that exist."""
    by_folded = {name.casefold(): name for name in existing}
    if not by_folded:
        return f"There are no {plural} yet."
    near = [f'"{by_folded[name]}"' for name in get_close_matches(wanted.casefold(), by_folded, n=2)]
    guess = f"Did you mean {' or '.join(near)}? " if near else ""
    return f"{guess}The {plural} are: {listed(by_folded.values())}."
