"""Communities of a batch of edges by graspologic's Leiden algorithm, and how much modularity chance would give them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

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
MAX_LOG_DEVIATION = 0.5
"""Weights are damped until their logarithms have at most this standard deviation."""
MIN_KEPT, SPLIT_EXCESS = 0.8, 0.15
"""A community is split if its parts keep this share of its weight, and beat a rewired copy's modularity by so much."""
MIN_PAIRS_FOR_A_NODE = 1.5
"""A sparser community is not split, because anything like a tree divides well."""
MAX_SPLITS = 1_000
"""Only this many of the largest communities are searched again."""


@dataclass(frozen=True)
class Partition:
    nodes: Integers
    labels: Integers
    """For each node, the lowest node of its community."""
    is_chance: bool


def partition(
    low: Integers,
    high: Integers,
    weights: Floats,
    seed: int,
    threads: int | None,
    resolution: float | None,
    is_whole: bool,
) -> Partition:
    """Divide the nodes of these pairs into communities. The order of the pairs does not matter.

    Unless a resolution is given, the communities of a whole graph are split again where that is clearly right.
    """
    order = np.lexsort((high, low))
    nodes, ends = np.unique(np.concatenate([low[order], high[order]]), return_inverse=True)
    weights, search = _damped(weights[order]), partial(_leiden, seed=seed, resolution=resolution or 1.0)
    times, random = max(1, EFFORT // len(weights)), np.random.default_rng(seed)
    with ThreadPoolExecutor(min(threads or 2, 2)) as pool:
        real = pool.submit(search, ends, weights, trials=min(times, MAX_TRIALS))
        rewired = [_rewired(ends, random) for _ in range(min(times, MAX_REWIRINGS))]
        by_chance = list(pool.map(lambda each: search(each, weights)[0], rewired))
    modularity, communities = real.result()
    is_chance = modularity < np.mean(by_chance) + max(MIN_EXCESS, DEVIATIONS * float(np.std(by_chance)))
    if is_whole and resolution is None:
        communities = _split_again(ends, weights, communities, seed, random)
    labels = np.full(communities.max() + 1, nodes[-1])
    np.minimum.at(labels, communities, nodes)
    return Partition(nodes, labels[communities], bool(is_chance))


def _damped(weights: Floats) -> Floats:
    """Take a root of skewed weights. Otherwise each node would follow its one heaviest link, whatever the others say."""
    weights = np.maximum(weights / weights.max(), 1e-30)
    power = MAX_LOG_DEVIATION / max(float(np.log(weights).std()), MAX_LOG_DEVIATION)
    # A sum of weights varies in its last bits with the database's threads.
    return np.asarray(weights ** round(power, 3), np.float32).astype(np.float64)


def _split_again(
    ends: Integers, weights: Floats, communities: Integers, seed: int, random: np.random.Generator
) -> Integers:
    """Search each community alone, since modularity merges the small groups of a large graph.

    This is the remedy that Fortunato and Barthélemy give for their "resolution limit".
    """
    sides, split, count = ends.reshape(2, -1), communities.copy(), int(communities.max()) + 1
    owners, others = communities[sides]
    inside = np.flatnonzero(owners == others)
    sizes = np.bincount(owners[inside], minlength=count)
    inside, starts = inside[np.argsort(owners[inside], kind="stable")], np.cumsum(sizes) - sizes
    is_dense = sizes >= MIN_PAIRS_FOR_A_NODE * np.bincount(communities).clip(1)
    largest = np.argsort(-sizes, kind="stable")
    for community in largest[is_dense[largest]][:MAX_SPLITS]:
        own = inside[starts[community] :][: sizes[community]]
        nodes, own_ends = np.unique(sides[:, own].ravel(), return_inverse=True)
        modularity, parts = _leiden(own_ends, weights[own], seed)
        kept = np.average(np.equal(*parts[own_ends].reshape(2, -1)), weights=weights[own])
        if modularity < SPLIT_EXCESS or kept < MIN_KEPT:
            continue
        if modularity >= _leiden(_rewired(own_ends, random), weights[own], seed)[0] + SPLIT_EXCESS:
            split[nodes], count = count + parts, count + int(parts.max()) + 1
    return split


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


def _leiden(
    ends: Integers, weights: Floats, seed: int, trials: int = 1, resolution: float = 1.0
) -> tuple[float, Integers]:
    """Return the modularity, and each node's community. `ends` holds one end of each edge, and then the other."""
    size, (one, other) = int(ends.max()) + 1, ends.reshape(2, -1)
    matrix = sparse.csr_array((np.where(one == other, 0.0, weights), (one, other)), shape=(size, size))
    matrix = (matrix + matrix.T).tocsr()
    if not matrix.nnz:
        return 0.0, np.arange(size)
    parts = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data
    modularity, found = graspologic_native.leiden_csr(
        *parts, size, seed=seed, iterations=2, trials=trials, resolution=resolution
    )
    return modularity, np.fromiter(map(found.get, range(size)), np.int64, size)
