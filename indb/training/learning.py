"""A recipe for a model, and its training rows once they are weighted, resampled, profiled and given derived columns."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from indb.core.arrays import Floats
from indb.core.errors import DataError, listed
from indb.core.rounding import round_significant
from indb.data.columns.feature import LeftOut
from indb.data.profiling.groups import GroupBy
from indb.data.profiling.profile import SAMPLE_ROWS, profile
from indb.data.profiling.selection import BaseSelection, Selection
from indb.data.rows import balancing
from indb.data.rows.rows import Rows
from indb.data.training import BaseTraining, Training
from indb.derived.options import DerivedOptions, DeriveSettings, Links
from indb.derived.related.opening import by_linked_entity
from indb.derived.step import FittedDerivation, derive_columns, keep_derivations, source_columns
from indb.learners.algorithms import Algorithm
from indb.methods.monotone import constraints
from indb.methods.options import LearnerOptions
from indb.methods.relevance.measures import most_relevant
from indb.model.composite import Composite
from indb.model.decision import DecisionRule
from indb.model.derivation import Derivation, DerivedColumns
from indb.model.predictor import Predictor
from indb.model.steps import ScoringSteps
from indb.model.task import Task, task_of
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column
from indb.training.decisions import rescaling, thresholds
from indb.training.decisions.policy import Points, Policy
from indb.training.grouping import fit_by_group


@dataclass(frozen=True)
class Recipe:
    """What to learn and how. It can be applied to any training rows, such as those of each fold."""

    selection: Selection
    algorithm: Algorithm
    settings: LearnerOptions
    top_features: int | None = None
    policy: Policy = field(default_factory=Policy)
    tune: bool = False
    given: frozenset[str] = frozenset()
    """The options that the user set, which tuning leaves alone."""
    metric: str = ""
    """The metric that tuning and comparing go by."""
    test_weights: Floats | None = None
    """A weight for each class, so that the test rows stand for the population that --priors describes."""
    time: Column | None = None
    """The --time-by column."""
    grouping: GroupBy | None = None
    derived_options: DerivedOptions = field(default_factory=DerivedOptions)
    may_learn_from_time: bool = False
    """Whether the user's choice of columns allows `time` and its date parts to become features."""
    is_testable: q.Expr | None = None
    """A condition that is false for a row with a typing slip in a feature, whose error would swamp an estimate."""
    links: Links = field(default_factory=Links)
    protected: tuple[Column, ...] = ()
    fit_count: int = 1
    """How many models the whole fit learns, with those of its folds. They share any --time-limit."""

    @property
    def task(self) -> Task:
        return task_of(self.selection.target)

    @property
    def offers_trend(self) -> bool:
        """Whether `time` itself becomes a feature if it helps. With related tables, that is tried only on request,
        by --time-by, because the two trial fits would each aggregate those tables again."""
        is_wanted = "time_by" in self.given or not self.links.keys
        is_grouping = self.grouping and self.grouping.column == self.time
        return self.may_learn_from_time and is_wanted and not is_grouping

    @property
    def derive_settings(self) -> DeriveSettings:
        monotone = frozenset(name.casefold() for name in constraints(getattr(self.settings, "monotone", [])))
        time = self.time if self.may_learn_from_time else None
        is_logged = self.settings.predicts_logarithm(self.selection.target)
        return DeriveSettings("fit", self.derived_options, time, monotone, self.links, is_logged)

    def check(self) -> None:
        """Refuse values that the algorithm cannot take. All rows are checked, since one may fall among the test
        rows."""
        self.settings.check_rows(self.selection.rows, self.selection.target)

    def as_population(self, rows: Rows) -> Rows:
        """Return the rows to measure quality on: without slips in their features, and weighted by any priors."""
        # A few held-out rows can all have slips. They are then the only test that there is.
        if self.is_testable is not None and (testable := rows.where(self.is_testable)).count:
            rows = testable
        if self.test_weights is None:
            return rows
        return rows.weighted_by(balancing.by_class(rows, self.selection.target, self.test_weights))

    def for_validation(self, rows: Rows) -> Rows:
        """Return training rows as they are to be divided for the choices within a fit."""
        return rows if "time_by" in self.given else by_linked_entity(rows, self.selection, self.links)

    @contextmanager
    def prepared(self, rows: Rows) -> Iterator["Prepared"]:
        """Make these training rows ready for fitting. Their work tables last until the end of the block."""
        policy, target = self.policy, self.selection.target
        rates = factors = None
        if policy.balanced or policy.resample or policy.priors:
            rates = balancing.class_rates(rows, target)
            if policy.resample:
                factors = balancing.resampling_factors(rates, policy.resample, policy.resample_ratio)
        with rows.engine.scratch():
            group_names = [self.grouping.column.name] if self.grouping else []
            reserved = [
                *self.settings.reserved_columns(),
                *group_names,
                *(each.name for each in self.protected),
            ]
            training, left_out, fitted = prepare(
                self.selection, rows, self.derive_settings, reserved, factors
            )
            trend = self.time.name if self.time and self.offers_trend else None
            training = replace(training, trend=trend, keeps_extremes=self.settings.keep_extremes)
            divided, sample = map(self.for_validation, (training.rows, training.sample))
            training = replace(
                training, rows=divided, sample=divided if training.rows is training.sample else sample
            )
            if self.top_features is not None:
                training, dropped = most_relevant(training, self.top_features)
                left_out += dropped
            yield Prepared(self, rows, training, left_out, keep_derivations(fitted, training), rates, factors)

    def predictor(self, training: Training, settings: LearnerOptions) -> Predictor:
        if self.grouping:
            return fit_by_group(self.algorithm, training, settings, self.grouping)
        return self.algorithm.fit(training, settings)


