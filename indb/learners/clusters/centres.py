"""The SQL that finds a row's nearest centre. It compares linear scores, which are cheaper than distances."""

from collections.abc import Sequence

import numpy as np

from indb.core.arrays import Floats
from indb.data.columns.feature import Feature
from indb.data.encoding import Encoding, term_value
from indb.methods.clustering.mixture import first_greatest
from indb.methods.linear.scoring import EncodedRow
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q


def closeness(encoding: Encoding, centres: Floats) -> Floats:
    """Return linear weights, of shape (clusters, terms), that score a row by half of its squared distance from the mean
    of all rows minus half of its squared distance from a centre."""
    mean = encoding.term_means()
    weights = centres - mean
    weights[:, 0] = -weights @ mean - (weights**2).sum(axis=1) / 2
    return weights


def nearest_centre(
    steps: ScoringSteps, encoding: Encoding, features: Sequence[Feature], centres: Floats
) -> tuple[EncodedRow, q.Expr]:
    return nearest(steps, encoding, features, centres)[:2]


def nearest(
    steps: ScoringSteps, encoding: Encoding, features: Sequence[Feature], centres: Floats
) -> tuple[EncodedRow, q.Expr, q.Expr]:
    """Return the encoded row, the index of its nearest centre, and its closeness to that centre."""
    row = EncodedRow.of(steps, encoding, features, reused=True)
    by_cluster = row.scores(steps, closeness(encoding, centres))
    scores = steps.add((q.cast(each, "DOUBLE") for each in by_cluster), name="closeness")
    return row, *first_greatest(steps, scores)


def squared_distance_from_mean(row: EncodedRow) -> q.Expr:
    """Return a row's squared distance from the mean of all rows. A level that training never saw counts as the mean."""
    encoding = row.encoding
    dense = list(zip(encoding.dense_terms, encoding.term_means().tolist(), strict=False))[1:]
    parts = [q.mul(gap := q.sub(term_value(term, row.columns), mean), gap) for term, mean in dense]
    for category in encoding.categories:
        shares = np.array(category.shares)
        by_code = np.zeros(row.features[category.feature].other_code + 1)
        by_code[category.codes] = 1 - 2 * shares + shares @ shares
        parts.append(row.dialect.lookup(row.columns[category.column], by_code.tolist()))
    return q.total(parts)
