"""Joining a category's many levels into groups, because a rule for each level would cover too few rows."""

import math

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.learners.rules.batch import RuleBatch
from indb.learners.rules.growing import information_bits
from indb.methods.intervals import interval_starts

MAX_SEPARATE_LEVELS = 64
MIN_DEVIATIONS = 4.0
"""Levels are grouped only if their G statistic is this many standard deviations above what chance gives."""


def with_level_groups(batch: RuleBatch) -> RuleBatch:
    """Return the same rows, with each level of a group recoded as the group's first level."""
    groups = {}
    for index, feature in enumerate(batch.training.features):
        if len(feature.levels) > MAX_SEPARATE_LEVELS and _differ(table := batch.class_table(index)):
            groups[index] = _group_codes(table)
    if not groups:
        return batch
    grouped = batch.recode(groups, batch.bins)
    grouped.parts, grouped.level_groups = batch.parts, groups
    return grouped


def _differ(table: Floats) -> bool:
    """Return whether class counts of the shape (codes, classes) differ by more than chance."""
    degrees = (int(table.any(axis=1).sum()) - 1) * (int(table.any(axis=0).sum()) - 1)
    return 2 * math.log(2) * information_bits(table) > degrees + MIN_DEVIATIONS * math.sqrt(2 * degrees)


def _group_codes(table: Floats) -> Integers:
    """Return each code's group code. Levels are sorted by the class that they favour and by how much, and are then cut
    into intervals as a number is. NULL, and the code that all rare levels share, stay on their own."""
    levels = 1 + np.flatnonzero(table[1:-1].any(axis=1))
    shares = table[levels] / table[levels].sum(axis=1, keepdims=True)
    lifts = shares / np.maximum(table.sum(axis=0), 1)
    keys = (shares[:, 0],) if table.shape[1] == 2 else (lifts.max(axis=1), lifts.argmax(axis=1))
    levels = levels[np.lexsort(keys)]
    groups = np.arange(len(table))
    for members in np.split(levels, interval_starts(table[levels])[1:]):
        groups[members] = members.min(initial=len(table))
    return groups
