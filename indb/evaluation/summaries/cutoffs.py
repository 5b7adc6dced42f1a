"""The table of cutoffs: for a few round cutoffs, what flagging the rows that reach them would catch and cost."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from indb.core.arrays import Floats
from indb.core.sections import Cell, Section, Verbatim, aligned, figure, percent
from indb.data.columns.edges import short_between, threshold_text
from indb.data.columns.levels import shown_levels
from indb.evaluation.baselines import best_baseline
from indb.evaluation.costs import prices_of
from indb.evaluation.results import Curve, CutoffFigures, Evaluation, ratio
from indb.evaluation.scored import ScoredRows
from indb.evaluation.summaries.deciles import decile_table, deciles_section
from indb.evaluation.summaries.describe import measured_rows
from indb.model.predictor import BasePredictor
from indb.sqlgen import expr as q

SHARES = (0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
"""The cutoffs are chosen to flag about these shares of the rows."""
UNIT_COSTS = [[0.0, 1.0], [1.0, 0.0]]


def _points(curve: Curve, shares: Sequence[float]) -> list[int]:
    return [int(np.abs(curve.share - share).argmin()) for share in shares]


def round_cutoffs(curve: Curve) -> list[float]:
    """Return the cutoffs in descending order. Each is the shortest number that flags about one of the SHARES."""
    points, last = sorted(set(_points(curve, SHARES))), len(curve.thresholds) - 1
    found = set()
    for earlier, point, following in zip([0, *points], points, [*points[1:], last], strict=False):
        if point < last:
            high = curve.thresholds[min((earlier + point) // 2 + 1, point)]
            low = curve.thresholds[max((point + following) // 2, point + 1)]
            found.add(0.0 - short_between(-high, -low, "real") if low < high else high)
    return sorted(found, reverse=True)


def _cutoff(score: float | None, flagged: Floats, totals: Floats, cost: float | None) -> CutoffFigures:
    """Compute one cutoff's figures. Both arrays hold the weight of the other classes, then that of the positive one."""
    (_, hits), (_, misses), size = flagged, totals - flagged, float(flagged.sum())
    rest = max(float(totals.sum()) - size, 0.0) * (size < totals.sum() * (1 - 1e-12))
    share = size / float(totals.sum())
    return CutoffFigures(score, share, ratio(hits, size), ratio(misses, rest), ratio(hits, totals[1]), cost)


def measure_cutoffs(scored: ScoredRows, curve: Curve) -> list[CutoffFigures]:
    """Measure the round cutoffs. One statement counts the rows between them, so the figures are exact."""
    if not (cutoffs := round_cutoffs(curve)):
        return []
    positive, band, side = scored.target.positive, q.column("band"), q.column("side")
    branches = ((q.ge(scored.scores[positive], each), index) for index, each in enumerate(cutoffs))
    bands = q.case(branches, len(cutoffs))
    amounts = {f"amount{index}": scored.weighed(each) for index, each in enumerate(scored.amounts)}
    columns = {band.name: bands, side.name: scored.is_positive, **amounts}
    rows = q.select(map(q.named, columns.values(), columns), scored.source)
    query = q.select([band, side, *map(q.sum_of, map(q.column, amounts))], rows, group_by=[band, side])
    sums = np.zeros((len(cutoffs) + 1, len(amounts), 2))  # (bands, amounts, others and positives)
    for index, is_positive, *figures in scored.engine.rows(query):
        sums[index, :, is_positive] = figures
    flagged, order = sums.cumsum(axis=0), [1 - positive, positive]
    prices, totals, found = prices_of(scored, 2) if scored.target.classes == 2 else None, flagged[-1], []
    for cutoff, band_sums, own in zip(cutoffs, sums, flagged, strict=False):
        cost = None
        if prices:
            decided = np.stack([totals - own, own], axis=2)
            cost = float((prices.factors[:, order][:, :, order] * decided).sum() / totals[0].sum())
        if band_sums[0].any():
            found.append(_cutoff(cutoff, own[0], totals[0], cost))
    return found


def _from_curve(curve: Curve) -> list[CutoffFigures]:
    """Take the cutoffs from the curve, for a model of an earlier release that stored nothing else."""
    flagged = np.column_stack([curve.false_positives, curve.true_positives])
    points = sorted(set(_points(curve, SHARES)) - {len(flagged) - 1})
    return [_cutoff(curve.thresholds[index], flagged[index], flagged[-1], None) for index in points]


