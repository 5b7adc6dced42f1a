"""Reading a version's latest figures by segment back from the catalog."""

from indb.catalog import schema
from indb.catalog.model import Model
from indb.engines.base import Engine
from indb.engines.store import is_version
from indb.evaluation.results import Breakdown, SegmentFigures
from indb.sqlgen import expr as q

TABLE = "segment_metrics"


def evaluated_breakdowns(engine: Engine, model: Model) -> list[tuple[Breakdown, str]]:
    """Return the latest breakdown by each column that `evaluate` stored, and a phrase for the rows that it is of."""
    found, of_version = schema.inspect(engine), is_version("model", model.name, model.version)
    columns = schema.row_tables()[TABLE]
    is_own = q.all_of([of_version, q.is_null(q.column("subject"))])  # not of another --threshold
    stored = [
        dict(zip(columns, row, strict=True)) for row in schema.read(engine, found, TABLE, columns, is_own)
    ]
    logged = (
        schema.read(engine, found, "runs", ["run", "command", "finished_at", "source"], of_version)
        if stored
        else []
    )
    runs = {run: (finished, source) for run, command, finished, source in logged if command == "evaluate"}
    stored = sorted(
        (row for row in stored if row["run"] in runs), key=lambda row: (runs[row["run"]], row["place"])
    )
    latest = {row["segment_by"]: row["run"] for row in stored}
    results: dict[str, tuple[Breakdown, str]] = {}
    for row in (row for row in stored if latest[row["segment_by"]] == row["run"]):
        column, name = row["segment_by"], row["metric"]
        if column not in results:
            finished, source = runs[row["run"]]
            caution = "" if row["method"] == "table" else ", which may hold training rows"
            breakdown = Breakdown(column, [], row["class"], row["favourable"])
            results[column] = breakdown, f"{source} as of {finished:%Y-%m-%d}{caution}"
        segments = results[column][0].segments
        if len(segments) < row["place"]:
            segments.append(
                SegmentFigures(row["segment"], row["row_count"], is_best_treated=row["is_best_treated"])
            )
        segments[-1].metrics[name] = row["value"]
        if row["low"] is not None:
            segments[-1].intervals[name] = row["low"], row["high"]
        if row["compared_with"] is not None:
            segments[-1].compared_with[name] = row["compared_with"]
        if row["is_beyond_chance"]:
            segments[-1].beyond_chance.append(name)
    return list(results.values())
