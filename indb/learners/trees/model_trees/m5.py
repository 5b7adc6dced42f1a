"""M5: grow by the fall in standard deviation, then fit, simplify, prune and smooth linear equations.

One query sums the cross-products of the terms in each leaf. Every equation, at every node, follows from those.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from indb.core.arrays import Flags, Floats
from indb.core.errors import UsageError
from indb.core.rounding import round_significant
from indb.data.columns.tails import tails
from indb.data.far_values import feature_slips
from indb.data.rows.rows import Rows
from indb.data.training import Training
from indb.learners.trees.descent import AtLeaves, at_leaves
from indb.learners.trees.model_trees.equations import fit_and_prune, smoothed
from indb.learners.trees.model_trees.predictor import Equation, ModelTreePredictor, Term
from indb.learners.trees.options import M5Options
from indb.learners.trees.sampling import enough_rows, growth_sample
from indb.methods.counting.preparation import sql_counter, statistics_for
from indb.methods.counting.statistics import TINY
from indb.methods.growth.binary import BinaryFinder
from indb.methods.growth.criteria import DEVIATION
from indb.methods.growth.grown import Grown
from indb.methods.growth.planner import Plan, grow
from indb.methods.growth.tree import finished_tree, gain_shares
from indb.methods.growth.validation import MIN_ROWS_TO_VALIDATE, are_dependent, validation_part
from indb.methods.relevance.measures import Competitors
from indb.sqlgen import expr as q

MAX_TERMS = 36
MIN_DEVIATION = 0.05
"""A node is not split once its standard deviation has fallen to this share of the root's."""
ABOUT_LEAVES = 1_000
MARGIN = 0.25
"""How far inputs and predictions may go beyond their training range, as a share of that range."""
MIN_RANGE, MAX_RANGE = 1e-100, 1e100
"""A number with a range outside these only splits the tree, because its slope or its square would overflow."""
VALIDATION_SHARE = 0.25


@dataclass(frozen=True)
class _NodeSums:
    """The sums of each node's rows. The cross-products are those of a constant 1, the scaled terms and the target."""

    rows: Floats
    products: Floats
    lows: Floats
    highs: Floats


