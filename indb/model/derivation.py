"""Derived columns: values that a model computes in SQL from a row's own columns, before its predictor runs.

This module has their stored form. `indb/derived/` has the kinds, and the step of a fit that finds them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple, TypeVar

from msgspec import Struct
from sqlglot import exp

from indb.core.sections import Section
from indb.data.columns.feature import Feature, derived_sql_name
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.expr import Expr
from indb.sqlgen.kinds import Column

T = TypeVar("T")
AgeingKind = Literal["total", "window", "highest", "lowest", "average", "spread", "age", "recency"]
"""A `window` is a total over a span of time, which rises only until the histories are as long as that span."""


class Ageing(NamedTuple):
    """How a column changes just because time passes, which `monitor` allows for."""

    kind: AgeingKind
    as_of: Column
    unit: float
    """The unit of an age or a recency, such as 86,400 for days."""


class Sharing(NamedTuple):
    """The rows that have about the same value of a column: those with one key, within a span of time."""

    key: str
    as_of: Column
    span: float | None
    """None stands for all time."""


class Derivation(Struct, kw_only=True):
    """The stored definition of one or more derived columns. Its methods take a column's index in `names`.

    A kind subclasses it, adds what it learned as fields, and checks them in `__post_init__`. It must define
    `expression` or `values`. The other methods have defaults.
    """

    kind: str
    """The kind's name in `DERIVED_KINDS`, which tells the catalog what class to read it as."""
    inputs: list[Feature]
    """The columns of the user's table that it reads."""
    names: list[str]
    """The names that users see, of any length. In SQL, each column has its `derived_sql_name` instead."""

    is_cheap: ClassVar[bool] = False
    """If true, training computes the columns anew in every query. Otherwise it copies the rows with their values."""
    is_checked: ClassVar[bool] = True
    """Whether the check of a table to score compares what is `watched` with training, as `monitor` always does."""
    reads_unseen_levels: ClassVar[bool] = False
    """Whether it makes use of an input's value that training never saw, as the words of a new job title do."""

    def can_leak(self) -> bool:
        """Return whether a column that all but determines the target is reported as a likely leak."""
        return True

    def monitored_names(self) -> list[str]:
        """Return the columns that no predictor reads, and that are watched on behalf of the others."""
        return []

    def expression(self, index: int, dialect: Dialect) -> Expr | None:
        """Return a column as one expression of the user's row, if it can be written so. Rules in SQL use it too."""
        return None

    def values(self, steps: ScoringSteps, indexes: Sequence[int]) -> list[Expr]:
        """Return these columns as expressions over `steps.query`, after adding any steps and joins they need."""
        expressions = [self.expression(index, steps.dialect) for index in indexes]
        return [each for each in expressions if each is not None]

    def source_name(self, index: int) -> str:
        """Return the name under which a column's importance and reasons are shown. Columns may share one."""
        return self.names[index]

    def leak_name(self, index: int) -> str:
        """Return the name under which a column is reported as a likely leak. --exclude must accept it."""
        return self.source_name(index)

    def reason_value(self, steps: ScoringSteps, index: int, chosen: Expr) -> Expr:
        """Return the value shown beside that name in a reason. `chosen` is the index of the class explained."""
        name = self.source_name(index)
        return q.column(derived_sql_name(name) if name in self.names else name)

    def watched(self, feature: Feature) -> list[Feature]:
        """Return what `monitor` and the input check compare with training for one of its features: by default
        that feature itself. It may be the inputs instead, or include others of its columns."""
        return [feature]

    def grows_with_time(self, index: int) -> bool:
        """Whether a column changes just because time passes, as a running total does, and so outgrows its range."""
        return False

    def ageing(self, index: int) -> Ageing | None:
        return None

    def sharing(self, index: int) -> Sharing | None:
        return None

    def history_lengths(self, steps: ScoringSteps, indexes: Sequence[int]) -> dict[str, Expr]:
        """Return the length of the history that each of these columns covers, by name, if it covers one."""
        return {}

    def describe(self, brief: bool) -> list[Section]:
        """Return sections for `show` and the report."""
        return []

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        """Return rows for the catalog's tables, as `BasePredictor.catalog_rows` does."""
        return {}

    def single_row_parts(self) -> list[str]:
        """Name the stored parts that one training row may determine. A shared catalog restricts a model that has
        any, so a kind is restricted until it overrides this."""
        return [f"what was learned for {self.names[0]}"]


