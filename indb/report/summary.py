"""The part of the report that is for whoever decides whether, and how, to use a model."""

from indb.catalog.drift import quality_when_fitted
from indb.core.sections import Section
from indb.evaluation.baselines import best_baseline
from indb.evaluation.drift import describe
from indb.evaluation.drift.results import ALL, MOVED, DriftFindings
from indb.evaluation.summaries.cutoffs import cutoff_table, cutoffs_section, with_points
from indb.evaluation.summaries.deciles import decile_table, deciles_section
from indb.report import business_charts, conclusion, segments
from indb.report.charts import Chart
from indb.report.entry import ReportEntry

DRIFT_ROWS = 10


def summary(entry: ReportEntry) -> dict[str, object]:
    """Return the values that the template summary.html prints."""
    target = entry.model.predictor.target
    is_rate = bool(target and target.classes)
    dependence = business_charts.dependence_charts(entry.dependence, is_rate) if entry.dependence else []
    return {
        "headline": conclusion.headline(entry),
        "findings": [*conclusion.findings(entry), *segments.summary_lines(entry)],
        "facts": conclusion.facts(entry),
        "warnings": entry.warnings(),
        "has_fallen": bool(conclusion.current_falls(entry.drift)),
        "tables": _tables(entry, is_rate),
        "dependence": dependence,
        "dependence_note": entry.dependence_note,
        "segments": segments.segment_values(entry),
        "drift": _drift(entry, entry.drift, is_rate) if entry.drift else None,
    }


def _tables(entry: ReportEntry, is_rate: bool) -> list[tuple[Section, Chart]]:
    if (evaluation := entry.evaluation) is None:
        return []
    tables = []
    if deciles := decile_table(evaluation):
        tables.append((deciles_section(evaluation, deciles), business_charts.decile_chart(deciles, is_rate)))
    if cutoffs := cutoff_table(evaluation, [] if evaluation.cutoffs else entry.model.predictor.rule.costs):
        cutoffs = with_points(cutoffs, entry.model.predictor, evaluation)
        plain = best_baseline(evaluation, "cost") if len(evaluation.labels) == 2 else None
        tables.append((cutoffs_section(evaluation, cutoffs), business_charts.cutoff_chart(cutoffs, plain)))
    return tables


def _drift(entry: ReportEntry, history: DriftFindings, is_rate: bool) -> dict[str, object]:
    model, periods, grid = entry.model, list(history.by_period()), []
    for index, (name, own) in enumerate(history.by_feature().items()):
        if index < DRIFT_ROWS or any(each.exceeds(MOVED) for each in own):
            cells = {each.period: (describe.index_cell(each), each.verdict) for each in own}
            grid.append((name, [cells.get(period, ("", "unknown")) for period in periods]))
    charts, fitted = [], quality_when_fitted(model)
    by_period = [each for each in history.quality if each.period != ALL]
    if len(by_period) > 1 and not history.is_by_segment:
        measure = model.predictor.task.measures[0]
        when_fitted = fitted.metrics.get(measure) if fitted else None
        charts = business_charts.quality_charts(by_period, is_rate, measure, when_fitted)
    noun = "segments" if history.is_by_segment else "periods"
    divided = f" The {noun} are of {history.period_by}." if history.period_by else ""
    return {
        "lines": [*describe.verdict_lines(history), f"The latest check was of {entry.last_check}.{divided}"],
        "periods": periods,
        "noun": noun.removesuffix("s"),
        "has_fallen": bool(history.falls),
        "grid": grid,
        "columns": describe.columns_section(history, DRIFT_ROWS),
        "quality": describe.quality_section(history, model.target, fitted) if history.quality else None,
        "charts": charts,
    }
