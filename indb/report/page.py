"""Rendering the HTML templates. Everything that they print is escaped, except the charts."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from indb.catalog.model import Model
from indb.core.sections import Result, Section, cell_text, counted
from indb.data.columns.levels import shown_levels
from indb.model.curves import Curves
from indb.model.exhibits import Picture, TreeDiagram, UnitMaps
from indb.model.graphs import Graph
from indb.report.networks import layout

PICTURE_TEMPLATES: dict[type[Picture], str] = {
    TreeDiagram: "tree.html",
    Graph: "network.html",
    UnitMaps: "maps.html",
    Curves: "curves.html",
}
"""The template for each kind of picture. It defines the macro `draw(picture, model)`."""
MAX_TABLE_ROWS = 1_000
UNFOLDED_ROWS = 15
"""A table with more than twice this many rows shows this many, and the rest on a click."""
MAX_LINE_LENGTH = 4_000
KEPT_AT_EACH_END = 200


def _as_text(value: object) -> object:
    """Replace the NUL character, which HTML cannot hold, and shorten lines so long that they would bury the rest."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return "\n".join(map(_shorten, value.replace("\0", "\ufffd").split("\n")))


def _shorten(line: str) -> str:
    if len(line) <= MAX_LINE_LENGTH:
        return line
    return f"{line[:KEPT_AT_EACH_END]} … {line[-KEPT_AT_EACH_END:]}"


def _tree_legend(model: Model) -> str:
    if not model.target.classes:
        return "Its bar shows what it predicts."
    target = model.target
    bar = shown_levels(target.labels)[target.positive] if target.classes == 2 else "that class"
    return f"P is the probability of the class that it predicts, and its bar that of {bar}."


def _drawn_curves(shown: Curves) -> dict[str, object]:
    from indb.report import curves  # matplotlib is slow to import, and most notebook cells do without it

    charts = {"curves": curves.term_charts(shown), "pairs": curves.pair_charts(shown)}
    return {**charts, "legend": curves.class_legend(shown)}


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("indb.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": cell_text, "counted": counted}
    environment.tests["words"] = lambda cell: type(cell) is str
    environment.tests["picture"] = lambda exhibit: isinstance(exhibit, Picture)
    environment.globals |= {
        "max_rows": MAX_TABLE_ROWS,
        "unfolded_rows": UNFOLDED_ROWS,
        "tree_legend": _tree_legend,
        "network_layout": layout,
        "drawn_curves": _drawn_curves,
        "picture_template": lambda picture: PICTURE_TEMPLATES[type(picture)],
    }
    return environment


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


def fragment(result: Result) -> str:
    """Render a result as HTML for a notebook."""
    if not isinstance(result, Model):
        return render("notebook.html", before=result.sections(), model=None, after=[])
    before = [Section(lines=result.warnings + result.choices(brief=True))]
    return render(
        "notebook.html",
        before=before,
        model=result,
        after=[*result.quality_sections(brief=True), *result.protection_sections(brief=True)],
    )
