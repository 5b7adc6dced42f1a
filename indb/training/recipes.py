"""Turning a table and a request into a `Recipe`, which says what will be learned, and how."""

from collections.abc import Sequence

from indb.core.errors import DataError, UsageError, listed
from indb.core.options import flag
from indb.core.sources import DataSource
from indb.data.columns.levels import shown_levels
from indb.data.columns.target import TaskName
from indb.data.loading.sources import open_source
from indb.data.profiling.groups import GroupBy
from indb.data.profiling.selection import Selection, named_columns, optional_columns, select_data, split_names
from indb.data.rows import balancing
from indb.derived.options import Links
from indb.derived.related.opening import open_links, with_links
from indb.derived.sources import insisted_texts
from indb.engines.base import Engine
from indb.evaluation.results import MEASURES
from indb.learners.algorithms import ALGORITHMS, Algorithm, algorithms_that_take
from indb.model.task import Task, task_of
from indb.sqlgen.expr import Expr
from indb.training.arranging import arranged_selection, with_similar_texts_together
from indb.training.decisions.costs import columns_in_costs
from indb.training.decisions.policy import PolicyOptions, policy_for
from indb.training.learning import Recipe
from indb.training.protection import PROTECTED, check_unused
from indb.training.request import TrainingRequest
from indb.training.screening import screen_for_slips


def make_recipe(engine: Engine, table: DataSource, request: TrainingRequest) -> Recipe:
    [recipe] = make_recipes(engine, table, request)
    recipe.check()
    return recipe


def make_recipes(engine: Engine, table: DataSource, request: TrainingRequest) -> list[Recipe]:
    """Make a recipe for each algorithm of the request, all on the same rows."""
    for algorithm in request.named_algorithms():
        algorithm.start_slow_import()
    (selection, is_testable, links), tuning = _select(engine, table, request), request.tuning
    target = selection.target
    for algorithm in request.named_algorithms():
        if target.task not in algorithm.tasks:
            cause = f'{algorithm.name} predicts classes, but "{target.name}" looks like a measure.'
            raise DataError(cause, "Choose another algorithm, or add --task classification.")
    if target.classes == 1:
        cause = f'"{target.name}" has only one class, {shown_levels(target.labels)[0]}.'
        raise DataError(cause, "Use rows of at least two classes.")
    names = [name for name in request.settings if target.task in ALGORITHMS[name].tasks]
    for option in request.given:
        if (takers := algorithms_that_take(option)) and set(takers).isdisjoint(names):
            raise UsageError(f"{flag(option)} does not apply to {listed(names)}.", "Drop it.")

    policy, test_weights = policy_for(request.policy, target, selection.relation), None
    if policy.priors:
        rates = balancing.class_rates(selection.rows, target)
        test_weights = balancing.population_rates(rates, policy.priors) / rates
    metric, given = metric_for(tuning.metric, task_of(target), bool(policy.costs)), frozenset(request.given)
    [time] = optional_columns(selection.relation, None if selection.rows.time is None else request.time_by)
    shared = (tuning.top_features, policy, tuning.tune, given, metric, test_weights, time)
    [by] = optional_columns(selection.relation, request.groups.by)
    grouping = GroupBy(by, request.groups.min_group_rows) if by else None
    excluded = map(selection.relation.find, split_names(selection.relation, request.data.exclude))
    is_time_settled = request.data.features or time in excluded
    return [
        Recipe(
            selection,
            ALGORITHMS[name],
            request.settings[name],
            *shared,
            grouping,
            request.derived,
            may_learn_from_time=time is not None and not is_time_settled,
            is_testable=is_testable,
            links=links,
            protected=tuple(dict.fromkeys(named_columns(selection.relation, request.protected))),
        )
        for name in names
    ]


def metric_for(asked: str | None, task: Task, has_costs: bool) -> str:
    if asked is None:
        return "cost" if has_costs and "cost" in task.measures else task.measures[0]
    if asked not in task.measures:
        raise UsageError(f"{MEASURES[asked].title} does not measure {task.name}.", "Choose another --metric.")
    if asked == "cost" and not has_costs:
        raise UsageError("--metric cost needs --costs.", "Give them, as in --costs yes=10.")
    return asked


def _required_task(algorithms: Sequence[Algorithm], asked: TaskName | None) -> TaskName | None:
    for algorithm in algorithms:
        if asked and asked not in algorithm.tasks:
            raise UsageError(f"{algorithm.name} does not do {asked}.", "Choose another algorithm or --task.")
        if "classification" not in algorithm.tasks:
            classifiers = [each for each in algorithms if "classification" in each.tasks]
            return _required_task(classifiers, "regression")
    return asked


def _select(
    engine: Engine, table: DataSource, request: TrainingRequest
) -> tuple[Selection, Expr | None, Links]:
    """Return the selected data, the condition that a row must meet to be tested on, and the links to other tables."""
    data, split, algorithms = request.data, request.split, request.named_algorithms()
    task = _required_task(algorithms, data.task)
    only_classify = any("regression" not in each.tasks for each in algorithms)
    wants_classes = only_classify or request.policy != PolicyOptions()
    reserved = dict(pair for each in request.settings.values() for pair in each.reserved_columns().items())
    relation = open_source(engine, table, request.source)
    protected = named_columns(relation, request.protected)
    links, data = open_links(engine, relation, request.links, data, [each.name for each in protected])
    group, time = optional_columns(relation, split.group_by, request.time_by)
    features = named_columns(relation, data.features)
    splitting = [(group, "the group"), (time, "the time")]
    jobs = {each.name: job for each, job in splitting if each and each not in features}
    [by] = optional_columns(relation, request.groups.by)
    if by and by.kind == "other":
        cause = f'--by cannot take "{by.name}", which is {by.type}.'
        raise DataError(cause, "Cast it, for example in a view.")
    jobs |= {by.name: "the --by column"} if by else {}
    priced = columns_in_costs(request.policy.costs, relation)
    check_unused(
        protected,
        {
            "in --by": [by],
            "the time": [time],
            "the key, weight or count": optional_columns(relation, data.key, data.weight, data.count),
            "in --words": insisted_texts(relation, request.derived, links),
            "in --costs": priced,
            "a link to related tables": links.main_columns,
            **{job: [relation.column(name)] for name, job in reserved.items()},
        },
    )
    jobs |= {each.name: PROTECTED for each in protected}
    also_read = [*priced, *links.main_columns]
    numbers = split_names(
        relation, [name for each in request.settings.values() for name in each.number_columns()]
    )
    selection = select_data(
        engine, relation, data, task, reserved | jobs, wants_classes, also_read, group, numbers
    )
    selection = with_links(selection, links)
    selection, is_testable = screen_for_slips(selection, request.settings.values(), by)
    finds_entities = not (data.count or split.no_entities)
    needs_time = bool(split.time_by) or "test_from" in request.given
    arranged = arranged_selection(selection, group, time, by, finds_entities, needs_time)
    if finds_entities:
        arranged = with_similar_texts_together(arranged, request.derived)
    return arranged, is_testable, links


def division_notes(selection: Selection, request: TrainingRequest, has_dates: bool = False) -> list[str]:
    """Return notes on how the test rows of an estimate were chosen and weighted."""
    split, time_by = request.split, None if selection.rows.time is None else request.time_by
    notes = [f"Tested on rows that are later by {time_by}."] if time_by and not has_dates else []
    notes += [f"No {split.group_by} is in both training and test rows."] if split.group_by else []
    if request.policy.priors:
        notes.append("Probabilities, and the weights of test rows, follow the priors.")
    return [" ".join(notes)] if notes else []
