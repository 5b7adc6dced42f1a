"""Keeping the --time-by column as a feature, where its trend predicts later rows better."""

import math
from dataclasses import replace

from indb.core.errors import DataError
from indb.data.profiling.numerals import read_as_date
from indb.data.profiling.selection import Candidate
from indb.data.rows.census import CensusSample
from indb.data.rows.rows import Rows
from indb.data.rows.splitting import TrainTestSplit, hold_out
from indb.evaluation.measures import measure
from indb.evaluation.scored import add_fold
from indb.training.learning import Recipe
from indb.training.progress import within
from indb.training.racing.race import after_race

MIN_ROWS = 50
MAX_ROWS = 20_000
VALIDATION_SHARE = 0.3
MIN_STANDARD_ERRORS = 3
MIN_GAIN = 0.005
"""The share by which the time must lower the error on later rows."""


def with_trend(recipe: Recipe, rows: Rows) -> Recipe:
    """Add the time to the recipe's candidate columns, if that helps to predict the latest of these training rows."""
    if not (recipe.time and recipe.offers_trend) or rows.count < MIN_ROWS:
        return recipe
    selection, name = recipe.selection, recipe.time.name
    sample = rows.sample(MAX_ROWS, "trend")
    trend = Candidate(read_as_date(recipe.time, sample), insisted=True)
    left_out = [each for each in selection.left_out if each.name != name]
    trending = replace(selection, candidates=[*selection.candidates, trend], left_out=left_out)
    with_time = replace(recipe, selection=trending)
    with rows.engine.scratch(), within(rows.engine, "Testing the trend"):
        # Most targets do not move with time at all, and then the two trial fits are spared.
        if not _moves_with_time(recipe, sample):
            return recipe
        try:
            division = hold_out(sample, None, VALIDATION_SHARE, "trend")
        except DataError:  # there are too few different times
            return recipe
        helps = _validation_error(with_time, division) < (1 - MIN_GAIN) * _validation_error(recipe, division)
    return with_time if helps else recipe


def _moves_with_time(recipe: Recipe, rows: Rows) -> bool:
    assert recipe.time is not None
    sample = CensusSample.of(rows, [recipe.time], recipe.selection.target.column)
    return abs(sample.correlation_with(recipe.time)) * math.sqrt(sample.rows.count) > MIN_STANDARD_ERRORS


def _validation_error(recipe: Recipe, division: TrainTestSplit) -> float:
    try:
        with after_race(recipe, division.training).prepared(division.training) as prepared:
            predictor = prepared.fit(recipe.settings)[0]
    except DataError:  # the time may be the only column to learn from
        return math.inf
    scored = add_fold(None, predictor, recipe.as_population(division.test))
    metrics = measure(scored, "validation", curves=False).metrics
    error = metrics.get("log_loss" if predictor.target.classes else "rmse")
    return math.inf if error is None else error
