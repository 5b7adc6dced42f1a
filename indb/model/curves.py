"""The curves and tables of an additive model, as a picture that the terminal, the report and notebooks draw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.data.bins import bin_ends
from indb.data.columns.feature import MISSING, Feature
from indb.model.conditions import Condition
from indb.model.exhibits import Picture

LEVELS_NAMED = 2


@dataclass(frozen=True)
class Side:
    """The bins of one column in a term."""

    feature: Feature
    bins: list[Condition]

    @property
    def has_order(self) -> bool:
        return self.feature.ordered or self.feature.cyclic or not self.feature.is_category

    def ordered(self) -> list[int]:
        """Return the bins that have an order: none of plain categories, and never those for NULL or other levels."""
        other = self.feature.other_code
        listed = (index for index, each in enumerate(self.bins) if not (each.missing or other in each.codes))
        return list(listed) if self.has_order else []

    def texts(self, max_levels: int | None = LEVELS_NAMED) -> list[str]:
        return [each.text(self.feature, max_levels) for each in self.bins]

    def labels(self, max_levels: int = LEVELS_NAMED) -> list[str]:
        """Return the bins' texts without the column's name, for where that is given already."""
        name = self.feature.name
        texts = (
            each.replace(f" < {name} <= ", " to ", 1).removeprefix(f"{name} ")
            for each in self.texts(max_levels)
        )
        return [each.removeprefix("= ").removeprefix("is ").removeprefix("in ") for each in texts]

    def joined(self, groups: Sequence[Sequence[int]]) -> "Side":
        """Return a side with one bin for each group of bins. The intervals in a group must be neighbours."""

        def union(group: Sequence[int]) -> Condition:
            codes = frozenset(code for index in group for code in self.bins[index].codes)
            return self.bins[group[0]]._replace(up_to=self.bins[group[-1]].up_to, codes=codes)

        return Side(self.feature, [*map(union, groups)])

    def groups(self, rows: Integers, max_bins: int) -> list[list[int]]:
        """Divide the bins that have rows into about this many groups, with NULL last. Rare levels make one group."""
        filled = [index for index in np.flatnonzero(rows).tolist() if index != MISSING]
        ordered = sorted({*self.ordered()} & {*filled})
        rest = sorted({*filled} - {*ordered}, key=lambda index: (-rows[index], index))
        ends = bin_ends(rows[ordered], max_bins) if len(ordered) > max_bins else range(len(ordered) - 1)
        groups = [each.tolist() for each in np.split(np.array(ordered), [end + 1 for end in ends])]
        groups += [*([index] for index in rest[: max_bins - 1]), rest[max_bins - 1 :]]
        return [each for each in [*groups, [MISSING] * bool(rows[MISSING])] if each]


@dataclass(frozen=True)
class ShownTerm:
    """A curve, which has one side, or a pair's table, which has two."""

    sides: list[Side]
    effects: Floats
    """Shape (outputs, bins of each side...)."""
    margins: Floats
    """Half the width of each effect's 95% interval."""
    rows: Integers
    spread: float
    """The standard deviation of the effect over the training rows."""

    @property
    def name(self) -> str:
        return " and ".join(side.feature.name for side in self.sides)

    @property
    def leading_output(self) -> int:
        """The output that the term moves most."""
        scaled = self.effects / (np.abs(self.effects).max() or 1.0)
        return int((scaled**2 * self.rows).reshape(len(scaled), -1).sum(axis=1).argmax())

    def side_rows(self, index: int) -> Integers:
        return np.asarray(np.moveaxis(self.rows, index, 0).reshape(self.rows.shape[index], -1).sum(axis=1))

    def coarsened(self, max_bins: int) -> "ShownTerm":
        """Return the term with fewer bins, each of which has the mean effect and margin of its rows."""
        groups = [side.groups(self.side_rows(index), max_bins) for index, side in enumerate(self.sides)]
        sums = np.concatenate([self.effects, self.margins, np.ones((1, *self.rows.shape))]) * self.rows
        for axis, own in enumerate(groups, 1):
            sums = np.stack([sums.take(group, axis).sum(axis) for group in own], axis)
        effects, margins = np.split(sums[:-1] / np.maximum(sums[-1], 1), 2)
        sides = [side.joined(own) for side, own in zip(self.sides, groups, strict=True)]
        return ShownTerm(sides, effects, margins, sums[-1].astype(np.int64), self.spread)


class Curves(Picture):
    """All the terms of an additive model. Each list has the strongest first."""

    quantity: str
    """What the terms add up to, such as "the log odds of defaulted = yes"."""
    classes: list[str]
    """The class of each output, if there are several."""
    base: list[float]
    curves: list[ShownTerm]
    pairs: list[ShownTerm]

    def rescaled(self, slope: float, shifts: Floats) -> "Curves":
        """Return the terms of a score that is `slope` times this one, plus a shift for each output."""

        def stretched(term: ShownTerm) -> ShownTerm:
            return replace(
                term, effects=term.effects * slope, margins=term.margins * slope, spread=term.spread * slope
            )

        base = (slope * np.array(self.base) + shifts).tolist()
        return Curves(
            self.quantity, self.classes, base, [*map(stretched, self.curves)], [*map(stretched, self.pairs)]
        )
