"""A dialect that writes only what is known to mean the same on its engine, and refuses the rest."""

import re
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
import sqlglot
from sqlglot import exp
from sqlglot.generator import Generator

from indb.core.arrays import Flags
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.exports.fencing import with_fences
from indb.sqlgen.exports.portable import is_zoned, nearest_type, with_booleans_as_words
from indb.sqlgen.exports.rewriting import Rewriter, function_sql
from indb.sqlgen.exports.syntax import NO_LIMIT
from indb.sqlgen.exports.syntaxes import SYNTAXES
from indb.sqlgen.kernel_sums import AddStep, KernelSums
from indb.sqlgen.kinds import NUMERAL, Column, Kind, Level
from indb.sqlgen.lists import Numbers
from indb.sqlgen.spelling import fingerprint, with_spellings

_FRACTION = "([.][0-9]*)?"
_SMALL_EXPONENT = "([eE](-[0-2]?[0-9]{1,2}|[+]?0?[0-9]{1,2}))?"
_FITTING_NUMERALS = (
    f"([0-9]{{1,200}}{_FRACTION}|[.][0-9]+){_SMALL_EXPONENT}",
    f"([0-9]{{1,9}}{_FRACTION}|[.][0-9]+)[eE][+]?[12][0-9]{{2}}",
    f"[0-9]{_FRACTION}[eE][+]?30[0-7]",
    "1([.][0-6][0-9]*|[.]7)?[eE][+]?308",
)
FITTING_NUMERAL = f" *[+-]?({'|'.join(_FITTING_NUMERALS)}) *"
"""Matches text that spells a number that is surely within a double's range."""
VANISHING_NUMERAL = f" *[+-]?([0-9]+{_FRACTION}|[.][0-9]+)[eE]-[3-9][0-9]{{2}} *"
"""Matches text that spells a number so near 0 that a double may not hold it."""
MIN_LISTED_VALUES = 8
"""A lookup among fewer values than this is written as a CASE, which is easier to read."""
MAX_SAFE_CHARACTERS = 4
"""No text this short spells a number that is out of range."""


