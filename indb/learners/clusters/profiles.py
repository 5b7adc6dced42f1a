"""Describing clusters in the columns' own units, by the traits that set each apart."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from indb.core.arrays import Floats
from indb.core.sections import Cell, Section, Verbatim, counted, figure
from indb.data.columns.edges import DAY, threshold_text
from indb.data.columns.feature import MISSING, Feature
from indb.data.columns.levels import level_text, shown_levels
from indb.data.encoding import Encoding, Factor
from indb.sqlgen.kinds import TEMPORAL

MIN_CONTRAST = 0.2
"""A trait is mentioned only from this effect size on, which Cohen calls small."""
RARE_LEVELS = "(rare levels)"
MIN_SHARE_LISTED = 0.05
SUMMARY_HEADER = ["rows", "share", "what sets it apart", "in it", "in all"]


def column_variances(encoding: Encoding) -> dict[int, float]:
    """Return each feature's part of the rows' mean squared distance from their mean, by its index."""
    variances = defaultdict[int, float](float)
    for each in encoding.numbers:
        variances[each.feature] += (each.deviation / each.scale) ** 2 * (1 - each.missing_share)
    for factor, share in encoding.means().items():
        if factor.code is not None:
            variances[factor.feature] += share * (1 - share)
    return variances


def total_variance(encoding: Encoding) -> float:
    return float(sum(column_variances(encoding).values()))


@dataclass(frozen=True)
class Trait:
    """A number's mean, or the share of rows that have a level. Each array has the shape (clusters,)."""

    feature: Feature
    code: int | None
    """The level's code, or None for a number's mean."""
    values: Floats
    """Each cluster's mean or share. It is NaN if the cluster has no row with a value."""
    centres: Floats
    overall: float
    contrasts: Floats
    """How far each cluster is from all rows: in standard deviations, or for shares by Cohen's h."""

    @property
    def level(self) -> str | None:
        if self.code in (None, MISSING):
            return None
        return [*map(level_text, self.feature.levels), RARE_LEVELS][self.code - 1]

    @property
    def name(self) -> str:
        if self.code is None:
            return self.feature.name
        if self.code == MISSING:
            return f"{self.feature.name} is NULL"
        [level] = shown_levels(self.feature.levels[self.code - 1 : self.code]) or [RARE_LEVELS]
        return f"{self.feature.name} = {level}"

    def words(self, cluster: int) -> str:
        if self.code is not None:
            return self.name
        low, high = ("early", "late") if self.feature.kind in TEMPORAL else ("low", "high")
        return f"{high if self.contrasts[cluster] > 0 else low} {self.name}"

    def shown(self, value: float) -> Verbatim:
        if math.isnan(value):
            return Verbatim("")
        if self.code is not None:
            return Verbatim(f"{value:.0%}")
        kind, known = self.feature.kind, self.feature.distribution
        span = 0.0 if known is None else known.high - known.low
        if kind in TEMPORAL:
            return Verbatim(threshold_text(float(round(value)), "date" if span > 60 * DAY else kind))
        if 1e-6 < span < abs(self.overall) / 100:  # four digits would show all of a few years as one
            return Verbatim(f"{value:,.{max(2 - math.floor(math.log10(span)), 0)}f}")
        return Verbatim(figure(float(value)))


def traits(
    encoding: Encoding,
    features: Sequence[Feature],
    cluster_shares: Floats,
    means: Floats,
    unbent_means: Floats,
    centres: Floats,
) -> list[Trait]:
    """Compute the clusters' traits from the members' means and the model's centres, of shape (clusters, terms)."""
    indexes, usual = {term[0]: index for index, term in enumerate(encoding.terms) if term}, encoding.means()
    means, unbent, found = np.where(means[:, :1] > 0, means, np.nan), iter(unbent_means.T), []
    for number in encoding.numbers:
        index, flag = indexes[Factor(number.feature)], indexes.get(Factor(number.feature, MISSING))
        # The overall mean stood in for each missing value, and is taken out again.
        present = 1 - (0 * means[:, index] if flag is None else means[:, flag])
        unit = number.scale / np.where(present > 1e-9, present, np.nan)
        contrasts = np.nan_to_num((means[:, index] - number.encoded_mean) * unit / (number.deviation or 1.0))
        shifts = ((next(unbent) if number.bend else means[:, index]) - number.encoded_mean) * unit
        weights = np.nan_to_num(cluster_shares * present)
        overall = number.mean + (np.nansum(weights * shifts) / weights.sum() if number.bend else 0.0)
        # Decoding leaves rounding errors, which must not make a mean of exactly 0 look like a tiny number.
        values = np.where(np.abs(number.mean + shifts) < 1e-8 * number.deviation, 0, number.mean + shifts)
        own = number.decode(centres[:, index])
        found.append(Trait(features[number.feature], None, values, own, float(overall), contrasts))
    for factor, index in indexes.items():
        if factor.code is not None:
            shares, overall = np.clip(means[:, index], 0, 1), min(usual[factor], 1.0)
            contrasts = np.nan_to_num(2 * (np.arcsin(np.sqrt(shares)) - math.asin(math.sqrt(overall))))
            source = features[factor.feature]
            found.append(Trait(source, factor.code, shares, centres[:, index], overall, contrasts))
    order = {feature.name: index for index, feature in enumerate(features)}
    return sorted(found, key=lambda trait: order[trait.feature.name])


