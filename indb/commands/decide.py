"""Storing a new version of a model with another decision rule or recalibrated probabilities, without training it again."""

from contextlib import suppress
from typing import Annotated

import numpy as np
from msgspec import json, structs
from sqlglot import exp

from indb.catalog.disclosure import is_shared_copy
from indb.catalog.model import Model
from indb.catalog.record import NoteOption
from indb.catalog.store import Catalog, Run
from indb.commands.shared.recalibrating import open_recent, restate_rates, shift_to_priors
from indb.commands.shared.stored_holdout import JudgedRows, held_out_rows, open_holdout, stored_scores
from indb.commands.shared.storing import storable
from indb.core.arrays import Floats
from indb.core.errors import DataError, IndbError, UsageError
from indb.core.options import Help, Request
from indb.core.sources import DataSource
from indb.data.loading.options import SourceOptions
from indb.data.loading.sources import open_source, source_named
from indb.data.rows import balancing
from indb.data.rows.opening import open_rows
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.evaluation.intervals import set_fold_intervals
from indb.evaluation.measures import measure
from indb.evaluation.results import Evaluation
from indb.evaluation.scored import ScoredRows
from indb.evaluation.segments.measuring import measure_segments
from indb.model.decision import DecisionRule
from indb.model.predictor import Predictor
from indb.training.decisions import rescaling, thresholds
from indb.training.decisions.costs import Costs, columns_in_costs, costs_for, names_columns
from indb.training.decisions.cross_fitting import cross_fitted
from indb.training.decisions.policy import (
    CostsOption,
    Goal,
    Points,
    PriorsOption,
    ThresholdOption,
    parsed_threshold,
)

_NOTES_ON_OLD_RULE = (
    "The threshold was chosen",
    "On validation rows, no threshold",
    "Quality was not estimated",
    "another decision rule",
    "with recalibrated probabilities",
    "with probabilities for other class rates",
    "Its threshold is still",
    "scored by the model before its refit",
)
_NOTES_ON_OLD_RATES = ("follow the priors", "Its mean probability of")
_NOTES_ON_OLD_TEST = ("Its probabilities were recalibrated", "so it has no test of its own")


class DecideRequest(Request, frozen=True, kw_only=True):
    threshold: ThresholdOption = None
    costs: CostsOption = []
    note: NoteOption = None
    priors: PriorsOption = []
    recalibrate: Annotated[bool, Help("Fit the probabilities to the outcomes in --table.")] = False
    where: Annotated[str | None, Help("With --recalibrate: use only rows that meet this SQL condition.")] = (
        None
    )

    def __post_init__(self) -> None:
        if self.threshold is None and not (self.costs or self.priors or self.recalibrate):
            remedy = "Give --threshold, --costs, --priors or --recalibrate."
            raise UsageError("There is no decision rule to store.", remedy)
        if self.priors and self.recalibrate:
            raise UsageError("--priors and --recalibrate both set the class rates.", "Choose one.")
        if self.where is not None and not self.recalibrate:
            raise UsageError(
                "--where chooses the rows of --recalibrate.", "Add --recalibrate, or drop --where."
            )