class CheckedDialect(Dialect):
    generator = with_spellings(Generator, {exp.Anonymous: function_sql})
    repeats_lookup_index = False

    def __init__(self, name: str, inputs: Sequence[Column]) -> None:
        super().__init__(name)
        # sqlglot's rules for the engine are left out. They would add to the query after it has been checked.
        self._sqlglot = sqlglot.Dialect()
        self.syntax = SYNTAXES[name]
        self._inputs: Mapping[str, Column] = {column.name: column for column in inputs}
        if len({name.lower() for name in self._inputs}) < len(self._inputs):
            raise self.refusal("two of the model's columns differ only in letter case")

    def render(self, statement: q.Expr, pretty: bool = False) -> str:
        statement = with_booleans_as_words(statement, self._inputs.values())
        if isinstance(statement, exp.Select):
            statement = with_fences(statement, self.syntax)
        text = super().render(Rewriter(self.syntax, self.refusal).rewritten(statement), pretty)
        own_text = text
        for users_sql in statement.find_all(exp.Var):  # from --query
            own_text = re.sub(r"\s+".join(map(re.escape, users_sql.name.split())), "", own_text)
        if unlisted := self.syntax.unlisted_words(own_text):
            raise self.refusal(f"it needs {min(unlisted)}")
        return text

    def script(self, heading: str, query: exp.Select) -> str:
        """Return the text of an export. It is left unindented if it would otherwise exceed the engine's size limit."""
        limit = self.syntax.max_query_bytes
        if len((text := super().script(heading, query)).encode()) > limit:
            text = f"{heading}{self.render(query)};\n"
        if (size := len(text.encode())) > limit:
            raise self.refusal(f"the query has {size:,} bytes, and the limit is {limit:,}")
        return text

    def output_name(self, name: str) -> str:
        fitted = re.sub(self.syntax.not_in_names, "_", name)
        if len(fitted.encode()) <= self.syntax.max_name_bytes:
            return fitted
        start = fitted.encode()[: self.syntax.max_name_bytes - 16].decode(errors="ignore")
        return f"{start}_{fingerprint(name)}"

    def seconds(self, value: q.Expr, kind: Kind) -> q.Expr:
        column = self._inputs.get(value.name) if isinstance(value, exp.Column) else None
        zone = "zoned " if column and is_zoned(column) else ""
        function = f"microseconds of a {zone}{'time' if kind == 'time' else 'timestamp'}"
        return q.div(q.call(function, value), 1e6)

    def text(self, value: q.Expr) -> q.Expr:
        return q.call("exact text", q.cast(value, "VARCHAR"))

    def level_index(self, value: q.Expr, levels: Sequence[Level]) -> q.Expr:
        has_text = any(isinstance(each, str) for each in levels)
        for column in (self._inputs.get(each.name) for each in value.find_all(exp.Column)):
            if has_text and column and column.kind not in ("text", "numeral"):
                raise self.refusal(f'the levels of "{column.name}" depend on how a {column.type} is written')
        return super().level_index(value, levels)

    def matches(self, text: q.Expr, pattern: str) -> q.Expr:
        return q.call("regular expression", text, q.literal(self.syntax.whole_match.format(pattern)))

    def numeral(self, value: q.Expr) -> q.Expr:
        text = self.text(value)
        number = q.try_cast(q.call("TRIM", text), "DOUBLE")
        is_short = isinstance(value, exp.Substring) and value.args["length"].to_py() <= MAX_SAFE_CHARACTERS
        if is_short or not self.syntax.fails_on_overflow:
            return q.when(self.matches(text, NUMERAL), number)
        vanishes = self.matches(text, VANISHING_NUMERAL)
        return q.case([(self.matches(text, FITTING_NUMERAL), number), (vanishes, 0.0)])

    def typed(self, value: q.Expr, type_name: str) -> q.Expr:
        nearest = "DATE" if type_name == "DATE" else nearest_type(type_name)
        if nearest == "BIGINT" and any(
            each.is_string and not -(2**63) <= int(each.name) < 2**63 for each in value.find_all(exp.Literal)
        ):
            raise self.refusal("a class label does not fit in 64 bits")
        return q.eq(value, q.literal("true")) if nearest == "BOOLEAN" else q.cast(value, nearest)

    def lookup(self, index: q.Expr, values: Numbers) -> q.Expr:
        function = f"element of {'integers' if set(map(type, values)) == {int} else 'doubles'}"
        if len(values) < MIN_LISTED_VALUES or function not in self.syntax.functions:
            return q.switch(index, enumerate(values))
        return q.call(function, q.literal(msgspec.json.encode(values).decode()), q.add(index, 1))

    def flag(self, index: q.Expr, flags: Flags) -> q.Expr:
        return q.one_of(index, np.flatnonzero(flags).tolist()) if flags.any() else q.literal(False)

    def kernel_sums(self, sums: KernelSums, add_step: AddStep) -> list[q.Expr]:
        """Write out every term, because few of these engines can sum over a subquery that reads the outer row."""
        return [q.total(sums.term([*map(q.literal, row)]) for row in rows) for rows in sums.by_output()]


class MySQLDialect(CheckedDialect):
    def computed_once(self, query: exp.Select) -> exp.Select:
        """Add a LIMIT, because MySQL never merges a subquery that has one into the query around it."""
        return q.revised(query, limit=exp.Limit(expression=q.literal(NO_LIMIT)))


class ClickHouseDialect(CheckedDialect):
    def render(self, statement: q.Expr, pretty: bool = False) -> str:
        # Text would otherwise be read to a double near the right one, which may lie across a threshold.
        text = super().render(statement, pretty)
        return f"{text}\nSETTINGS precise_float_parsing = 1" if statement.find(exp.TryCast) else text


class TSQLGenerator(Generator):
    TRANSFORMS = CheckedDialect.generator.TRANSFORMS
    LIMIT_IS_TOP = True


class TSQLDialect(CheckedDialect):
    generator = TSQLGenerator

    def numeral(self, value: q.Expr) -> q.Expr:
        # There are no regular expressions, and TRY_CAST reads a blank as 0. A FLOAT's text has six digits.
        return q.when(q.call("like a number", q.call("TRIM", self.text(value))), q.try_cast(value, "DOUBLE"))

    def typed(self, value: q.Expr, type_name: str) -> q.Expr:
        typed = super().typed(value, type_name)
        return q.cast(typed, "BOOLEAN") if type_name == "BOOLEAN" else typed


def checked_dialect(name: str, inputs: Sequence[Column]) -> CheckedDialect:
    special = {"mysql": MySQLDialect, "clickhouse": ClickHouseDialect, "tsql": TSQLDialect}
    return special.get(name, CheckedDialect)(name, inputs)
