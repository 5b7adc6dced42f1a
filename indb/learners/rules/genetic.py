"""A genetic algorithm that evolves a list one rule at a time, each on the rows that the earlier ones leave."""

import random
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from indb.data.columns.feature import MISSING
from indb.data.training import Training
from indb.learners.rules.batch import (
    Bitset,
    CodeTest,
    Premise,
    RuleBatch,
    code_range,
    fetch_batch,
    merge_tests,
)
from indb.learners.rules.coverage import count_list, note_bounds
from indb.learners.rules.growing import information_bits, premise_bits, saved_bits
from indb.learners.rules.options import GeneticOptions
from indb.learners.rules.predictor import RuleList

BASE_RULES = 10
RULES_PER_CLASS = 2
COVERAGE_POWER = 0.4
"""The exponent of the coverage in Klösgen's measure, which trades a rule's coverage against its precision."""
CROSSOVER_RATE = 0.3
TOURNAMENT = 3
PATIENCE = 15
"""A search ends after this many generations without a fitter rule."""
FIRST_GENERATION = 4
"""The first generation is this many times the size of later ones."""


class _Rule(NamedTuple):
    label: int
    premise: Premise
    """The rule's genes: at most one test for each column, in the columns' order."""


def fit_genetic(training: Training, options: GeneticOptions) -> RuleList:
    batch = fetch_batch(training, options.sample_rows)
    rules = count_list(batch, _evolve_list(batch, options))
    return RuleList(target=training.target, features=training.features, rule_set=rules)


def _evolve_list(batch: RuleBatch, options: GeneticOptions) -> list[Premise]:
    max_rules = options.max_rules or BASE_RULES + RULES_PER_CLASS * len(batch.classes)
    rng, left, unfinished = random.Random(batch.training.rows.seed), batch.all_rows, 0
    premises: list[Premise] = []
    odds = _column_odds(batch)
    while len(premises) < max_rules and sum(map(bool, batch.class_counts(left))) > 1:
        evolution = _Evolution(batch, left, odds, options, rng)
        best, is_settled = evolution.fittest()
        if evolution.fitness(best) <= 0:
            break
        premises.append(best.premise)
        left ^= batch.covered(best.premise, left)
        unfinished += not is_settled
    note_bounds(batch.training, [len(each) for each in premises], max_rules, options.max_conditions)
    if unfinished:
        batch.training.notes.append(
            f"For {unfinished} of the rules the search met its bound of {options.generations} generations; "
            "--generations sets it."
        )
    return premises


def _column_odds(batch: RuleBatch) -> list[float]:
    """Return cumulative weights for drawing a new test's column. Half the weight goes to the columns that are most
    informative alone, which uniform draws would seldom find in a wide table."""
    coarse = batch.in_intervals()
    bits = np.array([max(information_bits(coarse.class_table(i)), 0) for i in range(len(batch.bins))])
    return list(accumulate((bits + (bits.mean() or 1)).tolist()))


