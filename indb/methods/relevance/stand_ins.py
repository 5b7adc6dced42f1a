"""Finding the features that stand in for a protected column, because they tell its segments apart."""

import math
from dataclasses import replace

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats
from indb.data.columns.target import Target
from indb.data.segmentation import Segmentation
from indb.data.training import Training
from indb.methods.counting.statistics import CLASS_WEIGHTS
from indb.methods.relevance.measures import coarse_table, root_histograms
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

MIN_STRENGTH = 0.2
FALSE_ALARMS = 0.05
MIN_ROWS = 10
"""Rarer values of a feature are pooled, and smaller segments passed over, or a single row could look like a pattern."""


class StandIn(Struct):
    protected: str
    feature: str
    strength: float
    """The correlation ratio, from 0 to 1, between the feature and being in the segment that it reveals best."""


def find_stand_ins(training: Training, segmentation: Segmentation, columns: int) -> list[StandIn]:
    """Return the strongest first. The training sample must hold the protected column, which is one of `columns`."""
    from scipy.special import chdtrc

    codes = list(range(len(segmentation.labels)))
    target = Target(f"{HELPER_PREFIX}segment", "INTEGER", "integer", "classification", list(codes))
    sample = training.sample
    coded = sample.select([q.star(), q.named(segmentation.code(sample.dialect), target.name)])
    rows = replace(sample, table=coded, condition=None, weight=None)
    found = []
    with training.engine.scratch():
        counter = coarse_table(replace(training, rows=rows, sample=rows, target=target))
        for histograms in root_histograms(counter):
            tables = np.split(histograms.stats[CLASS_WEIGHTS], histograms.segments.starts[1:], axis=1)
            for index, table in zip(histograms.feature.tolist(), tables, strict=True):
                explained, degrees, segments = _explained_share(table)
                evidence = table.sum() / training.all_rows.design_effect
                if not degrees or evidence <= degrees + 1:
                    continue
                p_value = chdtrc(degrees, explained * evidence) * segments * len(training.features) * columns
                adjusted = 1 - (1 - explained) * (evidence - 1) / (evidence - 1 - degrees)
                if p_value <= FALSE_ALARMS and adjusted >= MIN_STRENGTH**2:
                    found.append(
                        StandIn(segmentation.name, training.features[index].name, math.sqrt(adjusted))
                    )
    return sorted(found, key=lambda each: -each.strength)


def _explained_share(table: Floats) -> tuple[float, int, int]:
    """Return the greatest share of a segment's variance that a feature explains, its degrees of freedom, and the number
    of segments tried. `table` counts the rows by segment and by the feature's code."""
    is_rare = table.sum(axis=0) < MIN_ROWS
    table = np.column_stack([table[:, ~is_rare], table[:, is_rare].sum(axis=1)])
    table = table[:, table.sum(axis=0) > 0]
    sizes, total = table.sum(axis=0), table.sum()
    own = table[(table.sum(axis=1) >= MIN_ROWS) & (table.sum(axis=1) <= total - MIN_ROWS)]
    if not len(own):
        return 0.0, 0, 0
    rates = own.sum(axis=1) / total
    between = (own / sizes - rates[:, None]) ** 2 @ sizes / total
    return min(float((between / rates / (1 - rates)).max()), 1.0), len(sizes) - 1, len(own)
