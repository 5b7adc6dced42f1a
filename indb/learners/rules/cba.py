"""Liu, Hsu and Ma's CBA: mine the class association rules, then keep the best of them that cover the rows."""

import math
from collections.abc import Iterator

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.data.bins import code_column
from indb.data.training import Training
from indb.learners.rules.batch import CodeTest, Premise, RuleBatch, fetch_batch
from indb.learners.rules.coverage import finish_list, note_bounds
from indb.learners.rules.growing import min_coverage
from indb.learners.rules.level_groups import with_level_groups
from indb.learners.rules.options import CbaOptions
from indb.learners.rules.predictor import RuleList
from indb.methods.itemsets import Itemsets, Miner, items_of_columns
from indb.sqlgen import expr as q

MAX_CANDIDATES = 20_000
"""The most candidate itemsets of each size."""
MAX_ITEMS_IN_A_ROW = 100
Z_SCORE = 1.0
"""Rules are compared by a bound this many standard errors below their confidence."""


def fit_cba(training: Training, options: CbaOptions) -> RuleList:
    batch = with_level_groups(fetch_batch(training, options.sample_rows).in_intervals())
    ranked = _rank_rules(batch, list(_mine_itemsets(batch, options)), options)
    premises = _select_rules(batch, ranked, options.max_rules)
    note_bounds(training, [len(each) for each in premises], options.max_rules, options.max_conditions)
    rules = finish_list(batch, premises, options)
    return RuleList(target=training.target, features=training.features, rule_set=rules)


def _promise(counts: Floats, totals: Floats, sizes: Floats) -> Floats:
    """Score each itemset by the class that it suits best: the share of that class covered, times the log of the lift."""
    lifts = counts / np.maximum(totals[:, None] * sizes / sizes.sum(), 1e-300)
    return np.asarray((counts / np.maximum(sizes, 1) * np.log(np.maximum(lifts, 1e-300))).max(axis=1))


def _mine_itemsets(batch: RuleBatch, options: CbaOptions) -> Iterator[Itemsets]:
    """Yield the itemsets that are frequent in some class, size by size. An item is a cell of the batch."""
    engine, sizes = batch.training.engine, np.array(batch.class_counts(batch.all_rows), dtype=float)
    tables = map(batch.class_table, range(len(batch.bins)))
    promise = np.array([_promise(table, table.sum(axis=1), sizes).max() for table in tables])
    columns = sorted(np.argsort(-promise, kind="stable")[:MAX_ITEMS_IN_A_ROW].tolist())
    items = [q.add(q.cast(q.column(code_column(i)), "INTEGER"), int(batch.starts[i])) for i in columns]
    source = items_of_columns(engine, batch.source, items, q.cast(q.column("y"), "INTEGER"))
    miner = Miner(engine, source, batch.size, len(sizes))
    min_counts = [max(1, math.ceil(options.support * size - 1e-9)) for size in sizes]

    level, is_cut = miner.singles(min_counts), len(columns) < len(promise)
    while len(level):
        yield level
        if level.items.shape[1] == options.max_conditions:
            break
        # An itemset is not extended if all its rows are of one class, or if it covers the same rows as one of its parents.
        is_impure = level.counts.max(axis=1) < level.totals
        indexes = np.flatnonzero(is_impure & (level.totals < level.parent_totals.min(axis=1)))
        promise = _promise(level.counts[indexes].astype(float), level.totals[indexes].astype(float), sizes)
        indexes = indexes[np.argsort(-promise.round(12), kind="stable")]
        kept = indexes[level.earlier_siblings(indexes).cumsum() <= MAX_CANDIDATES]
        is_cut |= len(kept) < len(indexes)
        level = miner.larger(level, kept, min_counts)
    if is_cut:
        batch.training.notes.append(
            f"The search met its bound of {MAX_CANDIDATES:,} itemsets of one size, or of {MAX_ITEMS_IN_A_ROW} "
            "columns, and went on from the most promising."
        )


def _confidence_bound(hits: Integers, totals: Integers) -> Floats:
    """Return the lower end of Wilson's interval for the confidence."""
    spread = Z_SCORE * np.sqrt(hits * (totals - hits) / totals + Z_SCORE**2 / 4)
    return np.asarray((hits + Z_SCORE**2 / 2 - spread) / (totals + Z_SCORE**2))


def _rank_rules(
    batch: RuleBatch, levels: list[Itemsets], options: CbaOptions
) -> Iterator[tuple[Premise, int]]:
    """Yield the confident rules that beat their ancestors, each with its class, by confidence, support and size."""
    rules: list[tuple[float, int, int, list[int], int]] = []
    earlier = np.zeros((0, len(batch.classes)))  # for each itemset, the best that it or an ancestor does
    for size, level in enumerate(levels):
        bounds = _confidence_bound(level.counts, level.totals[:, None])
        inherited = earlier[level.parents].max(axis=1) if size else np.zeros_like(bounds)
        is_confident = level.counts >= options.confidence * level.totals[:, None]
        index, labels = np.nonzero(is_confident & (bounds > inherited + 1e-12))
        sizes = np.full(len(index), size)
        keys = -bounds[index, labels], -level.counts[index, labels], sizes, level.items[index], labels
        rules += zip(*(each.tolist() for each in keys), strict=True)
        earlier = np.maximum(bounds, inherited)
    starts = batch.starts.tolist()
    features = np.repeat(np.arange(len(batch.bins)), batch.code_counts).tolist()
    for *_, cells, label in sorted(rules):
        yield tuple(CodeTest(features[cell], 1 << cell - starts[features[cell]]) for cell in cells), label


def _select_rules(batch: RuleBatch, rules: Iterator[tuple[Premise, int]], max_rules: int) -> list[Premise]:
    """Keep each rule that is right on the rows still left, and end the list where it makes the fewest errors."""
    premises: list[Premise] = []
    left, errors = batch.all_rows, 0
    min_errors, length = batch.size - max(batch.class_counts(left)), 0
    min_counts = [min_coverage(size) for size in batch.class_counts(left)]
    for premise, label in rules:
        if len(premises) == max_rules or not left:
            break
        rows = batch.covered(premise, left)
        hits = (rows & batch.classes[label]).bit_count()
        if hits < min_counts[label] or hits < max(batch.class_counts(rows)):
            continue
        premises.append(premise)
        left, errors = left ^ rows, errors + rows.bit_count() - hits
        if (total := errors + left.bit_count() - max(batch.class_counts(left))) < min_errors:
            min_errors, length = total, len(premises)
    return premises[:length]
