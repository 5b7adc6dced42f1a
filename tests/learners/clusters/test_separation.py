"""The error rate and the power of the test for separate groups, by simulation on synthetic rows."""

import numpy as np
import pytest

from indb.data.encoding import Category, Encoding, Number
from indb.data.encoding_batches import EncodedBatch
from indb.learners.clusters.separation import ERROR_RATE, separation_p_value
from indb.methods.clustering import kmeans

ROWS, LEVELS = 600, 4


def p_value(random, numbers=(), categories=(), clusters=4):
    numbers = [(each - each.mean()) / each.std() for each in numbers]
    encoding = Encoding(
        [Number(index, 0.0, 1.0, 0.0, 1.0) for index in range(len(numbers))],
        [
            Category(len(numbers) + index, [*range(LEVELS)], [1 / LEVELS] * LEVELS)
            for index in range(len(categories))
        ],
    )
    slots = np.reshape(categories, (-1, ROWS)).T + LEVELS * np.arange(len(categories))
    rows = EncodedBatch(
        np.vstack([np.ones(ROWS), *numbers]), slots.astype(np.int32), LEVELS * len(categories), {}
    )
    return separation_p_value(
        rows, encoding, lambda some: kmeans.best_of(kmeans.Points(some), clusters, 2, random).labels, random
    )


def latent_classes(random):
    group = random.integers(0, LEVELS, ROWS)
    return {
        "categories": np.where(random.random((3, ROWS)) < 0.7, group, random.integers(0, LEVELS, (3, ROWS)))
    }


NOISE = {
    "one uniform column": lambda random: {"numbers": random.random((1, ROWS))},
    "uniform": lambda random: {"numbers": random.random((2, ROWS))},
    "normal": lambda random: {"numbers": random.normal(size=(20, ROWS))},
    "skewed": lambda random: {"numbers": random.lognormal(size=(3, ROWS))},
    "heavy tails": lambda random: {"numbers": random.standard_t(3, (2, ROWS))},
    "mostly zero": lambda random: {
        "numbers": random.gamma(9, size=(3, ROWS)) * (random.random((3, ROWS)) < 0.3)
    },
    "mostly zero and skewed": lambda random: {
        "numbers": random.lognormal(size=(2, ROWS)) * (random.random((2, ROWS)) < 0.4)
    },
    "counts": lambda random: {"numbers": random.poisson(6, (2, ROWS))},
    "ratings": lambda random: {"numbers": random.choice(5, (3, ROWS), p=[0.3, 0.05, 0.05, 0.1, 0.5])},
    "flags": lambda random: {"numbers": random.integers(0, 2, (4, ROWS))},
    "categories": lambda random: {"categories": random.integers(0, LEVELS, (3, ROWS))},
    "mixed": lambda random: {
        "numbers": random.random((2, ROWS)),
        "categories": random.integers(0, LEVELS, (2, ROWS)),
    },
    "one correlated blob": lambda random: {
        "numbers": random.normal(size=(4, ROWS)) + 3 * random.normal(size=ROWS)
    },
}
GROUPS = {
    "two, four deviations apart": lambda random: {
        "numbers": random.normal(size=(2, ROWS)) + np.outer([4, 0], random.integers(0, 2, ROWS)),
        "clusters": 2,
    },
    "three in a triangle, each filling the valley between the others": lambda random: {
        "numbers": random.normal(size=(2, ROWS))
        + np.array([[0, 4, 2], [0, 0, 3.46]])[:, random.integers(0, 3, ROWS)],
        "clusters": 3,
    },
    "a small distant one": lambda random: {
        "numbers": random.normal(size=(3, ROWS)) + 5 * (random.random(ROWS) < 0.06)
    },
    "ratings": lambda random: {"numbers": random.binomial(4, random.choice([0.2, 0.8], ROWS), (5, ROWS))},
    "categories": latent_classes,
}


@pytest.mark.sweep
@pytest.mark.parametrize("kind", NOISE)
def test_noise_seldom_passes_for_groups(kind):
    random = np.random.default_rng(0)
    claims = sum(p_value(random, **NOISE[kind](random)) <= ERROR_RATE for _ in range(40))
    assert claims <= 2


@pytest.mark.parametrize("kind", GROUPS)
def test_real_groups_pass(kind):
    random = np.random.default_rng(0)
    assert all(p_value(random, **GROUPS[kind](random)) <= ERROR_RATE for _ in range(10))
