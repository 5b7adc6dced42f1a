"""Checking whether a table's rows, and a model's scores and quality on them, have moved since training."""

from typing import Annotated, Any

import msgspec

from indb.catalog.drift import is_weighted, quality_when_fitted
from indb.catalog.model import Model
from indb.catalog.store import Catalog, Run
from indb.commands.shared.drift_check import check_drift
from indb.commands.shared.measuring import record
from indb.commands.shared.seen_rows import training_warnings
from indb.commands.shared.watching import MonitoredTable, MonitorOptions, open_for_monitoring
from indb.core.errors import DataError, listed
from indb.core.frames import ColumnLists, columns_of_records
from indb.core.options import Heading, Help, Request
from indb.core.sections import Displayed, Section, counted
from indb.core.sources import DataSource
from indb.data.columns.clocks import is_clock
from indb.data.columns.moments import MOMENTS
from indb.data.loading.options import SourceOptions
from indb.data.rows.rows import Rows
from indb.derived.related.checking import check_related
from indb.engines.base import Engine
from indb.evaluation.drift import describe
from indb.evaluation.drift.checking import sampled
from indb.evaluation.drift.periods import DriftPeriods, Span, divided, undivided
from indb.evaluation.drift.results import ALL, MOVED, Drift, DriftFindings, Fall, PeriodQuality
from indb.sqlgen import expr as q

DRIFT_FOUND = 3
"""The exit code when the check of --fail-above fails."""

Limit = Annotated[
    float,
    Help(f"Exit with code {DRIFT_FOUND} if quality has fallen, or a PSI is above this, as in 0.25.", ge=0),
]

ScoredRowCount = Annotated[
    int,
    Help("Rows to score for the score's PSI and the quality: 100,000, or more for a rare class.", ge=1000),
]
SCORED_ROWS, MAX_SCORED_ROWS = 100_000, 2_000_000
RARE_CLASS_ROWS = 1_000
"""The sample is made large enough to hold about this many rows of the rarest class."""


class MonitorRequest(Request, frozen=True, kw_only=True):
    rows: Annotated[MonitorOptions, Heading("Rows and columns")]
    source: Annotated[SourceOptions, Heading("Reading a file")]
    every: Annotated[Span | None, Help("The span of a period, for a date; by default month.")] = None
    fail_above: Limit | None = None
    scored_rows: ScoredRowCount | None = None


class Monitored(Displayed, kw_only=True):
    warnings: list[str]
    """In this order: any fall in quality, why the check failed, what could not be measured, and any use of training rows."""
    falls: list[Fall]
    model: str
    table: str
    rows: int
    run: str | None
    """The id of the run, or None if the figures could not be stored."""
    failed: bool
    notes: list[str]
    period_by: str | None
    drift: list[Drift]
    quality: list[PeriodQuality]
    bins: dict[str, dict[str, Any]]
    """For each column and the score: the labels of its bins, and their shares in training."""
    parts: list[Section]

    @property
    def exit_code(self) -> int:
        return DRIFT_FOUND if self.failed else 0

    def sections(self) -> list[Section]:
        return self.parts

    def main_table(self) -> ColumnLists:
        return columns_of_records(map(msgspec.structs.asdict, self.drift))

    def document(self) -> dict[str, Any]:
        return {name: value for name, value in msgspec.structs.asdict(self).items() if name != "parts"}


def monitor(engine: Engine, reference: str, table: DataSource, request: MonitorRequest) -> Monitored:
    run = Run("monitor")
    if request.rows.period is None:
        request.refuse(["every"], "needs --period", "Name the column that holds each row's date.")
    model = Catalog(engine).load(reference)
    watched = open_for_monitoring(engine, model, table, request.source, request.rows)
    relation, rows = watched.relation, watched.rows
    periods = _periods(model, watched, request.every)
    sample = sampled(rows, periods, request.scored_rows or _rows_to_score(model, watched))
    findings = check_drift(model, watched, periods, sample)

    failures = _failures(model, findings, request.fail_above)
    trained = model.predictor, model.reference, model.trained_rows
    unmatched, matches = check_related(
        engine, rows.select([q.star()]), *trained, allow_unusable=True, checks_values=False
    )
    warnings = [*map(str, unmatched), *_unmeasured_lines(model, findings)]
    if findings.quality and (overlap := training_warnings([model], relation, rows, request.rows.where)):
        warnings += overlap.values()
        for each in findings.quality:
            each.is_test = False
    notes = _notes(model, watched, findings, sample) + matches
    run.related = watched.related.table_names
    stored = record(engine, run, relation.label, rows.count, [findings.catalog_rows(run.id)], model)
    verdicts = describe.verdict_lines(findings)
    first, others = (verdicts[:1], verdicts[1:]) if findings.falls else ([], verdicts)
    if findings.quality and not findings.falls and (when_fitted := quality_when_fitted(model)):
        others.append(describe.no_fall_line(findings, when_fitted, model.target))
    elif not findings.falls and not model.is_estimate_a_test and not is_weighted(model):
        others += describe.miscalibration_lines(findings, model.target)
    opening = [*first, *failures, *others, *warnings, *notes]
    return Monitored(
        warnings=[*first, *failures, *warnings],
        falls=findings.falls,
        model=model.reference,
        table=relation.label,
        rows=rows.count,
        run=run.id or None,
        failed=bool(failures),
        notes=[*notes, stored],
        period_by=periods.by,
        drift=findings.drift,
        quality=findings.quality,
        bins=describe.training_bins(watched.features, model.drift_reference),
        parts=[Section(lines=opening), *_tables(model, findings), Section(lines=[stored])],
    )


