"""Estimates from rows that a model did not train on."""

from indb import expr as q
from indb.engines.relation import Column
from indb.evaluation.scored import ScoredRows, scored_query
from indb.features.rows import Rows
from indb.features.splitting import part_number
from indb.learning import Recipe


def cross_validate(recipe: Recipe, rows: Rows, folds: int, key: Column | None) -> ScoredRows:
    """Every row, scored by a model that was trained without it."""
    target = recipe.selection.target
    part = part_number(rows, target, [1 / folds] * folds, "folds")
    queries = []
    for fold in range(folds):
        test = rows.where(q.eq(part, fold))
        if test.count:
            learned = recipe.learn(rows.where(q.ne(part, fold), rows.count - test.count))
            queries.append(scored_query(learned.scorer, test, key, fold + 1))
    table = rows.engine.work_table(q.union_all(queries))
    return ScoredRows(rows.engine, table, target, rows.weight is not None, folded=True)
