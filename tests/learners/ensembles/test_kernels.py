"""The compiled loops agree with plain array arithmetic."""

import numpy as np
import pytest

from indb.learners.ensembles.pools import kernels


@pytest.mark.parametrize("n_codes", [2, 64, 65, 129, 256, 257, 1000])
def test_every_code_takes_its_side(n_codes):
    random = np.random.default_rng(n_codes)
    column = (random.permutation(3000) % n_codes).astype(np.uint16)
    goes_right, nodes = random.random(n_codes) < 0.5, random.integers(0, 2048, 3000, dtype=np.uint16)
    expected = 2 * nodes + goes_right[column]
    kernels.descend(column, goes_right, nodes)
    assert nodes.tolist() == expected.tolist()


@pytest.mark.parametrize("classes", [2, 5])
def test_multiplied_odds_follow_the_sum_of_the_steps(classes):
    random, outputs = np.random.default_rng(classes), classes if classes > 2 else 1
    fitted, odds, scores = np.ones((50, outputs)), np.ones(50), np.zeros((50, classes))
    for _ in range(300):
        leaves, steps = random.integers(0, 8, 50, dtype=np.uint16), random.uniform(-2, 2, (8, outputs))
        kernels.advance(leaves, np.exp(steps), classes, 1e200, odds, fitted)
        scores[:, -outputs:] += steps[leaves]
    softmax = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    assert fitted == pytest.approx(softmax[:, -outputs:], rel=1e-11, abs=0)
