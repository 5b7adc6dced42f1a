"""Counting each cluster's rows and computing their mean, in one SQL pass over all the rows."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from indb.core.arrays import Floats, Integers
from indb.data.columns.spread import chunks
from indb.data.encoding import Encoding, term_value
from indb.data.training import BaseTraining
from indb.engines.grouping import CodedColumn
from indb.methods.linear.scoring import EncodedRow
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

Assign = Callable[[ScoringSteps], tuple[EncodedRow, q.Expr]]
"""A function that returns the SQL for a row's encoded vector, and for the index of its cluster."""

CLUSTER, ROWS, WEIGHT = (q.column(f"{HELPER_PREFIX}{name}") for name in ("cluster", "rows", "weight"))
MIN_ROWS_PER_GROUP = 10


class Members(NamedTuple):
    """The size and the mean of each cluster."""

    rows: Integers
    weights: Floats
    means: Floats
    """The mean encoded vectors, in the shape (clusters, terms). A cluster without rows has zeros."""
    unbent_means: Floats
    """For the numbers whose skew the encoding reduces (their bend): the means without that transformation."""


def members(training: BaseTraining, encoding: Encoding, clusters: int, assign: Assign) -> Members:
    engine, rows, features = training.engine, training.rows, training.features
    weights = [] if rows.weight is None else [q.named(rows.weight, WEIGHT.name)]
    source = rows.select([*(q.column(each.sql_name) for each in features), *weights])
    steps = ScoringSteps(source, rows.dialect)
    row, index = assign(steps)
    values = [term_value(term, row.columns) for term in encoding.dense_terms[1:]]
    unbent = [structs.replace(each, bend=None) for each in encoding.numbers if each.bend]
    values += [each.encoded(features[each.feature].raw_number(rows.dialect)) for each in unbent]
    weighted = (q.mul(WEIGHT, each) if weights else each for each in [q.literal(1.0), *values])
    addends = [q.literal(1), *weighted]
    sums = [ROWS, WEIGHT, *(q.column(f"{HELPER_PREFIX}sum{index}") for index in range(len(values)))]
    coded = [CodedColumn(each.column, features[each.feature].other_code + 1) for each in encoding.categories]
    keys = {CLUSTER.name: index} | {each.name: row.columns[each.name] for each in coded}

    # If there are far fewer combinations of cluster and levels than rows, the work table holds sums by combination.
    groups = clusters * math.prod(len(each.codes) for each in encoding.categories)
    are_few = groups * MIN_ROWS_PER_GROUP <= rows.count
    columns = [q.named(value, name) for name, value in keys.items()]
    by_sum = zip(addends, sums, strict=True)
    columns += [q.named(q.sum_of(each) if are_few else each, to.name) for each, to in by_sum]
    with engine.scratch():
        query = q.select(columns, steps.query, group_by=[*keys.values()] if are_few else [])
        table = engine.work.create(query)
        totals, dense = np.zeros((clusters, len(sums))), [q.cast(q.sum_of(each), "DOUBLE") for each in sums]
        indexes, *found = engine.arrays(q.select([CLUSTER, *dense], table, group_by=[CLUSTER]))
        totals[indexes.astype(np.int64)] = np.transpose(found)
        by_code: list[Floats] = []
        for chunk in chunks(coded):
            stored = groups if are_few else rows.count
            cell, weight = engine.work.group_by_each(table, chunk, CLUSTER, [q.sum_of(WEIGHT)], None, stored)
            by_code += _by_column(cell.astype(np.int64), weight, clusters, chunk)
    levels = [each[:, category.codes] for each, category in zip(by_code, encoding.categories, strict=True)]
    end = 1 + len(encoding.dense_terms)
    sizes, vectors = totals[:, 1], np.hstack([totals[:, 1:end], *levels, totals[:, end:]])
    means = np.divide(vectors, sizes[:, None], out=np.zeros_like(vectors), where=sizes[:, None] > 0)
    counts = totals[:, 0].astype(np.int64)
    return Members(counts, _round_sums(sizes), *np.hsplit(_round_sums(means), [encoding.width]))


def _by_column(cell: Integers, weight: Floats, clusters: int, columns: Sequence[CodedColumn]) -> list[Floats]:
    ends = np.cumsum([column.codes for column in columns])
    return np.split(np.bincount(cell, weight, clusters * ends[-1]).reshape(clusters, -1), ends[:-1], axis=1)


def _round_sums(values: Floats) -> Floats:
    """Round away the last bits of sums, which differ from run to run when they are computed in parallel."""
    units = 2.0 ** np.ceil(np.log2(np.abs(values).max(axis=0) + 1e-300) - 36)
    return np.asarray(np.round(values / units) * units)
