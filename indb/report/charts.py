"""Charts of curves and residuals as inline SVG, and the style that all charts share. Their legends are HTML."""

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import ParamSpec, TypeVar

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.figure import Figure

from indb.evaluation.results import Curve, Residuals

Arguments = ParamSpec("Arguments")
Drawn = TypeVar("Drawn")

COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9",
    "#000000", "#882255", "#999933", "#332288", "#44aa99", "#777777",
)  # fmt: skip
GUIDE = "#9aa3ad"
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "indb",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GUIDE,
    "grid.color": "#e8ebee",
    "text.usetex": False,
    "text.parse_math": False,  # a label such as $x$ stays text
}


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    svg: Markup


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def styled(draw: Callable[Arguments, Drawn]) -> Callable[Arguments, Drawn]:
    """Draw in indb's style, and leave the user's own settings of matplotlib as they were."""

    @wraps(draw)
    def in_style(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Drawn:
        with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # SVG is drawn in the viewer's fonts
            return draw(*arguments, **keywords)

    return in_style


def label_text(text: str, max_length: int) -> str:
    """Shorten a user's name or value, and escape the characters that SVG cannot hold."""
    text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def new_axes(x_label: str, y_label: str, inches: float = 3.1) -> Axes:
    figure, left = Figure(figsize=(inches, 2.7)), 0.72 / inches
    axes = figure.add_axes((left, 0.17, 0.95 - left, 0.78), xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.grid()
    return axes


def finished(title: str, caption: str, axes: Axes) -> Chart:
    text, figure = io.StringIO(), axes.figure
    assert isinstance(figure, Figure)
    figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return Chart(title, caption, Markup(text.getvalue()[text.getvalue().index("<svg") :]))


def guide(axes: Axes, xs: Sequence[float], ys: Sequence[float]) -> None:
    axes.plot(xs, ys, color=GUIDE, linestyle="--", linewidth=1)


@styled
def curve_charts(curves: Sequence[Curve]) -> list[Chart]:
    """Draw the ROC, precision-recall, calibration, gains and lift charts. Each overlays all the curves."""
    roc, precision = new_axes("false positive rate", "true positive rate"), new_axes("recall", "precision")
    gains = new_axes("share of rows flagged", "share of the class found")
    lift = new_axes("share of rows flagged", "lift")
    calibration = new_axes("predicted probability", "observed rate")
    for axes in (roc, gains):
        guide(axes, [0, 1], [0, 1])
    reach = min(1.1 * max((max(each[2:]) for curve in curves for each in curve.calibration()), default=1), 1)
    guide(calibration, [0, reach], [0, reach])  # a rare class would otherwise fill only a corner
    calibration.locator_params(nbins=5)
    guide(lift, [0, 1], [1, 1])
    for index, curve in enumerate(curves):
        tint = colour(index)
        roc.plot([0, *curve.fpr], [0, *curve.recall], color=tint)
        precisions = [curve.precision[0], *curve.precision]
        precision.step([0, *curve.recall], precisions, where="pre", color=tint)
        gains.plot([0, *curve.share], [0, *curve.recall], color=tint)
        shares = np.linspace(0.01, 1, 100)
        lift.plot(shares, np.interp(shares, [0, *curve.share], [0, *curve.recall]) / shares, color=tint)
        if tenths := curve.calibration():
            _, sizes, predicted, actual = np.array(tenths).T
            calibration.plot(predicted, actual, color=tint, linewidth=1)
            calibration.scatter(predicted, actual, 8 + 90 * np.sqrt(sizes / sizes.sum()), color=tint)
    guide(precision, [0, 1], [curves[0].precision[-1]] * 2)
    precision.set_ylim(-0.05, 1.05)
    lift.set_ylim(bottom=0)
    on_dashes = "On the dashes, probabilities come true. Larger dots hold more rows."
    return [
        finished("ROC", "Nearer the top left is better; the dashes are chance.", roc),
        finished("Precision and recall", "The dashes are the class's rate.", precision),
        finished("Calibration", on_dashes, calibration),
        finished("Gains", "How much of the class is among the rows that score highest.", gains),
        finished("Lift", "The class's rate among those rows, over its rate in all.", lift),
    ]


@styled
def residual_charts(residuals: Residuals) -> list[Chart]:
    x_edges, y_edges = np.array(residuals.predicted_edges), np.array(residuals.residual_edges)
    grid = np.zeros((len(x_edges) - 1, len(y_edges) - 1))
    for x, y, size in residuals.cells:
        grid[x, y] = size
    scatter = new_axes("predicted", "actual minus predicted")
    spread = new_axes("actual minus predicted", "share of rows")
    shades = LinearSegmentedColormap.from_list("rows", ["#e3f0f8", colour(0), "#00293f"])
    filled = np.where(grid > 0, grid, np.nan).T
    scatter.pcolormesh(x_edges, y_edges, filled, cmap=shades, norm=PowerNorm(0.5, vmin=0))
    guide(scatter, [x_edges[0], x_edges[-1]], [0, 0])
    spread.stairs(grid.sum(axis=0) / grid.sum(), y_edges, fill=True, color=colour(0))
    for axes in (scatter, spread):
        axes.locator_params(nbins=5)
        axes.ticklabel_format(scilimits=(-3, 4))
    darker = "Darker cells hold more rows. A bend or a fan is a pattern that the model missed."
    return [
        finished("Residuals by prediction", darker, scatter),
        finished("Spread of the residuals", "The outermost bars hold all that lies beyond them.", spread),
    ]
