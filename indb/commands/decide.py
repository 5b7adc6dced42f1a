"""Storing a new version of a model with another decision rule, without training it again."""

from msgspec import structs
from sqlglot import exp

from indb.catalog import copies
from indb.catalog.disclosure import is_shared_copy
from indb.catalog.model import Model
from indb.catalog.record import NoteOption
from indb.catalog.store import Catalog, Run
from indb.commands.shared.storing import storable
from indb.core.errors import DatabaseError, DataError, UsageError
from indb.core.options import Request
from indb.core.sources import DataSource
from indb.data.columns.feature import Feature
from indb.data.loading.options import SourceOptions
from indb.data.loading.sources import open_source, source_named
from indb.data.rows.opening import open_rows
from indb.data.rows.rows import Rows
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.evaluation.intervals import set_fold_intervals
from indb.evaluation.measures import measure
from indb.evaluation.results import Evaluation
from indb.evaluation.scored import ACTUAL, FOLD, WEIGHT, ScoredRows, score_rows
from indb.model.decision import DecisionRule
from indb.model.predictor import Predictor, Scores
from indb.model.steps import ScoringSteps
from indb.model.task import probability_columns
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, Column
from indb.training.decisions import thresholds
from indb.training.decisions.costs import Costs, columns_in_costs, costs_for, names_columns
from indb.training.decisions.policy import CostsOption, Goal, ThresholdOption, parsed_threshold

_NOTES_ON_OLD_RULE = (
    "The threshold was chosen",
    "On validation rows, no threshold",
    "Quality was not estimated",
)


class DecideRequest(Request, frozen=True, kw_only=True):
    threshold: ThresholdOption = None
    costs: CostsOption = []
    note: NoteOption = None


class _StoredScores(Predictor, kw_only=True):
    """A stand-in for a model on its held-out rows. Its features are the probabilities that the model gave those rows."""

    def score(self, steps: ScoringSteps) -> Scores:
        return Scores([q.column(each.name) for each in self.features])


def decide(engine: Engine, reference: str, table: DataSource | None, request: DecideRequest) -> Model:
    if request.threshold is None and not request.costs:
        raise UsageError("There is no decision rule to store.", "Give --threshold or --costs.")
    catalog, run = Catalog(engine), Run("decide", note=request.note)
    earlier = catalog.load(reference)
    target = earlier.target
    if not target.classes:
        cause = f"{earlier.name} predicts a number, so it has no decision rule."
        raise UsageError(cause, "Choose a classifier.")
    engine.store.check_writable()
    old = earlier.predictor.rule
    needs_table = names_columns(request.costs) or (old.cost_columns and not request.costs)
    source = _open_cost_table(engine, earlier, table) if needs_table else None
    costs = Costs(old.costs, old.cost_columns)
    if request.costs:
        costs = costs_for(request.costs, target, source)
        if source:
            costs = costs.averaged(open_rows(engine, source, columns_in_costs(request.costs, source), None))
    threshold = None if request.threshold is None else parsed_threshold(request.threshold, costs)
    rule = DecisionRule(costs=costs.matrix, cost_columns=costs.columns, positive=target.positive)
    rule.threshold = threshold if isinstance(threshold, float) else None

    notes = [f"It is {earlier.reference} with another decision rule."]
    holdout = _open_holdout(engine, earlier, rule, source)
    is_denied = holdout is None and earlier.estimate is not None and is_shared_copy(earlier)
    if isinstance(threshold, Goal):
        if is_denied:
            cause = (
                f"This role may not read the held-out rows of {earlier.reference}, to choose a threshold on."
            )
            remedy = f"Give --threshold a number, or ask a role that may read {earlier.source}."
            raise DataError(cause, remedy)
        if holdout is None:
            cause = f"{earlier.reference} has no held-out rows to choose a threshold on."
            raise DataError(cause, "Give --threshold a number.")
        chooser = _stand_in(earlier, rule)
        thresholds.set_threshold(chooser, thresholds.fine_curve(_rescore(earlier, rule, *holdout)), threshold)
        notes.append(
            f"The threshold was chosen for {threshold} on the test rows, which flatters it a little."
        )
    scored = _rescore(earlier, rule, *holdout) if holdout else None
    if is_denied:
        notes.append(
            f"Quality was not estimated: the role that decided may not read the held-out rows of {earlier.reference}. "
            f"Use indb evaluate, or let a role that may read {earlier.source} decide on {earlier.reference} again."
        )
    elif scored is None:
        notes.append(
            "Quality was not estimated: its held-out rows, with any costs, are not at hand. Use indb evaluate."
        )

    replaced = ("threshold", "class_weight", *(["costs"] if request.costs else []))
    options = {key: value for key, value in earlier.options.items() if key not in replaced}
    old_notes = [] if is_shared_copy(earlier) else earlier.notes
    kept = [each for each in old_notes if not each.startswith(_NOTES_ON_OLD_RULE)]
    kept = [each for each in kept if "another decision rule" not in each]
    given = storable({key: request.given.get(key) for key in ("threshold", "costs")})
    estimate = _estimate(scored, earlier.estimate) if scored and earlier.estimate else None
    scaled_rule = structs.replace(rule, scales=old.scales, smoothing=old.smoothing)
    predictor = structs.replace(earlier.predictor, rule=scaled_rule)
    model = structs.replace(
        earlier, options=options | given, notes=kept + notes, estimate=estimate, predictor=predictor
    )
    # If the costs come from another table, the right to read the training table is not enough to read the new version's rows.
    run.source, run.rows = catalog.rows_source(earlier), earlier.trained_rows
    if source and source.identity != earlier.source_identity:
        run.source = ""
    held_out = scored.source if scored and isinstance(scored.source, exp.Table) else None
    catalog.save(model, run, held_out, replace=True, readers_from=earlier)
    return model


