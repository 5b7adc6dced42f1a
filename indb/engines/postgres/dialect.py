"""The PostgreSQL dialect: how its SQL differs from the portable defaults."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np
from sqlglot import exp
from sqlglot.generators.postgres import PostgresGenerator

from indb.core.arrays import Flags, Floats, Integers
from indb.core.errors import DatabaseError, DataError
from indb.engines.postgres.encoding import ServerEncoding
from indb.engines.postgres.lists import PostgresLists
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect, bit_string
from indb.sqlgen.kinds import NUMERAL, STEP_COLUMN, Kind, Level
from indb.sqlgen.lists import CopiedValues, Numbers
from indb.sqlgen.spelling import Spellings, fingerprint, real_division, renamed_types, with_spellings

MAX_NAME_LENGTH = 63
MIN_EXPONENT = -300
"""The lowest argument given to `exp`. PostgreSQL treats underflow as an error, and this keeps even the square safe."""
LEVELS_COMPARED_IN_TURN = 16
MAX_MENTIONS = 50

_TYPES = {
    exp.DType.UTINYINT: "SMALLINT",
    exp.DType.USMALLINT: "INTEGER",
    exp.DType.UINT: "BIGINT",
    **dict.fromkeys([exp.DType.UBIGINT, exp.DType.INT128, exp.DType.UINT128], "NUMERIC(39, 0)"),
    **dict.fromkeys([exp.DType.TIMESTAMP_S, exp.DType.TIMESTAMP_MS, exp.DType.TIMESTAMP_NS], "TIMESTAMP"),
    exp.DType.TIME_NS: "TIME",
    exp.DType.ENUM: "TEXT",
}


def fitted_name(name: str) -> str:
    """Shorten a long name, and end it with a hash. PostgreSQL would just truncate it, and so could make two names equal."""
    if len(name.encode()) <= MAX_NAME_LENGTH:
        return name
    return f"{name.encode()[: MAX_NAME_LENGTH - 9].decode(errors='ignore')}~{fingerprint(name)}"


def _identifier(self: PostgresGenerator, node: exp.Identifier) -> str:
    return self.identifier_sql(q.name(fitted_name(node.name)) if node.quoted else node)


def _literal(self: PostgresGenerator, node: exp.Literal) -> str:
    if not node.is_string:  # even with an exponent, a bare number is an exact and slow NUMERIC
        return f"{node.this}::float8" if "e" in node.this else str(node.this)
    text = self.literal_sql(node)
    # An escape string reads the same whatever standard_conforming_strings says.
    return "E" + text.replace("\\", "\\\\") if "\\" in text else text


def _cast(self: PostgresGenerator, node: exp.Cast) -> str:
    value = self.sql(node.this)
    is_condition = isinstance(node.this.unnest(), exp.Predicate | exp.Connector | exp.Not)
    if is_condition and node.to.this in exp.DataType.NUMERIC_TYPES and node.to.this != exp.DType.INT:
        value = f"CAST({value} AS INTEGER)"  # the only number that a boolean can become
    return f"CAST({value} AS {self.sql(node.to)})"


def _exponential(self: PostgresGenerator, power: q.Expr) -> str:
    return f"EXP(float8larger({self.sql(power)}, {MIN_EXPONENT}))"


def _function(self: PostgresGenerator, node: exp.Anonymous) -> str:
    return _exponential(self, node.expressions[0]) if node.name.upper() == "EXP" else self.anonymous_sql(node)


def _cast_to(value: q.Expr, type_name: str) -> q.Expr:
    return exp.Cast(this=value, to=exp.DataType(this=exp.DType.USERDEFINED, kind=type_name))


_SPELLINGS: Spellings = {
    exp.Anonymous: _function,
    exp.Cast: _cast,
    exp.DataType: renamed_types(_TYPES, PostgresGenerator),
    exp.Div: real_division("DOUBLE PRECISION"),
    exp.Exp: lambda self, node: _exponential(self, node.this),
    exp.Identifier: _identifier,
    exp.Literal: _literal,
    # sqlglot would shift the index, and search the whole expression to learn its type.
    exp.Bracket: lambda self, node: f"{self.sql(node.this)}[{self.expressions(node, flat=True)}]",
}


class PostgresDialect(Dialect):
    generator = with_spellings(PostgresGenerator, _SPELLINGS)
    lists: PostgresLists
    repeats_lookup_index = False

    def __init__(
        self,
        encoding: ServerEncoding | None = None,
        enum_type: Callable[[list[str]], str | None] | None = None,
    ) -> None:
        """Both arguments come from a connected database. `enum_type` finds the quoted name of the enum with given members."""
        super().__init__("postgres")
        self.encoding, self.enum_type = encoding or ServerEncoding(), enum_type
        self.lists = PostgresLists(self.constant_list)

    def render(self, statement: q.Expr, pretty: bool = False) -> str:
        def substituted(node: q.Expr) -> q.Expr:
            return q.literal(self.encoding.substituted(node.name)) if node.is_string else node

        text = super().render(statement, pretty)
        return text if self.encoding.holds(text) else super().render(statement.transform(substituted), pretty)

    def word_lists(self) -> PostgresLists:
        if self.encoding.name != "UTF8":
            raise DatabaseError(
                f"The words of a text cannot be found in a database whose encoding is {self.encoding.name}.",
                "Use a database whose encoding is UTF8, or fit the model with --no-words.",
            )
        return self.lists

    def seconds(self, value: q.Expr, kind: Kind) -> q.Expr:
        # As in DuckDB, a time's offset does not count.
        return q.call("date_part", q.literal("epoch"), q.cast(value, "TIME") if kind == "time" else value)

    def typed(self, value: q.Expr, type_name: str) -> q.Expr:
        for label in (node.name for node in value.find_all(exp.Literal)):
            if not self.encoding.holds(label):
                cause = f'The class "{label}" cannot be written in {self.encoding.name}.'
                raise DataError(cause, "Use a database whose encoding is UTF8.")
        members = [member.name for member in q.data_type(type_name).expressions]
        name = self.enum_type(members) if self.enum_type and type_name.startswith("ENUM") else None
        return _cast_to(value, name) if name else super().typed(value, type_name)

    def text(self, value: q.Expr) -> q.Expr:
        return exp.Paren(this=exp.Collate(this=q.cast(value, "VARCHAR"), expression=q.name("C")))

    def uncollated(self, text: q.Expr) -> q.Expr:
        return exp.Paren(this=exp.Collate(this=text, expression=q.name("default")))

    def numeral(self, value: q.Expr) -> q.Expr:
        # There is no TRY_CAST, and a number beyond a double's range is an error.
        text = q.cast(value, "VARCHAR")
        exact = exp.Cast(this=text, to=exp.DataType(this=exp.DType.DECIMAL))
        size = q.call("ABS", exact)
        largest, smallest = (_cast_to(q.literal(x), "numeric") for x in ("1.7976931348623157e308", "5e-324"))
        number = q.case([(q.lt(size, smallest), 0.0), (q.le(size, largest), q.cast(text, "DOUBLE"))])
        return q.when(self.matches(text, NUMERAL), number)

    def level_index(self, value: q.Expr, levels: Sequence[Level]) -> q.Expr:
        # A model from elsewhere may know levels that no text here can hold.
        holds = self.encoding.holds
        indexes = {level: i for i, level in enumerate(levels) if "\0" not in str(level) and holds(str(level))}
        if len(indexes) <= LEVELS_COMPARED_IN_TURN or not isinstance(levels[0], str):
            found = q.switch(value, ((q.literal(level), index) for level, index in indexes.items()))
        else:
            by_level = _cast_to(q.literal(msgspec.json.encode(indexes).decode()), "jsonb")
            found = q.call("jsonb_object_field", by_level, value)
        return q.cast(found, "INTEGER")

    def _parsed_list(self, values: Numbers, element: str) -> q.Expr:
        return q.cast(q.literal("{" + ",".join(map(str, values)) + "}"), f"{element}[]")

    def copied_list(self, values: CopiedValues, element: str) -> q.Expr:
        def text(value: object) -> str:
            if isinstance(value, str):
                return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
            return "{" + ",".join(map(text, value)) + "}" if isinstance(value, list) else str(value)

        return q.cast(q.literal(text(values)), f"{element}[]")

    def lookup(self, index: q.Expr, values: Numbers) -> q.Expr:
        return self.lists.element(self.constant_list(values), q.add(index, 1))

    def flag(self, index: q.Expr, flags: Flags) -> q.Expr:
        return q.eq(q.call("get_bit", _cast_to(bit_string(flags), "varbit"), q.cast(index, "INTEGER")), 1)

    def small_lookup(self, index: q.Expr, values: Integers) -> q.Expr:
        return self.lookup(index, values.tolist())

    def bin_code(self, number: q.Expr, edges: Floats) -> q.Expr:
        # width_bucket counts the bounds up to and including the number, so each edge is replaced by the next larger double.
        bounds = [-np.finfo(float).max.item(), *np.nextafter(edges, np.inf).tolist(), np.inf]
        # Infinity and NaN pass every bound, so the remainder turns them into 0.
        return q.coalesce(q.mod(q.call("width_bucket", number, self.constant_list(bounds)), len(bounds)), 0)

    def _hash_53_bits(self, value: q.Expr, seed: int) -> q.Expr:
        if isinstance(value, exp.Tuple):  # an array of records has no seeded hash
            value = q.call("hash_record_extended", value, 0)
        return q.bit_and(q.call("hash_array_extended", exp.Array(expressions=[value]), seed), 2**53 - 1)

    def bit_count(self, value: q.Expr) -> q.Expr:
        return q.call("bit_count", q.call("int8send", value))

    def computed_once(self, query: exp.Select) -> exp.Select:
        """Compute the new columns in a subquery with OFFSET 0, which the planner never merges. Only they go in it, so
        that a filter on a scoring view can still use the table's indexes."""
        first, *added = query.expressions
        fence = exp.Offset(expression=q.literal(0))
        nodes = [node for column in added for node in column.walk()]
        if not first.is_star or any(isinstance(node, exp.Window) for node in nodes):
            return q.revised(query, offset=fence)
        # The planner may cache a lateral subquery, with a key for each mention of an outer column. A large model would have too
        # many keys, so an inner subquery mentions each column once.
        bare = (node.name for node in nodes if isinstance(node, exp.Column) and not node.table)
        helpers = list(filter(STEP_COLUMN.fullmatch, bare))
        inputs = exp.Select(expressions=[q.column(name) for name in dict.fromkeys(helpers)], offset=fence)
        computed = q.select(added, inputs if len(helpers) > MAX_MENTIONS else None, alias="inputs")
        step = exp.Subquery(this=q.revised(computed, offset=fence))
        alias = exp.TableAlias(this=q.name("step"))
        lateral = exp.Join(this=exp.Lateral(this=step, alias=alias), kind="CROSS")
        return q.revised(query, expressions=[first], joins=[*(query.args.get("joins") or []), lateral])
