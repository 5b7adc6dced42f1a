"""The association rules among frequent itemsets."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

from indb.learners.associations.frequent import Itemset

SLACK = 1e-12
"""A tolerance, so that a confidence that is exactly on a limit reaches it, however either was rounded."""


class Association(NamedTuple):
    antecedent: Itemset
    consequent: Itemset
    itemset: Itemset
    """The union of the antecedent and the consequent."""


def _commonest_first(counts: Mapping[Itemset, int]) -> list[Itemset]:
    """Sort the itemsets by falling count, so that each also comes after its subsets."""
    return sorted(counts, key=lambda items: (-counts[items], len(items)))


def all_rules(counts: Mapping[Itemset, int], confidence: float) -> Iterator[Association]:
    """Yield every division of an itemset in two that reaches the confidence, from the commonest itemset down."""
    for items in _commonest_first(counts):
        consequents: list[Itemset] = [(item,) for item in items]
        while consequents and len(consequents[0]) < len(items):
            confident = []
            for consequent in consequents:
                antecedent = tuple(item for item in items if item not in consequent)
                if counts[items] / counts[antecedent] >= confidence - SLACK:
                    confident.append(consequent)
                    yield Association(antecedent, consequent, items)
            # Moving an item to the consequent can only lower the confidence.
            pairs = combinations(confident, 2)
            consequents = [(*one, other[-1]) for one, other in pairs if one[:-1] == other[:-1]]


def productive_rules(
    counts: Mapping[Itemset, int], baskets: int, confidence: float, improvement: float
) -> Iterator[Association]:
    """Yield, from the commonest itemset down, the rules that conclude one item and whose confidence beats that of every
    more general rule (with fewer of the conditions, or none) by the share `improvement`."""
    best: dict[Itemset, list[float]] = {}  # for each of its items, the best confidence from any of the others
    for items in _commonest_first(counts):
        subsets = [items[:index] + items[index + 1 :] for index in range(len(items))]
        if len(items) == 1:
            best[items] = [counts[items] / baskets]
            continue
        inherited, own = [best[subset] for subset in subsets], []
        for index, antecedent in enumerate(subsets):
            general = max([each[index - (n < index)] for n, each in enumerate(inherited) if n != index])
            found = counts[items] / counts[antecedent]
            if found > general + SLACK and found >= max(confidence, general * (1 + improvement)) - SLACK:
                yield Association(antecedent, items[index : index + 1], items)
            own.append(max(found, general))
        best[items] = own
