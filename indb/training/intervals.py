"""Measuring a regression's errors on held-out rows, for its prediction intervals (split conformal prediction).

Some of those rows are used to learn scales, which say where errors are larger. The other rows calibrate the scaled
errors, so that the scales cannot make the intervals look narrower than they should be.
"""

import math

import numpy as np
from msgspec import structs
from sqlglot import exp

from indb.core.arrays import Floats
from indb.core.rounding import round_significant
from indb.data.columns.feature import MISSING, Feature
from indb.data.columns.levels import level_from_text
from indb.data.rows.rows import Rows
from indb.evaluation.scored import ACTUAL, GROUP, PREDICTED, ScoredRows
from indb.model.grouped import Grouped
from indb.model.intervals import ErrorScale, ErrorSizes
from indb.model.predictor import Predictor
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX

SCALING_SHARE = 0.4
MAX_ROWS = 100_000
MAX_CANDIDATES = 8
MAX_SCALES = 3
MAX_LEVELS = 100
MAX_RANKS = 400
PRIOR_ROWS = 10
"""Each bin's factor is pulled toward 1 as if by so many average rows."""
GAIN_PER_BIN = 1.5
"""The log likelihood that a bin must add to be worth its factor."""
MIN_FACTOR = 0.05
GROUP_PRIORS = np.geomspace(0.05, 1_000, 30)
"""The candidates for the prior's strength: the number of average rows that pull each group's factor toward 1."""

_DRAW, _UNIT, _SIZE = (q.column(f"{HELPER_PREFIX}{name}") for name in ("draw", "unit_draw", "size"))
_ERROR = q.sub(q.cast(ACTUAL, "DOUBLE"), PREDICTED)


def _candidate_scales(predictor: Predictor) -> list[ErrorScale]:
    """Return a scale without factors for each of the most important features, binned as in training."""
    importance, found = predictor.importance(), []
    by = predictor.by if isinstance(predictor, Grouped) else None
    others = (each for each in predictor.needs() if each is not by)
    for each in sorted(others, key=lambda feature: -importance.get(feature.name, 0)):
        edges = each.distribution.edges if each.distribution and not each.is_category else []
        if edges or (each.is_category and len(each.levels) <= MAX_LEVELS):
            found.append(ErrorScale(each.name, edges))
    return found[:MAX_CANDIDATES]


def _bin_column(index: int) -> exp.Column:
    return q.column(f"{HELPER_PREFIX}bin{index}")


def carried_columns(predictor: Predictor, rows: Rows) -> list[exp.Alias]:
    """Return the columns that `error_sizes` needs beside each row's score."""
    if predictor.target.classes:
        return []
    codes = [each.code(predictor.features, PREDICTED, rows.dialect) for each in _candidate_scales(predictor)]
    draws = [q.named(rows.draw("intervals"), _DRAW.name), q.named(rows.draw("scales", rows.unit), _UNIT.name)]
    return [*draws, *(q.named(code, _bin_column(index).name) for index, code in enumerate(codes))]


def error_sizes(predictor: Predictor, scored: ScoredRows, count: int) -> ErrorSizes | None:
    """Return the quantiles of the scaled errors. Cross-validated rows get no scales, except one for the groups of --by."""
    scales, size, calibrates = list[ErrorScale](), _ERROR, None
    if isinstance(predictor, Grouped) and scored.has_groups:
        scales, size = _group_scale(predictor.by, scored)
    if not scored.folds:
        sampled = q.lt(_DRAW, MAX_ROWS / count)
        rows = q.select([q.star()], scored.source, where=q.all_of([sampled, q.lt(_UNIT, SCALING_SHARE)]))
        further, size = _choose_scales(predictor, scored, rows, size)
        scales, calibrates = scales + further, q.all_of([sampled, q.ge(_UNIT, SCALING_SHARE)])
    ranked = _with_ranks(q.select([q.named(size, _SIZE.name)], scored.source, where=calibrates))
    rank, total = q.column("size_rank"), q.column("total")
    step = q.cast(q.floor(q.add(q.div(q.cast(total, "DOUBLE"), MAX_RANKS), 1)), "BIGINT")
    from_end = q.least(q.sub(rank, 1), q.sub(total, rank))
    is_kept = q.any_of([q.eq(q.mod(from_end, step), 0), q.lt(from_end, step)])
    minimum = q.select([0, q.min_of(q.cast(ACTUAL, "DOUBLE"))], scored.source)
    query = q.union_all([minimum, q.select([rank, _SIZE], ranked, where=is_kept)])
    (_, min_actual), *found = sorted(scored.engine.rows(query))
    if not found:
        return None
    ranks = [int(rank) for rank, _ in found]
    # Rounded outward, so that a new error that equals a bound stays within it.
    outward = (size + abs(size) * (1e-8 if 2 * rank > ranks[-1] else -1e-8) for rank, size in found)
    sizes = [round_significant(size, 9) for size in outward]
    return ErrorSizes(ranks[-1], ranks, sizes, scales, min_actual >= 0, is_signed=True)


