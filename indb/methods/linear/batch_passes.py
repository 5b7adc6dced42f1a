"""The solver's sums, computed by numpy from one batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Floats
from indb.data.encoding_batches import EncodedBatch
from indb.methods.linear.families import Derivatives, Loss
from indb.methods.linear.newton import Passes, Sums

MAX_HESSIAN_VALUES = 3_200**2
MAX_COUPLED_WEIGHTS = 600
"""Beyond these sizes, steps come from conjugate gradients, which need no hessian but more passes."""


@dataclass
class BatchPasses(Passes):
    batches: Iterable[EncodedBatch]
    """The rows, which each pass iterates over again."""
    loss: Loss
    rows: int
    progress: Callable[[str], None] = lambda _: None
    needs_hessian: bool = False
    """Whether to compute the hessian however large it is, as standard errors require."""

    def sums(self, weights: Floats, hessian: bool) -> Sums:
        outputs, width = weights.shape
        coupled = self.loss.coupled
        shape = (1, weights.size, weights.size) if coupled else (outputs, width, width)
        fits = weights.size <= MAX_COUPLED_WEIGHTS if coupled else np.prod(shape) <= MAX_HESSIAN_VALUES
        hessians = np.zeros(shape) if hessian and (fits or self.needs_hessian) else None
        sums = Sums(0.0, np.zeros_like(weights), hessians)
        for batch, found in self.derivatives(weights):
            weight = batch.weight
            sums.losses = sums.losses + found.loss @ weight
            sums.active_rows = sums.active_rows + np.count_nonzero(found.gradient, axis=1)
            sums.gradient += batch.totals(found.gradient * weight)
            if hessians is not None and coupled:
                hessians[0] += _softmax_hessian(batch, found.hessian)
            elif hessians is not None:
                for block, factors in zip(hessians, found.hessian * weight, strict=True):
                    block += batch.gram(factors)
        sums.loss = float(sums.losses.sum())
        return sums

    def hessian_operator(self, weights: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        diagonal, pieces = np.zeros_like(weights), 0
        for batch, found in self.derivatives(weights):
            own = found.hessian * (1 - found.hessian) if self.loss.coupled else found.hessian
            diagonal += batch.totals(own * batch.weight, squared=True)
            pieces += 1
        only = [(batch, found)] if pieces == 1 else None

        def times(move: Floats) -> Floats:
            product = np.zeros_like(weights)
            for batch, found in only or self.derivatives(weights):
                change = found.hessian * batch.scores(move)
                if self.loss.coupled:
                    change -= found.hessian * change.sum(axis=0)
                product += batch.totals(change * batch.weight)
            return product

        return diagonal, times

    def derivatives(self, weights: Floats) -> Iterator[tuple[EncodedBatch, Derivatives]]:
        self.count += 1
        self.progress(f"Pass {self.count} over the rows")
        for whole in self.batches:
            for batch in whole.pieces(len(weights)):
                scores = batch.scores(weights)
                if "offset" in batch.extras:
                    scores += batch.extras["offset"]
                yield batch, self.loss.derivatives(scores, batch.y)


def _softmax_hessian(batch: EncodedBatch, probabilities: Floats) -> Floats:
    """Return the hessian, whose side is classes * terms, from probabilities of the shape (classes, rows)."""
    classes, start = len(probabilities), 0
    first, second = np.triu_indices(classes)
    signs = np.where(first == second, 1.0, -1.0)
    grams = np.zeros((len(first), batch.width, batch.width))
    for piece in batch.pieces(len(first) + min(len(first), batch.width) ** 2):
        shares = probabilities[:, start : start + len(piece)]
        factors = _pair_products(shares * piece.weight, shares)
        factors[first == second] = shares * (1 - shares) * piece.weight
        grams += _grams(piece, factors)
        start += len(piece)
    blocks = np.empty((classes, classes, batch.width, batch.width))
    blocks[first, second] = blocks[second, first] = signs[:, None, None] * grams
    return blocks.swapaxes(1, 2).reshape(classes * batch.width, -1)


def _pair_products(left: Floats, right: Floats) -> Floats:
    """Multiply each row of `left` by the same and each later row of `right`, in the order of `triu_indices`."""
    products, start = np.empty((len(left) * (len(left) + 1) // 2, left.shape[1])), 0
    for index, row in enumerate(left):
        np.multiply(row, right[index:], out=products[start : (start := start + len(left) - index)])
    return products


def _grams(batch: EncodedBatch, factors: Floats) -> Floats:
    """Return a Gram matrix for each row of factors. Many small ones are computed in a single matrix product."""
    if len(factors) < batch.width:
        return np.array([batch.gram(each) for each in factors])
    terms, grams = batch.matrix(), np.empty((len(factors), batch.width, batch.width))
    first, second = np.triu_indices(batch.width)
    grams[:, first, second] = grams[:, second, first] = factors @ _pair_products(terms, terms).T
    return grams
