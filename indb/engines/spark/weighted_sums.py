"""Weighted sums as a loop over the outputs. Written out, they make more code than Java will compile."""

import msgspec
import numpy as np

from indb.sqlgen import expr as q
from indb.sqlgen.expr import Expr
from indb.sqlgen.kernel_sums import AddStep
from indb.sqlgen.lists import SparkLists
from indb.sqlgen.weighted_sums import WeightedSums


def in_a_loop(sums: WeightedSums, lists: SparkLists, add_step: AddStep) -> list[Expr]:
    inputs = add_step([*sums.numbers, *sums.codes])
    numbers, codes = inputs[: len(sums.numbers)], inputs[len(sums.numbers) :]
    starts = np.cumsum([1 + len(numbers), *map(len, sums.tables)]).tolist()

    def output(weights: Expr) -> Expr:
        products = [q.mul(number, q.call("get", weights, at)) for at, number in enumerate(numbers, 1)]
        entries = [q.call("get", weights, q.add(code, at)) for code, at in zip(codes, starts, strict=False)]
        return q.total([q.call("get", weights, 0), *products, *entries])

    text = msgspec.json.encode(np.vstack([sums.biases[None], sums.weights, *sums.tables]).T.tolist()).decode()
    matrix = q.call("from_json", q.literal(text), q.literal("array<array<double>>"))
    [outputs] = add_step([lists.mapped(matrix, output)])
    return [q.call("get", outputs, index) for index in range(len(sums.biases))]
