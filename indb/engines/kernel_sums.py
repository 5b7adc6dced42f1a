"""A kernel model's sums over its vectors, in SQL that PostgreSQL and SQLite run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from indb import expr as q
from indb.expr import Expr

AddStep = Callable[[Iterable[Expr]], list[Expr]]
"""Computes values once, and gives the columns that hold them: `Steps.add`."""


@dataclass(frozen=True)
class KernelSums:
    """For each output, the sum over the vectors of

        coefficient * link(row_numbers . numbers + match_weight * (how many row_codes equal the codes))

    The arrays have one row for each vector, and hold copies of training rows.
    """

    row_numbers: Sequence[Expr]
    row_codes: Sequence[Expr]
    """Both are helper columns, and never NULL."""
    numbers: NDArray[np.float64]
    codes: NDArray[np.int64]
    coefficients: NDArray[np.float64]
    """One column for each output. Most are zero where there are many outputs."""
    match_weight: float
    link: Callable[[Expr], Expr]

    def kernel(self, numbers: Sequence[Expr], codes: Sequence[Expr]) -> Expr:
        """Its value between the row and a vector with these parts."""
        parts = [q.mul(own, other) for own, other in zip(self.row_numbers, numbers, strict=True)]
        parts += [
            q.when(q.eq(own, other), self.match_weight, 0.0)
            for own, other in zip(self.row_codes, codes, strict=True)
        ]
        return self.link(q.total(parts))


def summed_in_subqueries(sums: KernelSums) -> list[Expr]:
    """Both engines name the columns of VALUES column1, column2 and so on; SQLite cannot rename them."""
    count = sums.numbers.shape[1]
    places = range(1, 2 + count + sums.codes.shape[1])
    coefficient, *parts = (q.column(f"column{place}", "vectors") for place in places)
    total = q.sum_of(q.mul(coefficient, sums.kernel(parts[:count], parts[count:])))
    outputs: list[Expr] = []
    for own in sums.coefficients.T:
        used = own != 0
        rows = [
            exp.Tuple(expressions=[q.literal(value) for value in (first, *numbers, *codes)])
            for first, numbers, codes in zip(
                own[used].tolist(), sums.numbers[used].tolist(), sums.codes[used].tolist(), strict=True
            )
        ]
        vectors = exp.Values(expressions=rows, alias=exp.TableAlias(this=q.name("vectors")))
        query = exp.Select(expressions=[total], from_=exp.From(this=vectors))
        outputs.append(exp.Subquery(this=query) if rows else q.literal(0.0))
    return outputs
