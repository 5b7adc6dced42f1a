"""A breakdown by segment as sentences and tables."""

import shlex
from collections.abc import Sequence

from indb.core.frames import ColumnLists, columns_of_records
from indb.core.sections import Cell, Section, Verbatim, counted, figure, percent
from indb.data.columns.levels import shown_levels
from indb.evaluation.results import Breakdown, SegmentFigures
from indb.evaluation.segments.differences import MIN_ROWS

TITLES = {
    "flagged_share": "flagged",
    "favourable_share": "favourable",
    "favourable_ratio": "ratio to the best",
    "fpr": "false positive rate",
    "fnr": "false negative rate",
    "observed_rate": "actual rate",
    "mean_probability": "predicted rate",
    "calibration_gap": "actual minus predicted",
    "auc": "AUC",
    "accuracy": "accuracy",
    "mean_actual": "actual mean",
    "mean_predicted": "predicted mean",
    "bias": "actual minus predicted",
    "mae": "MAE",
    "rmse": "RMSE",
}
DECISIONS = ("flagged_share", "favourable_ratio", "fpr", "fnr")
QUALITY = (
    "observed_rate", "mean_probability", "calibration_gap", "auc", "accuracy",
    "mean_actual", "mean_predicted", "bias", "mae", "rmse",
)  # fmt: skip
TESTED = ("favourable_share", "fpr", "fnr", "calibration_gap", "auc", "bias", "mae")
WITHOUT_INTERVAL = ("observed_rate", "mean_probability", "mean_actual", "mean_predicted")
"""The measures whose intervals are stored but not shown, to keep the tables narrow."""
MAX_FINDINGS, MAX_BRIEF_FINDINGS = 8, 3
LEGEND = "The 95% intervals are in brackets. A star marks a difference beyond chance."
NO_VERDICT = (
    "These figures show how the segments are treated. They do not say why, or whether that is lawful or fair."
)


def segment_name(segment: SegmentFigures) -> str:
    return "NULL" if segment.label is None else shown_levels([segment.label])[0]


def value_text(name: str, value: float) -> str:
    if name in ("auc", "favourable_ratio"):
        return f"{value:.3f}" if name == "auc" else f"{value:.2f}"
    if name == "calibration_gap":
        return f"{value:+z.1%}"
    return (
        figure(value) if name in ("mean_actual", "mean_predicted", "bias", "mae", "rmse") else percent(value)
    )


def _with_interval(segment: SegmentFigures, name: str) -> str:
    if (value := segment.metrics.get(name)) is None:
        return ""
    text, interval = value_text(name, value), segment.intervals.get(name)
    if name == "favourable_ratio" and segment.is_best_treated:
        return f"{text} (best)"
    if interval is None or name in WITHOUT_INTERVAL:
        return text
    low, high = (value_text(name, each).removesuffix("%") for each in interval)
    return f"{text} ({low} to {high})"


def _finding(breakdown: Breakdown, segment: SegmentFigures, name: str) -> str:
    own, other = (value_text(name, each[name]) for each in (segment.metrics, segment.compared_with))
    subject = f"{breakdown.column} = {segment_name(segment)}"
    if name == "favourable_share":
        best = next(each for each in breakdown.segments if each.is_best_treated)
        [label] = shown_levels([breakdown.favourable or breakdown.positive or ""])
        decision = f"not {label}" if breakdown.favourable is None else label
        return (
            f"{subject} gets the favourable decision ({decision}) less often: {own}, against {other} for {segment_name(best)}. "
            f"The ratio is {_with_interval(segment, 'favourable_ratio')}."
        )
    side = "too low" if segment.metrics[name] > 0 else "too high"
    what = {
        "fpr": "is wrongly flagged more often: its false positive rate is",
        "fnr": "is missed more often: its false negative rate is",
        "auc": "is ranked less well: its AUC is",
        "calibration_gap": f"gets probabilities that are {side}: its actual minus its predicted rate is",
        "bias": f"gets predictions that are {side}: its actual minus its predicted mean is",
        "mae": "is predicted less well: its MAE is",
    }[name]
    return f"{subject} {what} {own}, against {other} for the others."


