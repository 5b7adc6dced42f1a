"""Rewriting a scoring query in the few constructs that an engine's `Syntax` lists."""

import itertools
import re
import sys
from collections.abc import Callable

from sqlglot import exp
from sqlglot.generator import Generator

from indb.sqlgen import expr as q
from indb.sqlgen.exports.portable import null_safe_extreme, qualified, with_children
from indb.sqlgen.exports.splitting import Splitter
from indb.sqlgen.exports.syntax import NO_LIMIT, Syntax
from indb.sqlgen.kinds import HELPER_PREFIX

_CONNECTIVES = (exp.And, exp.Or, exp.Not)
_TESTS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Is, exp.Between, exp.In)
_TEST_FUNCTIONS = ("regular expression", "like a number")
_STANDARD = (
    *_CONNECTIVES, *_TESTS, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Neg, exp.Paren, exp.Case, exp.If, exp.Coalesce,
    exp.Null, exp.Boolean, exp.Column, exp.Star, exp.Alias, exp.Select, exp.From, exp.Subquery, exp.Table,
    exp.TableAlias, exp.Limit, exp.Offset, exp.Var, exp.With, exp.CTE,
)  # fmt: skip
"""The node types that every engine writes alike. Any other node must become one of the engine's functions."""
_FUNCTIONS = {exp.DPipe: "CONCAT", exp.Mod: "MOD", exp.Floor: "FLOOR", exp.Length: "LENGTH"}
_END_MARKER = "|"
"""Appended to both sides of a text comparison, for engines that would otherwise ignore trailing spaces."""


def function_sql(generator: Generator, node: exp.Anonymous) -> str:
    """Write a function call. `Rewriter` has replaced the function's name with its template from `Syntax.functions`."""
    arguments = [generator.sql(each) for each in node.expressions]
    return node.name.format(*arguments, all=", ".join(arguments))


def _is_condition(node: q.Expr) -> bool:
    is_test_function = isinstance(node, exp.Anonymous) and node.name in _TEST_FUNCTIONS
    return is_test_function or isinstance(node, _CONNECTIVES + _TESTS)


def _with_end_marker(text: q.Expr) -> q.Expr:
    return q.literal(text.name + _END_MARKER) if text.is_string else q.concat(text, q.literal(_END_MARKER))


def _with_end_markers(node: q.Expr) -> q.Expr:
    """If the node compares with a text literal, append the end marker to every side of the comparison."""
    if isinstance(node, exp.Case) and node.this and any(each.this.is_string for each in node.args["ifs"]):
        branches = [(_with_end_marker(each.this), each.args["true"]) for each in node.args["ifs"]]
        return q.switch(_with_end_marker(node.this), branches, node.args.get("default"))
    is_comparison = isinstance(node, exp.EQ | exp.NEQ | exp.In)
    if is_comparison and any(each.is_string for each in node.iter_expressions()):
        return with_children(node, _with_end_marker)
    return node


