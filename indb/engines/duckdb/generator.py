"""Writing sqlglot trees as DuckDB's SQL. The commonest nodes are written directly, which gives sqlglot's own text
in half the time."""

from collections.abc import Callable
from typing import Any

from sqlglot import exp
from sqlglot.generator import Generator
from sqlglot.generators.duckdb import DuckDBGenerator

from indb.sqlgen.spelling import with_spellings

Write = Callable[[Any], str]
Shortcut = Callable[[Write, dict[str, Any]], str]
"""Writes a node from its arguments, given the function that writes its children."""


def _identifier(_: Write, args: dict[str, Any]) -> str:
    return '"' + args["this"].replace('"', '""') + '"' if args["quoted"] else ""


def _literal(_: Write, args: dict[str, Any]) -> str:
    text: str = args["this"]
    return "'" + text.replace("'", "''") + "'" if args["is_string"] else text


def _case(write: Write, args: dict[str, Any]) -> str:
    words = ["CASE", write(args["this"])] if args["this"] else ["CASE"]
    words += [f"WHEN {write(each.args['this'])} THEN {write(each.args['true'])}" for each in args["ifs"]]
    return " ".join([*words, f"ELSE {write(args['default'])} END" if args["default"] else "END"])


def _call(write: Write, args: dict[str, Any]) -> str:
    name = args["this"]
    return f"{name.upper()}({', '.join(map(write, args['expressions']))})" if isinstance(name, str) else ""


def _operator(sign: str) -> tuple[set[str], Shortcut]:
    return {
        "this",
        "expression",
    }, lambda write, args: f"{write(args['this'])} {sign} {write(args['expression'])}"


_SIGNS = {
    exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/",
    exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=",
}  # fmt: skip
_SHORTCUTS: dict[type, tuple[set[str], Shortcut]] = {
    exp.Identifier: ({"this", "quoted"}, _identifier),
    exp.Literal: ({"this", "is_string"}, _literal),
    exp.Case: ({"this", "ifs", "default"}, _case),
    exp.Anonymous: ({"this", "expressions"}, _call),
    exp.Column: ({"this"}, lambda write, args: write(args["this"])),
    exp.Paren: ({"this"}, lambda write, args: f"({write(args['this'])})"),
    exp.Alias: ({"this", "alias"}, lambda write, args: f"{write(args['this'])} AS {write(args['alias'])}"),
    exp.Cast: ({"this", "to"}, lambda write, args: f"CAST({write(args['this'])} AS {write(args['to'])})"),
    **{kind: _operator(sign) for kind, sign in _SIGNS.items()},
}
"""The shortcut for each type of node, with the arguments that it covers. It gives no text if it does not apply."""


class _DirectGenerator(DuckDBGenerator):
    def sql(self, expression: Any, key: str | None = None, comment: bool = True) -> str:
        node = expression.args.get(key) if key and isinstance(expression, exp.Expr) else expression
        if not node:  # sqlglot asks for every part that a node could have
            return ""
        if found := _SHORTCUTS.get(type(node)):
            covered, shortcut = found
            is_plain = node.args.keys() == covered and not (node.comments or self.pretty)
            if is_plain and (text := shortcut(self.sql, node.args)):
                return text
        return super().sql(node, None, comment or key is not None)


def _type_sql(generator: Generator, kind: exp.DataType) -> str:
    """Write a type, and cache its text on the shared node. sqlglot takes as long for it as for the rest of a cast."""
    if "duckdb" not in kind.meta:
        kind.meta["duckdb"] = generator.datatype_sql(kind)
    return str(kind.meta["duckdb"])


def _ordered_sql(generator: Generator, key: exp.Ordered) -> str:
    """Write a sort key in full, because stored SQL runs under any client's `default_order` and `default_null_order`."""
    direction = "DESC" if key.args.get("desc") else "ASC"
    nulls = "FIRST" if key.args.get("nulls_first") else "LAST"
    return f"{generator.sql(key, 'this')} {direction} NULLS {nulls}"


GENERATOR = with_spellings(_DirectGenerator, {exp.DataType: _type_sql, exp.Ordered: _ordered_sql})