@dataclass(frozen=True)
class Prepared:
    """A recipe with its training rows made ready, so that several settings can be fitted to them."""

    recipe: Recipe
    rows: Rows
    """The training rows before any resampling, without derived columns."""
    training: Training
    left_out: list[LeftOut]
    derivations: list[Derivation]
    rates: Floats | None
    """Each class's share of `rows`, if the policy needs it."""
    factors: Floats | None
    """The factor by which resampling multiplied each class's size."""

    def with_derived(self, stored: Rows) -> Rows:
        """Copy other stored rows with the derived columns, so that several predictors need not each compute them."""
        if not self.derivations:
            return stored
        steps = ScoringSteps(stored.table, stored.dialect, has_rows=lambda count: stored.count >= count)
        DerivedColumns(self.derivations).add_to(steps, self.training.features)
        derived = (each.sql_name for each in self.training.features if each.is_derived)
        return replace(stored, table=steps.query).materialized(
            [*(each.name for each in stored.columns), *derived]
        )

    def fit(self, settings: LearnerOptions) -> tuple[Predictor, list[str]]:
        """Fit a predictor and give it its decision rule. Also return the algorithm's notes."""
        policy, rates = self.recipe.policy, self.rates
        costs = policy.costs.averaged(self.rows)
        rule = DecisionRule(weights=policy.class_weights, costs=costs.matrix, cost_columns=costs.columns)
        if isinstance(policy.threshold, float):
            rule.threshold, rule.positive = policy.threshold, self.training.target.positive
        population = None if rates is None else balancing.population_rates(rates, policy.priors)
        if rates is not None and population is not None and not (rule.weights or rule.costs):
            if policy.balanced:
                rule.weights = _class_weights(1 / population, rates)
            elif self.factors is not None:
                rule.weights = _class_weights(rates * self.factors / population, rates)

        # Resampled rows have their balance already.
        class_weights = rule.weights if rule.weights and self.factors is None else None
        training = replace(self.training, class_weights=class_weights, notes=list(self.training.notes))
        with training.engine.scratch():
            predictor = self.recipe.predictor(training, settings)
        predictor.derivations = self.derivations
        if isinstance(predictor, Composite):  # when auto runs out of time, a part keeps its fit to one fold
            predictor.take_over_derived()
        if rates is not None and population is not None and (policy.priors or self.factors is not None):
            scales = population / rates
            if self.factors is not None:
                scales *= rescaling.true_rate_scales(predictor, self.rows, rates, self.factors)
                rule.smoothing = rescaling.SMOOTHING
            rule.scales = scales.tolist()
        predictor.rule = rule
        if isinstance(policy.threshold, Points):
            thresholds.set_points_cutoff(predictor, policy.threshold.cutoff)
        return predictor, training.notes