def distinctive_traits(all_traits: Sequence[Trait], cluster: int) -> Iterator[tuple[str, Trait]]:
    """Yield the traits that set a cluster apart, each with its words: one for each column, the strongest first.

    The second is the one that best separates it from the most similar cluster, so that no two are described alike.
    """

    def strength(trait: Trait) -> float:
        contrast = float(trait.contrasts[cluster])
        if trait.code is not None:
            return contrast
        # A skewed number can be high in its logarithm and low in the plain mean that is printed beside it.
        return 0.0 if contrast * (trait.values[cluster] - trait.overall) < 0 else abs(contrast)

    best: dict[str, Trait] = {}
    for trait in sorted(all_traits, key=lambda each: -round(strength(each), 6)):
        if strength(trait) >= MIN_CONTRAST:
            best.setdefault(trait.feature.name, trait)
    # Columns often repeat each other, as when one answer in a survey skips several questions.
    alike: dict[object, list[Trait]] = {}
    for name, trait in best.items():
        is_partial = trait.code is not None and len(trait.values) > 1
        alike.setdefault(trait.values.round(9).tobytes() if is_partial else name, []).append(trait)
    groups = list(alike.values())
    if len(groups) > 2:
        rival = _most_similar(all_traits, cluster)
        gaps = [abs(each.contrasts[cluster] - each.contrasts[rival]) for each, *_ in groups]
        groups.insert(1, groups.pop(1 + int(np.argmax(np.round(gaps[1:], 6)))))
    for first, *others in groups:
        more = f" (and {counted(len(others), 'column')} alike)" if others else ""
        yield first.words(cluster) + more, first


def description(all_traits: Sequence[Trait], cluster: int, limit: int) -> str:
    return "; ".join(words for words, _ in islice(distinctive_traits(all_traits, cluster), limit))


def _most_similar(all_traits: Sequence[Trait], cluster: int) -> int:
    contrasts = np.array([each.contrasts for each in all_traits])
    gaps = ((contrasts - contrasts[:, [cluster]]) ** 2).sum(axis=0)
    gaps[cluster] = np.inf
    return int(gaps.argmin())


def summary_rows(
    all_traits: Sequence[Trait],
    names: Sequence[Cell],
    sizes: Sequence[int],
    shares: Sequence[float],
    limit: int,
) -> list[list[Cell]]:
    """Return up to `limit` lines for each cluster. Their columns are its name, and then SUMMARY_HEADER."""
    rows: list[list[Cell]] = []
    for cluster, (size, share) in enumerate(zip(sizes, shares, strict=True)):
        lines: list[list[Cell]] = [
            [words, trait.shown(trait.values[cluster]), trait.shown(trait.overall)]
            for words, trait in list(distinctive_traits(all_traits, cluster))[:limit]
        ]
        no_trait = "nothing: it is close to the average" if size else "no row falls here"
        first, *rest = lines or [[no_trait, None, None]]
        rows.append([names[cluster], size, Verbatim(f"{share:.1%}"), *first])
        rows += [[None, None, None, *each] for each in rest]
    return rows


def side_by_side(all_traits: Sequence[Trait], clusters: int) -> Section:
    rows: list[list[Cell]] = [
        [trait.name, *map(trait.shown, [trait.overall, *trait.values])]
        for trait in all_traits
        if trait.code is None or np.nanmax(trait.values) >= MIN_SHARE_LISTED
    ]
    header = ["", "all rows", *(f"cluster {number}" for number in range(1, clusters + 1))]
    return Section("Each number's mean, and each common level's share", header=header, rows=rows)
