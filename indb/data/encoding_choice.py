"""Learning the encoding from the training rows, by SQL aggregates."""

import math
from collections.abc import Collection, Sequence
from itertools import combinations, islice, product
from typing import Literal

import numpy as np
from msgspec import structs

from indb.core.errors import DataError
from indb.core.rounding import round_significant
from indb.data.columns.amounts import bend_for_groups
from indb.data.columns.edges import DAY
from indb.data.columns.feature import MISSING, Feature
from indb.data.columns.moments import MOMENTS
from indb.data.columns.spread import Spread, chunks
from indb.data.columns.tails import Fence, tails
from indb.data.encoding import LARGEST, Category, Encoding, Factor, Number
from indb.data.far_values import feature_slips, note_fences
from indb.data.rows.rows import Rows
from indb.data.training import BaseTraining, Training
from indb.sqlgen import expr as q

Scale = Literal["robust", "standard", "minmax", "none"]

MAX_PRODUCTS = 2_000
MAX_SCALE_MADS = 6.0
"""A robust scale is at most this many MADs, which is 4 standard deviations of a normal column."""
MAX_SCALE_CUT = 20.0
"""A robust scale is at least the standard deviation divided by this, or solvers would be badly conditioned."""
MAX_MEAN_DISTANCES = 2.5
"""A usual deviation is at most this many mean distances from the median, which is twice that of a normal column."""
HORIZON_SECONDS, HORIZON_FENCES = 50 * 365 * DAY, 10
"""A trend goes on for 50 years beyond the usual fence, or for a time that is a number, 10 times as far as that fence."""


def learn_encoding(
    training: BaseTraining,
    scale: Scale = "standard",
    logged: Collection[int] = (),
    centred: bool = False,
    *,
    straight: bool = False,
    keep_far: bool = False,
    for_groups: bool = False,
) -> Encoding:
    """Learn how to encode the training features.

    The robust scale is the standard one, after long tails are bent and typing slips are fenced off. With
    `straight` it bends nothing, so that weights can be read in the columns' own units. With `keep_far` it is
    still measured without the far values, but they stay far and in order when they are encoded. With
    `for_groups`, each column gets the bend, or none, that keeps its groups apart best.

    `logged` indexes the features to log. `centred` subtracts the mean under any scale, which keeps digits for a
    model that a shift does not change.
    """
    rows, features = training.rows, training.features
    training.engine.progress("Scaling the columns")
    if scale == "robust" and straight and training.keeps_extremes:
        scale = "standard"
    spreads = {
        index: training.spreads[each.name] for index, each in enumerate(features) if not each.is_category
    }
    # A time trend is extrapolated, so one wrong date could ruin it. Its column is therefore fenced under any scale.
    trends = [index for index in spreads if features[index].name == training.trend and index not in logged]
    rough = [
        _rough_robust_number(index, spread, straight or scale != "robust", for_groups)
        if (scale == "robust" or index in trends) and index not in logged
        else _rough_number(index, spread, index in logged)
        for index, spread in spreads.items()
    ]
    for number in (each for each in rough if each.feature in trends):
        number.high_fence = _trend_horizon(features[number.feature], spreads[number.feature])
    for number in rough if training.keeps_extremes else ():
        number.low_fence = number.high_fence = None
    # Only a straight column has far rows. Two values are measured as a category's are, however rare one of them is.
    tailed = {index for index, spread in spreads.items() if straight and spread.distinct > 2}
    numbers = []
    for chunk in chunks(rough):
        raws = [features[number.feature].raw_number(rows.dialect) for number in chunk]
        numbers += _measure_numbers(rows, chunk, raws, scale, tailed)
    for index, number in enumerate(numbers):
        # Fences stay only where the far values are slips. With `keep_far` they replace nothing, so they all stay.
        if (number.low_fence or number.high_fence) and not keep_far and number.feature not in trends:
            feature = features[number.feature]
            slips = feature_slips(training, feature, tails(spreads[number.feature]))
            fenced_number = structs.replace(rough[index], low_fence=slips.low, high_fence=slips.high)
            raw = feature.raw_number(rows.dialect)
            [numbers[index]] = _measure_numbers(rows, [fenced_number], [raw], scale, tailed)
    for number in numbers:
        if centred:
            number.centre = number.mean
        if keep_far:
            number.low_fence = number.high_fence = None
        if scale == "robust" and straight and not number.log:
            # A long tail swells the deviation, and a penalty would then flatten the slope among usual values.
            usual = max(MAX_SCALE_MADS * tails(spreads[number.feature]).mad, number.scale / MAX_SCALE_CUT)
            number.scale = min(number.scale, usual)
    if fenced := [features[each.feature] for each in numbers if each.low_fence or each.high_fence]:
        note_fences(training, fenced)
    for number, first in zip(numbers, rough, strict=True):
        if number.feature in trends:
            # Both fences stay, because the wrong date may be among the rows that are yet to be scored.
            number.low_fence, number.high_fence = first.low_fence, first.high_fence
    categories = [
        _category(index, each, rows.count) for index, each in enumerate(features) if each.is_category
    ]
    return Encoding(numbers, categories)


