"""The charts that lead the report: deciles, cutoffs, partial dependence and drift."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from indb.core.sections import figure, percent
from indb.data.columns.edges import threshold_text
from indb.evaluation.drift.results import PeriodQuality
from indb.evaluation.results import MEASURES, CutoffFigures, Decile
from indb.evaluation.summaries.dependence import Dependence
from indb.report.charts import GUIDE, Chart, colour, finished, guide, label_text, new_axes, styled
from indb.sqlgen.kinds import TEMPORAL

WIDE = 4.6
MAX_TICKS = 5


@dataclass(frozen=True)
class Bars:
    """A bar chart that is drawn in HTML, which has room for long labels."""

    title: str
    bars: list[tuple[str, str, float]]
    """For each bar: its label, its value as text, and its length from 0 to 1."""


def short_number(value: float, _: object = None) -> str:
    if 1e6 <= abs(value) < 1e12:
        return f"{value / 1e6:,.9g}M"
    if abs(value) < 1e4:  # it may be a year, which takes no comma
        return f"{value:z.9g}"
    return f"{value / 1e3:g}k" if abs(value) < 1e6 and value % 1000 == 0 else f"{value:,.9g}"


def _format_y_axis(axes: Axes, is_rate: bool) -> None:
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    formatter = FuncFormatter((lambda share, _: f"{100 * share:.6g}%") if is_rate else short_number)
    axes.yaxis.set_major_formatter(formatter)


@styled
def decile_chart(deciles: Sequence[Decile], is_rate: bool) -> Chart:
    axes = new_axes("decile (1 scores highest)", "rate" if is_rate else "mean", WIDE)
    positions = [each.decile for each in deciles]
    axes.bar(positions, [each.actual for each in deciles], color=colour(0))
    axes.scatter(positions, [each.predicted or 0.0 for each in deciles], color=colour(1), zorder=3, s=22)
    average = np.average([each.actual for each in deciles], weights=[each.rows for each in deciles])
    guide(axes, [0.4, 10.6], [average] * 2)
    axes.set_xticks(range(1, 11))
    _format_y_axis(axes, is_rate)
    caption = "The bars are what happened, the dots what was predicted, and the dashes the average."
    return finished("", caption, axes)


@styled
def cutoff_chart(cutoffs: Sequence[CutoffFigures], plain_cost: float | None) -> Chart:
    """Chart each cutoff's cost, or without `plain_cost` (that of treating all rows alike), the events it catches."""
    is_priced = plain_cost is not None
    axes = new_axes("share of rows flagged", "cost per row" if is_priced else "events caught", WIDE)
    value = {id(each): (each.cost if is_priced else each.recall) or 0.0 for each in cutoffs}
    for is_own, style in ((False, ".-"), (True, "o")):
        drawn = [each for each in cutoffs if (each.cutoff is None) == is_own]
        shares = [each.flagged_share for each in drawn]
        axes.plot(shares, [value[id(each)] for each in drawn], style, color=colour(is_own))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    _format_y_axis(axes, not is_priced)
    caption = "Each blue dot is a cutoff, and the orange one is the model's own rule."
    if plain_cost is not None:
        guide(axes, [0, 1], [plain_cost] * 2)
        caption += " The dashes are the cheapest way to treat all rows alike."
    return finished("", caption, axes)


@styled
def dependence_charts(columns: Sequence[Dependence], is_rate: bool) -> list[Chart | Bars]:
    """Chart each column's partial dependence, all on one scale, so that a steeper line is a stronger effect."""
    predictions = [point.prediction for each in columns for point in each.points]
    low, high = min([*predictions, 0] if is_rate else predictions), max(predictions)
    margin, words = 0.06 * (high - low) or 0.05 * abs(high) or 1.0, percent if is_rate else figure
    found: list[Chart | Bars] = []
    for each in columns:
        feature, known = each.feature, [point for point in each.points if point.value is not None]
        if feature.is_category:
            if feature.ordered or feature.cyclic:
                points = each.points
            else:
                points = sorted(each.points, key=lambda point: -point.prediction)
            start = min(low, 0)
            bars = [
                (str(p.value or "NULL"), words(p.prediction), (p.prediction - start) / (high - start or 1))
                for p in points
            ]
            found.append(Bars(feature.name, bars))
            continue
        axes = new_axes("", "mean probability" if is_rate else "mean prediction")
        values = [float(point.value or 0) for point in known]
        axes.plot(values, [point.prediction for point in known], ".-", color=colour(0))
        axes.set_ylim(0 if is_rate else low - margin, high + margin)
        _format_y_axis(axes, is_rate)
        if feature.kind in TEMPORAL:
            ticks = np.round(np.linspace(values[0], values[-1], 3)).tolist()
            axes.set_xticks(
                ticks, [threshold_text(tick, "time" if feature.kind == "time" else "date") for tick in ticks]
            )
        else:
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=feature.kind == "integer"))
            axes.xaxis.set_major_formatter(FuncFormatter(short_number))
        of_missing = [point.prediction for point in each.points if point.value is None]
        missing = [
            f"If it is missing, the mean prediction is {words(prediction)}." for prediction in of_missing
        ]
        found.append(finished(feature.name, "".join(missing), axes))
    return found


def _period_axes(y_label: str, labels: Sequence[str | None]) -> Axes:
    axes, step = new_axes("", y_label, WIDE), -(-len(labels) // MAX_TICKS)
    ticks = range((len(labels) - 1) % step, len(labels), step)
    axes.set_xticks(ticks, [label_text(labels[tick] or "", 12) for tick in ticks])
    axes.set_xlim(-0.5, len(labels) - 0.5)
    return axes


@styled
def quality_charts(
    quality: Sequence[PeriodQuality], is_rate: bool, measure: str, when_fitted: float | None
) -> list[Chart]:
    def series(name: str) -> list[float]:
        return [np.nan if (value := each.metrics.get(name)) is None else value for each in quality]

    labels, title = [each.period for each in quality], MEASURES[measure].title
    means, figures = _period_axes("rate" if is_rate else "mean", labels), _period_axes(title, labels)
    for index, name in enumerate(("actual_mean", "predicted_mean")):
        means.plot(series(name), ".-", color=colour(index))
    _format_y_axis(means, is_rate)
    means.set_ylim(bottom=0 if is_rate else None)
    figures.plot(series(measure), ".-", color=colour(0))
    _format_y_axis(figures, False)
    if measure == "auc":
        figures.set_ylim(min(0.5, figures.get_ylim()[0]), 1)
    if when_fitted is not None:
        figures.axhline(when_fitted, color=GUIDE, linestyle="--", linewidth=1)
    caption = "" if when_fitted is None else "The dashes are its test when fitted."
    return [
        finished("Actual and predicted", "Blue is what happened, and orange what was predicted.", means),
        finished(f"{title[0].upper()}{title[1:]} by period", caption, figures),
    ]
