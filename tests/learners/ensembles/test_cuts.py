"""The compiled search finds the cut that trying every division of the codes finds."""

from itertools import product

import numpy as np
import pytest

from indb.learners.ensembles.pools.cuts import CutSearch, find_cut


def searched(histogram, penalty, is_unordered=False):
    size, flag = histogram.shape[1], np.array([is_unordered])
    search = CutSearch(
        offsets=np.array([0]),
        code_counts=np.array([size]),
        is_category=flag,
        is_unordered=flag,
        signs=np.array([0]),
        penalty=penalty,
        chance_gain=0.0,
        noise=np.zeros(size + len(histogram)),
        scores=np.empty(1),
        gains=np.empty(1),
        cuts=np.empty(1, dtype=np.int64),
        goes_right=np.empty(size, dtype=bool),
    )
    find_cut(histogram, 0, search)
    return search


def gain(histogram, goes_right, penalty):
    def saved(codes):
        sums = histogram[:, codes].sum(axis=1)
        return (sums[:, 1:] ** 2 / (sums[:, :1] + penalty + 1e-300)).sum()

    goes_right = np.array(goes_right)
    return saved(goes_right) + saved(~goes_right) - saved(slice(None))


def random_histogram(seed, nodes, codes, gradients):
    random = np.random.default_rng(seed)
    return np.dstack([random.uniform(0.5, 3, (nodes, codes)), random.normal(0, 2, (nodes, codes, gradients))])


@pytest.mark.parametrize(("seed", "gradients"), list(product(range(5), (1, 3))))
def test_a_number_gets_its_best_threshold_and_side_for_missing_values(seed, gradients):
    histogram = random_histogram(seed, 4, 9, gradients)
    divisions = [[side, *(np.arange(1, 9) > cut)] for side in (False, True) for cut in range(1, 9)]
    best, search = max(divisions, key=lambda each: gain(histogram, each, 1.5)), searched(histogram, 1.5)
    assert search.goes_right.tolist() == best
    assert search.gains[0] == pytest.approx(gain(histogram, best, 1.5))


@pytest.mark.parametrize("seed", range(5))
def test_one_node_without_a_penalty_gets_the_best_subset_of_levels(seed):
    histogram = random_histogram(seed, 1, 8, 1)
    best = max(gain(histogram, each, 0) for each in product((False, True), repeat=8))
    search = searched(histogram, 0.0, is_unordered=True)
    assert search.gains[0] == pytest.approx(best)
    assert gain(histogram, search.goes_right, 0) == pytest.approx(best)