def decide(engine: Engine, reference: str, table: DataSource | None, request: DecideRequest) -> Model:
    catalog, run = Catalog(engine), Run("decide", note=request.note)
    earlier = catalog.load(reference)
    if not earlier.target.classes:
        cause = f"{earlier.name} predicts a number, so it has no decision rule."
        raise UsageError(cause, "Choose a classifier.")
    engine.store.check_writable()
    displaced = _other_live_model(catalog, earlier) if "@" in reference else None
    recent = (
        open_recent(engine, earlier, table, request.where, request.costs) if request.recalibrate else None
    )
    old = earlier.predictor.rule
    needs_table = names_columns(request.costs) or (old.cost_columns and not request.costs)
    source = recent.relation if recent else _open_cost_table(engine, earlier, table) if needs_table else None
    predictor, threshold = _with_new_rule(engine, earlier, request, source)
    run.description = f"{earlier.reference} with {_what_is_new(request)}"
    notes = [f"It is {run.description}."]
    if recent:
        notes += recent.recalibrate(predictor)
        test: JudgedRows | None = JudgedRows(recent.rows, recent.scored, are_recent=True)
    else:
        levels = _correct_level(engine, earlier, predictor) if request.priors else None
        factors = shift_to_priors(earlier, predictor, request.priors) if request.priors else None
        notes += ["Probabilities, and the weights of test rows, follow the priors."] if request.priors else []
        test = held_out_rows(
            engine, structs.replace(earlier, predictor=predictor), predictor.rule, source, factors, levels
        )
    notes += _set_threshold(earlier, predictor, threshold, test)
    scored = test.score(predictor.rule) if test else None
    notes += [] if scored else [_why_unmeasured(earlier)]
    if scored and not recent and earlier.estimate and earlier.estimate.is_before_refit:
        notes.append(
            "The test rows were scored by the model before its refit, so the figures are that model's. "
            "The refitted one may flag another share of rows. To measure it, use indb evaluate on new rows."
        )

    model = _new_version(earlier, predictor, request, notes)
    model.new_notes = notes
    held_out = scored.source if scored and isinstance(scored.source, exp.Table) else None
    if scored and isinstance(threshold, Goal):
        scored = cross_fitted(scored, predictor, threshold)
    if scored and recent:
        model.estimate = measure(scored, "recalibration")
    elif scored and earlier.estimate:
        model.estimate = _estimate(scored, earlier.estimate)
    if recent and model.protection:
        model.protection = structs.replace(model.protection, plan=recent.plan)
    if scored and model.estimate and model.protection and model.protection.plan:
        model.estimate.segments = measure_segments(scored, model.protection.plan, model.estimate)
    if request.priors or recent:
        restate_rates(model, earlier, (scored, test.rows) if scored and test else None)
    # If another table was read, the right to read the training table is not enough to read the new version's rows.
    run.source, run.rows = catalog.rows_source(earlier), earlier.trained_rows
    if source and source.identity != earlier.source_identity:
        run.source = ""
    catalog.save(model, run, held_out, replace=True, readers_from=earlier)
    if displaced and not model.is_challenger:
        changed = (
            f"The model has changed too: it is that of {earlier.reference} ({earlier.algorithm}), "
            f"not that of {displaced.reference} ({displaced.algorithm})."
        )
        model.release = [*model.release[:1], changed, *model.release[1:]]
    return model


def _other_live_model(catalog: Catalog, model: Model) -> Model | None:
    """Return the name's live version, if it differs from this one by more than `decide` changes."""

    def learned(each: Model) -> bytes:
        return json.encode(structs.replace(each.predictor, rule=DecisionRule(), baseline=[]), enc_hook=vars)

    with suppress(IndbError), catalog.engine.savepoint():  # it may be damaged, or not this role's to read
        live = catalog.load(model.name)
        return live if learned(live) != learned(model) else None
    return None


def _what_is_new(request: DecideRequest) -> str:
    parts = ["recalibrated probabilities"] if request.recalibrate else []
    parts += ["probabilities for other class rates"] if request.priors else []
    parts += ["another decision rule"] if request.threshold is not None or request.costs else []
    return " and ".join(parts)


def _correct_level(engine: Engine, earlier: Model, predictor: Predictor) -> Floats | None:
    """Bring an imported model's mean probabilities to its reference's class rates, where Bayes' rule starts from.

    Class weights or resampling in its training may have moved them. Return each class's factor, if it needed any.
    """
    if earlier.origin is None or earlier.predictor.rule.scales:
        return None
    if (holdout := open_holdout(engine, earlier, DecisionRule(), None)) is None:
        cause = f"The rows that {earlier.reference} was imported with are not at hand, to tell which class rates it assumes."
        raise DataError(cause, "Use --recalibrate, or import it again with its table.")
    rates = np.array(predictor.baseline).clip(min=balancing.ABSENT_RATE)
    stand_in, ones = stored_scores(earlier, DecisionRule()), np.ones(len(rates))
    levels = rescaling.true_rate_scales(stand_in, holdout[0], rates, ones, rescaling.LEAST_SMOOTHING)
    predictor.rule.scales = levels.tolist()
    return levels


def _with_new_rule(
    engine: Engine, earlier: Model, request: DecideRequest, source: Relation | None
) -> tuple[Predictor, float | Goal | Points | None]:
    """Return a copy of the predictor with the requested costs, and the threshold that is yet to be set."""
    old, target = earlier.predictor.rule, earlier.target
    if request.threshold is None and not request.costs:
        cutoff = _earlier_goal(earlier) if old.points is None else Points(old.points)
        return structs.replace(earlier.supervised, rule=structs.replace(old)), cutoff
    costs = Costs(old.costs, old.cost_columns)
    if request.costs:
        costs = costs_for(request.costs, target, source)
        if source and costs.columns:
            costs = costs.averaged(open_rows(engine, source, columns_in_costs(request.costs, source), None))
    rule = DecisionRule(costs=costs.matrix, cost_columns=costs.columns, positive=target.positive)
    rule.scales, rule.smoothing, rule.power = old.scales, old.smoothing, old.power
    threshold = None if request.threshold is None else parsed_threshold(request.threshold, costs)
    return structs.replace(earlier.supervised, rule=rule), threshold


