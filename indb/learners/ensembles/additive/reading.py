"""An additive model's stored terms in the form that people read: as a picture, and as rows for the catalog."""

import math
from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np

from indb.data.columns.feature import Feature
from indb.data.columns.levels import level_text, shown_levels
from indb.data.columns.target import Target
from indb.learners.ensembles.additive.stored import Curve, Pair, StoredTerm
from indb.methods.linear.scoring import output_labels
from indb.model.conditions import Condition
from indb.model.curves import Curves, ShownTerm, Side


def picture(
    target: Target, features: Sequence[Feature], base: list[float], curves: list[Curve], pairs: list[Pair]
) -> Curves:
    sides = {each.feature: _curve_side(each, features[each.feature]) for each in curves}

    def pair_side(feature: int, bins: list[int]) -> Side:
        return sides[feature].joined(
            [np.flatnonzero(np.equal(bins, each)).tolist() for each in range(max(bins) + 1)]
        )

    labels = shown_levels(target.labels)
    if target.classes > 2:
        quantity = f"each class's score for {target.name}"
    else:
        quantity = f"the log odds of {target.name} = {labels[target.positive]}" if labels else target.name
    return Curves(
        quantity,
        labels if target.classes > 2 else [],
        base,
        _ranked([_shown(each, [sides[each.feature]]) for each in curves]),
        _ranked([_shown(each, [*map(pair_side, each.features, each.bins)]) for each in pairs]),
    )


def _curve_side(curve: Curve, feature: Feature) -> Side:
    index = curve.feature
    if feature.is_category:
        bins = [Condition(index, False, codes=frozenset([code])) for code in range(1, len(curve.rows))]
    else:
        bins = [Condition(index, False, *bounds) for bounds in pairwise([-math.inf, *curve.edges, math.inf])]
    return Side(feature, [Condition(index, True, math.inf, math.inf), *bins])


def _shown(term: StoredTerm, sides: list[Side]) -> ShownTerm:
    shape = [len(side.bins) for side in sides]
    effects, margins = (np.reshape(each, [-1, *shape]) for each in (term.effects, term.margins))
    return ShownTerm(sides, effects, margins, np.reshape(term.rows, shape), term.spread)


def _ranked(terms: list[ShownTerm]) -> list[ShownTerm]:
    return sorted(terms, key=lambda each: -each.spread)


def catalog_rows(shown: Curves, target: Target) -> dict[str, list[list[object]]]:
    labels = output_labels(target)
    curves: list[list[object]] = [
        [label, None, None, "every row", None, None, None, base, None, None, None]
        for label, base in zip(labels, shown.base, strict=True)
    ]
    for term in shown.curves:
        [side], rows = term.sides, term.rows.tolist()
        bins = [
            [*named, *_limits(each, side.feature)]
            for named, each in zip(_named(side), side.bins, strict=True)
        ]
        for label, figures in zip(labels, _figures(term), strict=True):
            curves += ([label, *a, *b, count] for a, b, count in zip(bins, figures, rows, strict=True))
    pairs: list[list[object]] = []
    for term in shown.pairs:
        cells, rows = [a + b for a, b in product(*map(_named, term.sides))], term.rows.ravel().tolist()
        for label, figures in zip(labels, _figures(term), strict=True):
            pairs += (
                [label, *a, *b, count or None] for a, b, count in zip(cells, figures, rows, strict=True)
            )
    return {"gam_curves": curves, "gam_pairs": pairs}


def _named(side: Side) -> list[list[object]]:
    return [[side.feature.name, number, text] for number, text in enumerate(side.texts(None))]


def _limits(condition: Condition, feature: Feature) -> list[object]:
    """Return a curve's bin as its lower limit, its upper limit and its level, with None for those that it lacks."""
    levels = [level_text(feature.levels[code - 1]) for code in condition.codes - {feature.other_code}]
    limits = (each if math.isfinite(each) else None for each in (condition.above, condition.up_to))
    return [*limits, levels[0] if levels else None]


def _figures(term: ShownTerm) -> list[list[list[float]]]:
    """Return, for each output and cell, the effect and the two ends of its interval."""
    figures = np.stack([term.effects, term.effects - term.margins, term.effects + term.margins], axis=-1)
    listed: list[list[list[float]]] = figures.reshape(len(figures), -1, 3).tolist()
    return listed
