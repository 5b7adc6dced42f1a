"""Growing boosting's symmetric trees, in which all the nodes of a level share one split."""

import math
from collections.abc import Iterator

import numpy as np

from indb.core.arrays import Integers
from indb.core.rounding import round_significant
from indb.learners.ensembles.pools.cuts import CutSearch
from indb.learners.ensembles.pools.pool import PRIME, BoostingScores, GradientSample, LevelSplit
from indb.methods.counting.histograms import CodeLayout
from indb.methods.counting.segments import TIE
from indb.methods.counting.statistics import TINY

MAX_DEPTH = 12
"""The depth is limited because every node of a symmetric tree is split, so each level doubles the work."""
DIRECTIONS = 3
"""With more classes than this, splits are chosen by the gradient along this many random directions in each round."""


def grow_trees(
    scores: BoostingScores,
    layout: CodeLayout,
    *,
    outputs: int,
    max_depth: int,
    feature_share: float,
    sample_size: int,
    l2: float,
    signs: Integers | None,
    seed: int,
) -> Iterator[list[LevelSplit]]:
    """Yield trees without end, each grown on the scores as they are when it is asked for.

    A tree sees `sample_size` in PRIME of the training rows.
    """
    generator, width = np.random.default_rng(abs(seed)), len(layout.features)
    tried = np.arange(width) < max(min(width, 2), round(feature_share * width))
    normals = generator.standard_normal(2 * layout.width + 2**MAX_DEPTH)
    search = CutSearch(
        offsets=layout.offsets,
        code_counts=layout.code_counts,
        is_category=layout.is_category,
        is_unordered=layout.is_unordered,
        signs=np.zeros(width, dtype=np.int64) if signs is None else signs,
        penalty=l2 * sample_size / PRIME / math.sqrt(outputs),
        chance_gain=0.0,
        noise=normals,
        scores=np.empty(width),
        gains=np.empty(width),
        cuts=np.empty(width, dtype=np.int64),
        goes_right=np.empty(layout.width, dtype=bool),
    )
    directions = np.eye(outputs)
    while True:
        if outputs > DIRECTIONS:
            directions = np.linalg.qr(generator.standard_normal((outputs, DIRECTIONS)))[0].T.copy()
        sample = scores.sample(int(generator.integers(PRIME)), sample_size, directions)
        chance_gain = sample.squares / max(sample.hessian, TINY) / math.sqrt(len(directions))
        search = search._replace(
            chance_gain=round_significant(chance_gain, 9), noise=normals[generator.integers(layout.width) :]
        )
        tree: list[LevelSplit] = []
        while len(tree) < max_depth:
            if tree:
                sample.descend(tree[-1])
            # One sample of the columns serves a whole level, so the others are read only if it finds no split.
            is_tried = generator.permutation(tried)
            split = _best_split(sample, is_tried.nonzero()[0], search)
            split = split or _best_split(sample, (~is_tried).nonzero()[0], search)
            if split is None:
                break
            tree.append(split)
        yield tree


def _best_split(sample: GradientSample, features: Integers, search: CutSearch) -> LevelSplit | None:
    if len(features) == 0:
        return None
    sample.find_cuts(features, search)
    scores = search.scores[features].tolist()
    top = max(scores)
    if top == -math.inf:
        return None
    tied = top - TIE * abs(top)
    feature = int(next(features[index] for index, score in enumerate(scores) if score >= tied))
    goes_right = search.goes_right[search.offsets[feature] :][: search.code_counts[feature]].copy()
    return LevelSplit(feature, goes_right, int(search.cuts[feature]), float(search.gains[feature]))
