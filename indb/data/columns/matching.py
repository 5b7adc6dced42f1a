"""Finding the level that a value stands for, however it is written."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import Level

LevelIndexes = Mapping[Level, int]
Matcher = tuple[q.Expr, LevelIndexes]
"""A way to match a value: the SQL for a form of it, such as its lower case, and the level index for each result."""

_PLAIN_NUMBER = re.compile(r" *[+-]?([0-9]+\.?[0-9]*|\.[0-9]+) *")
EXACT_DIGITS = 15
"""A double tells apart all numbers of this many digits."""


def index_among(dialect: Dialect, matchers: Iterable[Matcher]) -> q.Expr:
    """Return the level index from the first matcher that matches, or else NULL."""
    first, *others = [
        dialect.level_index(value, listing) for value, indexes in matchers for listing in _listings(indexes)
    ] or [q.cast(q.literal(None), "INTEGER")]
    return q.coalesce(first, *others) if others else first


def _listings(indexes: LevelIndexes) -> list[list[Level]]:
    """Arrange the forms in lists, each at its level's index. A level's second form is in the second list, and so on."""
    forms: dict[int, list[Level]] = {}
    for form, index in indexes.items():
        forms.setdefault(index, []).append(form)
    listings = []
    for turn in range(max(map(len, forms.values()), default=0)):
        due = {index: each[turn] for index, each in forms.items() if len(each) > turn}
        is_text = isinstance(next(iter(due.values())), str)
        listings.append([due.get(index, _filler(index, is_text)) for index in range(max(due) + 1)])
    return listings


def _filler(index: int, is_text: bool) -> Level:
    """Return a placeholder that equals no trimmed text, date or code."""
    return f" {index}" if is_text else -1e300 * (index + 1)


def spelled_number(text: str) -> float | None:
    if not _PLAIN_NUMBER.fullmatch(text) or len(re.sub(r"\D", "", text).lstrip("0")) > EXACT_DIGITS:
        return None
    return float(text) if math.isfinite(float(text)) else None


def _trimmed(text: str) -> set[Level]:
    return {text.strip(" ")}


def folded_forms(text: str) -> set[Level]:
    """Return what LOWER may make of the text in its usual letter cases. Some engines lower only ASCII letters."""
    text = text.strip(" ")
    cases = (text, text.upper(), text.title(), text.capitalize())
    return {text.lower(), *(re.sub("[A-Z]+", lambda found: found[0].lower(), each) for each in cases)}


def _as_number(text: str) -> set[Level]:
    number = spelled_number(text)
    return set() if number is None else {number}


def lookalikes(levels: Sequence[Level], pooled: Iterable[Level]) -> list[int]:
    """Return the indexes of the levels that are another spelling of a pooled value."""

    def forms(level: Level) -> set[Level]:
        return folded_forms(str(level)) | _as_number(str(level))

    taken = {form for level in pooled for form in forms(level)}
    return [index for index, level in enumerate(levels) if taken and forms(level) & taken]


def respellings(
    dialect: Dialect, column: q.Expr, levels: Sequence[Level], exact: Sequence[int]
) -> list[Matcher]:
    """Return matchers that ignore a text's letter case, its padding, and how it writes a number.

    A form that two levels share matches neither. The levels at the indexes `exact` match only as they are.
    """

    def unambiguous(forms: Callable[[str], set[Level]]) -> dict[Level, int]:
        pairs = [(form, index) for index, level in enumerate(levels) for form in sorted(forms(str(level)))]
        uses = Counter(form for form, _ in pairs)
        return {form: index for form, index in pairs if uses[form] == 1 and index not in exact}

    trimmed = q.call("TRIM", q.cast(column, "VARCHAR"))
    numbers = unambiguous(_as_number)
    folded = {
        form: index for form, index in unambiguous(folded_forms).items() if index not in numbers.values()
    }
    found = {*numbers.values(), *folded.values()}
    padded = {form: index for form, index in unambiguous(_trimmed).items() if index not in found}
    lowered = dialect.text(q.call("LOWER", trimmed))
    return [(lowered, folded), (dialect.text(trimmed), padded), (dialect.numeral(column), numbers)]
