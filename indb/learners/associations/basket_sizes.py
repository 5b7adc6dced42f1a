"""How far uneven baskets raise all lifts. A large basket holds more of everything, so unrelated items meet there."""

from collections.abc import Collection

from indb.engines.base import Engine
from indb.learners.associations.baskets import Baskets
from indb.methods.itemsets import BASKET
from indb.sqlgen import expr as q

MIN_ITEMS = 10
"""Among fewer items, one real rule raises the average lift as much as uneven baskets do."""


def average_lift(engine: Engine, baskets: Baskets, item_counts: Collection[int]) -> float:
    """Return how many pairs of items share a basket, over how many would if the items were independent.

    `item_counts` need only cover the frequent items. The result is 1 where it would say nothing about sizes.
    """
    has_levels = len(set(baskets.columns)) < len(baskets.columns)  # such baskets have an item for each column
    if has_levels or len(item_counts) < MIN_ITEMS:
        return 1.0
    size = q.column("size")
    sizes = q.select([q.named(q.cast(q.count(), "DOUBLE"), size.name)], baskets.source, group_by=[BASKET])
    [(lines, squares)] = engine.rows(q.select([q.sum_of(size), q.sum_of(q.mul(size, size))], sizes))
    expected = (lines**2 - sum(count**2 for count in item_counts)) / baskets.count
    return float((squares - lines) / expected)