def _earlier_goal(model: Model) -> Goal | None:
    """Return what the model's threshold was chosen for, if there are rows to choose it on again."""
    rule, given = model.predictor.rule, model.options.get("threshold")
    if given is None or rule.threshold is None or model.estimate is None or _is_denied(model):
        return None
    threshold = parsed_threshold(given, Costs(rule.costs, rule.cost_columns))
    return threshold if isinstance(threshold, Goal) else None


def _is_denied(model: Model) -> bool:
    """Whether the model has held-out rows that this role may not read."""
    return model.estimate is not None and is_shared_copy(model)


def _set_threshold(
    earlier: Model, predictor: Predictor, threshold: float | Goal | Points | None, test: JudgedRows | None
) -> list[str]:
    """Set the threshold of the predictor's rule, and return any notes on it."""
    rule = predictor.rule
    if isinstance(threshold, Points):
        thresholds.set_points_cutoff(predictor, threshold.cutoff)
    elif isinstance(threshold, Goal):
        if test is None and _is_denied(earlier):
            cause = (
                f"This role may not read the held-out rows of {earlier.reference}, to choose a threshold on."
            )
            raise DataError(
                cause, f"Give --threshold a number, or ask a role that may read {earlier.source}."
            )
        if test is None:
            cause = f"{earlier.reference} has no held-out rows to choose a threshold on."
            raise DataError(cause, "Give --threshold a number.")
        thresholds.set_threshold(predictor, thresholds.fine_curve(test.score(rule)), threshold)
        if not (test.are_recent or earlier.is_estimate_a_test):
            return [
                f"The threshold was chosen for {threshold} on rows that the model may have trained on, so new rows "
                "may fall well short of that. To choose it on new rows, add --recalibrate and their --table."
            ]
        return [
            f"The threshold was chosen for {threshold} on the test rows. Its reported quality is cross-validated."
        ]
    elif threshold is not None:
        rule.threshold = threshold
    elif rule.threshold is not None:
        return [
            "Its threshold is still the same probability, and so flags other rows. To move it, give --threshold."
        ]
    return []


def _why_unmeasured(earlier: Model) -> str:
    if _is_denied(earlier):
        return (
            f"Quality was not estimated: the role that decided may not read the held-out rows of {earlier.reference}. "
            f"Use indb evaluate, or let a role that may read {earlier.source} decide on {earlier.reference} again."
        )
    return "Quality was not estimated: its held-out rows, with any costs, are not at hand. Use indb evaluate."


def _new_version(earlier: Model, predictor: Predictor, request: DecideRequest, notes: list[str]) -> Model:
    """Return the model with the new predictor and no estimate, without the options and notes that no longer hold."""
    replaced, outdated = ["costs"] if request.costs else [], [*_NOTES_ON_OLD_RULE]
    if request.threshold is not None or request.costs:
        replaced += ["threshold", "class_weight"]
    if request.recalibrate:
        replaced += ["priors"]
        outdated += _NOTES_ON_OLD_TEST
    if request.recalibrate or request.priors:
        outdated += _NOTES_ON_OLD_RATES
    options = {key: value for key, value in earlier.options.items() if key not in replaced}
    options |= storable({key: request.given.get(key) for key in ("threshold", "costs", "priors")})
    old_notes = [] if is_shared_copy(earlier) else earlier.notes
    kept = [each for each in old_notes if not any(words in each for words in outdated)]
    return structs.replace(earlier, options=options, notes=kept + notes, estimate=None, predictor=predictor)


def _open_cost_table(engine: Engine, model: Model, table: DataSource | None) -> Relation:
    try:
        return open_source(engine, table or source_named(engine, model.source), SourceOptions())
    except DataError as error:
        raise DataError(error.cause, "Name a table that has the cost's column with --table.") from error


def _estimate(scored: ScoredRows, earlier: Evaluation) -> Evaluation:
    estimate = measure(scored, earlier.method)
    estimate.is_before_refit = earlier.is_before_refit
    if scored.folds > 1:
        set_fold_intervals(estimate, 1 / (scored.folds - 1))
    return estimate
