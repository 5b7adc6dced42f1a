"""Growing a rule by FOIL's information gain, and weighing a rule's evidence against its length."""

import math

import numpy as np

from indb.core.arrays import Floats, Integers
from indb.data.columns.feature import MISSING
from indb.learners.rules.batch import Bitset, CodeTest, Premise, RuleBatch, code_range, merge_tests

CLASSES_TO_RANK = 3
COVERAGE_DIVISOR = 3


def grow_rule(
    batch: RuleBatch, positives: Bitset, negatives: Bitset, limit: int, start: Premise = ()
) -> Premise:
    """Add the test that gains most, until no negative row is covered, nothing gains, or there are `limit` tests."""
    premise = start
    while len(premise) < limit:
        positives, negatives = (batch.covered(premise, rows) for rows in (positives, negatives))
        if not (positives and negatives and (test := _best_test(batch, positives, negatives))):
            break
        premise += (test,)
    return premise


def _histogram(batch: RuleBatch, rows: Bitset) -> Integers:
    return np.bincount(batch.cells.take(batch.indexes(rows), axis=0).ravel(), minlength=batch.starts[-1])


def _best_test(batch: RuleBatch, positives: Bitset, negatives: Bitset) -> CodeTest | None:
    """Return the test with the greatest gain, among `= level`, `is NULL`, `<= edge` and `> edge`."""
    hits = _histogram(batch, positives)
    rows = hits + _histogram(batch, negatives)
    cells = np.flatnonzero(rows)
    feature = np.searchsorted(batch.starts, cells, side="right") - 1
    code = cells - batch.starts[feature]
    is_bin = np.array([each is not None for each in batch.bins])[feature] & (code != MISSING)
    # Every row is in one cell of each feature, so each feature's running sums end at the same totals.
    counts, totals = np.array([hits[cells], rows[cells]]), np.array([[positives.bit_count()], [0]])
    totals[1] = totals[0] + negatives.bit_count()
    running = counts.cumsum(axis=1) - totals * feature
    missing = np.array([hits[batch.starts[:-1]], rows[batch.starts[:-1]]])[:, feature]
    up_to_or_equal, above = np.where(is_bin, running - missing, counts), (totals - running) * is_bin
    right, covered = np.hstack([up_to_or_equal, above])
    gains = right * np.log(np.maximum(right, 1) * totals[1] / (np.maximum(covered, 1) * totals[0]))
    is_above, index = divmod(best := int(gains.argmax()), len(cells))
    if gains[best] <= 1e-9:
        return None
    column, own = int(feature[index]), int(code[index])
    if not is_bin[index]:
        return CodeTest(column, 1 << own)
    last = batch.code_counts[column] - 1
    # The edge goes halfway to the next bin that has a row.
    edge = (own + int(code[index + 1]) - 1) // 2 if running[1, index] < totals[1, 0] else last
    return CodeTest(column, code_range(edge + 1, last) if is_above else code_range(1, edge))


def _entropy_bits(hits: int, rows: int) -> float:
    misses = rows - hits
    return hits * math.log2(rows / hits) + misses * math.log2(rows / misses) if hits and misses else 0.0


def saved_bits(hits: int, covered: int, all_hits: int, all_rows: int) -> float:
    """Return the bits saved in encoding which rows belong to a class, once it is known which rows a rule covers."""
    apart = _entropy_bits(hits, covered) + _entropy_bits(all_hits - hits, all_rows - covered)
    return _entropy_bits(all_hits, all_rows) - apart


def information_bits(table: Floats) -> float:
    """Return the bits that knowing the codes saves in encoding the classes, from counts of the shape (codes, classes)."""
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    ratios = np.divide(table, expected, out=np.ones_like(table), where=table > 0)
    return round(float((table * np.log2(ratios)).sum()), 6)


def premise_bits(batch: RuleBatch, premise: Premise) -> float:
    """Return the bits needed to encode a merged premise: its columns, and their edges or levels."""
    bits = len(premise) * math.log2(len(batch.bins))
    for feature, codes in premise:
        choices = batch.code_counts[feature] - 1
        if batch.bins[feature] is None:
            named = max(1, min(codes.bit_count(), choices - codes.bit_count()))
        else:
            named = (codes & 1) + (not codes & 2) + (not codes >> choices) if codes > 1 else 1
        bits += max(named, 1) * math.log2(choices + 1)
    return bits


def ranking_rules(batch: RuleBatch, left: Bitset, limit: int, max_conditions: int) -> list[Premise]:
    """Find rules for the rows that are `left` to the default rule, while each saves more bits than it costs. They find
    the rows where a class is much commoner than elsewhere, even if it is not the likeliest there."""
    found: list[Premise] = []
    while len(found) < limit:
        counts, best, max_saved = batch.class_counts(left), None, 0.0
        for label in np.argsort(np.negative(counts), kind="stable")[:CLASSES_TO_RANK]:
            members = left & batch.classes[label]
            whole = grow_rule(batch, members, left ^ members, max_conditions)
            for premise in (merge_tests(whole[:end]) for end in range(1, len(whole) + 1)):
                rows = batch.covered(premise, left)
                saved = saved_bits((rows & members).bit_count(), rows.bit_count(), counts[label], sum(counts))
                if (net := saved - premise_bits(batch, premise)) > max_saved:
                    best, max_saved = premise, net
        if best is None:
            break
        found.append(best)
        left ^= batch.covered(best, left)
    return found


def min_coverage(class_rows: int) -> float:
    """Return the fewest new rows that a rule must cover, for learners that have no other pruning."""
    return math.sqrt(class_rows) / COVERAGE_DIVISOR
