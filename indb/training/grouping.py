"""Fitting one model for each group of --by. Trees and regressions fit all their groups in the same queries."""

from contextlib import suppress
from dataclasses import replace
from typing import cast

import numpy as np
from msgspec import structs

from indb.core.errors import DataError
from indb.core.sections import counted
from indb.data.profiling.groups import GroupBy, with_weights_by_group
from indb.data.profiling.reprofiling import reprofile_subset
from indb.data.rows.rows import Rows
from indb.data.training import Training
from indb.learners.algorithms import ALGORITHMS, Algorithm
from indb.methods.options import LearnerOptions
from indb.model.composite import Part
from indb.model.explanation import MIN_VALUE, Explanation, Link
from indb.model.grouped import Blended, Grouped, SeparateModels, model_number
from indb.model.predictor import Predictor
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.training.pooling import learn_pooling

MAX_SEPARATE_MODELS = 50


def fit_by_group(
    algorithm: Algorithm, training: Training, options: LearnerOptions, grouping: GroupBy
) -> Grouped:
    whole = replace(training, notes=[])
    grouping = replace(grouping, may_lean=not _wants_textbook_fit(options))
    grouped = _fit_groups(algorithm, training, options, algorithm.fit(whole, options), grouping)
    # Groups that were fitted one at a time with --exposure are not pooled. The trial fit nearly doubles the time.
    if isinstance(grouped, Blended) and grouping.may_lean and not options.reserved_columns():
        same_groups = replace(grouping, min_rows=2, only=grouped.by)

        def fit_trial(part: Training) -> Blended:
            fit = _fit_separately if isinstance(grouped, SeparateModels) else _fit_groups
            return cast(Blended, fit(algorithm, part, options, algorithm.fit(part, options), same_groups))

        grouped.pooling = learn_pooling(grouped, training, fit_trial)
    by = grouped.by
    note = f"{counted(len(by.levels), 'value')} of {by.name} got a model of {'their' if len(by.levels) != 1 else 'its'} own."
    if others := training.rows.count - sum(by.level_rows):
        note += (
            f" The model of all rows stands in for the other {counted(others, 'row')}, "
            "whose group is NULL or too small (see --min-group-rows)."
        )
    training.notes.insert(0, note)
    new_notes = [f"For the model of all rows: {each}" for each in whole.notes if each not in training.notes]
    training.notes.extend(new_notes)
    return grouped


def _wants_textbook_fit(options: LearnerOptions) -> bool:
    """Return whether the options ask for a textbook fit. Each group is then fitted to its own rows alone."""
    defaults = structs.asdict(type(options)())
    given = {name: value for name, value in structs.asdict(options).items() if value != defaults[name]}
    return given.get("penalty") == 0 or "prune" in given or "cp" in given


def _fit_groups(
    algorithm: Algorithm, training: Training, options: LearnerOptions, overall: Predictor, grouping: GroupBy
) -> Grouped:
    if algorithm.groups_together:
        # The result is None for options that need a separate fit for each group.
        found = algorithm.load("group_fitting.fit_together")(training, options, overall, grouping)
        if found:
            return cast(Grouped, found)
    return _fit_separately(algorithm, training, options, overall, grouping)


def _link(model: SeparateModels, dialect: Dialect) -> Link:
    """Return the link from a prediction to the scale on which the model of all rows explains it."""
    explanation = model.model(0).score(ScoringSteps(q.table("t"), dialect)).explanation
    return (
        (explanation.calibrated or explanation).link if isinstance(explanation, Explanation) else "identity"
    )


def _group_offsets(means: list[list[float]], link: Link) -> list[list[float]]:
    """Return how far each model's class rates, or its mean, lie from those of the first model, on the link's scale."""
    values = np.array(means)
    if link != "identity":
        against = np.maximum(1 - values, MIN_VALUE) if link == "logit" else 1
        values = np.log(np.maximum(values, MIN_VALUE) / against)
    return cast(list[list[float]], (values - values[0]).tolist())


def _fit_separately(
    algorithm: Algorithm, training: Training, options: LearnerOptions, overall: Predictor, grouping: GroupBy
) -> SeparateModels:
    by = grouping.groups(training)
    if len(by.levels) > MAX_SEPARATE_MODELS:
        together = [name for name, each in ALGORITHMS.items() if each.groups_together]
        raise DataError(
            f'{algorithm.name} with these options fits one group at a time, and at most {MAX_SEPARATE_MODELS}, but "{by.name}" '
            f"has {len(by.levels):,}.",
            f"Raise --min-group-rows, or use one of {', '.join(together)} with its usual options.",
        )
    parts, means = [Part(algorithm.name, overall)], [overall.task.baseline(training.rows)]
    reserved = [each.sql_name for each in overall.needs()]
    training = with_weights_by_group(training, by)
    for number, count in enumerate(by.level_rows, 1):
        training.engine.progress(f"Group {number} of {len(by.levels)}")
        rows = training.rows.where(q.eq(model_number(by, training.dialect), number), count)
        with training.engine.scratch():
            parts.append(_fit_group(algorithm, training, options, rows, reserved))
        means.append(overall.task.baseline(rows))
    features = [*training.features, by]
    model = SeparateModels(target=training.target, features=features, grouping="separate", parts=parts)
    model.starts = _group_offsets(means, _link(model, training.dialect))
    return model


def _fit_group(
    algorithm: Algorithm, training: Training, options: LearnerOptions, rows: Rows, reserved: list[str]
) -> Part:
    """Fit one group's own model. If its rows give the algorithm nothing to learn from, fit a tree of one leaf."""
    y = training.target.value(training.dialect)
    [(low, high)] = rows.engine.rows(rows.select([q.min_of(y), q.max_of(y)]))
    if low < high:
        with suppress(DataError):
            return Part(algorithm.name, algorithm.fit(reprofile_subset(training, rows, reserved), options))
    tree = ALGORITHMS["cart"]
    leaf = tree.settings({"prune": "none", "min_split": rows.count + 2})
    return Part(tree.name, tree.fit(replace(training, rows=rows, notes=[]), leaf))