def _open_cost_table(engine: Engine, model: Model, table: DataSource | None) -> Relation:
    try:
        return open_source(engine, table or source_named(engine, model.source), SourceOptions())
    except DataError as error:
        raise DataError(error.cause, "Name a table that has the cost's column with --table.") from error


def _stand_in(model: Model, rule: DecisionRule) -> _StoredScores:
    names = (f"{HELPER_PREFIX}held{index}" for index in range(model.target.classes))
    features = [Feature(name, "DOUBLE", "real", "number") for name in names]
    return _StoredScores(target=model.target, features=features, rule=rule, baseline=model.predictor.baseline)


def _open_holdout(
    engine: Engine, model: Model, rule: DecisionRule, source: Relation | None
) -> tuple[Rows, Column | None] | None:
    """Return the held-out rows as `_StoredScores` reads them, and their key, by which any cost columns are looked up."""
    try:
        with engine.savepoint():
            held = engine.tables.find(copies.table(engine, "holdout", model.reference))
            if held is None or model.estimate is None:
                return None
            [(count,)] = engine.rows(q.select([q.count()], held.table))
    except DatabaseError:  # this role may not read them
        return None
    key = held.columns[0] if held.columns[0].name != ACTUAL.name else None
    names = {model.target.name: ACTUAL.name} | ({key.name: key.name} if key else {})
    features = (each.name for each in _stand_in(model, rule).features)
    renamed = copies.withheld_column_names(engine, model)
    outputs = probability_columns(model.target)
    stored = [name if held.find(name) else renamed.get(name, name) for name in outputs]
    names |= dict(zip(features, stored, strict=True))
    names |= {
        f"{HELPER_PREFIX}held_{each.name}": each.name for each in (WEIGHT, FOLD) if held.find(each.name)
    }
    columns, joins = [q.named(q.column(old, "t"), new) for new, old in names.items()], []
    if priced := [each.feature.name for each in rule.cost_columns]:
        if not (key and source and all(map(source.find, [key.name, *priced]))):
            return None
        own = q.column(source.column(key.name).name)
        values = [q.named(q.max_of(q.column(source.column(name).name)), name) for name in priced]
        by_key = q.select([q.named(own, key.name), *values], source.table, group_by=[own])
        joins = [q.join(by_key, "costs", q.eq(q.column(key.name, "costs"), q.column(key.name, "t")), "LEFT")]
        columns += [q.named(q.column(name, "costs"), name) for name in priced]
    table = engine.work.create(q.select(columns, held.table, joins=joins))
    weight = q.column(f"{HELPER_PREFIX}held_weight") if held.find(WEIGHT.name) else None
    unknown = exp.Null()
    return Rows(
        engine, table, unknown, unknown, count, count, weight=weight, design_effect=model.estimate.copies
    ), key


def _rescore(model: Model, rule: DecisionRule, rows: Rows, key: Column | None) -> ScoredRows:
    folds = len(model.estimate.folds) if model.estimate else 0
    blocks = (q.column(f"{HELPER_PREFIX}held_fold"), folds) if folds else None
    return score_rows(_stand_in(model, rule), rows, key, blocks)


def _estimate(scored: ScoredRows, earlier: Evaluation) -> Evaluation:
    estimate = measure(scored, earlier.method)
    if scored.folds > 1:
        set_fold_intervals(estimate, 1 / (scored.folds - 1))
    return estimate
