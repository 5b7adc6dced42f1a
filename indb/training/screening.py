"""Screening for slips (typing errors) before the rows are split, so that training and test rows treat them alike."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from indb.core.errors import listed
from indb.core.sections import counted
from indb.data.columns.feature import Feature
from indb.data.columns.spread import chunks, spreads
from indb.data.columns.tails import MAX_VALUE, Tails, tails
from indb.data.far_values import Covariate, Slips, find_slips
from indb.data.profiling.selection import Candidate, Selection
from indb.data.rows.rows import Rows
from indb.methods.options import LearnerOptions
from indb.sqlgen import expr as q
from indb.sqlgen.dialect import Dialect
from indb.sqlgen.kinds import NUMERIC, Column

SAMPLE_ROWS = 10_000
TARGET_MARGIN = 5.0
"""Dropping a real target biases every total, so a slip must lie this many times as far out as the fence."""
MAX_EFFECTIVE_ROWS, MAX_EFFECTIVE_SHARE = 50, 0.05
"""Weights are too uneven if they leave fewer effective rows than both of these."""
MAX_DOMINANT_SHARE, MIN_VARIANCE_SHARE = 0.05, 0.5
"""Far values dominate a column if so small a share of the rows carries so large a share of its variance."""


class _FarTails(NamedTuple):
    """The tails of a column in which some row lies beyond a fence."""

    for_slips: Tails
    for_warning: Tails
    """The same tails with more rows allowed to be far, because a warning changes no result."""


def screen_for_slips(
    selection: Selection, settings: Collection[LearnerOptions], by: Column | None
) -> tuple[Selection, q.Expr | None]:
    """Drop the rows whose numeric target is a slip. Also return the condition that a row must meet to be tested on.

    Squared errors would let one such row outweigh all the rest. If no algorithm is robust, as with
    --penalty 0, the slips are only named. So are far values that may be real, if they dominate a column.
    """
    target, rows = selection.target, selection.rows
    if target.classes or all(each.keep_extremes for each in settings):
        return selection, None
    candidates = [*selection.candidates, *([Candidate(by, True, True)] if by else [])]
    usable = [each for each in candidates if each.column.kind != "other"]
    covariates = {each.column.name: _covariate(rows.dialect, each) for each in usable}
    values = {target.name: target.value(rows.dialect)}
    if any(each.extrapolates for each in settings):
        values |= {name: each.value for name, each in covariates.items() if each.is_number}
    slips: dict[str, Slips] = {}
    crossed = _find_far_tails(rows, values)
    for name, (found, _) in crossed.items():
        if name == target.name:
            slips[name] = find_slips(rows, values[name], found, [*covariates.values()], TARGET_MARGIN)
        else:
            slips[name] = find_slips(rows, values[name], found, [Covariate(values[target.name], True)])
    slips = {name: each for name, each in slips.items() if each.examples}
    shown = {name: f"{name} ({each.examples[-1]:.10g})" for name, each in slips.items()}

    notes, warnings, is_testable = [], [], None
    dominated = []
    for name, (_, found) in crossed.items():
        others = (
            rows.where(q.negated(slips[name].is_slip(values[name])), rows.count) if name in slips else rows
        )
        if description := _dominant_values(others, values[name], found):
            dominated.append(f"{name} ({description})")
    if dominated:
        warnings.append(
            f"A few far values carry most of the variance of {listed(dominated)}. They may be real, so they were "
            "kept, and they can sway the model and its estimate. If they are mistakes, correct them or leave them "
            "out with --where. If they are real, --keep-extremes says so."
        )
    if slips and not any(each.is_robust for each in settings):
        warnings.append(
            f"A value far from all others, as a typing slip is, lies in {listed(shown.values())}. This fit and its "
            "estimate take it as it is. If it is a slip, correct it or leave it out with --where."
        )
    elif slips:
        if own := slips.pop(target.name, None):
            rows = rows.where(q.negated(own.is_slip(values[target.name])))
            notes.append(
                f"Left out of training and of the estimate: {counted(selection.rows.count - rows.count, 'row')} "
                f"whose {shown[target.name]} is far from all others, as a typing slip is. "
                "--keep-extremes uses every row."
            )
        if slips:
            has_slip = q.any_of([each.is_slip(values[name]) for name, each in slips.items()])
            is_testable = q.negated(has_slip)
            notes.append(
                f"Never tested on: {counted(rows.where(has_slip).count, 'row')} with a value of "
                f"{listed(shown[name] for name in slips)} far from all others, as a typing slip is. "
                "--keep-extremes uses every row."
            )
    return replace(selection, rows=rows, notes=selection.notes + notes, warnings=warnings), is_testable


def _dominant_values(rows: Rows, value: q.Expr, found: Tails) -> str | None:
    """Describe the values beyond the fences, if they carry most of the squared distance from the median."""
    is_far = q.negated(q.between(value, found.low_fence.limit, found.high_fence.limit))
    # The bounds keep the squares from overflowing and underflowing.
    distance = q.greatest(q.call("ABS", q.sub(value, found.median)), found.mad / 1e6)
    mads = q.div(q.least(distance, min(found.mad * 1e12, MAX_VALUE)), found.mad)
    square, far = q.mul(mads, mads), q.when(is_far, value)
    figures = [q.sum_of(square), q.sum_of(q.when(is_far, square)), q.count(far), q.min_of(far), q.max_of(far)]
    present = rows.where(q.not_null(value), rows.count)
    [(total, carried, count, low, high)] = rows.engine.rows(present.select(figures))
    if not count or carried <= MIN_VARIANCE_SHARE * total:
        return None
    span = f"at {low:.10g}" if low == high else f"from {low:.10g} to {high:.10g}"
    return f"{counted(count, 'row')} {span}"


def weight_warnings(rows: Rows) -> list[str]:
    """Warn if a few rows have nearly all the weight, judged by Kish's effective sample size."""
    if rows.weight is None or rows.holds_counts or rows.count * MAX_EFFECTIVE_SHARE <= 1:
        return []
    weight = q.cast(rows.weight, "DOUBLE")
    figures = [q.sum_of(weight), q.sum_of(q.mul(weight, weight)), q.max_of(weight)]
    [(total, squares, largest)] = rows.engine.rows(rows.select(figures))
    if not squares or total**2 / squares >= min(MAX_EFFECTIVE_ROWS, MAX_EFFECTIVE_SHARE * rows.count):
        return []
    return [
        f"The weights are so uneven that {rows.count:,} rows count as about {total**2 / squares:.0f}, so neither "
        f"the model nor its estimate can be trusted. The largest weight is {largest:.10g}. "
        "Check the --weight column for typing slips, or cap it."
    ]


