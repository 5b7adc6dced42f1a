"""Balancing classes: their rates, the user's priors, and under- and oversampling."""

from collections.abc import Mapping

import numpy as np

from indb.core.arrays import Floats
from indb.data.columns.target import Target
from indb.data.rows.rows import Rows
from indb.sqlgen import expr as q

ABSENT_RATE = 1e-12
"""The rate given to a class that the rows lack, so that dividing by it is safe."""


def class_rates(rows: Rows, target: Target) -> Floats:
    """Return each class's share of the rows' weight, with shape (classes,)."""
    sizes = np.zeros(target.classes)
    for index, size in rows.engine.rows(rows.tallies(target.value(rows.dialect), rows.weight)):
        sizes[index] = size
    return (sizes / float(sizes.sum())).clip(min=ABSENT_RATE)


def population_rates(rates: Floats, priors: Mapping[int, float]) -> Floats:
    """Return the class rates with the user's priors applied. The other classes share the rest in proportion."""
    named = np.isin(np.arange(len(rates)), list(priors))
    population = rates * max(1 - sum(priors.values()), 0) / (rates[~named].sum() or 1)
    population[list(priors)] = list(priors.values())
    return population / float(population.sum())


def by_class(rows: Rows, target: Target, factors: Floats) -> q.Expr:
    return rows.dialect.lookup(target.value(rows.dialect), factors.tolist())


def resampling_factors(rates: Floats, way: str, ratio: float) -> Floats:
    """Return how many times each class's rows are used, on average, when resampling "under" or "over"."""
    present = rates > ABSENT_RATE
    if way == "under":
        return (float(rates[present].min()) / ratio / rates).clip(max=1)
    return np.where(present, np.maximum(rates.max() * ratio / rates, 1), 1)


def resampled(rows: Rows, target: Target, factors: Floats) -> Rows:
    """Under- or oversample the rows. A repeat is an integer weight, so that no inner validation can split up the copies."""
    factor, draw = by_class(rows, target, factors), rows.draw("resampling")
    if factors.max() <= 1:
        return rows.where(q.lt(draw, factor))
    return rows.weighted_by(q.floor(q.add(factor, draw)))
