"""Support vectors and landmarks: the copies of training rows that a kernel model holds."""

import math
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
from msgspec import Struct

from indb.core.arrays import Floats, Integers
from indb.data.columns.edges import threshold_text
from indb.data.columns.feature import MISSING, Feature
from indb.data.columns.levels import level_text
from indb.data.columns.target import Target
from indb.data.encoding import Encoding, Number, term_value
from indb.data.encoding_batches import EncodedBatch
from indb.methods.kernels.kernel import Kernel
from indb.model.steps import ScoringSteps
from indb.sqlgen.expr import Expr
from indb.sqlgen.kinds import TEMPORAL, Level


class Vectors(Struct):
    numbers: list[list[float]]
    """The dense terms after the constant, (vectors, terms)."""
    codes: list[list[int]]
    """The categories' codes, (vectors, categories)."""
    coefficients: list[list[float]]
    """Each machine's coefficient for each vector, (machines, vectors)."""
    rows: list[int] = []
    targets: list[float] = []
    """For each support vector, `rows` counts its identical rows and `targets` has its class index or value. Landmarks
    have none."""

    @classmethod
    def of(cls, rows: EncodedBatch, encoding: Encoding, coefficients: Floats) -> "Vectors":
        codes = np.array([code for each in encoding.categories for code in each.codes], dtype=np.int64)
        return cls(rows.dense[1:].T.tolist(), codes[rows.slots].tolist(), coefficients.tolist())

    def __len__(self) -> int:
        return len(self.numbers)

    def check(self, encoding: Encoding, target: Target | None, machines: int) -> None:
        count, terms = len(self), len(encoding.dense_terms) - 1
        shapes: list[tuple[Sequence[Sequence[float]], int, int]] = [
            (self.numbers, count, terms),
            (self.codes, count, len(encoding.categories)),
            (self.coefficients, machines, count),
        ]
        for table, height, width in shapes:
            if [len(row) for row in table] != [width] * height:
                raise ValueError("the vectors do not match the encoding")
        if len(self.rows) not in (0, count) or len(self.targets) != (len(self.rows) if target else 0):
            raise ValueError("the vectors do not match their targets")
        if target and target.classes and not set(self.targets) <= set(range(target.classes)):
            raise ValueError("a vector has no class")
        for category, codes in zip(encoding.categories, zip(*self.codes, strict=True), strict=False):
            if not set(codes) <= set(category.codes):
                raise ValueError("a vector has an unknown level")

    def arrays(self) -> tuple[Floats, Integers]:
        return np.array(self.numbers), np.array(self.codes, dtype=np.int64)

    def sums(
        self, steps: ScoringSteps, kernel: Kernel, encoding: Encoding, columns: Mapping[str, Expr]
    ) -> list[Expr]:
        """Return each machine's sum over the vectors, for a row whose encoded `columns` are helper columns."""
        terms, count = [term_value(term, columns) for term in encoding.dense_terms[1:]], len(encoding.numbers)
        numbers = [*terms[:count], *steps.add(terms[count:])]
        codes = [columns[category.column] for category in encoding.categories]
        return kernel.sums(steps, (numbers, codes), self.arrays(), np.array(self.coefficients))

    def catalog_rows(
        self, encoding: Encoding, features: Sequence[Feature], target: Target | None
    ) -> list[list[object]]:
        labels, rows = [level_text(label) for label in target.labels] if target else [], []
        for index, coefficients in enumerate(zip(*self.coefficients, strict=True)):
            about: list[object] = ["landmark", None, None]
            if self.rows:
                about = ["support vector", None, self.rows[index]]
            if self.targets:
                about[1] = labels[int(self.targets[index])] if labels else f"{self.targets[index]:.13g}"
            if len(coefficients) == 1:
                about += [coefficients[0], None]
            else:
                by_class = {label: each for label, each in zip(labels, coefficients, strict=True) if each}
                about += [None, _json(by_class)]
            rows.append([index + 1, *about, _json(self._values(index, encoding, features))])
        return rows

    def _values(self, index: int, encoding: Encoding, features: Sequence[Feature]) -> dict[str, Level | None]:
        """Return a vector's values in the columns' own units. A pooled level is left out."""
        values: dict[int, Level | None] = {}
        flags = iter(self.numbers[index][len(encoding.numbers) :])
        for number, scaled in zip(encoding.numbers, self.numbers[index], strict=False):
            missing = number.missing_share and next(flags)
            values[number.feature] = None if missing else _unscale(number, features[number.feature], scaled)
        for category, code in zip(encoding.categories, self.codes[index], strict=True):
            levels = features[category.feature].levels
            if code <= len(levels):
                values[category.feature] = None if code == MISSING else levels[code - 1]
        return {features[i].name: values[i] for i in sorted(values)}


def _unscale(number: Number, feature: Feature, scaled: float) -> Level:
    value = float(number.decode(np.array(scaled)))
    if feature.kind == "integer":
        return round(value)
    # Scaling there and back leaves noise in the last digits.
    digits = 11 if number.bend else 13
    value = round(value, digits - math.floor(math.log10(max(abs(value), abs(number.centre), 1e-300))))
    return threshold_text(value, feature.kind) if feature.kind in TEMPORAL else value


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
