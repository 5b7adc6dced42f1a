"""Rough sets: certain rules from each class's lower approximation, and possible rules from its upper one."""

from collections.abc import Iterator, Sequence

import numpy as np

from indb.core.errors import listed
from indb.core.sections import Cell, Section, counted
from indb.data.columns.levels import shown_levels
from indb.data.training import Training
from indb.learners.rules.batch import Bitset, Premise, RuleBatch, bitset, fetch_batch, merge_tests
from indb.learners.rules.coverage import finish_list, note_bounds
from indb.learners.rules.growing import grow_rule, information_bits, min_coverage
from indb.learners.rules.options import RoughOptions
from indb.learners.rules.predictor import RuleList
from indb.learners.rules.reducts import ReductAnalysis, find_reducts
from indb.learners.rules.stored import Kind

MAX_COLUMNS = 60
MAX_FAILURES = 10
"""Covering an approximation stops after this many rules in a row that are too small or too long."""
BRIEF_REDUCTS = 3


class RoughRules(RuleList, kw_only=True):
    analysis: ReductAnalysis

    def __post_init__(self) -> None:
        super().__post_init__()
        found = self.analysis
        if not all(0 <= i < len(self.features) for each in (found.core, *found.reducts) for i in each):
            raise ValueError("a reduct names an unknown column")
        if not len(found.lower) == len(found.upper) == self.target.classes:
            raise ValueError("the approximations do not match the classes")

    def describe(self, brief: bool) -> list[Section]:
        found = self.analysis

        def named(indexes: Sequence[int]) -> str:
            names = [self.features[i].name for i in indexes]
            return "{" + (listed(names) if brief else ", ".join(names)) + "}"

        reducts = [named(each) for each in found.reducts]
        if brief and len(reducts) > BRIEF_REDUCTS:
            reducts[BRIEF_REDUCTS:] = [f"and {len(reducts) - BRIEF_REDUCTS:,} more"]
        lines = [
            f"Degree of dependency: {found.dependency:.3f}, on {counted(found.rows, 'row')}",
            f"Core: {named(found.core)}",
            f"{'Reducts' if found.is_complete else 'One reduct'}: {', '.join(reducts)}",
        ]
        sections = [Section("Rough sets", lines)]
        if not brief:
            by_class = zip(shown_levels(self.target.labels), found.lower, found.upper, strict=True)
            rows: list[list[Cell]] = [[*each, each[1] / each[2] if each[2] else None] for each in by_class]
            header = ["class", "lower", "upper", "accuracy"]
            sections.append(Section("Approximations, in rows", header=header, rows=rows))
        return sections + super().describe(brief)


def fit_rough(training: Training, options: RoughOptions) -> RoughRules:
    batch = fetch_batch(training, options.sample_rows).in_intervals()
    columns = _rank_columns(batch)
    analysis = find_reducts(batch, columns)
    if not analysis.is_complete:
        training.notes.append(
            "There are too many subsets of the columns to try, so the search found one reduct."
        )
    lower, upper = _approximations(batch, columns)
    analysis.lower, analysis.upper = ([rows.bit_count() for rows in each] for each in (lower, upper))
    premises, kinds = _rough_rules(batch, lower, upper, options)
    note_bounds(training, [len(each) for each in premises], options.max_rules, options.max_conditions)
    rules = finish_list(batch, premises, options, kinds)
    for rule in rules:
        if rule.kind == "certain" and np.count_nonzero(rule.weights) > 1:  # rows outside the sample disagree
            rule.kind = "possible"
    return RoughRules(target=training.target, features=training.features, rule_set=rules, analysis=analysis)


def _rank_columns(batch: RuleBatch) -> list[int]:
    """Return the columns that vary, from the least to the most informative about the class."""
    tables = map(batch.class_table, range(len(batch.bins)))
    bits = {i: information_bits(table) for i, table in enumerate(tables) if table.any(axis=1).sum() > 1}
    if len(bits) > MAX_COLUMNS:
        batch.training.notes.append(
            f"Reducts and approximations are of the {MAX_COLUMNS} most telling columns."
        )
    return sorted(bits, key=bits.__getitem__)[-MAX_COLUMNS:]


def _approximations(batch: RuleBatch, columns: Sequence[int]) -> tuple[list[Bitset], list[Bitset]]:
    """Return, for each class, the rows that certainly belong to it and those that may, judging by these columns."""
    sets = np.zeros(batch.size, dtype=np.int64)
    for index in columns:
        sets = np.unique(sets * batch.code_counts[index] + batch.codes[index], return_inverse=True)[1]
    sizes, lower, upper = np.bincount(sets), [], []
    for label in range(len(batch.classes)):
        members = np.bincount(sets[batch.y == label], minlength=len(sizes))
        lower.append(bitset((members == sizes)[sets]))
        upper.append(bitset((members > 0)[sets]))
    return lower, upper


def _rough_rules(
    batch: RuleBatch, lower: Sequence[Bitset], upper: Sequence[Bitset], options: RoughOptions
) -> tuple[list[Premise], list[Kind]]:
    """Return the certain rules by their size, then the possible ones by their confidence."""
    found: list[tuple[Kind, float, int, Premise]] = []
    for label, members in enumerate(batch.classes):
        min_rows = options.min_coverage or min_coverage(members.bit_count())
        certain, possible = (lower[label], lower[label]), (members ^ lower[label], upper[label])
        goals: dict[Kind, tuple[Bitset, Bitset]] = {"certain": certain, "possible": possible}
        for kind, (goal, allowed) in goals.items():
            for premise in _cover_goal(batch, goal, allowed, min_rows, options):
                rows = batch.covered(premise, batch.all_rows)
                confidence = ((rows & members).bit_count() + 1) / (rows.bit_count() + 2)
                found.append((kind, -confidence, label, premise))
    premises: list[Premise] = []
    kinds: list[Kind] = []
    left = batch.all_rows
    for kind, _, label, premise in sorted(found):
        counts = batch.class_counts(rows := batch.covered(premise, left))
        if 0 < counts[label] == max(counts) and len(premises) < options.max_rules:
            premises.append(premise)
            kinds.append(kind)
            left ^= rows
    return premises, kinds


def _cover_goal(
    batch: RuleBatch, goal: Bitset, allowed: Bitset, min_rows: float, options: RoughOptions
) -> Iterator[Premise]:
    """Yield minimal premises that cover the goal and only `allowed` rows, as in Grzymała-Busse's LEM2."""
    outside, failures, made = batch.all_rows ^ allowed, 0, 0
    while goal and outside and failures < MAX_FAILURES and made < options.max_rules:
        premise = grow_rule(batch, goal, outside, options.max_conditions)
        is_inside = not batch.covered(premise, outside)
        for test in premise if is_inside else ():
            if not batch.covered(shorter := tuple(each for each in premise if each != test), outside):
                premise = shorter
        rows = batch.covered(premise, goal)
        goal ^= rows
        if is_inside and rows.bit_count() >= min_rows:
            yield merge_tests(premise)
            failures, made = 0, made + 1
        else:
            failures += 1
