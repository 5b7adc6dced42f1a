"""Finding all itemsets that reach a minimum count. That count is raised if the search would otherwise be too large."""

from dataclasses import dataclass

import numpy as np

from indb.methods.itemsets import Itemsets, Miner

MAX_CANDIDATES = 50_000_000
MAX_WORK = 2e9
MAX_WORK_FOR_A_BASKET = 2_000
"""Counting one size of itemset may join MAX_WORK rows, or this many for each basket if that is more."""
EXPLORING_SHARE = 0.15
"""A search that may settle for a higher minimum count gets only this share of that work."""
MAX_ITEMSETS_AFTER_A_RISE = 10_000
"""Once the user's own minimum count is out of reach, this limit keeps the rest of the search short."""

Itemset = tuple[int, ...]


@dataclass(frozen=True)
class FrequentItemsets:
    counts: dict[Itemset, int]
    """The count of every itemset that reaches `min_count`, with the smaller itemsets first."""
    min_count: int
    greatest: int
    """The count of the commonest item, or 0 if that is under the count that was asked for."""
    is_costly: bool
    """Whether `min_count` was set by the limit on work, and not by the limit on the number of itemsets."""


def frequent_itemsets(
    miner: Miner, min_count: int, limit: int, max_size: int | None, is_required: bool
) -> FrequentItemsets:
    """Find at most `limit` itemsets, raising `min_count` if need be. If it `is_required`, a raised one only serves as advice."""
    asked, levels = min_count, [miner.singles([min_count], limit + 1)]
    greatest, affordable = int(levels[0].totals.max(initial=0)), 0
    while len(last := levels[-1]):
        is_last = last.items.shape[1] == max_size
        min_count = max(min_count, _count_to_keep(levels, limit))
        if not is_last:
            share = 1.0 if is_required and min_count == asked else EXPLORING_SHARE
            affordable = max(affordable, _count_to_afford(miner, last, min_count, share))
            min_count = max(min_count, affordable)
        if is_required and min_count > asked:
            limit = min(limit, MAX_ITEMSETS_AFTER_A_RISE)
            min_count = max(min_count, _count_to_keep(levels, limit))
        if is_last:
            break
        levels.append(miner.larger(last, np.flatnonzero(last.totals >= min_count), [min_count], limit + 1))
    counted_sets = (zip(level.items.tolist(), level.totals.tolist(), strict=True) for level in levels)
    counts = {tuple(items): total for level in counted_sets for items, total in level if total >= min_count}
    return FrequentItemsets(counts, min_count, greatest, affordable == min_count)


def _count_to_keep(levels: list[Itemsets], limit: int) -> int:
    totals = np.sort(np.concatenate([level.totals for level in levels]))
    return int(totals[-limit - 1]) + 1 if len(totals) > limit else 0


def _count_to_afford(miner: Miner, last: Itemsets, min_count: int, share: float) -> int:
    """Return the lowest minimum count at which the next size of itemset is within the limits on work."""
    indexes = np.argsort(-last.totals, kind="stable")[: np.count_nonzero(last.totals >= min_count)]
    max_work = share * max(MAX_WORK, MAX_WORK_FOR_A_BASKET * miner.baskets)
    is_beyond = miner.work(last, indexes).cumsum() > max_work
    is_beyond |= last.earlier_siblings(indexes).cumsum() > MAX_CANDIDATES
    return int(last.totals[indexes[is_beyond.argmax()]]) + 1 if is_beyond.any() else 0
