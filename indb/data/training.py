"""The input of every learner: the training rows, their target and their features."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from indb.core.errors import UsageError, suggestion
from indb.core.options import flag
from indb.data.bins import Bins, make_bins
from indb.data.columns.feature import Feature
from indb.data.columns.spread import Spread
from indb.data.columns.target import Target
from indb.data.rows.balancing import class_rates
from indb.data.rows.rows import Rows
from indb.engines.base import Engine
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import Column


@dataclass(frozen=True)
class BaseTraining:
    """The training data of a model that may have no target."""

    rows: Rows
    """The training rows. Any weights were scaled to a mean of 1 before resampling."""
    sample: Rows
    """A stored sample of the rows, or all of them if they are few."""
    target: Target | None
    features: list[Feature]
    spreads: dict[str, Spread]
    all_rows: Rows
    """The training and held-out rows together, without derived columns. They may be checked, but never learned from."""
    class_weights: list[float] | None = None
    """How much more each class matters. The decision rule applies these; an algorithm may also train with
    them, provided that its probabilities stay true to the rows' real class rates."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the fit summary: what the algorithm chose, or could not do."""
    key: Column | None = None
    """The column that identifies each row, if there is one. `rows` holds it."""
    trend: str | None = None
    """The name of the --time-by column, if it was made a feature only so that the model can follow a trend over time."""
    keeps_extremes: bool = False
    """Whether the user vouches for values that are far from all others, so that none is fenced off."""

    @property
    def engine(self) -> Engine:
        return self.rows.engine

    @property
    def dialect(self) -> Dialect:
        return self.rows.dialect

    def columns(self) -> list[str]:
        """Return the SQL names of the columns that a copy of the rows needs for learning."""
        used = (self.target, *(each.column for each in self.features), self.key)
        return [each.name for each in used if each]

    def named_feature(self, asked: str, option: str) -> tuple[str, int | None]:
        """Return the name of the column that an option names, and its index among the features unless it was left out."""
        names = [each.name for each in self.features]
        known = [*(each.name for each in self.all_rows.table_columns()), *names]
        name = asked if asked in known else {each.casefold(): each for each in known}.get(asked.casefold())
        if name is None or (self.target and name == self.target.name):
            cause = f'{flag(option)} names "{asked}", which is not a column that the model learns from.'
            raise UsageError(cause, suggestion(asked, names, "columns"))
        return name, names.index(name) if name in names else None

    def bins(self, max_bins: int | None = None, observed: bool = False) -> list[Bins | None]:
        """Return the bins of each feature, or None for a category."""
        return [
            None
            if feature.is_category
            else make_bins(self.spreads[feature.name], feature.kind, max_bins, observed)
            for feature in self.features
        ]


@dataclass(frozen=True)
class Training(BaseTraining):
    target: Target

    @cached_property
    def rarest_share(self) -> float:
        """The rarest class's share of the rows, whatever their weights."""
        rates = class_rates(replace(self.sample, weight=None), self.target)
        return max(float(rates.min()), 1 / self.rows.count)
