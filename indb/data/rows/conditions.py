"""Telling from their text alone that two --where conditions can have no row in common. Neither is ever executed."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from sqlglot import exp

from indb.sqlgen.kinds import Column

_OPPOSITES: dict[type[exp.Expr], type[exp.Expr]] = {exp.LT: exp.GTE, exp.LTE: exp.GT, exp.EQ: exp.NEQ}
_OPPOSITES |= {value: key for key, value in _OPPOSITES.items()}
_FIXED_NODES: tuple[Any, ...] = (
    exp.Column, exp.Identifier, exp.Literal, exp.Boolean, exp.Null, exp.Paren, exp.Neg, exp.Not, exp.Connector,
    exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.In, exp.Between, exp.Is, exp.Like, exp.Year, exp.Month,
    exp.Extract, exp.Var, exp.Cast, exp.DataType, *_OPPOSITES,
)  # fmt: skip
"""The parts of a condition that gives the same answer whenever it runs, unlike one that reads a clock or another table."""
_RELATIVE_TIMES = ("now", "today", "yesterday", "tomorrow")

FindColumn = Callable[[str], Column | None]


@dataclass(frozen=True)
class _Limit:
    """A bound that a condition puts on a column's values."""

    column: Column
    value: Any
    is_upper: bool
    is_strict: bool = False


def exclude_each_other(first: exp.Expr, second: exp.Expr, find: FindColumn) -> bool:
    """Whether no row can meet both conditions. False also means that it cannot be told."""
    firsts, seconds = ([each for each in _parts(whole) if _is_fixed(each)] for whole in (first, second))
    for own, other in ((firsts, seconds), (seconds, firsts)):
        if any(_denies(one, another) for one in own for another in other):
            return True
        uppers = [each for part in own for each in _limits(part, find) if each.is_upper]
        lowers = [each for part in other for each in _limits(part, find) if not each.is_upper]
        if any(_is_below(upper, lower) for upper in uppers for lower in lowers):
            return True
    return False


def _parts(condition: exp.Expr) -> Iterator[exp.Expr]:
    """Yield the conditions that are joined by AND."""
    condition = condition.unnest()
    if isinstance(condition, exp.And):
        yield from (part for each in condition.flatten() for part in _parts(each))
    else:
        yield condition


def _is_fixed(condition: exp.Expr) -> bool:
    is_relative = any(
        each.name.strip().lower() in _RELATIVE_TIMES for each in condition.find_all(exp.Literal)
    )
    return not is_relative and all(isinstance(node, _FIXED_NODES) for node in condition.walk())


def _denies(one: exp.Expr, another: exp.Expr) -> bool:
    """Whether one is the other's negation, or the two ask for different labels."""
    if isinstance(one, exp.Not):
        return bool(one.this.unnest() == another)
    if type(one) not in _OPPOSITES or type(another) not in _OPPOSITES or one.this != another.this:
        return False
    if one.expression == another.expression:
        return _OPPOSITES[type(one)] is type(another)
    # A collation may ignore case and accents, so only plain words are known to differ.
    values = one.expression, another.expression
    words = {
        each.name.lower() for each in values if each.is_string and each.name.isascii() and each.name.isalpha()
    }
    is_label = isinstance(one.this, exp.Column) and isinstance(one, exp.EQ) and isinstance(another, exp.EQ)
    return (
        is_label
        and len(words) == 2
        and not words & {"t", "f", "y", "n", "true", "false", "yes", "no", "on", "off"}
    )


def _limits(condition: exp.Expr, find: FindColumn) -> Iterator[_Limit]:
    subject = condition.this
    if not isinstance(subject, exp.Column) or subject.table or not (column := find(subject.name)):
        return
    bounds: list[tuple[exp.Expr, bool]] = []
    if isinstance(condition, exp.Between) and not condition.args.get("symmetric"):
        bounds = [(condition.args["low"], False), (condition.args["high"], True)]
    if isinstance(condition, exp.GT | exp.GTE | exp.EQ):
        bounds.append((condition.expression, False))
    if isinstance(condition, exp.LT | exp.LTE | exp.EQ):
        bounds.append((condition.expression, True))
    for constant, is_upper in bounds:
        if (value := _value(constant, column)) is not None:
            yield _Limit(column, value, is_upper, isinstance(condition, exp.LT | exp.GT))


def _value(constant: exp.Expr, column: Column) -> Decimal | datetime | None:
    """Read a constant, if the engine is sure to order it in the same way."""
    with suppress(ValueError, ArithmeticError):
        if column.kind in ("integer", "real") and constant.is_number:
            return Decimal(str(constant.to_py()))
        is_date = isinstance(constant, exp.Cast) and constant.is_type("date")
        text = constant.this if is_date else constant
        if column.kind in ("date", "timestamp") and column.type != "VARCHAR" and text.is_string:
            moment = datetime.fromisoformat(text.name)
            is_cut_to_day = (is_date or column.kind == "date") and moment.time() != datetime.min.time()
            return None if moment.tzinfo or is_cut_to_day else moment
    return None


def _is_below(upper: _Limit, lower: _Limit) -> bool:
    if upper.column != lower.column:
        return False
    return bool(
        upper.value < lower.value or (upper.value == lower.value and (upper.is_strict or lower.is_strict))
    )
