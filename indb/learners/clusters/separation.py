"""Testing whether clusters are separate groups, or only slices of one cloud of rows.

The null hypothesis is that the numbers are unimodal in every direction, however skewed or correlated they are (tested in
valleys.py), and that the categories are independent of the other columns (tested in levels.py). Half of the rows are
clustered and searched for the strongest evidence against it. That one finding is then tested on the other half.
"""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.core.rounding import round_significant
from indb.data.encoding import Encoding
from indb.data.encoding_batches import EncodedBatch
from indb.learners.clusters.evidence import with_nulls_filled
from indb.learners.clusters.levels import Attribute, link_p_value
from indb.learners.clusters.smoothing import smoothed_numbers
from indb.learners.clusters.valleys import count_valley_rows, valley_p_value

ERROR_RATE = 0.05
"""At most this share of the tables without clusters is said to have some."""
PAIR_ERROR_RATE = 0.1
"""The error rate for testing two neighbouring clusters, in a table that is known to have clusters."""
MIN_PLAIN_GAP = 4.5
"""Clusters this many standard deviations apart need no test. Two halves of a normal are 2.7 apart, of a uniform 3.5."""
TEST_ROWS = 8_000
SMALL_TABLE_ROWS, MAX_SPLITS = 500, 5

Divide = Callable[[EncodedBatch], Integers]
"""A function that clusters some rows from scratch, and returns each row's cluster."""


def are_separate(p_value: float | None) -> bool:
    return p_value is not None and p_value <= ERROR_RATE


def separation_p_value(
    rows: EncodedBatch, encoding: Encoding, divide: Divide, random: np.random.Generator
) -> float:
    """Return the chance of so much evidence for separate groups in rows that have none. Weights are ignored."""
    numbers, attributes = smoothed_numbers(rows, encoding, random)
    filled = with_nulls_filled(rows, encoding, random)
    for each, slots in zip(encoding.categories, filled.slots.T, strict=True):
        if len(np.unique(slots)) > 1:
            attributes.append(Attribute(each.feature, slots))
    if len(rows) < 2:
        return 1.0
    # The verdict on a small table would depend much on the one split, so it gets several.
    splits = MAX_SPLITS if len(rows) <= SMALL_TABLE_ROWS and len(numbers) else 1
    valley_counts, link_p_values = np.zeros(2), list[float]()
    for split in range(splits):
        first, second = np.array_split(random.permutation(len(rows)), 2)
        for search, test in ((first, second), (second, first)):
            labels = np.unique(divide(rows.take(search)), return_inverse=True)[1]
            if len(numbers):
                valley_counts += count_valley_rows(numbers[:, search], labels, numbers[:, test])
            if attributes and split == 0:
                link_p_values.append(link_p_value(filled, encoding, attributes, labels, search, test))
    p_values = [valley_p_value(*valley_counts / splits)] if len(numbers) else []
    p_values += [_bonferroni(link_p_values)] if attributes else []
    return round_significant(_bonferroni(p_values), 3)


def supported_count(
    rows: EncodedBatch, encoding: Encoding, divisions: Mapping[int, Divide], random: np.random.Generator
) -> int:
    """Return the size of the first of the `divisions` in which every cluster is separate from its nearest neighbour.

    If there is none, return the size of the one that comes closest.
    """
    p_values = {}
    for count, divide in divisions.items():
        pairs = _neighbour_p_values(rows, encoding, divide(rows), random)
        p_values[count] = next((each for each in pairs if each > PAIR_ERROR_RATE), 0.0)
        if not p_values[count]:
            break
    return min(p_values, key=lambda count: (p_values[count], count))


def _neighbour_p_values(
    rows: EncodedBatch, encoding: Encoding, labels: Integers, random: np.random.Generator
) -> Iterator[float]:
    """Test each cluster against its nearest neighbour, on their rows alone. Pairs that are far apart are skipped."""
    labels = np.unique(labels, return_inverse=True)[1]
    totals = rows.totals(np.eye(labels.max() + 1)[:, labels])
    centres = totals / totals[:, :1]
    gaps = ((centres[:, None] - centres) ** 2).sum(axis=2)
    np.fill_diagonal(gaps, np.inf)
    pairs = {(min(own, other), max(own, other)) for own, other in enumerate(gaps.argmin(axis=1).tolist())}
    for pair in sorted(pairs, key=lambda each: (gaps[each], each)):
        both = rows.with_extras(cluster=labels).take(np.isin(labels, pair))
        numbers, _ = smoothed_numbers(both, encoding, random)
        if not _are_far_apart(numbers, both.extras["cluster"] == pair[0]):
            yield separation_p_value(both, encoding, lambda some: some.extras["cluster"], random)


def _are_far_apart(numbers: Floats, is_first: Flags) -> bool:
    """Whether two clusters plainly differ. Small ones have too few rows to show a valley, however wide it is."""
    if is_first.all():
        return False
    first, second = numbers[:, is_first], numbers[:, ~is_first]
    gap = first.mean(axis=1) - second.mean(axis=1)
    deviation = math.sqrt(((gap @ first).var() + (gap @ second).var()) / 2)
    return bool(gap @ gap > MIN_PLAIN_GAP * deviation)


def _bonferroni(p_values: list[float]) -> float:
    return min(len(p_values) * min(p_values), 1.0) if p_values else 1.0
