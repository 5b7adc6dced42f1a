"""The scoring functions, and the views that follow a name's live version. Users' own views may read them."""

import secrets
from collections.abc import Callable, Sequence
from functools import partial

from sqlglot import exp

from indb.catalog import copies
from indb.catalog.model import Model
from indb.core.errors import IndbError, listed
from indb.data.columns.levels import shown_levels
from indb.derived.related.sources import reading_blanks, reading_from
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.evaluation.summaries.describe import decision_text
from indb.model.predictor import BasePredictor
from indb.model.scorer import NO_EXTRAS, ExtraColumns, scored
from indb.sqlgen import expr as q

MIN_RATE_GAP = 0.05
"""Two versions' test rows are said to differ if their class rates differ by this share."""


def function_name(reference: str) -> str:
    return f"predict_{reference}"


def create_function(
    engine: Engine, model: Model, references: Sequence[str], extras: ExtraColumns = NO_EXTRAS
) -> None:
    if not model.predictor.task.scores_rows:
        for reference in references:  # an earlier version of the name may have had one
            engine.store.drop_scoring_function(function_name(reference))
        return
    needs = [each.column for each in model.predictor.inputs()]
    dialect = copies.stored_dialect(engine, model)
    renamed = copies.withheld_column_names(engine, model)

    def scoring(predictor: BasePredictor, source: q.Source) -> tuple[exp.Select, list[exp.Alias]]:
        helped, generated = scored(predictor, source, dialect, extras, is_stored=True)
        return helped, [q.named(each.this, renamed.get(each.alias, each.alias)) for each in generated]

    vectors = copies.table(engine, "kernel", model.reference)
    # The function reads the related tables themselves, even if this command read copies of them.
    stored = partial(scoring, reading_from(model.predictor, {}))
    rehearsal = partial(scoring, reading_blanks(model.predictor, dialect))
    engine.store.create_scoring_function([*map(function_name, references)], stored, rehearsal, needs, vectors)


def point_views(engine: Engine, name: str, reference: str | None) -> list[str]:
    """Point a name's views at a version, or remove them if there is none. Return notes for the user."""
    notes, held = [], copies.held_contents(engine)
    for content in copies.VIEWED:
        view = copies.table(engine, content, name)
        if reference is None:
            engine.tables.drop(view, "VIEW")
        elif content in held:
            notes += _follow(engine, view, engine.tables.find(copies.table(engine, content, reference)))
    return notes


def object_names(reference: str) -> list[str]:
    """Return the functions and tables of a version, or of a bare name, that a user's view may read."""
    return [function_name(reference), *(f"{content}_{reference}" for content in copies.CONTENTS)]


def changes(earlier: Model, later: Model) -> list[str]:
    """Describe what changes for the users of a name when it passes from one version to another."""
    lines = []
    if earlier.target_name != later.target_name:
        lines.append(
            f"Its target is {later.target_name}, where that of {earlier.reference} is {earlier.target_name}."
        )
    if unprotected := [name for name in earlier.protected_columns if name not in later.protected_columns]:
        lines.append(
            f"It does not protect {listed(unprotected)}, as {earlier.reference} does. To do so, fit it with --protected."
        )
    old, new = (decision_text(each.predictor.rule, each.predictor.target) for each in (earlier, later))
    before, now = earlier.predictor.rule, later.predictor.rule
    if (
        now.points is not None and now.points == before.points
    ):  # though they may stand for another probability
        lines.append(f"The decision rule is the same: its cutoff is still {now.points:g} points.")
    elif old != new and old and new:
        lines += ["The decision rule has changed.", f"Before: {old}", f"Now: {new}"]
    elif new:
        lines.append("The decision rule is the same.")
    if share := _flagged_shares(earlier, later):
        lines.append(share)
    return lines


def _flagged_shares(*models: Model) -> str | None:
    shares, rates, labels = [], [], set()
    for each in models:
        if not (estimate := each.estimate) or len(estimate.labels) != 2 or estimate.positive is None:
            return None
        index = estimate.labels.index(estimate.positive)
        shares.append(sum(row[index] for row in estimate.confusion) / sum(map(sum, estimate.confusion)))
        rates.append(sum(estimate.confusion[index]) / sum(map(sum, estimate.confusion)))
        labels.add(shown_levels([estimate.positive])[0])
    if len(labels) > 1:
        return None
    (earlier, later), label = models, labels.pop()
    rows = "test rows" if later.is_estimate_a_test else "reference rows"
    line = f"It predicts {label} for {shares[1]:.1%} of its {rows}, and {earlier.reference} did for {shares[0]:.1%}."
    methods = {each.estimate.method for each in models if each.estimate}
    if len(methods) > 1 or abs(rates[1] - rates[0]) >= MIN_RATE_GAP * max(rates):
        line += f" The two tests differ: {label} is {rates[1]:.1%} of this one, and {rates[0]:.1%} of the earlier one."
    return line


def _follow(engine: Engine, view: exp.Table, rows: Relation | None) -> list[str]:
    existing, notes = engine.tables.find(view), []
    source = engine.tables.stored_reference(rows.table, view) if rows else None
    drop = partial(engine.tables.drop, view, "VIEW")
    if existing:
        if source:
            query = q.select([q.star()], source)
            is_done = _succeeds(engine, lambda: engine.tables.replace(existing, query, "VIEW"))
        else:
            is_done = not engine.tables.views_on(existing.table) and _succeeds(engine, drop)
        if is_done or _succeeds(engine, lambda: _widen(engine, existing, rows, source)):
            return []
        # A column changed its type. If users' views prevent dropping the old view, it is renamed, and they keep reading it.
        aside = f"earlier_{secrets.token_hex(4)}"
        if not _succeeds(engine, drop):
            engine.tables.rename(view, aside, "VIEW")
            notes.append(
                f"The views that read {existing.label} do not fit its new columns. They keep the earlier "
                f"version's rows, through {view.db}.{aside}, until you create them again."
            )
    if source:
        engine.tables.create(view, q.select([q.star()], source), "VIEW")
    return notes


def _widen(engine: Engine, existing: Relation, rows: Relation | None, source: exp.Table | None) -> None:
    """Replace a view so that it keeps its columns, with NULL in those that the version lacks, and gains the new ones."""
    kept = [
        q.column(old.name)
        if rows and rows.find(old.name)
        else q.named(engine.dialect.typed(exp.Null(), old.type), old.name)
        for old in existing.columns
    ]
    gained = [q.column(new.name) for new in rows.columns if not existing.find(new.name)] if rows else []
    query = q.select([*kept, *gained], source) if source else q.select(kept, limit=0)
    engine.tables.replace(existing, query, "VIEW")


def _succeeds(engine: Engine, change: Callable[[], None]) -> bool:
    try:
        with engine.savepoint():
            change()
    except IndbError:
        return False
    return True
