"""Removing false evidence of clusters from a sample: NULLs that columns share, and columns that repeat each other."""

from dataclasses import replace

import numpy as np

from indb.core.arrays import Flags, Integers
from indb.data.columns.feature import MISSING
from indb.data.encoding import Encoding
from indb.data.encoding_batches import EncodedBatch
from indb.methods.clustering.sampling import presence

JUDGED_ROWS = 2_000
MAX_DISAGREEMENT = 0.03
"""A category repeats a column if rows alike in that column differ in it at most this share as often as any two rows."""


def without_redundant_categories(rows: EncodedBatch, encoding: Encoding) -> EncodedBatch:
    """Return the rows with a constant level in each category that another column determines.

    Examples are a state's name beside its code, and a band of a number. Of two equal categories, the first stays.
    """
    judged = rows.take(slice(JUDGED_ROWS))
    levels = judged.slots.T
    if not len(levels) or len(judged) < 2:
        return rows
    counts = [np.unique(each, return_counts=True)[1] for each in levels]
    allowed = MAX_DISAGREEMENT * np.array([1 - ((each / len(judged)) ** 2).sum() for each in counts])
    is_redundant = np.zeros(len(levels), dtype=bool)
    for values in judged.dense[1 : 1 + len(encoding.numbers)]:
        changes = np.count_nonzero(np.diff(levels[:, np.argsort(values, kind="stable")]), axis=1)
        is_redundant |= changes - [len(each) - 1 for each in counts] <= allowed * len(judged)
    for index, own in enumerate(levels):
        if not is_redundant[index]:
            order = np.argsort(own, kind="stable")
            are_alike = np.diff(own[order]) == 0
            changes = np.count_nonzero(np.diff(levels[:, order])[:, are_alike], axis=1)
            is_redundant |= (changes < allowed * are_alike.sum()) & (np.arange(len(levels)) != index)
    return replace(rows, slots=np.where(is_redundant, rows.slots[0], rows.slots))


def with_nulls_filled(rows: EncodedBatch, encoding: Encoding, random: np.random.Generator) -> EncodedBatch:
    """Return the rows with each NULL replaced by the value of another row, chosen at random."""
    dense, slots = rows.dense.copy(), rows.slots.copy()

    def donors(is_known: Flags) -> Integers:
        indexes = np.arange(len(rows))
        if is_known.any() and not is_known.all():
            indexes[~is_known] = random.choice(indexes[is_known], np.count_nonzero(~is_known))
        return indexes

    for values, is_present in zip(dense[1:], presence(encoding, rows), strict=False):
        values[:] = values[donors(is_present)]
    dense[1 + len(encoding.numbers) :] = 0
    codes = np.array([code for each in encoding.categories for code in each.codes])
    for own in slots.T:
        own[:] = own[donors(codes[own] != MISSING)]
    return replace(rows, dense=dense, slots=slots)
