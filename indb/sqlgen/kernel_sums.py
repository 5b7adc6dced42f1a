"""The sums over a kernel model's support vectors, and their default SQL, which PostgreSQL and SQLite run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from sqlglot import exp

from indb.core.arrays import Floats, Integers
from indb.sqlgen import expr as q

AddStep = Callable[[Iterable[q.Expr]], list[q.Expr]]
"""A function that computes values once in a scoring step, and returns the columns that hold them: `ScoringSteps.add`."""


@dataclass(frozen=True)
class KernelSums:
    """The sums that score a row with a kernel model. Each output is the sum over the support vectors of

        coefficient * link(row_numbers . numbers + match_weight * (how many row_codes equal the codes))

    The arrays hold copies of training rows.
    """

    row_numbers: Sequence[q.Expr]
    row_codes: Sequence[q.Expr]
    """The scored row's category codes. Like `row_numbers`, they are helper columns that are never NULL."""
    numbers: Floats  # (vectors, len(row_numbers))
    codes: Integers  # (vectors, len(row_codes))
    coefficients: Floats  # (vectors, outputs); most are zero where there are many outputs
    match_weight: float
    link: Callable[[q.Expr], q.Expr]

    @property
    def width(self) -> int:
        return 1 + len(self.row_numbers) + len(self.row_codes)

    def by_output(self) -> list[list[list[float]]]:
        """List the vectors of each output. A vector is its coefficient, then its numbers, then its codes."""
        vectors = np.hstack([self.numbers, self.codes])
        return [np.column_stack([own, vectors])[own != 0].tolist() for own in self.coefficients.T]

    def term(self, vector: Sequence[q.Expr]) -> q.Expr:
        """Return the term that one vector of `by_output` adds to the sum."""
        coefficient, *parts = vector
        numbers, codes = parts[: len(self.row_numbers)], parts[len(self.row_numbers) :]
        addends = [q.mul(own, other) for own, other in zip(self.row_numbers, numbers, strict=True)]
        pairs = zip(self.row_codes, codes, strict=True)
        addends += [q.when(q.eq(own, other), self.match_weight, 0.0) for own, other in pairs]
        return q.mul(coefficient, self.link(q.total(addends)))

    def columns(self) -> list[str]:
        """Return the names that PostgreSQL and SQLite give to the columns of VALUES. SQLite cannot rename them."""
        return [f"column{index + 1}" for index in range(self.width)]

    def summed_over(self, vectors: q.Expr, where: q.Expr | None = None) -> q.Expr:
        """Return a subquery that sums the terms over a source with the alias "vectors" and the names of `columns`."""
        total = q.sum_of(self.term([q.column(name, "vectors") for name in self.columns()]))
        query = q.select([q.coalesce(total, 0.0)], where=where)
        return exp.Subquery(this=q.revised(query, from_=exp.From(this=vectors)))


def summed_in_subqueries(sums: KernelSums) -> list[q.Expr]:
    def listed(rows: list[list[float]]) -> q.Expr:
        tuples = [exp.Tuple(expressions=[q.literal(value) for value in row]) for row in rows]
        return exp.Values(expressions=tuples, alias=exp.TableAlias(this=q.name("vectors")))

    return [sums.summed_over(listed(rows)) if rows else q.literal(0.0) for rows in sums.by_output()]