def _class_weights(wanted: Floats, rates: Floats) -> list[float]:
    """Scale class weights to a mean of 1 over the rows. A class that no row has gets the smallest weight."""
    weights = np.where(rates > balancing.ABSENT_RATE, wanted, wanted.min())
    return [float(weight) for weight in weights / (weights @ rates)]


def _with_relative_weights(rows: Rows) -> Rows:
    """Scale the rows' weights to a mean of 1, so that their unit changes no penalty, cost or minimum size."""
    if rows.weight is None:
        return rows
    figures = [q.min_of(rows.weight), q.max_of(rows.weight), q.sum_of(rows.weight), q.count()]
    [(smallest, largest, total, count)] = rows.engine.rows(rows.select(figures))
    if smallest == largest:
        return replace(rows, weight=None)
    # Rounding hides the last bits of a parallel sum. A ratio rounds alike in every unit.
    ratio = round_significant(largest / total * count, 9)
    return replace(rows, weight=q.mul(q.div(rows.weight, largest), ratio))


def prepare(
    selection: Selection,
    rows: Rows,
    deriving: DeriveSettings,
    reserved: Iterable[str] = (),
    resampling: Floats | None = None,
) -> tuple[Training, list[LeftOut], list[FittedDerivation]]:
    """Weight, resample and profile these training rows, and add derived columns. Call it inside a `scratch`.

    `reserved` columns stay readable too. `resampling` has a factor for each class.
    """
    rows = _with_relative_weights(rows)
    if resampling is not None:
        deriving = replace(deriving, before_resampling=rows)
        rows = balancing.resampled(rows, selection.target, resampling)
    training, left_out, fitted = _find_features(selection, rows, deriving, [selection.target.name, *reserved])
    assert isinstance(training, Training)
    return training, left_out, fitted


def prepare_without_target(
    selection: BaseSelection, deriving: DeriveSettings
) -> tuple[BaseTraining, list[LeftOut], list[FittedDerivation]]:
    return _find_features(selection, _with_relative_weights(selection.rows), deriving, [])


def _find_features(
    selection: BaseSelection, rows: Rows, deriving: DeriveSettings, reserved: Iterable[str]
) -> tuple[BaseTraining, list[LeftOut], list[FittedDerivation]]:
    """Profile the table's own columns, and then run the derive step, whose kinds see those profiles."""
    rows.engine.progress("Profiling the columns")
    held = [candidate.column.name for candidate in selection.candidates]
    held += [selection.relation.column(name).name for name in reserved]
    held += [each.name for each in (*source_columns(selection, deriving), selection.key) if each]
    if rows.time is not None and selection.structure.entity:
        held.append(
            selection.structure.entity.column.name
        )  # private notes and the folds of a text go by it too
    sample = rows.sample(SAMPLE_ROWS, "profile")
    sample = sample if sample.is_materialized else sample.materialized(held)
    if rows.count <= SAMPLE_ROWS:
        rows = sample
    own = profile(rows, sample, selection.candidates, selection.structure.entity)
    training = BaseTraining(
        rows, sample, selection.target, own.features, own.spreads, selection.rows, key=selection.key
    )
    training = Training(**vars(training)) if selection.target else training
    left_out_so_far = selection.left_out + own.left_out
    training, left_out, fitted = derive_columns(training, left_out_so_far, held, selection, deriving)
    if not training.features:
        reasons = [f"{column.name} ({column.reason})" for column in left_out]
        why = f": {listed(reasons)}" if reasons else ""
        remedy = "Add columns that describe each row, or insist on some with --features."
        raise DataError(f"{selection.relation.label} has no column to learn from{why}.", remedy)
    return training, left_out, fitted
