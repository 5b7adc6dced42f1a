"""Options that give a value for each class, as texts such as "yes=10" or as a mapping from labels."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from indb.core.errors import DataError, UsageError
from indb.core.options import flag

MAX_FACTOR = 1e12
Key = TypeVar("Key")
PerClass = list[str] | dict[Any, Any]


def entries(option: str, given: PerClass, key: Callable[[Any], Key]) -> Iterator[tuple[Key, Any]]:
    if isinstance(given, Mapping):
        for label, value in given.items():
            if option == "costs" and isinstance(value, Mapping):
                yield from ((key((label, other)), each) for other, each in value.items())
            else:
                yield key(label), value
        return
    for text in given:
        name, equals, value = text.rpartition("=")
        if not equals:
            raise UsageError(f'{flag(option)} cannot be "{text}".', "Write each entry as LABEL=NUMBER.")
        try:
            yield key(name), value
        except DataError:
            # A label may hold a comma, so commas divide entries only where the whole names no class.
            if "," not in text or "=" not in name:
                raise
            yield from entries(option, [part.strip() for part in text.split(",")], key)


def numbers_by_class(option: str, given: PerClass, key: Callable[[Any], Key]) -> dict[Key, float]:
    numbers = {name: as_number(value) for name, value in entries(option, given, key)}
    if not all(abs(number) <= MAX_FACTOR for number in numbers.values()):
        cause = f"{flag(option)} cannot be {given!r}."
        raise UsageError(cause, f"Give each entry a number of at most {MAX_FACTOR:g}.")
    return numbers


def as_number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
