"""The one-class SVM as a model."""

import numpy as np

from indb.core.sections import counted
from indb.data.encoding import Encoding
from indb.learners.outliers.groups import column_gaps
from indb.learners.outliers.predictor import OutlierPredictor, share_out_score
from indb.methods.clustering.mixture import first_greatest
from indb.methods.kernels.kernel import Kernel
from indb.methods.kernels.vectors import Vectors
from indb.methods.linear.scoring import EncodedRow
from indb.model.predictor import Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect


class OneClassSvm(OutlierPredictor, kw_only=True):
    encoding: Encoding
    kernel: Kernel
    nu: float
    vectors: Vectors
    """The support vectors, or the landmarks of a Nyström map. For landmarks, `vectors.rows` is empty."""
    offset: float
    """LIBSVM's rho: the sum over the vectors for a row on the boundary."""
    objective: float
    converged: bool
    centres: list[list[float]]
    """The k-means centres of the usual rows, (groups, terms). A row's reasons say how it differs from the nearest one."""

    def __post_init__(self) -> None:
        self.encoding.check(self.features)
        self.vectors.check(self.encoding, None, 1)
        has_width = set(map(len, self.centres)) == {self.encoding.width}
        if self.encoding.products or not len(self.vectors) or not has_width:
            raise ValueError("the machine does not match the encoding")
        if self.offset <= 0:
            raise ValueError("the offset is not positive")

    def holds_rows(self) -> bool:
        return True

    def copied_rows(self) -> list[list[object]]:
        return self.vectors.catalog_rows(self.encoding, self.features, None)

    def score(self, steps: ScoringSteps) -> Scores:
        row = EncodedRow.of(steps, self.encoding, self.features, reused=True)
        [total] = self.vectors.sums(steps, self.kernel, self.encoding, row.columns)
        [decision] = steps.add([q.cast(q.sub(total, self.offset), "DOUBLE")], name="decision")
        score = q.div(decision, -self.offset)
        explanation = share_out_score(steps, score, lambda: self._gaps(steps, row), self.signed_score_base)
        return Scores([score], {"decision": decision}, explanation)

    def _gaps(self, steps: ScoringSteps, row: EncodedRow) -> dict[str, q.Expr]:
        """Return each column's part of the squared distance from the nearest centre."""
        centres = np.array(self.centres)
        closeness = centres.copy()
        closeness[:, 0] = -(centres[:, 1:] ** 2).sum(axis=1) / 2
        nearest, _ = first_greatest(steps, steps.add(q.cast(row.score(each), "DOUBLE") for each in closeness))
        return column_gaps(row, centres, nearest)

    def size(self) -> str:
        rows = self.vectors.rows
        return counted(sum(rows), "support vector") if rows else counted(len(self.vectors), "landmark")

    def _method_lines(self) -> list[str]:
        how = "exactly" if self.vectors.rows else "on a Nyström map"
        return [
            "The score is 0 on the boundary of a one-class SVM, and nears 1 far from every training row.",
            f"{self.kernel}, ν {self.nu:g}. {'Solved' if self.converged else 'Not converged'} {how}: {self.size()}.",
        ]

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        solver, count = ("exact", sum(self.vectors.rows)) if self.vectors.rows else ("nystrom", None)
        settings = [None, self.kernel.name, self.kernel.gamma, 1.0, "hinge", solver, self.converged]
        machine: list[object] = [*settings, -self.offset, count, None, None, self.objective]
        return super().catalog_rows(dialect) | {"machines": [machine]}
