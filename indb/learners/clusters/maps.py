"""A self-organising map as a model. Its clusters are the units of a grid, numbered a row at a time from the top left."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

import numpy as np

from indb.core.arrays import Floats
from indb.core.sections import Cell, Section, counted, figure, percent
from indb.learners.clusters import profiles
from indb.learners.clusters.predictor import MIN_TRAITS, CentresPredictor
from indb.methods.clustering.som import Grid, neighbour_distances
from indb.model.exhibits import Exhibit, Heatmap, UnitMaps
from indb.model.predictor import Scores
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q

MAX_COLUMNS_DRAWN = 12
COLUMNS_AT_EACH_END = 5


class MapPredictor(CentresPredictor, kw_only=True):
    grid: Grid
    quantisation_error: float
    topographic_error: float

    summarises_importance: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.grid.rows < 1 or not 2 <= self.grid.units == len(self.centres):
            raise ValueError("the centres do not match the grid")

    def score(self, steps: ScoringSteps) -> Scores:
        scores = super().score(steps)
        rows, columns = (
            q.cast(steps.dialect.lookup(scores.values[0], each), "INTEGER")
            for each in (self.grid.positions().T + 1).tolist()
        )
        return replace(scores, extras={"map_row": rows, "map_column": columns, **scores.extras})

    def size(self) -> str:
        return f"{self.grid} units"

    def _without_groups(self) -> str:
        return "The map still puts similar rows near each other, but its regions are slices of one cloud."

    def describe(self, brief: bool) -> list[Section]:
        sizes = np.reshape(self.sizes, (self.grid.rows, self.grid.columns)).tolist()
        counts: list[list[Cell]] = [[number, *row] for number, row in enumerate(sizes, 1)]
        header = ["map_row", *map(str, range(1, self.grid.columns + 1))]
        sections = [
            Section("Rows in each unit, by map_row and map_column", header=header, rows=counts),
            self._regions_section(),
            Section(lines=[*self._chance_lines(), *self._error_lines()]),
            self._columns_section(brief),
        ]
        return sections if brief else [*sections, self._units_section()]

    def _error_lines(self) -> list[str]:
        return [
            f"The units explain {self._explained_share():.0%} of the variance. A row's mean distance from its unit is "
            f"{figure(self.quantisation_error)} (the quantisation error).",
            f"For {percent(self.topographic_error)} of the rows, the two nearest units do not touch (the topographic error).",
        ]

    def _columns_section(self, brief: bool) -> Section:
        """Say how well the map shows each column. Importance does not: so many units give all columns a like share."""
        between, variances = self._between_variances(), profiles.column_variances(self.encoding)
        shares = {
            self.features[index].name: between[index] / each for index, each in variances.items() if each
        }
        named = [
            f"{name} {min(shares[name], 1):.0%}" for name in sorted(shares, key=lambda name: -shares[name])
        ]
        if brief and len(named) > 2 * COLUMNS_AT_EACH_END:
            named[COLUMNS_AT_EACH_END:-COLUMNS_AT_EACH_END] = ["…"]
        return Section("How much of each column's variance the map shows", [", ".join(named)])

    def _regions_section(self) -> Section:
        """Describe the quarters of the map, or the halves of a single line, as if each were one cluster."""
        downward = _halves(self.grid.rows, "top", "bottom")
        across = _halves(self.grid.columns, "left", "right")
        regions = [f"{row} {column}".strip() for row in downward for column in across]
        names = list(dict.fromkeys(regions))
        is_inside = np.array(names)[:, None] == np.array(regions)
        traits = self._traits(is_inside)
        sizes, shares = (is_inside @ self.sizes).tolist(), (is_inside @ self.shares).tolist()
        rows = profiles.summary_rows(traits, names, sizes, shares, MIN_TRAITS)
        return Section("Regions of the map", header=["region", *profiles.SUMMARY_HEADER], rows=rows)

    def _units_section(self) -> Section:
        traits, rows = self._traits(), list[list[Cell]]()
        for index, (row, column) in enumerate((self.grid.positions() + 1).tolist()):
            if self.sizes[index]:
                words = profiles.description(traits, index, MIN_TRAITS)
                rows.append([index + 1, row, column, self.sizes[index], words])
        header = ["unit", "map_row", "map_column", "rows", "what sets it apart"]
        return Section("Units that have rows", header=header, rows=rows)

    def exhibits(self) -> list[Exhibit]:
        distances = neighbour_distances(np.array(self.centres), self.grid)
        overview = [
            _heatmap("Distance to the neighbouring units", distances, figure),
            _heatmap("Rows in each unit", np.array(self.sizes), lambda size: counted(int(size), "row")),
        ]
        planes = [
            _heatmap(each.name, _without_dust(each.centres), each.shown) for each in self._leading_traits()
        ]
        return [UnitMaps(self.grid.rows, self.grid.columns, overview, planes)]

    def _leading_traits(self) -> list[profiles.Trait]:
        """Return a trait for each column that matters most: a number's value, or the level that varies most."""
        shares, by_column = np.array(self.shares), dict[str, profiles.Trait]()
        for trait in sorted(self._traits(), key=lambda each: -round(shares @ each.contrasts**2, 6)):
            by_column.setdefault(trait.feature.name, trait)
        importance = self.importance()
        names = sorted(by_column, key=lambda name: -importance[name])
        return [by_column[name] for name in names[:MAX_COLUMNS_DRAWN]]


def _halves(length: int, first: str, second: str) -> list[str]:
    return [""] if length == 1 else [first if 2 * index < length else second for index in range(length)]


def _without_dust(centres: Floats) -> Floats:
    """Far rows pull faintly on every centre. Among zeros, that must not show as 3e-14."""
    return np.where(np.abs(centres) < 1e-6 * np.ptp(centres), 0.0, centres)


def _heatmap(title: str, values: Floats, shown: Callable[[float], str]) -> Heatmap:
    low, high = float(values.min()), float(values.max())
    shades = (values - low) / (high - low or 1.0)
    return Heatmap(title, shades.tolist(), list(map(shown, values.tolist())), shown(low), shown(high))
