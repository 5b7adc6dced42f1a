"""The report's part on segments: what differs beyond chance, a picture, the tables, and the stand-ins."""

from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from msgspec import structs

from indb.catalog.disclosure import is_shared_copy
from indb.core.sections import counted
from indb.evaluation.results import Breakdown
from indb.evaluation.segments import describe
from indb.evaluation.summaries.describe import measured_rows
from indb.report.charts import GUIDE, Chart, colour, finished, label_text, styled
from indb.report.entry import ReportEntry

DRAWN = ("favourable_ratio", "fpr", "fnr", "calibration_gap", "auc", "bias", "mae")
GUIDES = {"favourable_ratio": 1.0, "calibration_gap": 0.0, "bias": 0.0}
PERCENTAGES = ("fpr", "fnr", "calibration_gap")
FROM_ZERO = ("favourable_ratio", "fpr", "fnr", "mae")
MAX_SEGMENTS_DRAWN = 25
MAX_LABEL_LENGTH = 28


def breakdowns(entry: ReportEntry) -> list[tuple[Breakdown, str]]:
    """Return each breakdown with a phrase for its rows: those of the report's evaluation, then any that `evaluate` stored."""
    found = []
    if evaluation := entry.evaluation:
        rows = f"{evaluation.rows:,} rows of {entry.table}" if entry.table else measured_rows(evaluation)
        found = [(each, rows) for each in evaluation.segments]
    shown = {each.column for each, _ in found}
    return found + [pair for pair in entry.stored_breakdowns if pair[0].column not in shown]


def summary_lines(entry: ReportEntry) -> list[str]:
    """Return a line on each column, for the top of the report."""
    lines = []
    for breakdown, _ in breakdowns(entry):
        first, *others = describe.finding_lines(breakdown)
        lines.append(first + ' See "Segments and fairness" for further differences.' * bool(others))
    return lines


def segment_values(entry: ReportEntry) -> dict[str, object] | None:
    """Return the values that the template segments.html prints."""
    model, measured = entry.model, breakdowns(entry)
    if not (measured or model.protected_columns):
        return None
    why = (
        "this role may not read its held-out rows" if is_shared_copy(model) else "no rows were measured by it"
    )
    unmeasured = [
        name for name in model.protected_columns if all(each.column != name for each, _ in measured)
    ]
    return {
        "lines": [
            describe.NO_VERDICT,
            *(
                f"{name} is protected, but {why}. Give the report a --table that has it."
                for name in unmeasured
            ),
        ],
        "columns": [_column_values(*each) for each in measured],
        "stand_ins": model.protection.sections(model.predictor) if model.protection else [],
    }


def _column_values(breakdown: Breakdown, rows: str) -> dict[str, object]:
    # A report is passed around, and the figures of a segment of one row are that row's outcome.
    shown = structs.replace(breakdown, segments=[each for each in breakdown.segments if each.rows > 1])
    hidden = len(breakdown.segments) - len(shown.segments)
    return {
        "title": f"By {breakdown.column}, on {rows}",
        "findings": describe.finding_lines(breakdown),
        "has_differences": any(each.beyond_chance for each in breakdown.segments),
        "notes": describe.favourable_lines(breakdown),
        "legend": describe.LEGEND + f" Not shown: {counted(hidden, 'segment')} of one row." * bool(hidden),
        "chart": segment_chart(shown),
        "tables": describe.tables(shown),
    }


@styled
def segment_chart(breakdown: Breakdown) -> Chart:
    """Draw a panel for each measure, with a dot and an interval for each segment."""
    chosen = sorted(breakdown.segments, key=lambda each: (not each.beyond_chance, -each.rows))[
        :MAX_SEGMENTS_DRAWN
    ]
    segments = [each for each in breakdown.segments if each in chosen]
    names = [name for name in DRAWN if any(name in each.metrics for each in segments)]
    if not names:
        return Chart("", "", Markup())
    figure = Figure(figsize=(12, 0.75 + 0.28 * len(segments)), layout="constrained")
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, names, strict=True):
        for position, segment in enumerate(segments):
            if (value := segment.metrics.get(name)) is not None:
                is_marked = name in segment.beyond_chance
                tint = colour(1 if is_marked else 0)
                axes.plot(
                    segment.intervals.get(name, (value, value)), [position] * 2, color=tint, linewidth=1.5
                )
                axes.plot(value, position, "D" if is_marked else "o", color=tint, markersize=5)
        if name in GUIDES:
            axes.axvline(GUIDES[name], color=GUIDE, linestyle="--", linewidth=1)
        if name in FROM_ZERO:  # a cut axis would make a small difference look large
            axes.set_xlim(left=-0.02 * axes.get_xlim()[1])
        axes.set_title(describe.TITLES[name], fontsize=10)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        if name in PERCENTAGES:
            axes.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:z.6g}%"))
        axes.set_axisbelow(True)
        axes.grid()
        axes.tick_params(axis="y", length=0)
    labels = [label_text(describe.segment_name(each), MAX_LABEL_LENGTH) for each in segments]
    panels[0].set_yticks(range(len(segments)), labels)
    panels[0].set_ylim(len(segments) - 0.4, -0.6)
    caption = "Each line is a 95% interval. An orange diamond is a difference beyond chance."
    if len(segments) < len(breakdown.segments):
        caption += f" Of {len(breakdown.segments)} segments, those that differ and the largest are drawn."
    return finished("", caption, panels[0])
