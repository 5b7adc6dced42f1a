"""Screening a large CSV file a line at a time, so that the survey need look only at its unusual lines.

One regular expression for a whole line is over twice as quick as splitting it and testing each cell. It matches only
lines whose every value is written like one seen before. It need not match all of those.
"""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from indb.data.loading.cells import LINE, Lines
from indb.data.loading.values import dates, numbers
from indb.data.loading.values.tally import Tally, either, literally, matches
from indb.data.spellings import NO_NUMBER
from indb.engines.base import Engine
from indb.engines.duckdb.failures import UnreadableInput
from indb.sqlgen import expr as q

MAX_UNUSUAL_LINES = 9_000
"""With a limit above 10,000, DuckDB would read the file on one thread."""
MAX_COLUMNS = 64
MAX_PATTERN_LENGTH = 120_000
"""Beyond these, the pattern's states may not fit in DuckDB's cache, and it is then slower than testing the cells."""

_STEM = 4
_STEMS = sorted({word[:length] for word in NO_NUMBER if word.isascii() for length in range(_STEM + 1)})
"""The ways in which a spelling of a missing value begins, in its first few characters."""
_TIDY_LETTERS = (
    r"[\x{a1}-\x{17e}\x{180}-\x{2ff}\x{370}-\x{482}\x{2018}-\x{2027}\x{20a0}-\x{20bf}"
    r"\x{3041}-\x{3096}\x{30a1}-\x{30ff}\x{4e00}-\x{9fff}\x{ac00}-\x{d7a3}]"
)
"""Common characters beyond ASCII that cleaning leaves alone, and that no spelling of a missing value has."""


class Unusual(NamedTuple):
    source: q.Source
    """The cells of the unusual lines."""
    is_complete: bool
    """Whether these are all of them, and not only the first."""


def any_cell(lines: Lines) -> str:
    return either(['"(?:[^"]|"")*"', f'[^"{lines.separator}]*'])


def known_cell(lines: Lines, tally: Tally, is_text: bool) -> str | None:
    """Return a pattern of cells that add nothing to the tally, or None if a pattern cannot tell."""
    if tally.cleaning:
        return None
    bare = _known_value(tally, is_text, f'"{lines.separator}')
    if bare is None or not lines.has_quotes:
        return bare
    quoted = _known_value(tally, is_text, '"')
    return either([bare, f'"{quoted}"'])


def unusual_lines(engine: Engine, lines: Lines, cells: Sequence[str | None]) -> Unusual | None:
    """Find the lines that may be irregular, or whose cells do not match these patterns. Return None if the file cannot
    be screened."""
    pattern = literally(lines.separator).join(filter(None, cells))
    if not all(cells) or len(cells) > MAX_COLUMNS or len(pattern) > MAX_PATTERN_LENGTH:
        return None
    may_be_irregular = q.call("regexp_matches", LINE, q.literal(lines.irregular_start))
    is_unusual = q.any_of([q.negated(matches(LINE, pattern)), may_be_irregular])
    try:
        rows = engine.rows(q.select([LINE], lines.source, where=is_unusual, limit=MAX_UNUSUAL_LINES))
    except UnreadableInput:
        return None
    # A line that ends inside quotes is only a part of its row.
    whole_row = re.compile(f"{any_cell(lines)}(?:{re.escape(lines.separator)}{any_cell(lines)})*")
    if not all(whole_row.fullmatch(line) for (line,) in rows):
        return None
    return Unusual(lines.cells_of([line for (line,) in rows]), len(rows) < MAX_UNUSUAL_LINES)


def _known_value(tally: Tally, is_text: bool, barred: Collection[str]) -> str | None:
    """Return a pattern of values like those in the tally, which never holds one of the `barred` characters."""
    present: str | None = ""
    if is_text:
        present = _tidy_text(barred)
    elif values := tally.of("number"):
        present = numbers.pattern_without(barred, values)
    elif values := tally.of("date"):
        present = dates.certain_pattern(values)
    elif tally.of("boolean"):
        present = "(?i:true|false)"
    elif tally.present:
        present = None
    # An empty cell is NULL, which is always known.
    return None if present is None else either([present, *map(literally, tally.spellings), ""])


def _tidy_text(barred: Collection[str]) -> str:
    """Return a pattern of text that needs no cleaning, and cannot mean a missing value.

    A regular expression cannot say "none of these words". So this one follows their stems, up to a character that
    continues none of them.
    """

    def after(stem: str) -> str:
        longer = [each for each in _STEMS if each and each[:-1] == stem]
        branches = [_in_any_case(each[-1]) + after(each) for each in longer if len(each) < _STEM]
        return either([_visible_except([*barred, *(each[-1] for each in longer)]), *branches])

    visible, short = _visible_except(barred), [stem for stem in _STEMS if 0 < len(stem) < _STEM]
    first_word = _in_any_case(*short)
    starts = [after(""), f"{first_word} +{visible}", f"(?:{visible} *)*{_TIDY_LETTERS}"]
    stems_alone = _in_any_case(*(stem for stem in short if stem not in NO_NUMBER))
    return f"{either(starts)}(?: *{either([visible, _TIDY_LETTERS])})*|{stems_alone}"


def _in_any_case(*words: str) -> str:
    return f"(?i:{'|'.join(map(literally, words))})"


def _visible_except(characters: Collection[str]) -> str:
    """Return a class of the visible ASCII characters, without these in either case. A negated class would be slow to
    compile."""
    gaps = sorted({ord(case(each)) for each in characters for case in (str.lower, str.upper)} - {ord("\t")})
    runs = ((low + 1, high - 1) for low, high in pairwise([ord(" "), *gaps, ord("~") + 1]))
    return "[" + "".join(rf"\x{low:x}-\x{high:x}" for low, high in runs if low <= high) + "]"
