"""Dividing rows into parts, with every class in proportion."""

from collections.abc import Sequence
from itertools import accumulate

from indb import expr as q
from indb.expr import Expr
from indb.features.rows import Rows
from indb.features.target import Target

RANKED_UP_TO = 20_000
"""A class up to this size is divided exactly, by ranking its draws. Chance divides a larger one closely
enough, without a sort."""


def part_number(rows: Rows, target: Target, shares: Sequence[float], purpose: str) -> Expr:
    """The part, from 0, that each row falls in. The shares add up to 1."""
    draw = rows.draw(purpose, rows.unit)
    bounds = list(accumulate(shares))[:-1]
    stratified = target.is_classes and rows.unit is rows.row_id
    stratum = target.value(rows.dialect) if stratified else q.literal(0)
    cuts = [[bound] * (len(target.labels) if stratified else 1) for bound in bounds]
    if rows.unit is rows.row_id:
        for place, *exact in _exact_cuts(rows, stratum, draw, bounds):
            for per_class, cut in zip(cuts, exact, strict=True):
                per_class[place] = 1.0 if cut is None else cut
    passed = [
        q.ge(draw, per_class[0] if len(set(per_class)) == 1 else rows.dialect.lookup(stratum, per_class))
        for per_class in cuts
    ]
    return q.total(q.cast(condition, "INTEGER") for condition in passed)


def split(rows: Rows, target: Target, share: float, purpose: str) -> tuple[Rows, Rows]:
    """The rows that remain, and the given share of them set aside."""
    part = part_number(rows, target, [1 - share, share], purpose)
    aside = rows.where(q.eq(part, 1))
    return rows.where(q.eq(part, 0), rows.count - aside.count), aside


def _exact_cuts(rows: Rows, stratum: Expr, draw: Expr, bounds: Sequence[float]) -> list[tuple[int, ...]]:
    """For each small class, the first draw beyond each bound."""
    group, value = q.column("stratum"), q.column("draw")
    drawn = rows.select([q.named(stratum, "stratum"), q.named(draw, "draw")])
    sizes = rows.engine.rows(q.select([group, q.count()], drawn, group_by=[group]))
    small = [place for place, size in sizes if size <= RANKED_UP_TO]
    if not small:
        return []
    rank = q.over(q.call("ROW_NUMBER"), [group], [value])
    # The middle of each row's step keeps the only row of a class in the larger part.
    position = q.div(q.sub(rank, 0.5), q.over(q.count(), [group]))
    ranked = q.select([group, value, q.named(position, "position")], drawn, where=q.one_of(group, small))
    firsts = [q.min_of(q.when(q.gt(q.column("position"), bound), value)) for bound in bounds]
    return rows.engine.rows(q.select([group, *firsts], ranked, group_by=[group]))