def cutoff_table(evaluation: Evaluation, costs: Sequence[Sequence[float]] = ()) -> list[CutoffFigures]:
    """Return the cutoffs and the measured rule, ordered by the share flagged. `costs` replace the measured costs."""
    if (curve := evaluation.curve) is None:
        return []
    table, index = list(evaluation.cutoffs) or _from_curve(curve), evaluation.labels.index(curve.label)
    if evaluation.confusion:
        confusion = np.array(evaluation.confusion)
        hits, events = confusion[index, index], confusion[index].sum()
        flagged = np.array([confusion[:, index].sum() - hits, hits])
        totals = np.array([confusion.sum() - events, events])
        table.append(_cutoff(None, flagged, totals, evaluation.metrics.get("cost")))
    table.sort(key=lambda each: each.flagged_share)
    if len(costs or evaluation.labels) != 2:
        return [structs.replace(each, cost=None) for each in table]
    if costs or not evaluation.is_priced:
        return [structs.replace(each, cost=_cost(each, costs or UNIT_COSTS, index)) for each in table]
    return table


def with_points(
    table: list[CutoffFigures], predictor: BasePredictor, evaluation: Evaluation
) -> list[CutoffFigures]:
    """Add each cutoff in points, if the model has points and they are for the class that was measured."""
    cutoffs = predictor.point_cutoffs()
    if cutoffs is None or evaluation.positive != predictor.task.positive:
        return table
    return [
        each if each.cutoff is None else structs.replace(each, points=cutoffs.points(each.cutoff))
        for each in table
    ]


def _cost(cutoff: CutoffFigures, costs: Sequence[Sequence[float]], positive: int) -> float:
    flagged = positive, cutoff.flagged_share, cutoff.rate_flagged
    sides = flagged, (1 - positive, 1 - cutoff.flagged_share, cutoff.rate_not_flagged)
    return sum(
        share * (rate * costs[positive][guess] + (1 - rate) * costs[1 - positive][guess])
        for guess, share, rate in sides
        if rate is not None
    )


def _cutoff_text(cutoff: float) -> str:
    text = threshold_text(cutoff, "real")
    return text if len(text) <= 12 else f"{cutoff:.6g}"


def cutoff_sections(
    evaluation: Evaluation, table: Sequence[CutoffFigures], has_costs: bool = False
) -> list[Section]:
    """Return the table of cutoffs and that of deciles. A regression has only the deciles."""
    sections = [cutoffs_section(evaluation, table, has_costs)] if table else []
    sections += [deciles_section(evaluation, deciles)] if (deciles := decile_table(evaluation)) else []
    return sections or [Section(lines=["There are no cutoffs: they take scores, and rows of two classes."])]


def cutoffs_section(
    evaluation: Evaluation, table: Sequence[CutoffFigures], has_costs: bool = False
) -> Section:
    assert evaluation.curve
    [label], is_probability = shown_levels([evaluation.curve.label]), bool(evaluation.curve.score_sums)
    costs = [each.cost for each in table if each.cost is not None]
    score = "probability" if is_probability else "score"
    lines = [f"An event is a row of class {label}. A row is flagged if its {score} reaches the cutoff."]
    if costs and not has_costs and not evaluation.is_priced:
        lines.append("Each error costs 1 here. To weigh a miss against a false alarm, give --costs.")
    elif costs and not has_costs and (plain := best_baseline(evaluation, "cost")) is not None:
        lines.append(f"Without a model, flagging all rows or none costs at least {figure(plain)} per row.")
    has_points = any(each.points is not None for each in table)
    if has_points:
        lines[0] += " Those are the rows with fewer points than are shown beside it."
    rows: list[list[Cell]] = []
    for each, cost in zip(table, aligned([each.cost for each in table]), strict=True):
        shares = each.flagged_share, each.rate_flagged, each.rate_not_flagged, each.recall
        cells: list[Cell] = [Verbatim("current rule" if each.cutoff is None else _cutoff_text(each.cutoff))]
        if has_points:
            cells.append(None if each.points is None else Verbatim(f"{each.points:.10g}"))
        cells += [None if share is None else Verbatim(percent(share)) for share in shares]
        if costs:
            is_cheapest = each.cost is not None and each.cost <= min(costs) + 1e-9 * abs(min(costs))
            mark = "least cost" if has_costs or evaluation.is_priced else "fewest errors"
            cells += [cost, mark if is_cheapest else ""]
        rows.append(cells)
    header = [
        "cutoff",
        *["points"] * has_points,
        "flagged",
        "event rate if flagged",
        "event rate if not flagged",
        "events caught",
    ]
    header += ["cost per row", ""] if costs else []
    return Section(f"Cutoffs, on {measured_rows(evaluation)}", lines, header, rows)