def finding_lines(breakdown: Breakdown, limit: int = MAX_FINDINGS) -> list[str]:
    """Return a sentence for each difference beyond chance, with the lowest ratios first, or one that there is none."""
    if len(breakdown.segments) < 2:
        return [f"All these rows are in one segment of {breakdown.column}, so there is nothing to compare."]
    ordered = sorted(breakdown.segments, key=lambda each: each.metrics.get("favourable_ratio", 1.0))
    lines = [
        _finding(breakdown, each, name) for name in TESTED for each in ordered if name in each.beyond_chance
    ]
    if not lines:
        return [
            f"No segment of {breakdown.column} differs by more than chance explains. "
            "Where an interval is wide, a real difference may be hidden."
        ]
    more = [f"And {counted(len(lines) - limit, 'more difference')}."] if len(lines) > limit else []
    return lines[:limit] + more


def favourable_lines(breakdown: Breakdown) -> list[str]:
    """Say which decision counts as favourable. If indb had to assume it, also give the ratio for the opposite case."""
    if breakdown.positive is None or "favourable_share" not in breakdown.segments[0].metrics:
        return []
    [positive] = shown_levels([breakdown.positive])
    flagged = f"A row is flagged if it is predicted {positive}."
    if breakdown.favourable is not None:
        return [f"{flagged} The favourable decision is {shown_levels([breakdown.favourable])[0]}."]
    large = [each for each in breakdown.segments if each.rows >= MIN_ROWS]
    ratios = [each.metrics["flagged_ratio"] for each in large if "flagged_ratio" in each.metrics]
    lowest = f": the lowest ratio is then {min(ratios):.2f}" if len(ratios) > 1 else ""
    return [
        f"{flagged} Not being flagged is taken as favourable. "
        f"If {positive} is the good outcome, add --favourable {shlex.quote(breakdown.positive)}{lowest}."
    ]


def tables(breakdown: Breakdown) -> list[Section]:
    found = []
    for title, wanted in (("Decisions", DECISIONS), ("Quality", QUALITY)):
        if names := [name for name in wanted if any(name in each.metrics for each in breakdown.segments)]:
            rows: list[list[Cell]] = [
                [segment_name(each), each.rows, *(_cell(each, name) for name in names)]
                for each in breakdown.segments
            ]
            header = ["segment", "rows", *(TITLES[name] for name in names)]
            found.append(Section(f"{title} by {breakdown.column}", header=header, rows=rows))
    return found


def _cell(segment: SegmentFigures, name: str) -> Verbatim:
    return Verbatim("* " * (name in segment.beyond_chance) + _with_interval(segment, name))


def segment_sections(breakdowns: Sequence[Breakdown], brief: bool = False) -> list[Section]:
    sections = []
    for each in breakdowns:
        findings = finding_lines(each, MAX_BRIEF_FINDINGS if brief else MAX_FINDINGS)
        sections.append(Section(f"Segments of {each.column}", [*favourable_lines(each), *findings]))
        sections += [] if brief else tables(each)
    closing = "indb show has each segment's figures." if brief else LEGEND
    return [*sections, Section(lines=[closing, NO_VERDICT])] if sections else []


def segment_columns(breakdowns: Sequence[Breakdown]) -> ColumnLists:
    """Return a row for each segment, with its measures as columns."""
    segments = [(each.column, segment) for each in breakdowns for segment in each.segments]
    names = dict.fromkeys(name for _, each in segments for name in each.metrics)
    return columns_of_records(
        {"segment_by": column, "segment": each.label, "rows": each.rows}
        | {name: each.metrics.get(name) for name in names}
        for column, each in segments
    )
