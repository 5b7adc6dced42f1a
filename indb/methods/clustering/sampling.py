"""Weighted samples that stand for all the rows.

Rows far from the mean are drawn more often and weigh less, because a few of them can hold much of the variance
(Bachem, Lucic and Krause's lightweight coresets).
"""

import numpy as np

from indb.core.arrays import Flags, Floats
from indb.data.encoding import Encoding
from indb.data.encoding_batches import IMPORTANCE_SAMPLE_ROWS, EncodedBatch, EncodedRows
from indb.data.training import BaseTraining


def random_numbers(training: BaseTraining) -> np.random.Generator:
    return np.random.default_rng(training.rows.seed % 2**63)


def encoded_sample(training: BaseTraining, encoding: Encoding, random: np.random.Generator) -> EncodedBatch:
    """Draw an encoded sample, or all rows if they are few, in a random order that the table's own does not affect.

    The encoding must be standardised. If some rows belong together, the extra column `unit` says which.
    """
    rows = training.rows
    training.engine.progress("Drawing a sample")
    units = {"unit": rows.draw("unit", rows.unit)} if rows.is_grouped else {}
    extras = {"order": rows.draw("order")} | units
    encoded = EncodedRows(rows, encoding, training.features, extras)
    batch = encoded.whole if encoded.is_small else encoded.importance_sample()
    return thinned(batch.take(np.argsort(batch.extras["order"])), IMPORTANCE_SAMPLE_ROWS, random)


def thinned(batch: EncodedBatch, size: int, random: np.random.Generator) -> EncodedBatch:
    """Draw about `size` rows, favouring far ones. Their weights add up to about the same total as before."""
    if len(batch) <= size:
        return batch
    far = batch.weight * (batch.dense[1:] ** 2).sum(axis=0)
    chances = _shares(batch.weight) + _shares(far)
    return _draw_rows(batch, chances / chances.sum() * size, random)


def evenly_thinned(batch: EncodedBatch, size: int, random: np.random.Generator) -> EncodedBatch:
    """Draw about `size` rows in proportion to their weights, so that their new weights are about equal."""
    return batch if len(batch) <= size else _draw_rows(batch, _shares(batch.weight) * size, random)


def presence(encoding: Encoding, batch: EncodedBatch) -> Flags:
    """Return whether each row has a value in each numeric column, in the shape (numbers, rows)."""
    count = len(encoding.numbers)
    present = np.ones((count, len(batch)), dtype=bool)
    present[[bool(each.missing_share) for each in encoding.numbers]] = batch.dense[1 + count :] == 0
    return present


def _shares(sizes: Floats) -> Floats:
    return sizes / (sizes.sum() or 1.0)


def _draw_rows(batch: EncodedBatch, chances: Floats, random: np.random.Generator) -> EncodedBatch:
    kept = random.random(len(batch)) < chances
    return batch.take(kept).with_extras(weight=batch.weight[kept] / np.minimum(chances[kept], 1))
