"""The solver's sums, computed by the database. Only sums and cross-products reach Python."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from indb.core.arrays import Floats
from indb.data.encoding import Factor, term_value
from indb.data.encoding_batches import EncodedRows
from indb.methods.linear.families import Family
from indb.methods.linear.newton import Passes, Sums
from indb.methods.linear.scoring import EncodedRow
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

MAX_JOINT_GROUPS = 20_000


@dataclass
class SqlPasses(Passes):
    """Passes in SQL. One aggregate multiplies the dense terms, and GROUP BY takes the place of one-hot terms."""

    encoded: EncodedRows
    source: q.Source
    """The encoded rows' query, or the work table that holds its result."""
    family: Family

    def __post_init__(self) -> None:
        self.rows = self.encoded.rows.count

    def sums(self, weights: Floats, hessian: bool) -> Sums:
        encoding, engine = self.encoded.encoding, self.encoded.rows.engine
        self.count += 1
        engine.progress(f"Pass {self.count} over the rows")
        steps, dense, (loss, row_gradient, row_hessian) = self._derivatives(weights[0])
        hessian_terms = [row_hessian, *steps.add(q.mul(row_hessian, x) for x in dense)] if hessian else []
        pairs = [(row, column) for row in range(1, len(hessian_terms)) for column in range(1, row + 1)]
        summed = [loss, row_gradient, *(q.mul(row_gradient, term) for term in dense), *hessian_terms]
        summed += [q.mul(hessian_terms[row], dense[column - 1]) for row, column in pairs]
        [found] = engine.rows(q.select(map(q.sum_of, summed), steps.query))

        count = len(dense) + 1
        gradient = np.zeros(encoding.width)
        gradient[:count] = found[1 : 1 + count]
        lower = np.zeros((encoding.width, encoding.width)) if hessian else None
        if lower is not None:
            lower[:count, 0] = found[1 + count : 1 + 2 * count]
            for (row, column), value in zip(pairs, found[1 + 2 * count :], strict=True):
                lower[row, column] = value
        for grouped, with_dense in self._groupings(hessian):
            summed = [row_gradient, *hessian_terms] if with_dense else [row_hessian]
            self._add_levels(steps, grouped, summed, with_dense, gradient, lower)
        return Sums(found[0], gradient[None], None if lower is None else (lower + np.tril(lower, -1).T)[None])

    def _derivatives(self, weights: Floats) -> tuple[ScoringSteps, list[q.Expr], list[q.Expr]]:
        """Return columns for the dense terms after the constant, and for the loss, its gradient and its hessian."""
        encoded, dialect = self.encoded, self.encoded.rows.dialect
        steps, names = ScoringSteps(self.source, dialect), encoded.query.named_selects
        columns: dict[str, q.Expr] = {name: q.column(name) for name in names}
        numbers = [Factor(number.feature).column for number in encoded.encoding.numbers]
        doubles = steps.add(q.cast(columns[name], "DOUBLE") for name in numbers)
        columns.update(zip(numbers, doubles, strict=True))
        score = EncodedRow(encoded.encoding, encoded.features, columns, dialect).score(weights)
        terms = [term_value(term, columns) for term in encoded.encoding.dense_terms[1:]]
        score, *dense = steps.add([q.add(score, columns["offset"]) if "offset" in names else score, *terms])
        parts = self.family.sql(steps, score, q.cast(columns["y"], "DOUBLE"))
        weighted = (q.mul(columns["weight"], each) if "weight" in names else each for each in parts)
        return steps, dense, steps.add(weighted)

    def _groupings(self, hessian: bool) -> list[tuple[Sequence[int], bool]]:
        """Return the sets of categories to group by, each with whether that query also sums the dense terms."""
        sizes = [len(category.codes) for category in self.encoded.encoding.categories]
        indexes = range(len(sizes))
        if min(math.prod(sizes), self.rows) <= MAX_JOINT_GROUPS:
            return [(indexes, True)] if sizes else []
        pairs = combinations(indexes, 2) if hessian else ()
        return [*(([index], True) for index in indexes), *((pair, False) for pair in pairs)]

    def _add_levels(
        self,
        steps: ScoringSteps,
        grouped: Sequence[int],
        summed: Sequence[q.Expr],
        with_dense: bool,
        gradient: Floats,
        lower: Floats | None,
    ) -> None:
        """Add the levels' sums to the gradient, (terms,), and the hessian's lower triangle, (terms, terms)."""
        encoding = self.encoded.encoding
        categories, spans = [encoding.categories[i] for i in grouped], encoding.spans()
        keys = [q.column(category.column) for category in categories]
        figures = [q.named(q.sum_of(value), f"sum{index}") for index, value in enumerate(summed)]
        found = self.encoded.rows.engine.arrays(q.select([*keys, *figures], steps.query, group_by=keys))
        sums, indexes = np.array(found[len(keys) :], dtype=np.float64), []
        for i, category, codes in zip(grouped, categories, found, strict=False):
            order = np.argsort(category.codes)
            indexes.append(spans[i].start + order[np.searchsorted(category.codes, codes, sorter=order)])
        row_hessian = sums[1:2].ravel() if with_dense else sums[0]
        for index in indexes if with_dense else []:
            np.add.at(gradient, index, sums[0])
            if lower is not None:
                np.add.at(lower[:, : len(sums) - 1], index, sums[1:].T)
                np.add.at(lower, (index, index), row_hessian)
        if lower is not None:
            for first, second in combinations(indexes, 2):
                np.add.at(lower, (second, first), row_hessian)