class _Evolution:
    """The search for one rule."""

    def __init__(
        self, batch: RuleBatch, rows: Bitset, odds: list[float], options: GeneticOptions, rng: random.Random
    ) -> None:
        self.batch, self.rows, self.odds, self.options, self.rng = batch, rows, odds, options, rng
        self.sizes, self.size = batch.class_counts(rows), rows.bit_count()
        self.members = [batch.indexes(rows & each) for each in batch.classes]
        self._fitness: dict[_Rule, float] = {}

    def fitness(self, rule: _Rule) -> float:
        """Return a fitness above 0 if the rule saves more bits than it costs, and otherwise minus the bits that it wastes."""
        if (known := self._fitness.get(rule)) is not None:
            return known
        rows, size = self.batch.covered(rule.premise, self.rows), self.sizes[rule.label]
        hits, covered = (rows & self.batch.classes[rule.label]).bit_count(), rows.bit_count()
        rise = hits / max(covered, 1) - size / self.size
        saved = saved_bits(hits, covered, size, self.size) if rise > 0 else 0.0
        net = saved - premise_bits(self.batch, rule.premise)
        self._fitness[rule] = covered**COVERAGE_POWER * rise * net / saved if net > 0 else net
        return self._fitness[rule]

    def fittest(self) -> tuple[_Rule, bool]:
        """Return the fittest rule, and whether the search settled before its last generation."""
        size, idle = self.options.population, 0
        labels = [label for label, rows in enumerate(self.sizes) if rows]
        founders = (_Rule(label, ()) for label in self.rng.choices(labels, k=FIRST_GENERATION * size))
        population = self._survivors([self._specialise(each) for each in founders])
        for _ in range(self.options.generations):
            best = population[0]
            population = self._survivors(population + [self._child(population) for _ in range(size)])
            idle = idle + 1 if population[0] == best else 0
            if idle >= PATIENCE:
                break
        return population[0], idle > 0

    def _survivors(self, rules: list[_Rule]) -> list[_Rule]:
        """Return the next generation, fittest first. For variety, one rule survives for each class and set of columns."""
        niches: dict[tuple[int, ...], _Rule] = {}
        for rule in sorted(rules, key=self.fitness, reverse=True):
            niches.setdefault((rule.label, *[test.feature for test in rule.premise]), rule)
        return list(niches.values())[: self.options.population]

    def _rand_index(self, bound: int) -> int:
        return int(self.rng.random() * bound)

    def _parent(self, population: list[_Rule]) -> _Rule:
        return population[min([self._rand_index(len(population)) for _ in range(TOURNAMENT)])]

    def _child(self, population: list[_Rule]) -> _Rule:
        rule, draw = self._parent(population), self.rng.random
        mate = self._parent(population) if draw() < CROSSOVER_RATE else rule
        if mate != rule and mate.label == rule.label:
            genes = {test.feature: test for test in (*rule.premise, *mate.premise) if draw() < 0.75}
            return self._replace_genes(rule, list(genes.values()))
        mutation, genes_left = draw(), list(rule.premise)
        if mutation < 0.35:
            return self._specialise(rule)
        gene = genes_left.pop(self._rand_index(len(genes_left)))
        mutated = [] if mutation < 0.45 else [self._mutate(gene, rule.label)]
        return self._replace_genes(rule, genes_left + mutated)

    def _replace_genes(self, rule: _Rule, genes: list[CodeTest]) -> _Rule:
        """Return the rule with the given genes if they are viable, and otherwise unchanged."""
        premise = tuple(sorted(genes))
        is_viable = 0 < len(premise) <= self.options.max_conditions and all(test.codes for test in premise)
        return _Rule(rule.label, premise) if is_viable else rule

    def _code_of_a_member(self, feature: int, label: int) -> int:
        members = self.members[label]
        return int(self.batch.codes[feature, members[self._rand_index(len(members))]])

    def _specialise(self, rule: _Rule) -> _Rule:
        """Add a random test that some row of the rule's class passes."""
        [feature] = self.rng.choices(range(len(self.odds)), cum_weights=self.odds)
        code = self._code_of_a_member(feature, rule.label)
        codes = 1 << code
        if self.batch.bins[feature] is not None and code != MISSING:
            last = self.batch.code_counts[feature] - 1
            codes = code_range(1, code) if self._rand_index(2) else code_range(code, last)
        return self._replace_genes(rule, list(merge_tests([*rule.premise, CodeTest(feature, codes)])))

    def _mutate(self, gene: CodeTest, label: int) -> CodeTest:
        """Mutate a test: toggle a level or NULL, or move one end of its range."""
        feature, codes = gene
        code = self._code_of_a_member(feature, label)
        if self.batch.bins[feature] is None or code == MISSING:
            return CodeTest(feature, codes ^ 1 << code)
        present, last = codes & ~1, self.batch.code_counts[feature] - 1
        ends = [(present & -present).bit_length() - 1, present.bit_length() - 1] if present else [code, code]
        inner = [side for side, end in enumerate((1, last)) if ends[side] != end] or [0, 1]
        side = self.rng.choice(inner)
        # Steps of every size are about equally likely.
        step = round(last ** self.rng.random() / 2 + 0.1) * self.rng.choice((-1, 1))
        ends[side] = min(max(ends[side] + step, 1), last)
        return CodeTest(feature, code_range(min(ends), max(ends)) | codes & 1)