def _rows_to_score(model: Model, watched: MonitoredTable) -> int:
    if watched.is_known is None or not model.target.classes:
        return SCORED_ROWS
    rarest = max(min(model.predictor.baseline, default=1.0), RARE_CLASS_ROWS / MAX_SCORED_ROWS)
    return max(SCORED_ROWS, round(RARE_CLASS_ROWS / rarest))


def _periods(model: Model, watched: MonitoredTable, span: Span | None) -> DriftPeriods:
    if not (column := watched.period):
        return undivided(watched.rows)
    offered = [each for each in model.predictor.features if each.name == column.name]
    is_feature = any(not is_clock(each, model.time_by) for each in offered)
    return divided(watched.rows, column, span, is_feature)


def _notes(model: Model, watched: MonitoredTable, findings: DriftFindings, sample: Rows) -> list[str]:
    relation, by = watched.relation, findings.period_by
    noun = "segment" if findings.is_by_segment else "period"
    divisions = f", in {counted(len(findings.by_period().keys() - {ALL}), noun)} of {by}" if by else ""
    opening = f"{model.reference} on {counted(watched.rows.count, 'row')} of {relation.label}{divisions}."
    notes = [opening, *relation.notes, *watched.related.notes]
    if watched.lacking:
        notes.append(
            f"Not checked, because the table lacks them or holds them as another type: {listed(watched.lacking)}."
        )
    if sample is not watched.rows:
        notes.append(
            f"The score and the quality are from a sample of about {sample.count:,} rows (--scored-rows)."
        )
    if findings.is_by_segment:
        notes.append(
            f"The values of {by} seem to be groups, not periods. Groups are bound to differ, so only all rows together are "
            "judged. If they are periods after all, give the column a name with 'period' in it."
        )
    known = (model.time_by, watched.period and watched.period.name)
    unknown = [each for each in watched.features if each.kind not in MOMENTS and each.name not in known]
    guessed = [each for each in unknown if is_clock(each, None)]
    if guessed:
        names = listed(each.name for each in guessed)
        notes.append(f"Checked only for missing or implausible values, because time moves them: {names}.")
    moved = {each.feature for each in findings.drift if each.exceeds(MOVED)}
    excused = [each for each in findings.drift if each.feature not in moved]
    aggregates = [each for each in excused if model.predictor.derived.ageing(each.feature)]
    if grown := dict.fromkeys(each.feature for each in aggregates if each.verdict == "time"):
        notes.append(f"These have moved only as far as longer histories explain: {listed(grown)}.")
    if seasonal := dict.fromkeys(describe.subject(e.feature) for e in excused if e.verdict == "seasonal"):
        notes.append(
            f"These move with the season, as they did in training, which is not drift: {listed(seasonal)}."
        )
    if any(each.verdict == "no holdout" for each in findings.drift):
        notes.append(
            "No rows were held out, and a model scores its training rows differently from new ones. So the score "
            "counts only where a column has moved too."
        )
    if findings.quality and not quality_when_fitted(model):
        remedy = (
            "Import it with a table of new rows, and --unseen."
            if model.origin
            else "Fit it again with a holdout."
        )
        notes.append(
            f"{model.reference} stored no test that these rows can be compared with, so its quality is only tested "
            f"against guessing. {remedy}"
        )
    return notes


def _tables(model: Model, findings: DriftFindings) -> list[Section]:
    sections = [describe.columns_section(findings)]
    has_moved = findings.is_by_segment or any(each.exceeds(MOVED) for each in findings.drift)
    if findings.period_by and (has_moved or not findings.quality):
        sections.append(describe.periods_section(findings))
    if findings.quality:
        sections.append(
            describe.quality_section(findings, model.target, quality_when_fitted(model), brief=True)
        )
    # If quality has fallen, its table comes first, as does the sentence about it.
    return [sections[-1], *sections[:-1]] if findings.falls else sections


def _failures(model: Model, findings: DriftFindings, limit: float | None) -> list[str]:
    if limit is None:
        return []
    if not findings.quality and all(each.psi is None for each in findings.drift):
        cause = f"{model.reference} has no stored distribution to check, so --fail-above could never fail."
        raise DataError(cause, "Fit it again, or drop --fail-above.")
    beyond = DriftFindings(None, [each for each in findings.drift if each.exceeds(limit)], [])
    names = [describe.subject(name) for name in beyond.by_feature()]
    causes = ["quality has fallen"] * bool(findings.falls)
    causes += [f"the PSI is above {limit:g} for {listed(names)}"] * bool(names)
    return [f"Failed: {', and '.join(causes)}."] if causes else []


def _unmeasured_lines(model: Model, findings: DriftFindings) -> list[str]:
    names = [] if model.drift_reference else ["the score"]
    names += dict.fromkeys(each.feature for each in findings.drift if each.verdict == "unknown")
    lacking = listed(names)
    cause = f"{model.reference} was stored by an earlier release, without the distribution of {lacking}."
    return [f"{cause} Fit it again to get their PSI."] if names else []
