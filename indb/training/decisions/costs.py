"""What errors cost: numbers, or multiples of a column such as the loan's amount."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import structs

from indb.core.errors import DataError, UsageError
from indb.core.rounding import round_significant
from indb.data.columns.feature import Feature
from indb.data.columns.target import Target
from indb.data.rows.rows import Rows
from indb.engines.relation import Relation
from indb.model.decision import CostColumn
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, Column
from indb.training.decisions.per_class import MAX_FACTOR, PerClass, as_number, entries

Cells = tuple[tuple[int, int], ...]
REMEDY = f"Give each entry a number of at most {MAX_FACTOR:g}, a column of the table, or a multiple such as 0.6*amount."


@dataclass(frozen=True)
class Costs:
    """The cost matrix and the cost columns of a `DecisionRule`."""

    matrix: list[list[float]] = field(default_factory=list)
    columns: list[CostColumn] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.matrix)

    def averaged(self, rows: Rows) -> "Costs":
        """Return the costs with each column's mean over these rows filled in, as a decision rule needs them."""
        matrix, columns = np.array(self.matrix), []
        for column in self.columns:
            [(mean,)] = rows.engine.rows(rows.select([q.call("AVG", column.known_value(rows.dialect))]))
            if mean is None:
                raise DataError(f'The cost "{column.feature.name}" has no values.', "Choose another column.")
            columns.append(structs.replace(column, mean=round_significant(mean, 9)))
            factors = np.array(column.factors)
            matrix = np.where(factors, factors * columns[-1].mean, matrix)
        return Costs(matrix.tolist(), columns)


def _non_numbers(given: PerClass) -> list[str]:
    """Return the factors in the costs that are not numbers, and so should be names of columns."""
    if isinstance(given, list):
        texts = [text for each in given for text in re.findall(r"=([^=,]*)", each)]
    else:
        texts = _nested_texts(given)
    return [word.strip() for text in texts for word in text.split("*") if np.isnan(as_number(word))]


def names_columns(given: PerClass) -> bool:
    return bool(_non_numbers(given))


def columns_in_costs(given: PerClass, relation: Relation) -> list[Column]:
    """Return the columns that the costs name. This needs no target, because they are read before the classes are known."""
    return list(dict.fromkeys(filter(None, map(relation.find, _non_numbers(given)))))


def _nested_texts(given: Any) -> list[str]:
    if isinstance(given, dict):
        return [text for each in given.values() for text in _nested_texts(each)]
    return [str(given)]


def costs_for(given: PerClass, target: Target, relation: Relation | None) -> Costs:
    """Parse --costs. An error that is not named costs 1. The result is empty if no costs were given."""
    if not given:
        return Costs()
    matrix, factors = 1 - np.eye(target.classes), dict[Column, Any]()
    named = dict(entries("costs", given, lambda name: _cells(name, target)))
    for cells, value in sorted(named.items(), key=lambda item: -len(item[0])):
        indexes = tuple(zip(*cells, strict=True))
        matrix[indexes], column = _parse_cost(value, target, relation)
        for each in factors.values():
            each[indexes] = 0
        if column:
            factors.setdefault(column, np.zeros_like(matrix))[indexes] = matrix[indexes]
    codes = list(relation.reading.null) if relation and relation.reading else []
    columns = [
        CostColumn(Feature(column.name, column.type, column.kind, "number", null_codes=codes), each.tolist())
        for column, each in factors.items()
    ]
    return Costs(matrix.tolist(), columns)


def _cells(name: Any, target: Target) -> Cells:
    """Return the cells of the cost matrix, as (actual, predicted) indexes, that ACTUAL or ACTUAL:PREDICTED stands for."""
    if isinstance(name, tuple) and len(name) == 2:
        return ((target.index_of(name[0]), target.index_of(name[-1])),)
    try:
        actual = target.index_of(name)
    except DataError:
        colons = [colon for colon, letter in enumerate(str(name)) if letter == ":"]
        for colon in colons:
            try:
                return _cells((name[:colon], name[colon + 1 :]), target)
            except DataError:
                if colon == colons[-1]:
                    raise
        raise
    return tuple((actual, predicted) for predicted in range(target.classes) if predicted != actual)


def _parse_cost(value: Any, target: Target, relation: Relation | None) -> tuple[float, Column | None]:
    """Parse one cost into a number, and the column that it multiplies, if any."""
    parts: Sequence[Any] = [each.strip() for each in value.split("*")] if isinstance(value, str) else [value]
    names = [each for each in parts if isinstance(each, str) and np.isnan(as_number(each))]
    factor = float(np.prod([as_number(each) for each in parts if each not in names]))
    column = relation.find(names[0]) if relation and len(names) == 1 else None
    if (names and not column) or not abs(factor) <= MAX_FACTOR:
        raise UsageError(f"--costs cannot be {value!r}.", REMEDY)
    if column and (column.kind not in NUMERIC or column.name == target.name):
        what = "the target" if column.name == target.name else column.type
        cause = f'The cost "{column.name}" is {what}.'
        raise DataError(cause, "Name a column of numbers that is known beforehand.")
    return factor, column
