"""What both solvers are given, and what they return."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats, Integers
from indb.data.encoding_batches import Batch
from indb.data.training import Training
from indb.learners.svm.losses import Margins
from indb.learners.svm.options import LossName
from indb.methods.folds import Fold
from indb.methods.kernels.kernel import Kernel


@dataclass(frozen=True)
class Problem:
    training: Training
    kernel: Kernel
    margins: Margins
    loss: LossName
    c: float
    max_steps: int | None
    spread: float = 1.0
    """The size of a typical score, which tolerances are relative to."""
    nu: float | None = None

    def row_weights(self, batch: Batch, class_weights: Floats | None, fold: Fold | None) -> Floats:
        """Zero for the rows that the fold does not train on."""
        weights = batch.weight if class_weights is None else batch.weight * class_weights[batch.y]
        return weights if fold is None else np.where(fold.trains(batch), weights, 0)


class Machine(Struct, omit_defaults=True):
    """One decision function's figures, on the scaled columns and target."""

    objective: float
    support_vectors: int
    squared_norm: float
    c: float | None = None
    """Of a nu machine: the C that gives the same machine."""


@dataclass(frozen=True)
class Solved:
    machines: list[Machine]
    weights: Floats
    """Shape (machines, 1 + vectors), with the intercept first; (machines, terms) if there are no vectors."""
    converged: bool
    effort: str
    vectors: Batch | None = None
    vector_rows: Integers | None = None
    """For support vectors: how many identical rows each stands for."""
    epsilon: float | None = None
    """The tube that a nu regression found."""


class Solver(ABC):
    @abstractmethod
    def validate(self, class_weights: Floats | None, fold: Fold) -> tuple[Floats, Batch]:
        """Train without the fold's validation set. Returns its decision values, (machines, rows), and its rows."""

    @abstractmethod
    def solve(self, class_weights: Floats | None) -> Solved:
        """Train on all rows, starting from a fold's solution."""
