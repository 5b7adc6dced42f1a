"""Counting itemsets in SQL, one size at a time, by Zaki's Eclat.

A work table lists the baskets of each itemset. Two itemsets are siblings if they differ only in their last item,
and their union is counted by joining their lists. Where items are common, one row lists a block of 63 baskets, as
the bits of a number.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sqlglot import exp

from indb.core.arrays import Floats, Integers
from indb.engines.base import Engine
from indb.sqlgen import expr as q

BASKET, GROUP, ITEM = q.column("basket"), q.column("group"), q.column("item")
BLOCK_SIZE = 63
JOINS_FOR_A_STORED_ROW = 10
_COLUMNS = ("id", "prefix", "block", "bits")


@dataclass(frozen=True)
class Itemsets:
    """Frequent itemsets of one size, sorted by their items."""

    items: Integers
    """The items, in the shape (itemsets, size), ascending in each row."""
    totals: Integers
    """The number of baskets that hold each itemset."""
    counts: Integers
    """The same by group, in the shape (itemsets, groups), but 0 where it is below the group's minimum count."""
    parents: Integers
    """The indexes of the two siblings that each itemset is the union of. For a single item, 0 and the item."""
    parent_totals: Integers
    """The `totals` of those two siblings. For a single item, the number of all baskets."""

    def __len__(self) -> int:
        return len(self.totals)

    def earlier_siblings(self, indexes: Integers, sizes: Floats | None = None) -> Floats:
        """For each of `indexes`, count its siblings among the earlier ones, or add up their `sizes`."""
        order = np.argsort(prefixes := self.parents[indexes, 0], kind="stable")
        ordered = np.ones(len(indexes)) if sizes is None else sizes[order]
        before, sums = ordered.cumsum() - ordered, np.empty(len(indexes))
        sums[order] = before - before[np.searchsorted(prefixes[order], prefixes[order])]
        return sums


def row_number(group: q.Expr | None = None) -> q.Expr:
    """Return SQL that numbers the rows from 1, in any order. Spark needs an ORDER BY, so it gets a constant."""
    return q.over(q.call("ROW_NUMBER"), [group] if group else [], [q.cast(q.literal(None), "INTEGER")])


def items_of_columns(
    engine: Engine, source: q.Source, items: Sequence[q.Expr], group: q.Expr | None = None
) -> exp.Select:
    """Select a miner's input from a source whose rows are baskets, with an item or NULL in each of `items`."""
    lists = engine.dialect.lists
    assert lists is not None
    named = [q.named(q.cast(each, "INTEGER"), f"item{index}") for index, each in enumerate(items)]
    selected = [q.named(row_number(group), BASKET.name), q.named(group or 0, GROUP.name), *named]
    rows = q.select(selected, source)
    item = q.call(lists.UNNEST, lists.of([q.column(each.alias) for each in named]))
    with_nulls = q.select([BASKET, GROUP, q.named(item, ITEM.name)], rows)
    return q.select([q.star()], with_nulls, where=q.not_null(ITEM))


