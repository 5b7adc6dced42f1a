"""The problem that the SVM's solvers are given, and the solution that they return."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats, Integers
from indb.data.encoding_batches import EncodedBatch
from indb.data.training import Training
from indb.learners.svm.losses import Margins
from indb.learners.svm.options import LossName
from indb.methods.folds import Fold
from indb.methods.kernels.kernel import Kernel


@dataclass(frozen=True)
class SvmProblem:
    training: Training
    kernel: Kernel
    margins: Margins
    loss: LossName
    c: float
    max_steps: int | None
    spread: float = 1.0
    """The size of a typical score, which tolerances are relative to."""
    nu: float | None = None

    def row_weights(self, batch: EncodedBatch, class_weights: Floats | None, fold: Fold | None) -> Floats:
        """Return each row's weight in training, which is zero for rows that the fold holds out."""
        weights = batch.weight if class_weights is None else batch.weight * class_weights[batch.y]
        return weights if fold is None else np.where(fold.trains(batch), weights, 0)


class Machine(Struct, omit_defaults=True):
    """The statistics of one decision function, on the scaled columns and target."""

    objective: float
    support_vectors: int
    squared_norm: float
    c: float | None = None
    """For a nu machine, the C that gives the same machine."""


@dataclass(frozen=True)
class SvmSolution:
    machines: list[Machine]
    weights: Floats
    """The weights, (machines, 1 + vectors) with the intercept first, or (machines, terms) if there are no vectors."""
    converged: bool
    effort: str
    vectors: EncodedBatch | None = None
    vector_rows: Integers | None = None
    """The number of identical rows that each support vector stands for."""
    epsilon: float | None = None
    """The half-width of the tube that a nu regression found."""


class Solver(ABC):
    @abstractmethod
    def validate(self, class_weights: Floats | None, fold: Fold) -> tuple[Floats, EncodedBatch]:
        """Train without the fold's validation set. Return that set's decision values, (machines, rows), and its rows."""

    @abstractmethod
    def solve(self, class_weights: Floats | None) -> SvmSolution:
        """Train on all rows, starting from a fold's solution."""
