"""Fuzzy rules by boosting: each new rule is the one that most lowers the log loss that the others leave."""

import math
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Array, Floats
from indb.data.bins import Bins
from indb.data.columns.edges import short_between
from indb.data.columns.feature import MISSING
from indb.data.training import Training
from indb.learners.rules.batch import CodeTest, RuleBatch, fetch_batch
from indb.learners.rules.coverage import clause_of, count_rules, note_bounds
from indb.learners.rules.fuzzy_model import MAX_PEAK, WORDS, FuzzyRules, Peaks, Vote, are_usable
from indb.learners.rules.growing import information_bits
from indb.learners.rules.level_groups import with_level_groups
from indb.learners.rules.options import FuzzyOptions
from indb.learners.rules.stored import Clause
from indb.sqlgen.kinds import Kind

BASE_RULES = 20
RULES_PER_CLASS = 6
MAX_RULES = 500
"""The number of rules is limited because each is a column of the scoring query."""
MAX_MEMBERSHIPS = 20_000_000
"""The limit on terms times rows."""
TAIL = 0.025
"""The fuzzy set "low" has full membership below this quantile, and "high" above the matching upper one."""
RIDGE = 0.1
MAX_STEP_LENGTH = 2.0
PRICE = 0.7
"""The penalty for each term of a rule, as a share of the information needed to encode one."""
SWEEPS = 4


@dataclass(frozen=True)
class _Term:
    clause: Clause
    degrees: Floats
    """Each code's degree of membership."""
    bits: float
    """The information that the term alone gives about the class."""


@dataclass
class _FuzzyRule:
    label: int
    terms: list[int]
    weight: float = 0.0


def fit_fuzzy(training: Training, options: FuzzyOptions) -> FuzzyRules:
    batch = with_level_groups(fetch_batch(training, options.sample_rows))
    peaks, terms = _terms(batch)
    limit = min(options.max_rules or BASE_RULES + RULES_PER_CLASS * len(batch.classes), MAX_RULES)
    boosting = _Boosting(batch, terms)
    found = boosting.rules(limit, options.max_conditions)
    note_bounds(training, [len(rule.terms) for rule in found], limit, options.max_conditions)
    votes = [Vote(rule.label, rule.weight, round(float(boosting.strength(rule).mean()), 9)) for rule in found]
    order = sorted((i for i, vote in enumerate(votes) if vote.weight), key=lambda i: -votes[i].spread)
    premises = [[terms[term].clause for term in found[i].terms] for i in order]
    return FuzzyRules(
        target=training.target,
        features=training.features,
        rule_set=count_rules(training, premises, overlapping=True),
        peaks={each.feature: peaks[each.feature] for premise in premises for each in premise if each.word},
        votes=[votes[i] for i in order],
        intercepts=boosting.intercepts.tolist(),
    )


def _bin_values(bins: Bins) -> Floats:
    """Return a typical value for each code from 1."""
    if bins.values is not None:
        return np.clip(bins.values, -MAX_PEAK, MAX_PEAK)
    edges = np.clip(bins.edges if len(bins.edges) else [0.0], -MAX_PEAK, MAX_PEAK)
    return np.concatenate([edges[:1], (edges[:-1] + edges[1:]) / 2, edges[-1:]])[: len(bins.edges) + 1]


def _peaks(values: Floats, counts: Floats, kind: Kind) -> Peaks | None:
    def quantile(share: float, weights: Floats) -> float:
        return float(values[np.searchsorted(weights.cumsum(), share * weights.sum())])

    def rounded(value: float, room: float) -> float:
        return short_between(value - room / 50, value + room / 50, kind)

    if np.count_nonzero(counts) < 2:
        return None
    low, medium, high = (quantile(share, counts) for share in (TAIL, 0.5, 1 - TAIL))
    if low == high:
        low, high = values[counts > 0][[0, -1]].tolist()
    if not low < medium < high:  # one value is common, so the medium is the median of those between the ends
        between = counts * (values > low) * (values < high)
        medium = quantile(0.5, between) if between.any() else (low + high) / 2
    below, above = medium - low, high - medium
    peaks = rounded(low, below), rounded(medium, min(below, above)), rounded(high, above)
    return peaks if are_usable(peaks) else None


