"""The list of all stored versions, with what a reader needs to tell them apart."""

import msgspec
from msgspec import structs

from indb.catalog import copies, schema, versions
from indb.catalog.disclosure import WITHHELD
from indb.catalog.schema import CatalogState
from indb.catalog.versions import ModelEntry
from indb.core.frames import ColumnLists, columns_of
from indb.core.sections import Cell, Result, Section
from indb.engines.base import Engine
from indb.evaluation.results import MEASURES
from indb.sqlgen import expr as q


class ListedModel(ModelEntry):
    is_live: bool
    """Whether the name without a version number means this version."""
    is_pinned: bool
    metric: str | None
    value: float | None
    """The headline figure, as estimated when the version was made."""
    where: str | None


class ListedModels(Result, list[ListedModel]):
    def main_table(self) -> ColumnLists:
        return columns_of(ListedModel.__struct_fields__, list(map(structs.astuple, self)))

    def sections(self) -> list[Section]:
        if not self:
            return [Section(lines=["There are no models yet. Train one with `indb fit --table T`."])]
        rows: list[list[Cell]] = []
        for each in self:
            live = "pinned" if each.is_pinned else "latest" if each.is_live else ""
            quality = f"{MEASURES[each.metric].title} {each.value:.3f}" if each.metric else ""
            source = f"{each.source} where {each.where}" if each.where else each.source
            about: list[Cell] = [each.algorithm, each.target, quality, source, each.trained_rows, each.size]
            rows.append([each.reference, live, *about, f"{each.created_at:%F %R}"])
        header = ["model", "live", "algorithm", "target", "quality", "table", "rows", "size", "made (UTC)"]
        return [Section(header=header, rows=rows)]


def listed_models(engine: Engine) -> ListedModels:
    found = schema.inspect(engine)
    entries, history = versions.entries(engine, found), versions.promotions(engine, found)
    pins = {each.name: each.version if each.is_pinned else None for each in history}
    live = {each.name: pins.get(each.name) or each.version for each in entries}
    figures, listed = _headlines(engine, found), ListedModels()
    for each in entries:
        is_live = live[each.name] == each.version
        metric, value = figures.get((each.name, each.version), (None, None))
        where = _condition(engine, each)
        is_pinned = is_live and bool(pins.get(each.name))
        fields = structs.asdict(each)
        fields.update(is_live=is_live, is_pinned=is_pinned, metric=metric, value=value, where=where)
        listed.append(ListedModel(**fields))
    return listed


def _condition(engine: Engine, entry: ModelEntry) -> str | None:
    """Return the text of --where. If the table `models` withholds it, read it from the definition where allowed."""
    where: str | None = msgspec.json.decode(entry.options).get("where")
    if where == WITHHELD and (definition := copies.text_if_readable(engine, "definition", entry.reference)):
        where = msgspec.json.decode(definition)["options"]["where"]
    return where


def _headlines(engine: Engine, found: CatalogState) -> dict[tuple[str, int], tuple[str, float]]:
    """Return each version's headline metric and its value: AUC for two classes, accuracy for more, R² for a number."""
    makes = q.one_of(q.column("command"), ["fit", "decide", "import"])
    runs = {run for (run,) in schema.read(engine, found, "runs", ["run"], makes)}
    wanted = q.one_of(q.column("metric"), ["auc", "accuracy", "r2", "recall"])
    columns = ["model", "version", "run", "class", "metric", "value"]
    rows = schema.read(engine, found, "metrics", columns, wanted)
    overall, classes = dict[tuple[str, int], dict[str, float]](), dict[tuple[str, int], set[str]]()
    for name, version, run, label, metric, value in rows:
        if run in runs and label is not None:
            classes.setdefault((name, version), set()).add(label)
        elif run in runs and value is not None:
            overall.setdefault((name, version), {})[metric] = value
    headlines = {}
    for version, figures in overall.items():
        order = ["auc", "accuracy"] if len(classes.get(version, ())) == 2 else ["accuracy", "r2"]
        if metric := next(filter(figures.__contains__, order), None):
            headlines[version] = metric, figures[metric]
    return headlines
