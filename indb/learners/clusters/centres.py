"""A row's nearest centre, as SQL. Distances differ by a linear score, which is cheaper than each of them."""

from collections.abc import Sequence

import numpy as np

from indb.core.arrays import Floats
from indb.data.columns.feature import Feature
from indb.data.encoding import Encoding, term_value
from indb.learners.clusters import profiles
from indb.methods.clustering.mixture import first_greatest
from indb.methods.linear.scoring import EncodedRow
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr


def closeness(encoding: Encoding, centres: Floats) -> Floats:
    """Weights (clusters, terms), whose score is half of how much nearer a row is to a centre than to the mean
    of all rows, in squared distance."""
    mean = profiles.overall_mean(encoding)
    weights = centres - mean
    weights[:, 0] = -weights @ mean - (weights**2).sum(axis=1) / 2
    return weights


def nearest_centre(
    steps: ScoringSteps, encoding: Encoding, features: Sequence[Feature], centres: Floats
) -> tuple[EncodedRow, Expr]:
    return nearest(steps, encoding, features, centres)[:2]


def nearest(
    steps: ScoringSteps, encoding: Encoding, features: Sequence[Feature], centres: Floats
) -> tuple[EncodedRow, Expr, Expr]:
    """With the nearest centre's place, its closeness."""
    row = EncodedRow.of(steps, encoding, features, reused=True)
    scores = steps.add(
        (q.cast(row.score(weights), "DOUBLE") for weights in closeness(encoding, centres)), name="closeness"
    )
    return row, *first_greatest(steps, scores)


def from_the_mean(row: EncodedRow) -> Expr:
    """The squared distance. A level that training never saw counts as the mean."""
    encoding = row.encoding
    dense = list(zip(encoding.dense_terms, profiles.overall_mean(encoding).tolist(), strict=False))[1:]
    parts = [q.mul(gap := q.sub(term_value(term, row.columns), mean), gap) for term, mean in dense]
    for category in encoding.categories:
        shares, by_code = (
            np.array(category.shares),
            np.zeros(row.features[category.feature].other_code + 1),
        )
        by_code[category.codes] = 1 - 2 * shares + shares @ shares
        parts.append(row.dialect.lookup(row.columns[category.column], by_code.tolist()))
    return q.total(parts)