def _grow(training: Training, options: M5Options, competitors: Competitors) -> Grown:
    rows, _ = growth_sample(training, enough_rows(min(options.max_depth, 9)), options.sample_rows)
    min_leaf = options.min_leaf or max(4, rows.count // (2 * ABOUT_LEAVES))
    counter = sql_counter(training, rows, training.bins(), statistics_for(training, squares=True))
    min_split = max(options.min_split or 0, 2 * min_leaf)
    finder = BinaryFinder(DEVIATION, min_leaf)
    plan = Plan(finder, options.max_depth, min_split, features=_has_enough_variance, watch=competitors.note)
    return grow(counter, plan)


def fit_m5(training: Training, options: M5Options) -> ModelTreePredictor:
    if options.prune not in ("none", "pessimistic"):
        raise UsageError(f"--prune {options.prune} does not apply to m5.", "Use none or pessimistic.")
    prunes, effect = options.prune != "none", 1.0
    if prunes and are_dependent(training.rows) and training.rows.count >= MIN_ROWS_TO_VALIDATE:
        with training.engine.scratch():
            effect = _validated_design_effect(training, options)
    competitors = Competitors()
    grown = _grow(training, options, competitors)
    training.engine.progress("Fitting the equations")
    terms = _terms(training, grown)
    scales = _scales(terms)
    sums = _sums(training, training.rows, grown, terms)
    sizes = sums.rows / (effect * grown.statistics.design_effect)
    equations, kept = fit_and_prune(grown, terms, sums.products, sizes, prunes)
    order = grown.in_order(0, kept)
    weights = np.maximum(sums.products[:, 0, 0], TINY)
    means = sums.products[:, 0] / weights[:, None]
    values = means[None, :, -1].copy()
    leaves, offset, deviation = {}, grown.statistics.offset, math.sqrt(max(grown.variance, 0.0))
    for index, node in enumerate(order):
        if not kept[node]:
            smooth = smoothed(grown, node, equations, sizes, options.smoothing)
            values[0, node] = smooth @ means[node, :-1]
            low, high = _limits(sums.lows[node], sums.highs[node], means[node, -1], deviation)
            low, high = min(low, values[0, node]) + offset, max(high, values[0, node]) + offset
            centres = means[node, 1:-1] * scales + [term.fill for term in terms]
            leaves[index] = smooth[1:] / scales, centres, low, high

    used = np.flatnonzero(np.any([slopes != 0 for slopes, *_ in leaves.values()], axis=0))
    stats = np.array([sums.rows, weights, sums.products[:, 0, -1]])
    unpruned = finished_tree(grown, 0, grown.is_split, stats, values)
    return ModelTreePredictor(
        target=training.target,
        features=training.features,
        tree=finished_tree(grown, 0, kept, stats, values),
        competitors=competitors.by_index(order),
        terms=[terms[index] for index in used],
        equations={
            index: Equation(slopes[used].tolist(), centres[used].tolist(), float(low), float(high))
            for index, (slopes, centres, low, high) in leaves.items()
        },
        gains=gain_shares([unpruned], training.features),
    )


def _validated_design_effect(training: Training, options: M5Options) -> float:
    """Return how many rows to count as one, judged on groups or later times that a trial tree never saw."""
    part = validation_part(training, training.rows, [1 - VALIDATION_SHARE, VALIDATION_SHARE], "pruning")
    rows, held = (training.rows.where(q.eq(part, number)) for number in (0, 1))
    grown = _grow(replace(training, rows=rows), options, Competitors())
    terms = _terms(training, grown)
    sums, tested = (_sums(training, each, grown, terms) for each in (rows, held))
    errors = {}
    for effect in 4.0 ** np.arange(max(1, np.log(rows.count / 4) / np.log(4))):
        sizes = sums.rows / (effect * grown.statistics.design_effect)
        equations, kept = fit_and_prune(grown, terms, sums.products, sizes, True)
        leaves = [node for node in grown.in_order(0, kept) if not kept[node]]
        misses = np.array(
            [[*smoothed(grown, node, equations, sizes, options.smoothing), -1] for node in leaves]
        )
        error = np.einsum("ni,nij,nj->", misses, tested.products[leaves], misses)
        errors[float(effect)] = round_significant(error, 8)
    return min(errors, key=errors.__getitem__)


def _scales(terms: list[Term]) -> Floats:
    return np.array([1.0 if term.codes else (term.high - term.low) or 1.0 for term in terms])


def _has_enough_variance(grown: Grown) -> Flags:
    stats = grown.stats[:, grown.levels[-1]]
    variance = grown.statistics.squared_error(stats) / np.maximum(grown.statistics.weights(stats), TINY)
    return np.asarray(variance > MIN_DEVIATION**2 * grown.variance)[:, None]


def _terms(training: Training, grown: Grown) -> list[Term]:
    """Return the equations' terms: the numbers, and the subsets of levels, whose splits gained most."""
    gains: defaultdict[tuple[int, tuple[int, ...]], float] = defaultdict(float)
    for split in grown.splits.values():
        lighter = int(grown.statistics.weights(split.children).argmin())
        codes = tuple(code for code, branch in enumerate(split.routes) if branch == lighter)
        gains[split.feature, codes] += split.gain
    terms = []
    by_gain = sorted(gains, key=lambda key: (-round_significant(gains[key], 8), key))
    for feature, codes in sorted(by_gain[:MAX_TERMS]):
        if codes:
            terms.append(Term(feature, list(codes)))
        elif term := _number_term(training, feature):
            terms.append(term)
    return terms


def _number_term(training: Training, index: int) -> Term | None:
    """Return the term for a number. It is limited to about the range of its values, leaving out typing slips."""
    feature = training.features[index]
    spread = training.spreads[feature.name]
    ends, counts = np.append(spread.lows, spread.highs), np.tile(spread.counts, 2)
    found = tails(spread)
    is_kept = training.keeps_extremes | (ends >= found.low_fence.limit) & (ends <= found.high_fence.limit)
    if not is_kept.all():
        below, above, _ = feature_slips(training, feature, found)
        is_kept = (ends >= (below.limit if below else -np.inf)) & (ends <= (above.limit if above else np.inf))
    low, high = float(ends[is_kept].min()), float(ends[is_kept].max())
    if high > low and not MIN_RANGE < high - low < MAX_RANGE:
        return None
    mean = low + float(np.average(ends[is_kept] - low, weights=counts[is_kept]))
    return Term(index, [], mean, *_limits(low, high, mean, max(found.mad, MIN_RANGE)))


def _limits(lowest: float, highest: float, centre: float, deviation: float) -> tuple[float, float]:
    """Return a range widened by a margin. Its ends are rounded inward, so that they reveal no row's value.

    The rounding steps come from the centre and the deviation, because decimal ones would depend on the unit.
    """
    margin = MARGIN * (highest - lowest)
    if not (margin > 0 and deviation > 0):
        return lowest, highest
    step = deviation * 2.0 ** math.floor(math.log2(margin / 8) - math.log2(deviation) + 1e-9)
    below, above = (math.floor((each + margin) / step + 1e-9) for each in (centre - lowest, highest - centre))
    return centre - below * step, centre + above * step


def _leaf_sums(found: AtLeaves, terms: list[Term], scales: Floats) -> q.Expr:
    """Return a query of each leaf's row count, lowest and highest target, and upper triangle of cross-products."""
    steps, summed = found.steps, found.summed
    scaled = steps.add(
        q.div(q.sub(term.value(found.sql), term.fill), float(scale))
        for term, scale in zip(terms, scales, strict=True)
    )
    values = [q.literal(1.0), *scaled, summed["y"]]
    weighted = steps.add(q.mul(summed["weight"], value) for value in values) if "weight" in summed else values
    down, across = np.triu_indices(len(values))
    figures = [q.count(), q.min_of(values[-1]), q.max_of(values[-1])]
    figures += [q.sum_of(q.mul(weighted[i], values[j])) for i, j in zip(down, across, strict=True)]
    named = [q.named(q.cast(figure, "DOUBLE"), f"measure{index}") for index, figure in enumerate(figures)]
    return q.select([found.leaf, *named], steps.query, group_by=[found.leaf])


def _sums(training: Training, rows: Rows, grown: Grown, terms: list[Term]) -> _NodeSums:
    with at_leaves(training, rows, grown) as placed:
        node, counts, lows, highs, *sums = training.engine.arrays(_leaf_sums(placed, terms, _scales(terms)))
    width = len(terms) + 2
    down, across = np.triu_indices(width)
    size = len(grown)
    found = _NodeSums(
        np.zeros(size), np.zeros((size, width, width)), np.full(size, np.inf), np.full(size, -np.inf)
    )
    found.rows[node], found.lows[node], found.highs[node] = counts, lows, highs
    leaf = node[:, None]
    found.products[leaf, down, across] = found.products[leaf, across, down] = np.transpose(sums)
    for level in reversed(grown.levels[1:]):
        parents, families = grown.families(level)
        for totals, combine in (
            (found.rows, np.add),
            (found.products, np.add),
            (found.lows, np.minimum),
            (found.highs, np.maximum),
        ):
            totals[parents] = combine.reduceat(totals[level], families.starts)
    return found