class Rewriter:
    def __init__(self, syntax: Syntax, refusal: Callable[[str], Exception]) -> None:
        self._syntax, self._refusal = syntax, refusal
        self._terms = 0
        names = (self._name(f"{HELPER_PREFIX}part{number}") for number in itertools.count())
        is_limited = min(syntax.max_case_depth, syntax.max_expression_nodes) < sys.maxsize
        self._splitter = Splitter(syntax, names) if is_limited else None

    def rewritten(self, query: q.Expr) -> q.Expr:
        result = self._node(query)
        if not isinstance(result, exp.Select):
            return result
        steps = [step for step in result.find_all(exp.Select) if step is not result]
        step_columns = sum(len(step.expressions) for step in steps)
        if max(step_columns, len(result.expressions)) > self._syntax.max_columns:
            raise self._refusal(f"the query needs more than {self._syntax.max_columns:,} columns")
        if len(steps) > self._syntax.max_steps:
            limit = self._syntax.max_steps
            raise self._refusal(f"the query has {len(steps):,} steps, and the limit is {limit}")
        return result

    def _node(self, node: q.Expr, is_tested: bool = False) -> q.Expr:
        """Rewrite a node. `is_tested` says that it stands where SQL expects a condition."""
        if isinstance(node, exp.Paren):
            return exp.Paren(this=self._node(node.this, is_tested))
        if not self._syntax.has_booleans:
            if is_tested and not _is_condition(node):
                node = q.eq(node, 1)
            elif _is_condition(node) and not is_tested:
                node = q.case([(node, 1), (q.negated(node), 0)])
            elif isinstance(node, exp.Boolean):
                node = q.literal(int(node.this))
        return self._spelled(_with_end_markers(node) if self._syntax.ignores_trailing_spaces else node)

    def _spelled(self, node: q.Expr) -> q.Expr:
        match node:
            case exp.Identifier() | exp.Literal():
                self._terms += 1
                if self._terms > self._syntax.max_terms:
                    raise self._refusal(f"the query has over {self._syntax.max_terms:,} names and constants")
                constant = self._string if node.is_string else self._number
                return exp.Var(this=(self._name if isinstance(node, exp.Identifier) else constant)(node.name))
            case exp.Anonymous():
                return self._function(node.name, *node.expressions)
            case exp.DPipe() | exp.Mod() | exp.Floor() | exp.Length():
                return self._function(_FUNCTIONS[type(node)], *node.iter_expressions())
            case exp.Substring():
                return self._function("SUBSTRING", node.this, node.args["start"], node.args["length"])
            case exp.Greatest() | exp.Least():
                return self._node(null_safe_extreme(node.key.upper(), [node.this, *node.expressions]))
            case exp.Cast():
                return self._cast(node)
            case exp.Div():  # several engines divide integers as integers
                node = q.div(q.cast(node.this, "DOUBLE"), node.expression)
            case exp.Column():
                node = qualified(node)
            case exp.Case():
                branches = [
                    (self._node(each.this, node.this is None), self._node(each.args["true"]))
                    for each in node.args["ifs"]
                ]
                parts = map(node.args.get, ["this", "default"])
                subject, default = (part and self._node(part) for part in parts)
                return q.switch(subject, branches, default)
        if type(node) not in _STANDARD:
            raise self._refusal(f"it needs {node.key.upper()}")
        result = with_children(node, lambda part: self._node(part, isinstance(node, _CONNECTIVES)))
        if isinstance(result, exp.Select) and self._splitter:
            return self._splitter.split(result, alias=exp.Var(this=self._name("t")))
        return result

    def _function(self, name: str, *arguments: q.Expr) -> q.Expr:
        text = self._syntax.functions.get(name) or self._syntax.functions.get(name.upper())
        if text is None:
            raise self._refusal(f"it needs {'the ' if ' ' in name else ''}{name}")
        return q.call(text, *map(self._node, arguments))

    def _cast(self, node: exp.Cast) -> q.Expr:
        wanted = next((name for name in self._syntax.types if q.data_type(name) == node.to), None)
        if wanted is None:
            raise self._refusal(f"it needs the type {node.to.sql('duckdb')}")
        if isinstance(node, exp.TryCast):
            return self._function(f"lenient cast to {wanted}", node.this)
        return q.call(f"CAST({{0}} AS {self._syntax.types[wanted]})", self._node(node.this))

    def _name(self, name: str) -> str:
        if re.search(self._syntax.not_in_names, name):
            raise self._refusal(f'it cannot have the name "{name}"')
        start, end = self._syntax.quotes
        return start + name.replace(end, end * 2) + end

    def _number(self, digits: str) -> str:
        if "e" in digits:
            smallest, largest = self._syntax.double_range
            size = float(digits) and min(max(float(digits), smallest), largest)
            return self._syntax.double.format(q.literal(size).name)
        # A large integer would be a decimal in T-SQL, and unsigned in ClickHouse. A LIMIT takes no CAST.
        is_large = 2**31 <= int(digits) < NO_LIMIT
        return f"CAST({digits} AS {self._syntax.types['BIGINT']})" if is_large else digits

    def _string(self, text: str) -> str:
        syntax = self._syntax
        if syntax.hex_string and not re.fullmatch(r"[ -\[\]-~]*", text):
            return syntax.hex_string.format(text.encode().hex())
        by_code = r"([\x00-\x1f])" if syntax.backslash else r"([\x00-\x1f\\])"
        pieces = []
        for index, piece in enumerate(re.split(by_code, text)):
            if index % 2:
                pieces.append(syntax.functions["CHR"].format(ord(piece)))
            elif piece or not index:
                escaped = piece.replace("\\", syntax.backslash or "").replace("'", syntax.apostrophe)
                pieces.append(syntax.string.format(escaped))
        while len(pieces) > 1:
            pairs = zip(pieces[::2], pieces[1::2], strict=False)
            pieces = [syntax.functions["CONCAT"].format(*pair) for pair in pairs] + pieces[len(pieces) & ~1 :]
        return pieces[0]