class Miner:
    """The search for frequent itemsets. Inside a `scratch`, call `singles`, then `larger` until it finds none."""

    def __init__(self, engine: Engine, source: q.Source, baskets: int, groups: int = 1) -> None:
        """Prepare a search of `source`, which has a row for each BASKET and ITEM. Items count from 0. Each basket has a
        GROUP from 0, such as its class, and baskets are numbered without gaps within a group."""
        self._engine, self._source, self.baskets, self._groups = engine, source, baskets, groups
        self._lists: exp.Table | None = None
        self._block_size = 1

    def singles(self, min_counts: Sequence[int], limit: int | None = None) -> Itemsets:
        """Find the items that reach some group's minimum count. With a `limit`, keep only the commonest."""
        keys = [q.named(0, "left"), q.named(ITEM, "right"), GROUP, q.named(1, "size")]
        parents, totals, counts = self._count_frequent(q.select(keys, self._source), min_counts, limit)
        return Itemsets(parents[:, 1:], totals, counts, parents, np.full_like(parents, self.baskets))

    def larger(
        self, last: Itemsets, kept: Integers, min_counts: Sequence[int], limit: int | None = None
    ) -> Itemsets:
        """Find the frequent unions of two siblings, among the itemsets of the last result whose indexes are `kept`."""
        prefixes = last.parents[kept, 0]
        kept = kept[np.bincount(prefixes)[prefixes] > 1]
        if not len(kept):
            return Itemsets(
                last.items[:0], last.totals[:0], last.counts[:0], last.parents[:0], last.parents[:0]
            )
        engine, work = self._engine, self._engine.work
        engine.progress(f"Counting sets of {last.items.shape[1] + 1} items")
        chosen = work.upload({"new": kept, "left": last.parents[kept, 0], "right": last.parents[kept, 1]})
        earlier = self._lists
        with work.joins_as_written():
            if earlier:
                self._lists = work.create(self._joined_lists(earlier, chosen))
            else:
                self._lists = work.create(self._item_lists(chosen, last.totals[kept]))
            for table in filter(None, (earlier, chosen)):
                work.discard(table)
            size = engine.dialect.bit_count(_shared_bits()) if self._block_size > 1 else q.literal(1)
            group = q.mod(q.column("block", "a"), self._groups) if self._groups > 1 else q.literal(0)
            columns = (q.column("id", "a"), q.column("id", "b"), group, size)
            named = map(q.named, columns, ("left", "right", GROUP.name, "size"))
            overlaps = q.ne(_shared_bits(), 0)
            pairs = q.select(named, self._lists, alias="a", joins=[_siblings(self._lists)], where=overlaps)
            parents, totals, counts = self._count_frequent(pairs, min_counts, limit)
        items = np.hstack([last.items[parents[:, 0]], last.items[parents[:, 1], -1:]])
        return Itemsets(items, totals, counts, parents, last.totals[parents])

    def work(self, last: Itemsets, indexes: Integers) -> Floats:
        """For each of `indexes`, estimate how many more rows `larger` would join if that itemset were kept too."""
        size = self._block_size_for(last.totals[indexes])
        totals = (last.totals, last.parent_totals[:, 0])
        rows, of_prefix = (self._list_rows(each[indexes], size) for each in totals)
        return rows * (last.earlier_siblings(indexes, rows) / of_prefix + JOINS_FOR_A_STORED_ROW)

    def _list_rows(self, totals: Integers, block_size: int) -> Floats:
        return np.asarray(self.baskets / block_size * (1 - (1 - totals / self.baskets) ** block_size))

    def _block_size_for(self, totals: Integers) -> int:
        """Choose the block size by the rows that counting pairs of items would join. Later sizes keep that choice."""
        if self._lists:
            return self._block_size
        plain, blocked = (self._list_rows(totals, size).sum() ** 2 * size for size in (1, BLOCK_SIZE))
        return BLOCK_SIZE if blocked < 2 * plain else 1

    def _item_lists(self, chosen: exp.Table, totals: Integers) -> exp.Select:
        self._block_size = self._block_size_for(totals)
        size = self._block_size
        number = q.cast(q.floor(q.div(BASKET, size)), "BIGINT") if size > 1 else BASKET
        position = q.cast(q.mod(BASKET, size), "INTEGER")
        bit = exp.BitwiseLeftShift(this=q.cast(1, "BIGINT"), expression=position)
        block = q.add(q.mul(number, self._groups), GROUP)
        values = q.cast(q.column("new"), "INTEGER"), q.literal(0), block, bit
        joins = [q.join(chosen, "chosen", q.eq(ITEM, q.column("right")))]
        rows = q.select(map(q.named, values, _COLUMNS), self._source, joins=joins)
        if self._block_size == 1:
            return rows
        *keys, bits = map(q.column, _COLUMNS)
        return q.select([*keys, q.named(q.call("BIT_OR", bits), bits.name)], rows, group_by=keys)

    def _joined_lists(self, lists: exp.Table, chosen: exp.Table) -> exp.Select:
        """Select the chosen unions' basket lists. With blocks, most siblings overlap, so `chosen` is joined first."""
        sides = (("a", "left"), ("b", "right"))
        is_left, is_right = (q.eq(q.column("id", alias), q.column(side)) for alias, side in sides)
        if self._block_size > 1:
            right_lists = q.join(lists, "b", q.all_of([is_right, _same("block")]))
            joins = [q.join(chosen, "chosen", is_left), right_lists]
        else:
            joins = [_siblings(lists), q.join(chosen, "chosen", q.all_of([is_left, is_right]))]
        new_id, bits = q.cast(q.column("new"), "INTEGER"), _shared_bits()
        values = map(q.named, (new_id, q.column("id", "a"), q.column("block", "a"), bits), _COLUMNS)
        return q.select(values, lists, alias="a", joins=joins, where=q.ne(_shared_bits(), 0))

    def _count_frequent(
        self, rows: exp.Select, min_counts: Sequence[int], limit: int | None
    ) -> tuple[Integers, Integers, Integers]:
        """Return `parents`, `totals` and `counts`, from rows that each add a `size` to a pair in a group."""
        pair, count = [q.column("left"), q.column("right")], q.column("count")
        summed = q.named(q.cast(q.sum_of(q.column("size")), "BIGINT"), count.name)
        counted = q.select([*pair, GROUP, summed], rows, group_by=[*pair, GROUP])
        total = q.cast(q.over(q.sum_of(count), pair), "BIGINT") if self._groups > 1 else count
        counted = q.select([*pair, GROUP, count, q.named(total, "total")], counted)
        enough = q.ge(
            count, self._engine.dialect.lookup(GROUP, list(min_counts)) if self._groups > 1 else min_counts[0]
        )
        order = [] if limit is None else [q.descending(count), *pair]
        found = self._engine.arrays(q.select([q.star()], counted, where=enough, order_by=order, limit=limit))
        left, right, group, sizes, sums = (each.astype(np.int64) for each in found)
        _, firsts, indexes = np.unique(left << 31 | right, return_index=True, return_inverse=True)
        counts = np.zeros((len(firsts), self._groups), dtype=np.int64)
        counts[indexes, group] = sizes
        return np.column_stack([left[firsts], right[firsts]]), sums[firsts], counts


def _same(name: str) -> q.Expr:
    return q.eq(q.column(name, "a"), q.column(name, "b"))


def _shared_bits() -> q.Expr:
    return q.bit_and(q.column("bits", "a"), q.column("bits", "b"))


def _siblings(lists: exp.Table) -> exp.Join:
    in_order = q.lt(q.column("id", "a"), q.column("id", "b"))
    return q.join(lists, "b", q.all_of([_same("block"), _same("prefix"), in_order]))
