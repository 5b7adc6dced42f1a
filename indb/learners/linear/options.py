"""The options of the regressions."""

from typing import Annotated, Any

from indb.core.errors import DataError, UsageError
from indb.core.options import Help
from indb.data.columns.target import Target
from indb.data.columns.values import number_value
from indb.data.rows.rows import Rows
from indb.methods.options import BatchSize, LearnerOptions, MaxIterations
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, Column


class RegressionOptions(LearnerOptions, frozen=True, kw_only=True):
    penalty: Annotated[float, Help("How strongly coefficients are shrunk (0).", ge=0, le=1e15)] | None = None
    l1: Annotated[float, Help("The lasso's share of the penalty; the rest is the ridge's.", ge=0, le=1)] = 0.0
    degree: Annotated[int, Help("The highest power of each number.", ge=1, le=10)] = 1
    interactions: Annotated[bool, Help("Add the product of every two columns.")] = False
    log: Annotated[list[str], Help("Take the logarithm of these columns.")] = []
    batch_size: BatchSize | None = None

    def __post_init__(self) -> None:
        if self.l1 and self.penalty == 0:
            raise UsageError("--l1 is a share of the penalty, which is 0.", "Raise --penalty, or drop it.")

    @property
    def extrapolates(self) -> bool:
        return True

    @property
    def is_robust(self) -> bool:
        """Whether to limit slips. An explicit --penalty 0 asks for the textbook fit, which other programs can repeat."""
        return super().is_robust and self.penalty != 0

    def number_columns(self) -> list[str]:
        return self.log

    def candidates(self, rows: int, columns: int, classifies: bool) -> list[dict[str, Any]]:
        penalties = [{"penalty": penalty} for penalty in (0.03, 0.3, 3.0, 30.0, 300.0)]
        return [*penalties, {"degree": 2, "penalty": 1.0}, {"degree": 2, "penalty": 30.0}]

    def race_variants(self, rows: int, has_time: bool) -> list[dict[str, Any]]:
        return [{"penalty": 30.0}] if has_time else []


class LinearOptions(RegressionOptions, frozen=True, kw_only=True):
    log: Annotated[list[str], Help("Take the logarithm of these columns, or of the target.")] = []

    def predicts_logarithm(self, target: Target) -> bool:
        return target.name.casefold() in (name.casefold() for name in self.log)


class LogisticOptions(RegressionOptions, frozen=True, kw_only=True):
    penalty: Annotated[float, Help("How strongly coefficients are shrunk (1).", ge=0, le=1e15)] | None = None
    max_iterations: MaxIterations | None = None


class PoissonOptions(RegressionOptions, frozen=True, kw_only=True):
    exposure: Annotated[
        str | None, Help("The column of time or size that each count is proportional to.")
    ] = None
    max_iterations: MaxIterations | None = None

    def predicts_logarithm(self, target: Target) -> bool:
        return True

    def reserved_columns(self) -> dict[str, str]:
        return {self.exposure: "the exposure"} if self.exposure else {}

    def exposure_column(self, rows: Rows) -> Column | None:
        if not self.exposure:
            return None
        wanted, columns = self.exposure.casefold(), rows.table_columns()
        named = [each for each in columns if each.name.casefold() == wanted]
        return next((each for each in named if each.name == self.exposure), named[0])

    def check_rows(self, rows: Rows, target: Target) -> None:
        if (smallest := min_value(rows, target.value(rows.dialect))) < 0:
            raise DataError(
                f'"{target.name}" holds {smallest:g}, but poisson predicts counts, which are never negative.',
                "Leave such rows out with --where, or use --algorithm linear.",
            )
        if exposure := self.exposure_column(rows):
            if exposure.kind not in NUMERIC:
                cause = f'The exposure "{exposure.name}" is {exposure.type}.'
                raise DataError(cause, "Give --exposure a column of numbers.")
            value = rows.dialect.finite(number_value(rows.dialect, exposure.name, exposure.kind))
            if count := rows.where(q.le(q.coalesce(value, 0.0), 0.0)).count:
                raise DataError(
                    f'The exposure "{exposure.name}" is missing, zero or negative in {count:,} of the rows.',
                    "Leave such rows out with --where.",
                )


def min_value(rows: Rows, value: q.Expr) -> float:
    return float(rows.engine.rows(rows.select([q.min_of(value)]))[0][0])
