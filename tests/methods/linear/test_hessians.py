"""The quick ways to sum and invert a hessian agree with its definition."""

import numpy as np
import pytest

from indb.data import encoding_batches
from indb.methods.linear.batch_passes import BatchPasses
from indb.methods.linear.factoring import invert
from indb.methods.linear.families import Multinomial


@pytest.mark.parametrize("dense_up_to", [0, 10**6])
@pytest.mark.parametrize(("classes", "numbers"), [(3, 9), (7, 2)])
def test_the_softmax_hessian(monkeypatch, classes, numbers, dense_up_to):
    monkeypatch.setattr(encoding_batches, "DENSE_UP_TO_VALUES", dense_up_to)
    monkeypatch.setattr(encoding_batches, "BATCH_VALUES", 1_000)
    random, rows = np.random.default_rng(0), 60
    extras = {"y": random.integers(classes, size=rows), "weight": random.random(rows)}
    slots = random.integers(3, size=(rows, 1), dtype=np.int32)
    batch = encoding_batches.EncodedBatch(random.normal(size=(numbers, rows)), slots, 3, extras)
    weights = random.normal(size=(classes, batch.width))

    terms = np.hstack([batch.dense.T, np.eye(3)[slots[:, 0]]])
    odds = np.exp(terms @ weights.T)
    expected = sum(
        weight * np.kron(np.diag(shares) - np.outer(shares, shares), np.outer(row, row))
        for weight, shares, row in zip(batch.weight, odds / odds.sum(axis=1)[:, None], terms, strict=True)
    )
    [found] = BatchPasses([batch], Multinomial(), rows).sums(weights, hessian=True).hessians
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_a_large_matrix_is_inverted_by_halves():
    columns = np.random.default_rng(0).normal(size=(400, 101))
    matrix = columns.T @ columns
    root = invert(matrix, np.ones(101, dtype=bool), 400).root
    np.testing.assert_allclose(root.T @ root @ matrix, np.eye(101), atol=1e-12)
