"""The description of an engine's SQL: its functions, types, spellings and limits."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

NO_LIMIT = 2**63 - 1

_KEYWORDS = (
    "AND AS BETWEEN CASE CAST COALESCE ELSE END FROM IN IS LIMIT NOT NULL OFFSET OR SELECT THEN TOP WHEN WITH"
)


@dataclass(frozen=True, kw_only=True)
class Syntax:
    functions: Mapping[str, str]
    """The SQL template of each function, with {0} and {1} for arguments or {all} for all. indb's own have lower-case names."""
    types: Mapping[str, str]
    """The engine's name for each DuckDB type."""
    max_name_bytes: int
    max_query_bytes: int = sys.maxsize
    max_columns: int = sys.maxsize
    max_terms: int = sys.maxsize
    """The limit on the names and constants in one query."""
    max_steps: int = sys.maxsize
    max_case_depth: int = sys.maxsize
    max_expression_nodes: int = sys.maxsize
    """An expression that exceeds this or `max_case_depth` is split over several steps."""
    fence: Literal["OFFSET", "TOP"] | None = None
    """The clause that keeps WITH steps apart, on an engine that would merge them."""
    quotes: tuple[str, str] = ('"', '"')
    not_in_names: str = r"[\x00-\x1f]"
    string: str = "'{}'"
    apostrophe: str = "''"
    backslash: str | None = "\\"
    """How a string holds a backslash. None if it must be written by its character code, as control characters are."""
    hex_string: str | None = None
    """The template for non-ASCII text in hexadecimal, on an engine whose settings could change how such text is read."""
    double: str = "{}"
    double_range: tuple[float, float] = (0.0, sys.float_info.max)
    """The smallest and largest magnitudes, other than 0, that a double can have."""
    whole_match: str = r"^(?:{})\z"
    ignores_trailing_spaces: bool = False
    has_booleans: bool = True
    fails_on_overflow: bool = False
    """Whether it is an error to convert a text such as 1e999, which no double can hold. Such a text counts as
    missing. Where it is an error, a pattern screens it out, which also drops a few spellings of numbers above 1e200."""

    def unlisted_words(self, sql: str) -> set[str]:
        """Return the keywords, functions and types in finished SQL that this description does not list."""
        return self._words(sql) - self._vocabulary

    @cached_property
    def _vocabulary(self) -> set[str]:
        forms = [*self.functions.values(), self.string, self.double, self.hex_string or ""]
        return self._words(" ".join([_KEYWORDS, "TRUE FALSE" * self.has_booleans, *forms]))

    def _words(self, sql: str) -> set[str]:
        """Return the words of the SQL, except those in strings, quoted names and listed types."""
        start, end = map(re.escape, self.quotes)
        string = r"'(?:[^'\\]|\\.)*'" if self.backslash == r"\\" else "'[^']*'"
        types = "|".join(map(re.escape, self.types.values()))
        skipped = rf"{string}|{start}(?:[^{end}]|{end}{end})*{end}|AS (?:{types})\)|[0-9][0-9.e]*"
        return set(re.findall(rf"{skipped}|([^\W\d]\w*)", sql)) - {""}