def _terms(batch: RuleBatch) -> tuple[dict[int, Peaks], list[_Term]]:
    """Return the numbers' peaks, and the terms: low, medium and high for a number, each level of a category, and NULL."""
    peaks, terms = {}, []
    for i, (feature, bins) in enumerate(zip(batch.training.features, batch.bins, strict=True)):
        table = batch.class_table(i)
        crisp = np.flatnonzero(table[: None if bins is None else MISSING + 1].any(axis=1)).tolist()
        found = [(clause_of(batch, CodeTest(i, 1 << code)), np.eye(1, len(table), code)[0]) for code in crisp]
        counts = table[1:].sum(axis=1)
        if bins is not None and (own := _peaks(values := _bin_values(bins), counts, feature.kind)):
            peaks[i] = own
            bounds = [None, (own[0] + own[1]) / 2, (own[1] + own[2]) / 2, None]
            for index, word in enumerate(WORDS):
                clause = Clause(i, above=bounds[index], up_to=bounds[index + 1], word=word)
                found.append((clause, np.append(0, np.interp(values, own, np.eye(3)[index]))))
        for clause, degrees in found:
            terms.append(_Term(clause, degrees, information_bits(np.array([degrees, 1 - degrees]) @ table)))
    if len(terms) > (limit := max(3, MAX_MEMBERSHIPS // batch.size)):
        batch.training.notes.append(
            f"The rules were made of the {limit:,} most telling of {len(terms):,} conditions."
        )
        terms = sorted(terms, key=lambda term: -term.bits)[:limit]
    return peaks, terms


class _Boosting:
    def __init__(self, batch: RuleBatch, terms: list[_Term]) -> None:
        self.batch, self.features = batch, np.array([term.clause.feature for term in terms])
        self.degrees = np.empty((len(terms), batch.size), dtype=np.float32)
        for row, term in zip(self.degrees, terms, strict=True):
            row[:] = term.degrees[batch.codes[term.clause.feature]]
        self.squares = self.degrees**2
        self.sizes = np.array(batch.class_counts(batch.all_rows))
        self.intercepts = np.log(np.maximum(self.sizes, 1e-3) / batch.size)
        self.odds = np.repeat(np.exp(self.intercepts)[:, None], batch.size, axis=1)
        """The exponential of each score, (classes, rows)."""
        self.totals = self.odds.sum(axis=0)
        self.price = PRICE * math.log(len(terms) + 1)
        """How much each term of a rule must lower the log loss."""

    def strength(self, rule: _FuzzyRule) -> Floats:
        return np.asarray(self.degrees[rule.terms].prod(axis=0, dtype=float))

    def rules(self, limit: int, max_terms: int) -> list[_FuzzyRule]:
        """Add rules, each for the class whose last rule gained most. When none gains, refit the weights and try again."""
        found: list[_FuzzyRule] = []
        refitted = -1
        while len(found) > refitted and len(self.degrees):
            gains, refitted = np.where(self.sizes > 0, np.inf, 0), len(found)
            while len(found) < limit and gains.max() > 0:
                rule = self._grow(label := int(gains.argmax()), max_terms)
                gains[label] = self._try_rule(rule) if rule.terms else 0
                found += [rule] if gains[label] > 0 else []
            for _ in range(SWEEPS):
                self.totals = self.odds.sum(axis=0)
                for rule in found:
                    self._step(rule, self.strength(rule))
        return found

    def _derivatives(self, label: int) -> tuple[Floats, Floats]:
        """Return the log likelihood's gradient and negative hessian, by a class's score."""
        shares = self.odds[label] / self.totals
        return (self.batch.y == label) - shares, np.maximum(shares * (1 - shares), 1e-12)

    def _grow(self, label: int, max_terms: int) -> _FuzzyRule:
        gradient, hessian = self._derivatives(label)
        total = hessian.sum()
        gradient -= hessian * (gradient.sum() / total)  # what is left once the intercept has moved
        rule, strength, best = _FuzzyRule(label, []), np.ones(self.batch.size), 0.0

        def sums(matrix: Array, values: Floats) -> Floats:
            return np.asarray(np.einsum("tr,r->t", matrix, values.astype(np.float32)), dtype=float)

        while len(rule.terms) < max_terms:
            slopes = np.maximum(sums(self.degrees, strength * gradient), 0)
            squares = sums(self.squares, strength**2 * hessian)
            spreads = squares - sums(self.degrees, strength * hessian) ** 2 / total
            gains = slopes**2 / (np.maximum(spreads, 0) + 1) / 2
            gains[np.isin(self.features, self.features[rule.terms])] = 0
            term = int(gains.argmax())
            if gains[term] <= best + (self.price if rule.terms else 0):
                break
            rule.terms.append(term)
            strength, best = strength * self.degrees[term], float(gains[term])
        return rule

    def _try_rule(self, rule: _FuzzyRule) -> float:
        """Fit a new rule's weight, and return its gain less its price. Undo the rule if that is not positive."""
        label, strength = rule.label, self.strength(rule)
        odds, totals, intercept = self.odds[label].copy(), self.totals, self.intercepts[label]
        for _ in range(3):
            self._step(rule, strength)
        own = self.batch.y == label
        gain = np.log(self.odds[label, own] / odds[own]).sum() - np.log(self.totals / totals).sum()
        if (net := float(gain) - self.price * len(rule.terms)) <= 0:
            self.odds[label], self.totals, self.intercepts[label] = odds, totals, intercept
        return net

    def _step(self, rule: _FuzzyRule, strength: Floats) -> None:
        """Take one Newton step in the rule's weight, which stays at least 0, and in its class's intercept."""
        gradient, hessian = self._derivatives(rule.label)
        total = hessian.sum()
        mean = (strength * hessian).sum() / total
        centred = strength - mean
        step = ((centred * gradient).sum() - RIDGE * rule.weight) / ((centred**2 * hessian).sum() + RIDGE)
        step = max(float(np.clip(step, -MAX_STEP_LENGTH, MAX_STEP_LENGTH)), -rule.weight)
        shift = float(np.clip(gradient.sum() / (total + RIDGE), -1, 1)) - step * mean
        rule.weight += step
        self.intercepts[rule.label] += shift
        odds = self.odds[rule.label] * np.exp(step * strength + shift)
        self.totals = np.maximum(self.totals + (odds - self.odds[rule.label]), odds)
        self.odds[rule.label] = odds
