"""Reading a version's reference quality, and the results that `monitor` has stored for it."""

from datetime import datetime

from msgspec import structs

from indb.catalog import schema
from indb.catalog.model import Model
from indb.engines.base import Engine
from indb.engines.store import is_version
from indb.evaluation.drift.periods import period_order
from indb.evaluation.drift.quality_reference import QualityReference, quality_reference
from indb.evaluation.drift.results import ALL, CHECK_OF, Drift, DriftFindings, Fall, PeriodQuality


def is_weighted(model: Model) -> bool:
    return any(model.options.get(name) for name in ("weight", "priors"))


def quality_when_fitted(model: Model) -> QualityReference | None:
    """Return the quality to compare later rows with. None if no test of the model counted each row once."""
    if not model.is_estimate_a_test:
        return None
    stored = model.drift_reference.quality if model.drift_reference else None
    if not model.estimate or is_weighted(model):
        return stored
    if stored:  # `decide` may have measured the estimate again, under a new rule
        return structs.replace(stored, metrics=model.estimate.metrics)
    return quality_reference(model.estimate)


def drift_history(engine: Engine, model: Model, max_periods: int) -> tuple[DriftFindings, str] | None:
    """Return the stored findings of the last periods, and a text that says which rows the latest run read, and when.

    Only the runs that have the same column of periods as the latest count, and each period comes from the newest run that
    has it. A run without periods counts as one period.
    """
    found, where = schema.inspect(engine), is_version("model", model.name, model.version)
    stored = schema.read(engine, found, "drift", ["run", "period_by", *Drift.__struct_fields__], where)
    logged = schema.read(engine, found, "runs", ["finished_at", "run", "source"], where) if stored else []
    divisions = {run: by for run, by, *_ in stored}
    runs: dict[str, tuple[str, datetime]] = {
        run: (source, at) for at, run, source in sorted(logged) if run in divisions
    }
    if not runs:
        return None
    *_, latest = runs
    by, periods = divisions[latest], {(run, period) for run, _, period, *_ in stored if run in runs}
    wanted = ["run", "period", "row_count", "metric", "value", "is_test"]
    measured = schema.read(engine, found, "period_metrics", wanted, where)
    periods |= {(run, period) for run, period, *_ in measured if run in runs}
    order = {run: index for index, run in enumerate(runs)}
    newest: dict[str, tuple[str, str | None]] = {}
    comparable = [(run, period) for run, period in periods if divisions[run] == by]
    for run, period in sorted(comparable, key=lambda each: order[each[0]]):
        if period == ALL and run != latest:
            continue
        source, finished = runs[run]
        label = period or f"{finished:%Y-%m-%d}{CHECK_OF}{source}"
        if period is None and (earlier := sum(each.startswith(label) for each in newest)):
            label += f" (no. {earlier + 1})"  # another check of this table on that day, maybe of other rows
        newest[label] = run, period
    in_order = sorted(newest, key=lambda label: (label == ALL, period_order(label))) if by else list(newest)
    labels = {newest[label]: label for label in in_order[-max_periods:]}
    drift: dict[str, list[Drift]] = {label: [] for label in labels.values()}
    for run, _, period, *fields in stored:
        if shown := labels.get((run, period)):
            drift[shown].append(Drift(shown, *fields))
    quality: dict[str, PeriodQuality] = {}
    for run, period, rows, name, value, is_test in measured:
        if shown := labels.get((run, period)):
            quality.setdefault(shown, PeriodQuality(shown, rows, {}, is_test)).metrics[name] = value
    falls: dict[str, list[Fall]] = {label: [] for label in drift}
    fall_columns = ["run", *Fall.__struct_fields__]
    for run, period, *fields in schema.read(engine, found, "quality_falls", fall_columns, where):
        if shown := labels.get((run, period)):
            falls[shown].append(Fall(shown, *fields))
    all_drift = [each for own in drift.values() for each in own]
    all_falls = [each for own in falls.values() for each in sorted(own, key=lambda fall: fall.metric)]
    findings = DriftFindings(by, all_drift, [quality[each] for each in drift if each in quality], all_falls)
    return findings, f"{runs[latest][0]}, on {runs[latest][1]:%Y-%m-%d}"
