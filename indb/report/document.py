"""The report: each model's summary, then the figures of all side by side, and then each model in detail."""

from collections.abc import Sequence

from indb.catalog.history import history_sections
from indb.catalog.model import Model
from indb.catalog.versions import now
from indb.core.sections import Cell, Section, Verbatim
from indb.data.columns.levels import shown_levels
from indb.evaluation.results import Curve, Evaluation
from indb.evaluation.summaries import describe
from indb.model.reading import rules_section
from indb.report import charts
from indb.report.conclusion import comparison
from indb.report.entry import ReportEntry
from indb.report.page import render
from indb.report.summary import summary
from indb.sqlgen.dialect import Dialect

MAX_CLASSES_DRAWN = 40
HOLDOUT_OPTIONS = (
    "seed", "where", "group_by", "time_by", "as_of", "test_from", "priors", "weight", "count", "key",
    "no_entities",
)  # fmt: skip


def document(
    entries: Sequence[ReportEntry], warnings: Sequence[str], notes: Sequence[str], dialect: Dialect
) -> str:
    curves = _curves(entries)
    histories = {entry.model.name: entry.history for entry in entries if entry.history}
    return render(
        "report.html",
        title=", ".join(entry.model.reference for entry in entries),
        written_at=now(),
        warnings=warnings,
        comparison=comparison(entries) if len(entries) > 1 and len(_test_identities(entries)) == 1 else None,
        notes=notes,
        history=[each for name, events in histories.items() for each in history_sections(name, events)],
        overview=_overview(entries),
        legend=[(name, charts.colour(index)) for index, name in enumerate(curves)],
        charts=charts.curve_charts(list(curves.values())) if curves else [],
        models=[_model_values(entry, dialect) for entry in entries],
    )


def _curves(entries: Sequence[ReportEntry]) -> dict[str, Curve]:
    """Return the curves by legend label: one model's for each class, or several models' for their positive class."""
    curves = {}
    for entry in entries:
        for curve in entry.evaluation.curves if entry.evaluation else []:
            if entry.evaluation and (len(entries) == 1 or curve is entry.evaluation.curve):
                [label] = shown_levels([curve.label])
                curves[f"{entry.model.reference}: {entry.model.target.name} = {label}"] = curve
    return curves


def _overview(entries: Sequence[ReportEntry]) -> Section | None:
    measured = {entry.model.reference: entry.evaluation for entry in entries if entry.evaluation}
    if not measured:
        return None
    first = next(iter(measured.values()))
    names = describe.main_measures(first, any(entry.model.predictor.point_scale() for entry in entries))

    def cell(evaluation: Evaluation, name: str) -> Cell:
        interval = describe.interval_cell(name, evaluation.intervals.get(name))
        return Verbatim(describe.shown(name, evaluation.metrics.get(name)) + (interval and f" ({interval})"))

    rows: list[list[Cell]] = [[ref, *(cell(each, name) for name in names)] for ref, each in measured.items()]
    header = ["", *describe.titles(names)]
    if len(_test_identities(entries)) == 1:
        rows += describe.baseline_cells(first, names)
        return Section(describe.quality_title(first), ["The 95% intervals are in brackets."], header, rows)
    caution = "These models were tested on different rows. To compare them fairly, give the report a --table."
    return Section("Quality", [caution], header, rows)


def _test_identities(entries: Sequence[ReportEntry]) -> set[tuple[str, ...]]:
    return {_test_identity(each.model, each.evaluation) for each in entries if each.evaluation}


def _test_identity(model: Model, evaluation: Evaluation) -> tuple[str, ...]:
    """Return a key that is equal for evaluations on the same rows. The options decide a holdout's rows."""
    holdout = [model.source_identity, *(str(model.options.get(name) or "") for name in HOLDOUT_OPTIONS)]
    return describe.quality_title(evaluation), *(holdout if evaluation is model.estimate else [])


def _model_values(entry: ReportEntry, dialect: Dialect) -> dict[str, object]:
    model, evaluation, predictor = entry.model, entry.evaluation, entry.model.predictor
    rules = predictor.rules(dialect)
    folded = [rules_section(rules, predictor.target)] if rules else []
    folded.append(_columns_section(model))
    folded += describe.group_sections(evaluation) if evaluation else []
    folded += [describe.trials_section(model.trials)] if model.trials else []
    folded += [entry.rows] if entry.rows else []
    confusion, shades = None, []
    if evaluation and 0 < len(evaluation.labels) <= MAX_CLASSES_DRAWN:
        [confusion] = describe.confusion_sections(evaluation, MAX_CLASSES_DRAWN)
        shades = [[size / (sum(row) or 1) for size in row] for row in evaluation.confusion]
    return summary(entry) | {
        "reference": model.reference,
        "title": f"{model.reference}: {model.algorithm}, {predictor.size()}",
        "lines": [*model.choices(brief=False)[1:], *model.rare_class_lines()],
        "stored": model,
        "confusion": confusion,
        "shades": shades,
        "measures": describe.measures_section(evaluation) if evaluation else None,
        "by_class": describe.class_sections(evaluation) if evaluation else [],
        "charts": charts.residual_charts(evaluation.residuals) if evaluation and evaluation.residuals else [],
        "folded": folded,
    }


def _columns_section(model: Model) -> Section:
    needed = {feature.name for feature in model.predictor.needs()}
    rows: list[list[Cell]] = []
    for each in model.predictor.features:
        use = "used" if each.name in needed else "offered, not used"
        rows.append([each.name, each.role, use, Verbatim(f"{each.missing_share:.1%}")])
    rows += [[each.name, None, f"left out: {each.reason}", None] for each in model.left_out]
    return Section("Columns used and left out", header=["column", "role", "use", "missing"], rows=rows)