class DerivedColumns:
    """Maps a predictor's features to the derivations that compute them. Any other feature stands for itself."""

    def __init__(self, derivations: Sequence[Derivation]) -> None:
        self._derivations = derivations
        # If several derivations define a name, as those of a blend's parts may, the first one counts.
        self._by_name = {
            name: (each, index) for each in reversed(derivations) for index, name in enumerate(each.names)
        }

    def inputs(self, features: Iterable[Feature]) -> list[Feature]:
        """Return the columns that a table must have for these features to be computed."""
        return self._replaced(features, lambda derivation, _: derivation.inputs)

    def watched(self, features: Iterable[Feature]) -> list[Feature]:
        """Return the columns to compare with training on behalf of these features."""
        return self._replaced(features, lambda derivation, feature: derivation.watched(feature))

    def checked(self, features: Iterable[Feature]) -> list[Feature]:
        """Return those of the watched columns that are checked whenever a table is scored."""
        return self._replaced(
            features, lambda each, feature: each.watched(feature) if each.is_checked else []
        )

    def reads_unseen_levels(self, column: str) -> bool:
        return any(
            f.name == column for each in self._derivations if each.reads_unseen_levels for f in each.inputs
        )

    def grows_with_time(self, name: str) -> bool:
        derived = self._by_name.get(name)
        return derived[0].grows_with_time(derived[1]) if derived else False

    def ageing(self, name: str) -> Ageing | None:
        derived = self._by_name.get(name)
        return derived[0].ageing(derived[1]) if derived else None

    def sharing(self, name: str) -> Sharing | None:
        derived = self._by_name.get(name)
        return derived[0].sharing(derived[1]) if derived else None

    def history_lengths(self, steps: ScoringSteps, names: Iterable[str]) -> dict[str, Expr]:
        wanted, lengths = [self._by_name[name] for name in names], dict[str, Expr]()
        for derivation in self._derivations:
            lengths |= derivation.history_lengths(steps, [at for owner, at in wanted if owner is derivation])
        return lengths

    def _replaced(
        self, features: Iterable[Feature], replacement: Callable[[Derivation, Feature], list[Feature]]
    ) -> list[Feature]:
        found: dict[str, Feature] = {}
        for feature in features:
            derived = self._by_name.get(feature.name)
            found |= {
                each.name: each for each in (replacement(derived[0], feature) if derived else [feature])
            }
        return list(found.values())

    def add_to(self, steps: ScoringSteps, features: Iterable[Feature]) -> None:
        """Add the derived ones among these features to the query, each under its `sql_name`."""
        wanted = [self._by_name[each.name] for each in features if each.name in self._by_name]
        columns: dict[str, Expr] = {}
        for derivation in self._derivations:
            if indexes := sorted({index for owner, index in wanted if owner is derivation}):
                names = (derived_sql_name(derivation.names[index]) for index in indexes)
                columns |= zip(names, derivation.values(steps, indexes), strict=True)
        steps.define(columns)

    def added_to(self, source: q.Source, features: Iterable[Feature], dialect: Dialect) -> exp.Select:
        """Return a query of the source's columns and the derived ones among these features."""
        steps = ScoringSteps(source, dialect)
        self.add_to(steps, features)
        return steps.query

    def describe(self, brief: bool) -> list[Section]:
        return [section for each in self._derivations for section in each.describe(brief)]

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        tables: dict[str, list[list[object]]] = {}
        for derivation in self._derivations:
            for name, rows in derivation.catalog_rows(dialect).items():
                tables.setdefault(name, []).extend(rows)
        return tables

    def source_name(self, name: str) -> str:
        derived = self._by_name.get(name)
        return derived[0].source_name(derived[1]) if derived else name

    def rolled_up(self, by_feature: Mapping[str, T], total: Callable[[list[T]], T]) -> dict[str, T]:
        """Add up figures by feature, such as importance or a row's contributions, under each `source_name`."""
        groups: dict[str, list[T]] = {}
        for name, figure in by_feature.items():
            groups.setdefault(self.source_name(name), []).append(figure)
        return {name: total(figures) for name, figures in groups.items()}

    def total_importance(self, column: str, importance: Mapping[str, float]) -> float:
        """Return a column's own importance plus that of all the features derived from it, or that it is watched for."""
        derived = (
            name
            for name, (each, _) in self._by_name.items()
            if column in (*(f.name for f in each.inputs), *each.monitored_names())
        )
        return sum(importance.get(name, 0.0) for name in (column, *derived))

    def reason_values(self, steps: ScoringSteps, names: Iterable[str], chosen: Expr) -> dict[str, Expr]:
        """Return the value that a reason shows, for the `source_name` of each of these features."""
        sources = {name: self.source_name(name) for name in names}
        derived = {source: self._by_name[name] for name, source in sources.items() if name in self._by_name}
        values = {
            source: each.reason_value(steps, index, chosen) for source, (each, index) in derived.items()
        }
        return {source: q.column(source) for source in sources.values()} | values

    def likely_leaks(self, names: Iterable[str]) -> list[str]:
        """Return the names to report, of features that all but determine the target."""
        reported = []
        for name in names:
            if name not in self._by_name:
                reported.append(name)
            else:
                derivation, index = self._by_name[name]
                reported += [derivation.leak_name(index)] if derivation.can_leak() else []
        return list(dict.fromkeys(reported))

    def rule_value(self, feature: Feature, dialect: Dialect) -> Expr:
        """Return what a rule's SQL compares, over the user's own table. A derived column without an
        `expression` appears under the name that users see."""
        value = feature.level(dialect) if feature.is_category else feature.number(dialect)
        if derived := self._by_name.get(feature.name):
            column = q.column(feature.sql_name)
            written = q.operand(derived[0].expression(derived[1], dialect) or q.column(feature.name))
            value = value.transform(lambda node: written.copy() if node == column else node)
        return dialect.rendered_once(value)
