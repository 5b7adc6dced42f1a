"""The kernels, for numpy and for SQL.

Each is a function of one inner product. The rbf kernel's squared distance becomes one too, once each side
carries its own squared length as a further number.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats, Integers
from indb.core.errors import DataError
from indb.core.rounding import round_significant
from indb.data.encoding import Encoding
from indb.data.encoding_batches import EncodedBatch
from indb.methods.options import KernelName
from indb.model.explanation import MAX_EXPONENT
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kernel_sums import KernelSums

MAX_VALUE = 1e100
SETTINGS = {
    "linear": [],
    "rbf": ["gamma"],
    "poly": ["degree", "gamma", "coef0"],
    "sigmoid": ["gamma", "coef0"],
}


def default_gamma(encoding: Encoding, classifies: bool) -> float:
    """Return one over the encoded vector's total variance, so that two typical rows have an rbf kernel of exp(-2).

    A regression falls back to a constant away from its vectors, which costs most on unusual rows. So in a regression a
    category counts as a whole column, as a number does, which widens the kernel.
    """
    variance = sum(
        1 - sum(share**2 for share in each.shares) if classifies else 1 for each in encoding.categories
    )
    for number in encoding.numbers:
        spread = (number.deviation / number.scale) ** 2
        variance += (1 - number.missing_share) * (spread + number.missing_share)
    return round_significant(1 / (variance or 1), 10)


class Kernel(Struct):
    name: KernelName
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    def __str__(self) -> str:
        shown = [f"{name} {getattr(self, name):.4g}" for name in SETTINGS[self.name]]
        return ", ".join([f"{self.name} kernel", *shown])

    @property
    def ignores_shifts(self) -> bool:
        """Whether adding a constant to a column leaves the machine as it is."""
        return self.name in ("rbf", "linear")

    @property
    def _factor(self) -> float:
        return 2 * self.gamma if self.name == "rbf" else self.gamma

    def _vector_side(self, numbers: Floats, categories: int) -> Floats:
        """Return, for each vector, the factors of the row's constant, its numbers and, for rbf, its squared length."""
        ones = np.ones((len(numbers), 1))
        if self.name != "rbf":
            return np.hstack([self.coef0 * ones, self.gamma * numbers])
        lengths = (numbers**2).sum(axis=1, keepdims=True) + 2 * categories
        return self.gamma * np.hstack([-lengths, 2 * numbers, -ones])

    def between(self, vectors: EncodedBatch, rows: EncodedBatch, out: Floats | None = None) -> Floats:
        """Return the kernel matrix, of the shape (vectors, rows)."""
        left, right = self._vector_side(vectors.dense[1:].T, vectors.slots.shape[1]), rows.dense
        if self.name == "rbf":
            right = np.vstack([right, np.einsum("ij,ij->j", right[1:], right[1:])])
        if rows.levels <= 25 * rows.slots.shape[1] and rows.levels:
            left = np.hstack([left, self._factor * vectors.one_hot.toarray()])
            right = np.vstack([right, rows.one_hot.T.toarray()])
        values: Floats = np.matmul(left, right, out=out)
        if len(right) < rows.width:  # too many levels to spell out
            for own, other in zip(vectors.slots.T, rows.slots.T, strict=True):
                np.add(values, self._factor, out=values, where=own[:, None] == other)
        if self.name == "rbf":
            return np.exp(np.clip(values, -MAX_EXPONENT, 0, out=values), out=values)
        if self.name == "poly":
            base = values.copy()
            for _ in range(self.degree - 1):
                values *= base
        return np.tanh(values, out=values) if self.name == "sigmoid" else values

    def check_size(self, rows: EncodedBatch) -> None:
        longest = float(np.abs(rows.dense).max()) * len(rows.dense) ** 0.5
        power = self.degree if self.name == "poly" else 1
        if 2 * np.log(longest) + np.log(max(self.gamma, 1e-200)) > np.log(MAX_VALUE) / power:
            cause = f"The {self.name} kernel overflows on these columns."
            raise DataError(cause, "Use --scale robust, or lower --gamma.")

    def _link(self, argument: q.Expr) -> q.Expr:
        if self.name == "rbf":
            return q.call("EXP", q.least(q.greatest(argument, -MAX_EXPONENT), 0.0))
        return q.call("POWER", argument, self.degree) if self.name == "poly" else q.call("TANH", argument)

    def sums(
        self,
        steps: ScoringSteps,
        row: tuple[Sequence[q.Expr], Sequence[q.Expr]],
        vectors: tuple[Floats, Integers],
        coefficients: Floats,
    ) -> list[q.Expr]:
        """Return the kernel expansions in SQL, for coefficients of the shape (machines, vectors). `row` and `vectors`
        are each a pair of numbers and category codes."""
        numbers, codes = row
        length = [q.total(q.mul(each, each) for each in numbers)] if self.name == "rbf" else []
        one, *length = steps.add(q.cast(each, "DOUBLE") for each in [q.literal(1.0), *length])
        vector_numbers, vector_codes = vectors
        row_side, vector_side = [one, *numbers, *length], self._vector_side(vector_numbers, len(codes))
        sums = KernelSums(
            row_side, codes, vector_side, vector_codes, coefficients.T, self._factor, self._link
        )
        return steps.dialect.kernel_sums(sums, steps.add)
