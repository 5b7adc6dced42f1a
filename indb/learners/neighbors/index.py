"""The index that spares comparing a row with every case.

Some cases are pivots, and each has a list of the cases in and around its cell. A row is compared with the pivots, and
then with the list of the nearest.
"""

import math
from collections.abc import Iterator

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.data.encoding_batches import BATCH_VALUES
from indb.learners.neighbors.metric import GridPoints

CELLS_IN_A_LIST = 15
"""A pivot's list holds about this many times as many cases as its own cell."""
MAX_CELLS = 500
MAX_LISTED = 1_000_000
ROUNDS = 2
MEDOID_SAMPLE = 200
BORDER_PREFERENCE = 0.7
"""At 0, a list holds the cases nearest its pivot. At 1, it holds those that only just belong to another cell."""


def pieces(indexes: Integers, width: int) -> Iterator[Integers]:
    """Split the indexes into pieces small enough for an array with `width` values for each."""
    size = max(1, BATCH_VALUES // width)
    return (indexes[start : start + size] for start in range(0, len(indexes), size))


def nearest_pivots(points: GridPoints, pivots: Integers) -> tuple[Integers, Floats]:
    """Return, for each point, the index of its nearest pivot (the first in a tie) and the squared distance to it."""
    cells, distances = [], []
    for piece in pieces(np.arange(len(points)), len(pivots)):
        between = points.between(piece, pivots)
        cells.append(between.argmin(axis=1))
        distances.append(between.min(axis=1))
    return np.concatenate(cells), np.concatenate(distances)


def choose_pivots(points: GridPoints, searched: int) -> Integers:
    """Choose pivots at random, and improve them as in k-medoids. There are none if every case is searched."""
    if len(points) <= searched:
        return np.zeros(0, dtype=np.int64)
    wanted = math.ceil(CELLS_IN_A_LIST * len(points) / searched)
    pivots = np.arange(min(wanted, MAX_CELLS, MAX_LISTED // searched))
    for _ in range(ROUNDS):
        cells, _ = nearest_pivots(points, pivots)
        members = [np.flatnonzero(cells == cell)[:MEDOID_SAMPLE] for cell in np.unique(cells)]
        pivots = np.array([each[points.between(each, each).sum(axis=1).argmin()] for each in members])
    return pivots


def cell_lists(points: GridPoints, pivots: int, searched: int) -> tuple[Integers, Integers]:
    """Return each point's cell, and each pivot's list, (pivots, searched). The first points are the pivots. Without
    pivots there is one cell, which lists every point."""
    if not pivots:
        return np.zeros(len(points), dtype=np.int64), np.arange(len(points))[None]
    cells, own = nearest_pivots(points, np.arange(pivots))
    lists = []
    for piece in pieces(np.arange(pivots), len(points)):
        for cell, distances in zip(piece, points.between(piece, slice(None)), strict=True):
            remoteness = distances - BORDER_PREFERENCE * own
            remoteness[cells == cell] -= 2.0**48  # its own come first
            near = np.flatnonzero(remoteness <= np.partition(remoteness, searched - 1)[searched - 1])
            lists.append(near[np.argsort(remoteness[near], kind="stable")[:searched]])
    return cells, np.array(lists)
