"""M5: grow by the fall in standard deviation, then fit, simplify, prune and smooth linear equations.

One query sums the cross-products of the terms in each leaf. Every equation, at every node, follows from those.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from indb import expr as q
from indb.engines.dialect import Flags, Floats, Integers
from indb.expr import Expr
from indb.features.training import Training
from indb.trees.binary import BinaryFinder
from indb.trees.criteria import DEVIATION
from indb.trees.descent import AtLeaves, at_leaves
from indb.trees.grown import Grown
from indb.trees.model_tree import Equation, ModelTreePredictor, Term
from indb.trees.options import M5Options
from indb.trees.planner import Plan, grow
from indb.trees.preparation import tally_for, work_table
from indb.trees.recount import enough_rows, growth_sample
from indb.trees.relevance import Competitors
from indb.trees.tally import TINY
from indb.trees.tree import finished_tree, gain_shares

MOST_TERMS = 36
LEAST_DEVIATION = 0.05
"""A node stops once its standard deviation is this share of the root's."""
ABOUT_LEAVES = 1_000
MARGIN = 0.25
"""How far inputs and predictions may go beyond their training range, as a share of that range."""
RIDGE = 1e-6
PENALTY = 2


@dataclass(frozen=True)
class _Sums:
    """For each node. The products run over a constant 1, the scaled terms and the target."""

    rows: Floats
    products: Floats
    lows: Floats
    highs: Floats