def _group_scale(by: Feature, scored: ScoredRows) -> tuple[list[ErrorScale], q.Expr]:
    """Return a scale with a factor for each group of --by, and SQL for the error divided by that factor.

    A group has few held-out rows, so all of them go into its factor. To keep that from flattering the calibration, each
    row's own error is left out of the factor that divides it.
    """
    dialect, size = scored.engine.dialect, q.call("ABS", _ERROR)
    found = scored.engine.rows(q.select([GROUP, q.count(), q.sum_of(size)], scored.source, group_by=[GROUP]))
    codes = {level: code for code, level in enumerate(by.levels, 1)}
    texts, (counts, totals) = {}, np.zeros((2, by.other_code + 1))
    for text, rows, total in found:
        code = MISSING if text is None else codes.get(level_from_text(text, by.kind), by.other_code)
        counts[code], totals[code] = counts[code] + rows, totals[code] + total
        if MISSING < code < by.other_code:
            texts[text] = code
    mean = round_significant(totals.sum() / counts.sum(), 9)
    if not (mean and texts):
        return [], _ERROR
    relative = (totals / mean).round(6)
    prior = _likeliest_prior(counts, relative)
    factors = [round_significant(each, 4) for each in (relative + prior) / (counts + prior)]
    index = q.coalesce(q.add(dialect.level_index(GROUP, list(texts)), 2), q.when(q.is_null(GROUP), 0, 1))
    order = [MISSING, by.other_code, *texts.values()]
    total, rows = (
        dialect.lookup(q.cast(index, "INTEGER"), each[order].tolist())
        for each in (relative + prior, counts - 1 + prior)
    )
    without_own = q.div(q.greatest(q.sub(total, q.div(size, mean)), prior), rows)
    return [ErrorScale(by.name, [], factors)], q.div(_ERROR, without_own)


def _likeliest_prior(counts: Floats, totals: Floats) -> float:
    """Return the one of `GROUP_PRIORS` that best explains the groups' sums of errors. It is small where groups differ
    much.

    The criterion is the marginal likelihood of exponential errors whose rates have a gamma distribution.
    """

    def log_likelihood(prior: float) -> float:
        gammas = sum(math.lgamma(prior + count) - math.lgamma(prior) for count in counts)
        return float(gammas + (prior * math.log(prior) - (prior + counts) * np.log(prior + totals)).sum())

    return float(max(GROUP_PRIORS, key=log_likelihood))


def _with_ranks(sizes: exp.Select) -> exp.Select:
    index = q.named(q.over(q.call("ROW_NUMBER"), order_by=[_SIZE]), "size_rank")
    return q.select([_SIZE, index, q.named(q.over(q.count()), "total")], sizes)


def _prediction_edges(scored: ScoredRows, rows: exp.Select) -> list[float]:
    """Return quantiles of the predictions, as the edges of bins. The more rows there are, the more bins."""
    ranked = _with_ranks(q.select([q.named(PREDICTED, _SIZE.name)], rows))
    total = q.cast(q.column("total"), "DOUBLE")
    bins = q.floor(q.least(q.add(q.call("SQRT", q.div(total, 20.0)), 2.0), 20.0))
    part = q.named(q.floor(q.div(q.mul(q.sub(q.column("size_rank"), 1), bins), total)), "part")
    tops = q.select([q.max_of(_SIZE)], q.select([_SIZE, part], ranked), group_by=[q.column("part")])
    return sorted({round_significant(top, 9) for (top,) in scored.engine.rows(tops)})[:-1]


def _choose_scales(
    predictor: Predictor, scored: ScoredRows, rows: exp.Select, size: q.Expr
) -> tuple[list[ErrorScale], q.Expr]:
    """Choose scales greedily, each for the error that the earlier ones leave. Return them, and SQL for the scaled error."""
    dialect, features = scored.engine.dialect, predictor.features
    unused: list[tuple[ErrorScale, q.Expr]] = [
        (each, _bin_column(index)) for index, each in enumerate(_candidate_scales(predictor))
    ]
    if edges := _prediction_edges(scored, rows):
        own = ErrorScale(None, edges)
        unused.insert(0, (own, own.code(features, PREDICTED, dialect)))
    scales = list[ErrorScale]()
    while unused and len(scales) < MAX_SCALES:
        sums = [np.zeros((2, scale.codes(features))) for scale, _ in unused]
        code, queries = q.column("code"), []
        for index, (_, value) in enumerate(unused):
            absolute = q.named(q.call("ABS", size), _SIZE.name)
            coded = q.select([q.named(q.cast(value, "INTEGER"), code.name), absolute], rows)
            queries.append(q.select([index, code, q.count(), q.sum_of(_SIZE)], coded, group_by=[code]))
        for index, bin_code, *figures in scored.engine.rows(q.union_all(queries)):
            sums[index][:, bin_code] = figures
        gains, factors = zip(*(_fit_factors(*each) for each in sums), strict=True)
        if max(gains) <= 0:
            break
        best = gains.index(max(gains))
        scale, value = unused.pop(best)
        scales.append(structs.replace(scale, factors=factors[best]))
        size = q.div(size, dialect.lookup(value, factors[best]))
    return scales, size


def _fit_factors(counts: Floats, totals: Floats) -> tuple[float, list[float]]:
    """Given each bin's rows and sum of errors, return the gain in Laplace log likelihood, and a factor for each bin."""
    if totals.sum() <= 0:
        return 0.0, []
    relative = totals / totals.sum() * counts.sum()
    factors = np.maximum((relative + PRIOR_ROWS) / (counts + PRIOR_ROWS), MIN_FACTOR).round(4)
    gain = (relative - relative / factors - counts * np.log(factors)).sum()
    return round(float(gain), 6) - GAIN_PER_BIN * (np.count_nonzero(counts) - 1) - 1e-6, factors.tolist()
