"""The test for separate groups in categories: does a level go with the clusters that the other columns give?"""

import math
from typing import NamedTuple

import numpy as np

from indb.core.arrays import Flags, Floats, Integers
from indb.data.encoding import Encoding
from indb.data.encoding_batches import EncodedBatch
from indb.methods.fisher import fisher_log_p

MIN_LEVEL_SHARE = 0.02
MIN_CORRELATION = 0.25
"""A weaker correlation between a level and the clusters is no sign of groups, however significant it is."""


class Attribute(NamedTuple):
    """A column seen as a category: each row's level, or for a number, whether the row has its commonest value."""

    feature: int
    levels: Integers


class _Link(NamedTuple):
    """A level that is commoner in some clusters, even when rows are assigned to them without its column."""

    correlation: float
    attribute: Attribute
    level: int
    is_typical: Flags
    """For each cluster, whether the level is commoner there than in all rows."""


def link_p_value(
    rows: EncodedBatch,
    encoding: Encoding,
    attributes: list[Attribute],
    labels: Integers,
    search: Integers,
    test: Integers,
) -> float:
    """Find the strongest link in the `search` rows, and run Fisher's exact test of it on the `test` rows."""
    searched, clusters = rows.take(search), labels.max() + 1
    totals = searched.totals(np.eye(clusters)[:, labels])
    centres = totals / totals[:, :1]
    owners = np.array([term[0].feature if term else -1 for term in encoding.terms])

    def assigned(some: EncodedBatch, without: int) -> Integers:
        others = centres * (owners != without)
        return np.asarray((some.scores(others) - (others**2).sum(axis=1)[:, None] / 2).argmax(axis=0))

    links = (
        _strongest_link(each, each.levels[search], assigned(searched, each.feature), clusters)
        for each in attributes
    )
    link = max(links, key=lambda each: each.correlation)
    has_level = link.attribute.levels[test] == link.level
    is_typical = link.is_typical[assigned(rows.take(test), link.attribute.feature)]
    both, with_level, typical = (int(each.sum()) for each in (has_level & is_typical, has_level, is_typical))
    if not link.correlation or _phi_coefficient(both, with_level, typical, len(test)) < MIN_CORRELATION:
        return 1.0
    cells = both, with_level - both, typical - both, len(test) - with_level - typical + both
    return math.exp(fisher_log_p(*cells, exact=True))


def _strongest_link(attribute: Attribute, levels: Integers, labels: Integers, clusters: int) -> _Link:
    table = np.zeros((levels.max() + 1, clusters))
    np.add.at(table, (levels, labels), 1)
    with_level, sizes, rows = table.sum(axis=1), table.sum(axis=0), len(levels)
    is_typical = table * rows > np.outer(with_level, sizes)
    correlations = _phi_coefficient((table * is_typical).sum(axis=1), with_level, is_typical @ sizes, rows)
    correlations[np.minimum(with_level, rows - with_level) < MIN_LEVEL_SHARE * rows] = 0
    level = int(correlations.argmax())
    return _Link(float(correlations[level]), attribute, level, is_typical[level])


def _phi_coefficient(both: Floats | int, first: Floats | int, second: Floats | int, rows: int) -> Floats:
    """Return the correlation of two conditions, from how many rows meet both, the first and the second."""
    variances = 1.0 * first * (rows - first) * second * (rows - second)
    return np.asarray((both * rows - first * second) / np.sqrt(np.maximum(variances, 1)))