def _trend_horizon(feature: Feature, spread: Spread) -> Fence:
    """Return the fence beyond which a time is a typing slip. It lies so far off that no forecast reaches it,
    unless the training rows have a slip that is nearer."""
    found = tails(spread)
    near = found.high_fence
    extension = HORIZON_SECONDS if feature.kind in MOMENTS else HORIZON_FENCES * (near.limit - found.median)
    horizon = near.limit + extension
    has_nearer_slip = np.any((spread.highs > near.limit) & (spread.highs <= horizon))
    return near if has_nearer_slip else Fence(horizon, near.stand_in)


def target_number(training: Training, scale: Scale = "standard", log: bool = False) -> Number:
    """Learn the encoding of a numeric target, which is always centred."""
    raw = training.target.value(training.dialect)
    [ends] = training.engine.rows(training.rows.select([q.min_of(raw), q.max_of(raw)]))
    low, high = map(math.log if log else float, ends)
    rough = Number(0, low, high - low or 1.0, low, 0.0, log=log)
    [number] = _measure_numbers(training.rows, [rough], [raw], "none" if scale == "none" else "standard")
    number.centre = number.mean
    return number


def _rough_number(index: int, spread: Spread, log: bool) -> Number:
    """Return a first encoding, centred on the sample's median, so that a large offset costs no digits in the sums."""
    median = spread.lows[np.searchsorted(np.cumsum(spread.counts), spread.present / 2)]
    values = np.clip([spread.lows[0], median, spread.highs[-1]], -LARGEST / 4, LARGEST / 4)
    low, middle, high = (np.log(values) if log else values).tolist()
    return Number(index, middle, high - low or 1.0, middle, 0.0, log=log)


def _rough_robust_number(index: int, spread: Spread, straight: bool, for_groups: bool) -> Number:
    """Return a first robust encoding with both fences. `_measure_numbers` keeps those that some row lies beyond."""
    found = tails(spread)
    unit = max(found.high_fence.stand_in - found.low_fence.stand_in if straight else 0.0, found.mad)
    number = Number(index, found.median, unit, found.median, 0.0, bend=None if straight else found.bend)
    if for_groups:
        number.bend = bend_for_groups(spread, found)
    number.low_fence, number.high_fence = found.low_fence, found.high_fence
    return number


