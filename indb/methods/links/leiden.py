"""Communities of a batch of edges by graspologic's Leiden algorithm, and how much modularity chance would give them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import graspologic_native  # type: ignore[import-untyped]
import numpy as np
from scipy import sparse

from indb.core.arrays import Floats, Integers

EFFORT = 100_000
"""A batch is searched as many times as its pairs go into this, within limits. So are rewired copies of it."""
MAX_TRIALS, MAX_REWIRINGS = 6, 10
MAX_DEALS = 30
MIN_EXCESS, DEVIATIONS = 0.02, 3
"""Modularity is beyond chance if it exceeds the rewired copies' by MIN_EXCESS, and by this many standard deviations."""


@dataclass(frozen=True)
class Partition:
    nodes: Integers
    labels: Integers
    """For each node, the lowest node of its community."""
    is_chance: bool


def partition(low: Integers, high: Integers, weights: Floats, seed: int, threads: int | None) -> Partition:
    """Divide the nodes of these pairs into communities. The order of the pairs does not matter."""
    order = np.lexsort((high, low))
    nodes, ends = np.unique(np.concatenate([low[order], high[order]]), return_inverse=True)
    # A sum of weights varies in its last bits with the database's threads.
    weights = np.maximum(weights[order] / weights.max(), 1e-30).astype(np.float32).astype(np.float64)
    times, random = max(1, EFFORT // len(weights)), np.random.default_rng(seed)
    with ThreadPoolExecutor(min(threads or 2, 2)) as pool:
        real = pool.submit(_leiden, ends, weights, seed, min(times, MAX_TRIALS))
        rewired = [_rewired(ends, random) for _ in range(min(times, MAX_REWIRINGS))]
        by_chance = list(pool.map(lambda each: _leiden(each, weights, seed, 1)[0], rewired))
    modularity, communities = real.result()
    labels = np.full(communities.max() + 1, nodes[-1])
    np.minimum.at(labels, communities, nodes)
    is_chance = modularity < np.mean(by_chance) + max(MIN_EXCESS, DEVIATIONS * float(np.std(by_chance)))
    return Partition(nodes, labels[communities], bool(is_chance))


def _rewired(ends: Integers, random: np.random.Generator) -> Integers:
    """Deal out the ends again, which keeps each node's degree and nothing else.

    Self-loops and repeats would give more modularity than the real pairs could have, so most are dealt once more.
    """
    ends = random.permutation(ends)
    one, other = ends.reshape(2, -1)
    for _ in range(MAX_DEALS):
        is_odd = np.ones(len(one), dtype=bool)
        is_odd[np.unique(np.minimum(one, other) << 32 | np.maximum(one, other), return_index=True)[1]] = False
        is_odd |= one == other
        if is_odd.mean() < 0.005:
            break
        again = np.flatnonzero(is_odd | random.permutation(is_odd))
        other[again] = random.permutation(other[again])
    return ends


def _leiden(ends: Integers, weights: Floats, seed: int, trials: int) -> tuple[float, Integers]:
    """Return the modularity, and each node's community. `ends` holds one end of each edge, and then the other."""
    size, (one, other) = int(ends.max()) + 1, ends.reshape(2, -1)
    matrix = sparse.csr_array((np.where(one == other, 0.0, weights), (one, other)), shape=(size, size))
    matrix = (matrix + matrix.T).tocsr()
    if not matrix.nnz:
        return 0.0, np.arange(size)
    parts = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data
    modularity, found = graspologic_native.leiden_csr(*parts, size, seed=seed, iterations=2, trials=trials)
    return modularity, np.fromiter(map(found.get, range(size)), np.int64, size)
