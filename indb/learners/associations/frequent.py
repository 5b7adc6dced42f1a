"""All the itemsets that reach a least count, which rises as far as it must to keep the search within bounds."""

from dataclasses import dataclass

import numpy as np

from indb.methods.itemsets.miner import Itemsets, Miner

MAX_CANDIDATES = 50_000_000
MAX_WORK = 2e9
MAX_WORK_FOR_A_BASKET = 2_000
"""In joined rows, for one size of itemset. The greater of the two bounds holds."""
EXPLORING_SHARE = 0.15
"""Of that work, for a search that may settle for a higher count."""
MAX_ITEMSETS_AFTER_A_RISE = 10_000
"""Once a firm count is out of reach, the rest of the search should be short."""

Itemset = tuple[int, ...]


@dataclass(frozen=True)
class Frequent:
    counts: dict[Itemset, int]
    """Exactly the itemsets that reach `least`, with the smaller ones first."""
    least: int
    greatest: int
    """The count of the commonest item, or 0 if that is under the count that was asked for."""
    is_costly: bool
    """Whether it was the work, not the number of itemsets, that set `least`."""


def frequent_itemsets(miner: Miner, least: int, most: int, longest: int | None, is_firm: bool) -> Frequent:
    """At most `most` itemsets. If `least` is firm, a result with a higher one only shows what would work."""
    asked, levels = least, [miner.singles([least], most + 1)]
    greatest, affordable = int(levels[0].totals.max(initial=0)), 0
    while len(last := levels[-1]):
        is_last = last.items.shape[1] == longest
        least = max(least, _count_to_keep(levels, most))
        if not is_last:
            share = 1.0 if is_firm and least == asked else EXPLORING_SHARE
            affordable = max(affordable, _count_to_afford(miner, last, least, share))
            least = max(least, affordable)
        if is_firm and least > asked:
            most = min(most, MAX_ITEMSETS_AFTER_A_RISE)
            least = max(least, _count_to_keep(levels, most))
        if is_last:
            break
        levels.append(miner.larger(last, np.flatnonzero(last.totals >= least), [least], most + 1))
    counts = {
        tuple(items): total
        for level in levels
        for items, total in zip(level.items.tolist(), level.totals.tolist(), strict=True)
        if total >= least
    }
    return Frequent(counts, least, greatest, affordable == least)


def _count_to_keep(levels: list[Itemsets], most: int) -> int:
    totals = np.sort(np.concatenate([level.totals for level in levels]))
    return int(totals[-most - 1]) + 1 if len(totals) > most else 0


def _count_to_afford(miner: Miner, last: Itemsets, least: int, share: float) -> int:
    """The least count at which the next size is within the bounds."""
    indexes = np.argsort(-last.totals, kind="stable")[: np.count_nonzero(last.totals >= least)]
    is_beyond = miner.work(last, indexes).cumsum() > share * max(
        MAX_WORK, MAX_WORK_FOR_A_BASKET * miner.baskets
    )
    is_beyond |= last.earlier_siblings(indexes).cumsum() > MAX_CANDIDATES
    return int(last.totals[indexes[is_beyond.argmax()]]) + 1 if is_beyond.any() else 0
