"""Another library's model in terms that belong to no library: its inputs, and its trees or weights."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from indb.core.arrays import Array, Flags, Floats, Integers
from indb.core.errors import DataError
from indb.sqlgen.kinds import Column

Link = Literal["identity", "log", "logit", "softmax"]
Step = Callable[[Array], Array]
"""A function of an array of numbers. It keeps their order, though it may round some together."""

NO_CHILD = -1
SUPPORTED = 'See "Importing" in the manual for what can be imported.'


def unsupported(what: str, remedy: str = SUPPORTED) -> DataError:
    return DataError(f"indb cannot import {what}.", remedy)


@contextmanager
def refusing_damage(subject: str) -> Iterator[None]:
    """Refuse a model whose parts are absent or do not fit together. A file may be damaged, and a library may change."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise DataError(
            f"{subject} is damaged, or of a version that indb cannot read: {detail[:200].rstrip('.')}.",
            "Save it again with a current release of its library.",
        ) from error


def in_single_precision(values: Array) -> Array:
    return values.astype(np.float32)


@dataclass(frozen=True)
class Coding:
    """The number that stands for each level of a category. The levels are in the library's own types."""

    numbers: Mapping[Any, float]
    missing: float = np.nan
    unseen: float = np.nan
    is_of_codes: bool = False

    @classmethod
    def by_position(cls, levels: Sequence[Any]) -> "Coding":
        return cls({level: float(index) for index, level in enumerate(levels)})

    @classmethod
    def of_codes(cls, codes: set[int]) -> "Coding":
        """Return the coding of a column that holds the model's own codes. Any other value is in no split's set."""
        return cls({code: float(code) for code in sorted(codes)}, unseen=-1.0, is_of_codes=True)


@dataclass(frozen=True)
class Input:
    """One number that the estimator reads, as a function of one column. The fields apply in their order."""

    column: Column
    fill: Any = None
    """The value that an imputer puts in place of a missing one."""
    marks_missing: bool = False
    """Whether the number is 1 where the column is missing, and else 0."""
    coding: Coding | None = None
    steps: tuple[Step, ...] = ()
    absent: tuple[float, float] | None = None
    """The range of results that the estimator takes for missing, such as 0 to 0."""

    @property
    def is_untouched(self) -> bool:
        """Whether the values are still the column's own, apart from the `fill`."""
        return not (self.marks_missing or self.coding or self.steps)

    def stepped(self, values: Array) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            for step in self.steps:
                values = step(values)
        return values.astype(np.float64)

    def seen(self, values: Floats) -> Floats:
        """Return what the estimator sees for these numbers or codes. NaN is missing, in both."""
        if self.marks_missing:
            values = np.isnan(values).astype(np.float64)
        elif self.fill is not None and not self.coding:
            values = np.where(np.isnan(values), float(self.fill), values)
        values = self.stepped(values)
        if self.absent:
            return np.where((self.absent[0] <= values) & (values <= self.absent[1]), np.nan, values)
        return values


@dataclass(frozen=True)
class ForeignTree:
    """A binary tree, with an entry for each node in every array. The root is node 0."""

    left: Integers
    """NO_CHILD for a leaf."""
    right: Integers
    input_index: Integers
    threshold: Floats
    """The greatest number that goes left."""
    missing_left: Flags
    values: Floats
    """Shape (nodes, outputs). Only the rows of leaves are read."""
    cover: Floats
    gain: Floats
    left_codes: Mapping[int, frozenset[int]] = field(default_factory=dict)
    """For each split on a category, by its node, the codes that go left."""

    @property
    def splits(self) -> Integers:
        return np.flatnonzero(self.left != NO_CHILD)


@dataclass(frozen=True)
class BoostedTrees:
    trees: list[ForeignTree]
    """Each round has a tree for each margin, in order."""
    base: list[float]
    link: Link


@dataclass(frozen=True)
class AveragedTrees:
    trees: list[ForeignTree]
    """A leaf holds the predicted number, or each class's share."""


@dataclass(frozen=True)
class Weights:
    coefficients: Floats
    """Shape (margins, inputs)."""
    intercepts: Floats
    link: Link


@dataclass(frozen=True)
class ForeignModel:
    algorithm: str
    """The name under which it is stored."""
    kind: str
    """What it is, in its library's words, such as "LightGBM model"."""
    inputs: list[Input]
    estimator: BoostedTrees | AveragedTrees | Weights
    class_count: int
    """0 for a regression."""
    classes: list[Any] | None = None
    """The classes in the order of the outputs, if the model knows more than their numbers."""
    notes: list[str] = field(default_factory=list)


def class_count_of(link: Link, margins: int) -> int:
    return {"logit": 2, "softmax": margins}.get(link, 0)


def codes_in_bits(words: Sequence[int] | Array) -> frozenset[int]:
    """Return the positions of the bits that are set in a row of 32-bit words."""
    bits = np.unpackbits(np.array(words, dtype="<u4").view(np.uint8), bitorder="little")
    return frozenset(np.flatnonzero(bits).tolist())


def codes_by_input(trees: Sequence[ForeignTree]) -> dict[int, set[int]]:
    """Return the codes that any split names, for each input that is split as a category."""
    codes: dict[int, set[int]] = {}
    for tree in trees:
        for node, named in tree.left_codes.items():
            codes.setdefault(int(tree.input_index[node]), set()).update(named)
    return codes
