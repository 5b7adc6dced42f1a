"""Training a model, estimating its quality and storing it."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from indb.algorithms import ALGORITHMS, Algorithm, algorithm_named
from indb.catalog.model import Model
from indb.catalog.store import Catalog, Run
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.errors import DataError, UsageError
from indb.evaluation.measures import measure
from indb.evaluation.resampling import cross_validate
from indb.evaluation.scored import score_rows
from indb.features.feature import shown_levels
from indb.features.selection import DataOptions, select_data
from indb.features.splitting import split
from indb.features.target import Task
from indb.learning import Recipe
from indb.loading.files import table_name_for
from indb.loading.sources import SourceOptions, open_source
from indb.options import Options, parse, refuse_unknown
from indb.scoring.predictor import Predictor

HOLDOUT_SHARE = 0.3
MOST_HELD_OUT = 500_000
LEAST_ROWS_FOR_HOLDOUT = 200
LEAST_ROWS_FOR_ESTIMATE = 10
FOLDS = 5


class RecipeOptions(Options, frozen=True, kw_only=True):
    algorithm: Annotated[str, Meta(description=f"One of {', '.join(ALGORITHMS)}.")] = "cart"
    top_features: (
        Annotated[int, Meta(ge=1, description="Keep only this many of the most relevant columns.")] | None
    ) = None


class FitOptions(Options, frozen=True, kw_only=True):
    name: Annotated[str | None, Meta(description="The model's name; by default <table>_<algorithm>.")] = None
    holdout: (
        Annotated[
            float, Meta(ge=0, lt=1, description="The share of rows to test on: 0.3 unless given; 0 for none.")
        ]
        | None
    ) = None
    replace: Annotated[bool, Meta(description="Allow a new version that predicts another target.")] = False


def recipe_option_kinds() -> list[type[Options]]:
    """The options that say what to learn and how."""
    return [
        RecipeOptions,
        DataOptions,
        SourceOptions,
        *dict.fromkeys(each.options for each in ALGORITHMS.values()),
    ]


def make_recipe(engine: Engine, table: str, given: Mapping[str, Any]) -> Recipe:
    options, data = parse(RecipeOptions, given), parse(DataOptions, given)
    algorithm = algorithm_named(options.algorithm)
    settings = algorithm.settings(given)
    relation = open_source(engine, table, parse(SourceOptions, given))
    selection = select_data(engine, relation, data, _task(algorithm, data.task), settings.reserved_columns())
    target = selection.target
    if target.task not in algorithm.tasks:
        raise DataError(
            f'{algorithm.name} predicts classes, but "{target.name}" looks like a measure.',
            "Choose another --algorithm, or add --task classification.",
        )
    if len(target.labels) == 1:
        raise DataError(
            f'"{target.name}" has only one class, {shown_levels(target.labels)[0]}.',
            "Use rows of at least two classes.",
        )
    return Recipe(selection, algorithm, settings, options.top_features)


def _task(algorithm: Algorithm, asked: Task | None) -> Task | None:
    if asked and asked not in algorithm.tasks:
        raise UsageError(f"{algorithm.name} does not do {asked}.", "Choose another --algorithm or --task.")
    return asked if "classification" in algorithm.tasks else "regression"


def _default_name(relation: Relation, algorithm: str) -> str:
    table = table_name_for(relation.label) if relation.form == "file" else relation.table.name
    return f"{table.replace('@', '_')}_{algorithm}"


def fit(engine: Engine, table: str, given: Mapping[str, Any]) -> Model[Predictor]:
    run = Run("fit")
    refuse_unknown(given, [FitOptions, *recipe_option_kinds()])
    options = parse(FitOptions, given)
    recipe = make_recipe(engine, table, given)
    selection, catalog = recipe.selection, Catalog(engine)
    relation, rows = selection.relation, selection.rows
    name = _default_name(relation, recipe.algorithm.name) if options.name is None else options.name
    catalog.check_name(name, selection.target.name, options.replace)

    training, test = rows, None
    if options.holdout or (options.holdout is None and rows.count >= LEAST_ROWS_FOR_HOLDOUT):
        share = options.holdout or min(HOLDOUT_SHARE, 0.99 * MOST_HELD_OUT / rows.count)
        training, test = split(rows, selection.target, share, "holdout")
        if training.count == 0 or test.count == 0:
            raise DataError(
                f"--holdout {share:g} of {rows.count:,} rows leaves none on one side.",
                "Choose another share, or 0.",
            )
    learned = recipe.learn(training, find_leaks=True)
    key = selection.key or (relation.column(learned.profile.key) if learned.profile.key else None)

    notes, scored = list(learned.notes), None
    if test:
        scored = score_rows(learned.scorer, test, key)
    elif options.holdout is None and rows.count >= LEAST_ROWS_FOR_ESTIMATE:
        try:
            scored = cross_validate(recipe, rows, FOLDS, key)
        except DataError as error:
            notes.append(f"Quality was not estimated, because in one fold: {error.cause}")
    else:
        notes.append(
            "Quality was not estimated: "
            + ("nothing was held out." if options.holdout == 0 else "too few rows.")
        )

    model: Model[Predictor] = Model(
        name=name,
        version=0,
        algorithm=recipe.algorithm.name,
        source=relation.label,
        source_identity=relation.identity,
        options=msgspec.to_builtins({k: v for k, v in given.items() if v is not None}, enc_hook=str),
        trained_rows=training.count,
        skipped_rows=selection.skipped,
        left_out=selection.left_out + learned.profile.left_out,
        likely_leaks=learned.leaks,
        notes=notes,
        estimate=measure(scored, "holdout" if test else "cross-validation") if scored else None,
        predictor=learned.scorer.predictor,
    )
    engine.progress("Storing the model")
    run.source, run.rows = relation.label, rows.count
    catalog.save(model, run, scored.table if scored else None)
    return model