def _measure_numbers(
    rows: Rows, rough: Sequence[Number], raws: Sequence[q.Expr], scale: Scale, tailed: Collection[int] = ()
) -> list[Number]:
    """Measure the numbers in one statement. Those of the `tailed` features may get a usual deviation."""

    def weighted(value: q.Expr) -> q.Expr:
        return value if rows.weight is None else q.mul(q.column("weight"), value)

    columns = [q.named(1.0 if rows.weight is None else rows.weight, "weight")]
    sums = [q.sum_of(q.column("weight"))]
    for index, (number, raw) in enumerate(zip(rough, raws, strict=True)):
        # A missing value is encoded as 0 here, so it adds nothing to the sums.
        value, known = q.column(f"value{index}"), q.column(f"known{index}")
        columns += [q.named(number.encoded(raw), value.name)]
        columns += [q.named(q.when(number.is_present(raw), raw), known.name)]
        absent = q.when(q.is_null(known), 1.0, 0.0)
        sums += [q.sum_of(weighted(each)) for each in (absent, value, q.mul(value, value))]
        sums += [q.sum_of(weighted(q.call("ABS", value)))] if number.feature in tailed else []
        sums += [q.min_of(value), q.max_of(value)] if scale == "minmax" else []
        if number.low_fence and number.high_fence:
            sums += [q.min_of(known), q.max_of(known)]
    [(total, *found)] = rows.engine.rows(q.select(sums, rows.dialect.computed_once(rows.select(columns))))

    numbers = []
    figures = (math.nan if each is None else float(each) for each in found)
    for number in rough:
        absent_weight, first, second = islice(figures, 3)
        present = max(total - absent_weight, total * 1e-15)
        distances = next(figures) if number.feature in tailed else math.inf
        shift = first / present
        # Rounding hides the last bits of a parallel sum, which differ from run to run.
        mean = number.centre + number.scale * round(shift, 11)
        deviation = number.scale * round_significant(math.sqrt(max(second / present - shift * shift, 0)), 10)
        centre, unit = (mean, deviation) if scale != "none" else (0.0, 1.0)
        if scale == "minmax":
            low, high = islice(figures, 2)
            centre, unit = number.centre + number.scale * low, number.scale * (high - low)
        measured = structs.replace(number, centre=centre, scale=unit or 1.0, mean=mean, deviation=deviation)
        if not deviation:  # the values are too small to square, and the bend's unit would overflow a quotient
            measured.bend = None
        if (usual := MAX_MEAN_DISTANCES * number.scale * distances / present) < deviation:
            measured.usual_deviation = round_significant(usual, 10)
        measured.missing_share = round_significant(absent_weight / total, 10)
        if number.low_fence and number.high_fence:
            lowest, highest = islice(figures, 2)
            measured.low_fence = number.low_fence if lowest < number.low_fence.limit else None
            measured.high_fence = number.high_fence if highest > number.high_fence.limit else None
        numbers.append(measured)
    return numbers


def _category(index: int, feature: Feature, rows: int) -> Category:
    sizes = dict(enumerate(feature.level_rows, start=1))
    sizes[feature.other_code] = feature.pooled_rows
    sizes[MISSING] = rows - sum(sizes.values())
    codes = [code for code, size in sizes.items() if size > 0]
    return Category(index, codes, [sizes[code] / rows for code in codes])


def with_products(encoding: Encoding, training: Training, degree: int, interactions: bool) -> Encoding:
    """Add each number's powers up to `degree` and, with `interactions`, the products of every two columns."""
    products = []
    for power in range(2, degree + 1):
        # A column with k values is fully described by its first k - 1 powers.
        for number in encoding.numbers:
            if power < training.spreads[training.features[number.feature].name].distinct:
                products.append([Factor(number.feature)] * power)
    columns = [[Factor(number.feature)] for number in encoding.numbers]
    columns += [[Factor(each.feature, code) for code in each.codes[1:]] for each in encoding.categories]
    sizes = [len(column) for column in columns]
    count = len(products) + interactions * (sum(sizes) ** 2 - sum(size**2 for size in sizes)) // 2
    if count > MAX_PRODUCTS:
        cause = f"--degree and --interactions would add {count:,} terms; the limit is {MAX_PRODUCTS:,}."
        raise DataError(cause, "Choose fewer columns with --features or --top-features.")
    if interactions:
        products += [list(pair) for pairs in combinations(columns, 2) for pair in product(*pairs)]
    return Encoding(encoding.numbers, encoding.categories, products)
