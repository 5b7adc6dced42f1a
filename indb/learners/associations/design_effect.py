"""The design effect: how much less information rows carry when an entity has several, as after a one-to-many join."""

from sqlglot import exp

from indb.data.bins import code_column
from indb.engines.base import Engine
from indb.sqlgen import expr as q

ENTITY = q.column("entity")
COLUMNS_PER_QUERY = 200


def design_effect(engine: Engine, coded: exp.Table, columns: int) -> float:
    """Estimate how many rows are worth one independent row, in a coded table with an ENTITY column.

    A column's own design effect is the variance of its sum over whole entities, divided by that over single rows.
    Two columns are linked by chance only as far as both follow the entity, so the second largest effect bounds all.
    """
    effects = [1.0, 1.0]
    for start in range(0, columns, COLUMNS_PER_QUERY):
        indexes = range(start, min(columns, start + COLUMNS_PER_QUERY))
        size = q.column("size")
        inner = [q.named(q.cast(q.count(), "DOUBLE"), size.name)]
        outer = [q.sum_of(size), q.sum_of(q.mul(size, size))]
        for index in indexes:
            code = q.cast(q.column(code_column(index)), "DOUBLE")
            total, squares = q.column(f"total{index}"), q.column(f"squares{index}")
            inner += [q.named(q.sum_of(code), total.name), q.named(q.sum_of(q.mul(code, code)), squares.name)]
            outer += map(q.sum_of, (total, squares, q.mul(total, total), q.mul(total, size)))
        per_entity = q.select(inner, coded, group_by=[ENTITY])
        [(rows, size_squares, *sums)] = engine.rows(q.select(outer, per_entity))
        for first in range(0, len(sums), 4):
            codes, code_squares, total_squares, products = sums[first : first + 4]
            mean = codes / rows
            by_row = code_squares - codes * mean
            by_entity = total_squares - 2 * mean * products + mean**2 * size_squares
            effects.append(by_entity / by_row if by_row > 0.1 else 1.0)
    return sorted(effects)[-2]
