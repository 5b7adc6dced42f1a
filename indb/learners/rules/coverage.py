"""Turning the premises that a search found into stored rules, whose counts come from SQL over all the training rows."""

from collections.abc import Sequence

import numpy as np

from indb.core.rounding import round_significant
from indb.core.sections import counted
from indb.data.columns.feature import MISSING
from indb.data.training import Training
from indb.learners.rules.batch import CodeTest, Premise, RuleBatch, merge_tests, set_bits
from indb.learners.rules.growing import ranking_rules
from indb.learners.rules.options import ListOptions
from indb.learners.rules.stored import Clause, Kind, PremiseSql, StoredRule, used_features
from indb.model.steps import ScoringSteps
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

MAX_RANKING_RULES = 3


def clause_of(batch: RuleBatch, test: CodeTest) -> Clause:
    index, bins, missing = test.feature, batch.bins[test.feature], bool(test.codes >> MISSING & 1)
    codes = [code for code in set_bits(test.codes) if code != MISSING]
    if index in batch.level_groups:
        codes = np.flatnonzero(np.isin(batch.level_groups[index], codes)).tolist()
    if bins is None:
        return Clause(index, missing, codes=codes)
    if not codes:
        return Clause(index, missing, 0.0, 0.0)
    kind = batch.training.features[index].kind
    above = bins.threshold(codes[0] - 1, kind) if codes[0] > 1 else None
    up_to = bins.threshold(codes[-1], kind) if codes[-1] <= len(bins.edges) else None
    return Clause(index, missing, above, up_to)


def count_rules(
    training: Training, found: Sequence[list[Clause]], overlapping: bool = False
) -> list[StoredRule]:
    """Count the rules and a final default rule. A row counts in the first that it meets, or in all if `overlapping`."""
    engine, rows, target, premises = training.engine, training.rows, training.target, [*found, []]
    engine.progress("Counting each rule's rows")
    y, weight = q.column(f"{HELPER_PREFIX}class"), q.column(f"{HELPER_PREFIX}weight")
    inputs: list[q.Expr] = [q.column(training.features[index].sql_name) for index in used_features(premises)]
    inputs += [q.named(target.value(rows.dialect), y.name), q.named(rows.weight or 1.0, weight.name)]
    steps = ScoringSteps(rows.select(inputs), rows.dialect)
    sql = PremiseSql(steps, training.features, premises)
    sums = np.zeros((2, len(premises), target.classes))  # the rows, then their weights
    if overlapping:
        weights = [*(q.when(sql.holds(premise), weight) for premise in found), weight]
        aggregates = [q.count, q.sum_of] if rows.weight else [q.count]
        measures = [aggregate(each) for aggregate in aggregates for each in weights]
        named = [q.named(each, f"sum{i}") for i, each in enumerate(measures)]
        for label, *figures in engine.rows(q.select([y, *named], steps.query, group_by=[y])):
            sums[:, :, label] = np.reshape([each or 0 for each in figures], (-1, len(premises)))
    else:
        keys = [*steps.add([sql.first_match()]), y]
        query = q.select([*keys, q.count(), q.sum_of(weight)], steps.query, group_by=keys)
        for index, label, *figures in engine.rows(query):
            sums[:, index, label] = figures
    # Rounded, to be the same whatever order the sums were taken in.
    return [
        StoredRule(premise, int(counts.sum()), [round_significant(each, 11) for each in totals])
        for premise, counts, totals in zip(premises, *sums, strict=True)
    ]


def count_list(batch: RuleBatch, premises: Sequence[Premise], kinds: Sequence[Kind] = ()) -> list[StoredRule]:
    clauses = [[clause_of(batch, test) for test in merge_tests(each)] for each in premises]
    rules = count_rules(batch.training, clauses)
    for rule, kind in zip(rules, kinds, strict=False):
        rule.kind = kind
    return rules


def finish_list(
    batch: RuleBatch, premises: Sequence[Premise], options: ListOptions, kinds: Sequence[Kind] = ()
) -> list[StoredRule]:
    """Return the counted list: the rules that some row reaches, then ranking rules, then the default rule."""
    kept: list[tuple[Premise, Kind]] = []
    left = batch.all_rows
    for index, premise in enumerate(premises):
        if premise and (rows := batch.covered(premise, left)):
            kept.append((premise, kinds[index] if kinds else ""))
            left ^= rows
    if not options.no_ranking_rules:
        room = min(MAX_RANKING_RULES, options.max_rules - len(kept))
        kept += [(premise, "ranking") for premise in ranking_rules(batch, left, room, options.max_conditions)]
    return count_list(batch, [premise for premise, _ in kept], [kind for _, kind in kept])


def note_bounds(training: Training, lengths: Sequence[int], max_rules: int, max_conditions: int) -> None:
    """Add a note for each limit that the search reached. `lengths` are the rules' numbers of conditions."""
    if len(lengths) >= max_rules:
        most = counted(max_rules, "rule")
        training.notes.append(f"The search met its bound of {most}; --max-rules sets it.")
    if max(lengths, default=0) >= max_conditions:
        bound = counted(max_conditions, "condition")
        training.notes.append(f"The search met its bound of {bound} in a rule; --max-conditions sets it.")
