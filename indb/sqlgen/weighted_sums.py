"""The product of a weight matrix and a row's values, as in a layer of a neural network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from indb.core.arrays import Floats
from indb.sqlgen import expr as q
from indb.sqlgen.lists import Numbers


@dataclass(frozen=True)
class WeightedSums:
    """One sum for each output: the bias, plus the dot product of numbers and weights, plus a table entry for each code."""

    numbers: Sequence[q.Expr]
    """The row's numeric inputs. Like `codes`, they are cheap expressions that are never NULL."""
    weights: Floats  # (numbers, outputs)
    biases: Floats  # (outputs,)
    codes: Sequence[q.Expr] = ()
    tables: Sequence[Floats] = ()  # each (values of the code, outputs)

    def written_out(self, lookup: Callable[[q.Expr, Numbers], q.Expr]) -> list[q.Expr]:
        def output(index: int, bias: float) -> q.Expr:
            weights = zip(self.numbers, self.weights[:, index].tolist(), strict=True)
            tables = zip(self.codes, self.tables, strict=True)
            products = [q.mul(number, weight) for number, weight in weights if weight]
            entries = [lookup(code, table[:, index].tolist()) for code, table in tables]
            return q.total([bias, *products, *entries])

        return [output(index, bias) for index, bias in enumerate(self.biases.tolist())]