def fit_m5(training: Training, options: M5Options) -> ModelTreePredictor:
    rows, _ = growth_sample(training, enough_rows(min(options.max_depth, 9)), options.sample_rows)
    min_leaf = options.min_leaf or max(4, rows.count // (2 * ABOUT_LEAVES))
    work = work_table(training, rows, training.bins(), tally_for(training, squares=True))
    competitors = Competitors()
    min_split = max(options.min_split or 0, 2 * min_leaf)
    grown = grow(
        work,
        Plan(
            BinaryFinder(DEVIATION, min_leaf),
            options.max_depth,
            min_split,
            features=_varied,
            watch=competitors.note,
        ),
    )

    training.engine.progress("Fitting the equations")
    terms = _terms(training, grown)
    scales = np.array([1.0 if term.codes else (term.high - term.low) or 1.0 for term in terms])
    sums = _sums(training, grown, terms, scales)
    equations, kept = _fit_and_prune(grown, terms, sums, options.prune != "none")
    order = grown.in_order(0, kept)
    weights = np.maximum(sums.products[:, 0, 0], TINY)
    means = sums.products[:, 0] / weights[:, None]
    values = means[None, :, -1].copy()
    leaves = {}
    for place, node in enumerate(order):
        if not kept[node]:
            smooth = _smoothed(grown, node, equations, sums.rows, options.smoothing)
            values[0, node] = smooth @ means[node, :-1]
            reach = MARGIN * (sums.highs[node] - sums.lows[node])
            low, high = (
                min(sums.lows[node] - reach, values[0, node]),
                max(sums.highs[node] + reach, values[0, node]),
            )
            leaves[place] = (
                smooth[1:] / scales,
                means[node, 1:-1] * scales + [t.fill for t in terms],
                low,
                high,
            )

    used = np.flatnonzero(np.any([slopes != 0 for slopes, *_ in leaves.values()], axis=0))
    offset = grown.tally.offset
    stats = np.array([sums.rows, weights, sums.products[:, 0, -1]])
    unpruned = finished_tree(grown, 0, grown.is_split, stats, values)
    return ModelTreePredictor(
        target=training.target,
        features=training.features,
        tree=finished_tree(grown, 0, kept, stats, values),
        competitors=competitors.by_place(order),
        terms=[terms[at] for at in used],
        equations={
            place: Equation(
                slopes[used].tolist(), centres[used].tolist(), float(low + offset), float(high + offset)
            )
            for place, (slopes, centres, low, high) in leaves.items()
        },
        gains=gain_shares([unpruned], training.features),
    )


def _varied(grown: Grown) -> Flags:
    stats = grown.stats[:, grown.levels[-1]]
    variance = grown.tally.squared_error(stats) / np.maximum(grown.tally.weights(stats), TINY)
    return np.asarray(variance > LEAST_DEVIATION**2 * grown.variance)[:, None]


def _terms(training: Training, grown: Grown) -> list[Term]:
    """The numbers, and the subsets of levels, whose splits gained most."""
    gains: defaultdict[tuple[int, tuple[int, ...]], float] = defaultdict(float)
    for split in grown.splits.values():
        lighter = int(grown.tally.weights(split.children).argmin())
        codes = tuple(code for code, branch in enumerate(split.routes) if branch == lighter)
        gains[split.feature, codes] += split.gain
    terms = []
    for at, codes in sorted(sorted(gains, key=lambda key: (-float(f"{gains[key]:.8g}"), key))[:MOST_TERMS]):
        if codes:
            terms.append(Term(at, list(codes)))
        elif (spread := training.spreads[training.features[at].name]).highs[-1] - spread.lows[0] < 1e100:
            low, high = float(spread.lows[0]), float(spread.highs[-1])
            mean = float(np.average(spread.lows / 2 + spread.highs / 2, weights=spread.counts))
            terms.append(
                Term(at, fill=mean, low=low - MARGIN * (high - low), high=high + MARGIN * (high - low))
            )
    return terms


def _leaf_sums(found: AtLeaves, terms: list[Term], scales: Floats) -> Expr:
    """For each leaf: its rows, its least and greatest target, and the upper triangle of the products."""
    steps, tallied = found.steps, found.tallied
    scaled = steps.add(
        q.div(q.sub(term.value(found.sql), term.fill), float(scale))
        for term, scale in zip(terms, scales, strict=True)
    )
    values = [q.literal(1.0), *scaled, tallied["y"]]
    weighted = (
        steps.add(q.mul(tallied["weight"], value) for value in values) if "weight" in tallied else values
    )
    down, across = np.triu_indices(len(values))
    figures = [q.count(), q.min_of(values[-1]), q.max_of(values[-1])]
    figures += [q.sum_of(q.mul(weighted[i], values[j])) for i, j in zip(down, across, strict=True)]
    named = [q.named(q.cast(figure, "DOUBLE"), f"measure{place}") for place, figure in enumerate(figures)]
    return q.select([found.leaf, *named], steps.query, group_by=[found.leaf])


def _sums(training: Training, grown: Grown, terms: list[Term], scales: Floats) -> _Sums:
    with at_leaves(training, training.rows, grown) as placed:
        node, rows, lows, highs, *sums = training.engine.arrays(_leaf_sums(placed, terms, scales))
    width = len(terms) + 2
    down, across = np.triu_indices(width)
    size = len(grown)
    found = _Sums(
        np.zeros(size),
        np.zeros((size, width, width)),
        np.full(size, np.inf),
        np.full(size, -np.inf),
    )
    found.rows[node], found.lows[node], found.highs[node] = rows, lows, highs
    found.products[node[:, None], down, across] = found.products[node[:, None], across, down] = np.transpose(
        sums
    )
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


def _fit_and_prune(grown: Grown, terms: list[Term], sums: _Sums, prunes: bool) -> tuple[Floats, Flags]:
    """Each node's equation uses the columns tested below it, and replaces its subtree if it is no worse."""
    equations = np.zeros((len(grown), len(terms) + 1))
    tested = np.zeros((len(grown), len(terms)), dtype=bool)
    owners = np.array([term.feature for term in terms])
    errors, parameters, kept = np.zeros(len(grown)), np.zeros(len(grown)), grown.is_split
    for node in reversed(range(len(grown))):
        children, rows = grown.children(node), sums.rows[node]
        if children:
            tested[node] = tested[children].any(axis=0) | (owners == grown.splits[node].feature)
        equations[node], errors[node] = _simplest_equation(
            sums.products[node], np.flatnonzero(tested[node]), rows
        )
        parameters[node] = 1 + np.count_nonzero(equations[node, 1:])
        if children:
            below, theirs = errors[children].sum(), parameters[children].sum() + 1
            if prunes and _pessimistic(errors[node], rows, parameters[node]) <= _pessimistic(
                below, rows, theirs
            ):
                kept[node] = False
            else:
                errors[node], parameters[node] = below, theirs
    return equations, kept


def _pessimistic(squared_error: float, rows: float, parameters: float) -> float:
    """Training error, raised to allow for the parameters fitted."""
    return float(
        squared_error**0.5
        * ((rows + PENALTY * parameters) / (rows - parameters) if rows > parameters else 10)
    )


def _simplest_equation(products: Floats, allowed: Integers, rows: float) -> tuple[Floats, float]:
    """Least squares, then terms are dropped while that lowers the error estimate. Also returns the squared error."""
    means = products[0] / max(products[0, 0], TINY)
    centred = products - np.outer(products[0], means)
    use = allowed + 1
    use = use[np.diagonal(centred)[use] > 1e-9 * np.diagonal(products)[use]]
    spread = np.sqrt(np.diagonal(centred)[use])
    inverse = np.linalg.inv(centred[np.ix_(use, use)] / np.outer(spread, spread) + RIDGE * np.eye(len(use)))
    slopes = inverse @ (centred[use, -1] / spread)
    floor = 1e-12 * max(centred[-1, -1], 0)
    error = max(centred[-1, -1] - slopes @ (centred[use, -1] / spread), floor)
    live = np.ones(len(use), dtype=bool)
    while count := int(live.sum()):
        costs = np.where(live, slopes**2 / np.maximum(np.diagonal(inverse), TINY), np.inf)
        weakest = int(costs.argmin())
        if rows > count + 1 and _pessimistic(error + costs[weakest], rows, count) > _pessimistic(
            error, rows, count + 1
        ):
            break
        error += costs[weakest]
        column = inverse[:, weakest] / inverse[weakest, weakest]
        slopes, inverse = slopes - column * slopes[weakest], inverse - np.outer(column, inverse[weakest])
        live[weakest] = False
    equation = np.zeros(len(products) - 1)
    equation[use[live]] = slopes[live] / spread[live]
    equation[0] = means[-1] - equation[1:] @ means[1:-1]
    return equation, float(error)


def _smoothed(grown: Grown, node: int, equations: Floats, rows: Floats, strength: float) -> Floats:
    """The leaf's equation, blended with each ancestor's on the way up."""
    blend = equations[node]
    while node:
        parent = grown.parent[node]
        blend = (rows[node] * blend + strength * equations[parent]) / (rows[node] + strength)
        node = parent
    return np.asarray(blend)
