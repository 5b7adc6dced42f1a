"""Checking the rows to score and their related rows against training: their times, keys, matches and aggregates."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlglot import exp

from indb.core.errors import DataError
from indb.core.sections import counted
from indb.data.columns.levels import shortened
from indb.derived.related.definition import Route
from indb.derived.related.derivation import RelatedColumns
from indb.derived.related.matching import check_matches
from indb.derived.related.sources import related_derivations
from indb.derived.related.staleness import StaleTableWarning, stale_table
from indb.derived.related.time_faults import time_faults
from indb.derived.related.times import read_time
from indb.engines.base import Engine
from indb.model.inputs import SAMPLE_ROWS, InputCheck, InputOptions, InputWarning, Problem, is_far_above
from indb.model.predictor import BasePredictor
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX


class TimelessWarning(InputWarning):
    row_count: int

    def __str__(self) -> str:
        rows = counted(self.row_count, "row")
        return (
            f"{self.column} is missing in {rows}, and a row without a time is scored as if it had no history."
        )


class RepeatedKeyWarning(InputWarning):
    """Its `column` names the parent table."""

    example: str

    def __str__(self) -> str:
        return (
            f"{self.column} now has several rows for a key, such as {self.example}, but had one for each when "
            f"{self.model} was trained."
        )


class FaultyTimesWarning(InputWarning):
    """Its `column` names the related table."""

    def __str__(self) -> str:
        fault = (
            "have no time, and so never count"
            if self.problem == "missing"
            else "repeat the key and time of another"
        )
        hint = " Was it loaded twice, or have its times become coarser?" if self.problem == "repeated" else ""
        usual = f"against {self.training_share:.0%} when {self.model} was trained"
        return f"In {self.column}, {self.share:.0%} of the rows {fault}, {usual}.{hint}"


def check_related(
    engine: Engine,
    source: q.Source,
    predictor: BasePredictor,
    model: str,
    trained_rows: int,
    allow_unusable: bool,
    checks_values: bool = True,
) -> tuple[list[InputWarning], list[str]]:
    """Return warnings, and a note of the shares of the rows that find a match. Refuse what the model cannot use."""
    warnings: list[InputWarning] = []
    notes: list[str] = []
    for derivation in related_derivations(predictor):
        features = [each for each in predictor.needs() if each.name in derivation.names]
        if not features:
            continue
        by_name = dict(zip(derivation.names, derivation.aggregates, strict=True))
        routes = {each.name: by_name[each.name].route for each in features}
        main = q.select((q.column(each.name) for each in derivation.inputs), source)
        repeats = list(_repeated_keys(engine, main, derivation, list(routes.values()), model))
        if repeats and not allow_unusable:
            raise DataError(
                " ".join(map(str, repeats)), "Remove the repeats, or add --allow-unusable to go on."
            )
        timeless = list(_timeless_rows(engine, main, derivation, model))
        if timeless and not allow_unusable:
            remedy = "Give each row its time, leave such rows out, or add --allow-unusable to go on."
            raise DataError(str(timeless[0]), remedy)
        warnings += [*repeats, *timeless]
        with engine.scratch():
            sample = _sample(engine, main)
            unmatched, shares = check_matches(
                engine, sample, predictor, derivation, routes, model, trained_rows, allow_unusable
            )
            warnings, notes = warnings + unmatched, notes + shares
            # Several routes may lead to one table.
            faults = {
                str(each): each
                for each in _faulty_times(engine, sample, derivation, list(routes.values()), model)
            }
            warnings += faults.values()
            if checks_values:
                check = InputCheck(engine, sample, predictor, None, only=features)
                options = InputOptions(allow_unusable=allow_unusable)
                results = [*map(engine.rows, check.queries)]
                with _blaming_stale_tables(warnings):
                    warnings += check.warnings(results, model, trained_rows, options)
    return warnings, notes


@contextmanager
def _blaming_stale_tables(warnings: list[InputWarning]) -> Iterator[None]:
    """If aggregates are refused and a table has stopped getting rows, give that as the cause."""
    try:
        yield
    except DataError as error:
        if not (stale := [str(each) for each in warnings if isinstance(each, StaleTableWarning)]):
            raise
        remedy = "Load the newer rows, name another table with --related, or add --allow-unusable to go on."
        raise DataError(" ".join([*stale, error.cause]), remedy) from None


def _sample(engine: Engine, main: exp.Select) -> q.Source:
    """Return rows that are the same at each reading. Few rows are not stored, so the planner still knows how few."""
    [(count,)] = engine.rows(q.select([q.count()], q.select([1], main, limit=SAMPLE_ROWS + 1)))
    if count <= SAMPLE_ROWS:
        return main
    # Equal rows are numbered, so that they are drawn one by one, and the same sample is drawn in every run.
    columns, copy = [*map(q.column, main.named_selects)], q.column(f"{HELPER_PREFIX}copy")
    numbered = q.select(
        [*columns, q.named(q.over(q.call("ROW_NUMBER"), columns, columns[:1]), copy.name)], main
    )
    draw = engine.dialect.uniform(exp.Tuple(expressions=[*columns, copy]), 0)
    return engine.work.create(q.select(columns, numbered, order_by=[draw], limit=SAMPLE_ROWS))


def _faulty_times(
    engine: Engine, sample: q.Source, derivation: RelatedColumns, routes: list[Route], model: str
) -> Iterator[InputWarning]:
    tables = {each.name: each for each in derivation.tables}
    for match in (each for each in derivation.matches if each.route in routes):
        if match.times and (now := time_faults(engine, sample, match.route, tables, derivation.as_of_column)):
            shares: dict[Problem, tuple[float, float]] = {
                "missing": (now.missing, match.times.missing),
                "repeated": (now.repeated, match.times.repeated),
            }
            for problem, (share, usual) in shares.items():
                if is_far_above(share, usual, now.keys, match.times.keys):
                    yield FaultyTimesWarning(model, match.label, problem, share, usual, False)
            if (as_of := derivation.as_of_column) and not match.is_single:
                yield from stale_table(
                    engine, sample, as_of, tables[match.route.table], now, match.times, model
                )


def _timeless_rows(
    engine: Engine, main: q.Source, derivation: RelatedColumns, model: str
) -> Iterator[InputWarning]:
    if as_of := derivation.as_of_column:
        [(rows, timed)] = engine.rows(
            q.select([q.count(), q.count(read_time(engine.dialect, as_of, "t"))], main)
        )
        if timed < rows:
            yield TimelessWarning(model, as_of.name, "missing", 1 - timed / rows, 0.0, True, rows - timed)


def _repeated_keys(
    engine: Engine, main: q.Source, derivation: RelatedColumns, routes: list[Route], model: str
) -> Iterator[InputWarning]:
    """Find the parents that now have several rows for a key. In one that has a time, the latest row counts."""
    parents = {each.route: None for each in derivation.matches if each.is_single and each.route in routes}
    for route in routes:
        while route.start:
            route = route.start
            parents[route] = None
    for route in (each for each in parents if not derivation.is_timed(each)):
        repeated = derivation.repeated_keys(main, engine.dialect, route)
        for (key,) in engine.rows(q.select([q.star()], repeated, limit=1)):
            yield RepeatedKeyWarning(model, route.table, "repeated", 0.0, 0.0, True, shortened(str(key)))