def _covariate(dialect: Dialect, candidate: Candidate) -> Covariate:
    column = candidate.column
    if column.kind not in (*NUMERIC, "numeral") or candidate.categorical or column.is_nominal:
        return Covariate(dialect.text(q.column(column.name)), False)
    feature = Feature(column.name, column.type, column.kind, "number", null_codes=list(candidate.null_codes))
    return Covariate(feature.number(dialect), True)


def _find_far_tails(rows: Rows, values: dict[str, q.Expr]) -> dict[str, _FarTails]:
    """Return the tails of those columns in which some row lies beyond a fence."""
    crossed = {}
    for names in chunks(list(values)):
        columns = [q.column(f"value{index}") for index in range(len(names))]
        named = [q.named(values[name], column.name) for name, column in zip(names, columns, strict=True)]
        sample = rows.sample(SAMPLE_ROWS, "slips").select(named)
        found = spreads(rows.engine, sample, columns, None)
        ends: Sequence[float]
        if rows.count > SAMPLE_ROWS:
            figures = [figure(values[name]) for name in names for figure in (q.min_of, q.max_of)]
            [ends] = rows.engine.rows(rows.select(figures))
        for index, (name, spread) in enumerate(zip(names, found, strict=True)):
            if spread.distinct > 1:
                is_whole = rows.count <= SAMPLE_ROWS
                low, high = (
                    (spread.lows[0], spread.highs[-1]) if is_whole else ends[2 * index : 2 * index + 2]
                )
                both = _FarTails(tails(spread), tails(spread, MAX_DOMINANT_SHARE))
                if any(low < each.low_fence.limit or high > each.high_fence.limit for each in both):
                    crossed[name] = both
    return crossed
