"""Profiling: deciding from the training rows whether each column is a number, a category, or of no use."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from indb.data.columns.distribution import distribution
from indb.data.columns.feature import Feature, LeftOut, Role
from indb.data.columns.levels import level_from_text, level_text
from indb.data.columns.matching import lookalikes
from indb.data.columns.spread import Spread, chunks, spreads
from indb.data.columns.values import listed_value, read_number
from indb.data.profiling.selection import Candidate
from indb.data.rows.identifiers import MIN_ROWS_TO_JUDGE
from indb.data.rows.rows import VALUE, Rows
from indb.data.rows.structure import Entity
from indb.engines.work import COLUMN_INDEX, COUNT
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import NUMERIC, TEMPORAL, Level

CONSTANT = "the same in every row"
SAMPLE_ROWS = 50_000
EXACT_UP_TO_ROWS = 10_000
NARROWED_FROM_COLUMNS = 200
FEW_VALUES = 254
ALL_LEVELS_UP_TO = 64
MAX_LEVELS = 1_000
MIN_LEVEL_ROWS = 10
MIN_WORDS_OF_A_NOTE, MIN_ROWS_OF_A_NOTE = 4, 3
_UNSPACED_SCRIPTS = (("\u0e00", "\u109f"), ("\u1780", "\u17ff"), ("\u3040", "\u9fff"))
"""From Thai to Burmese, Khmer, and Japanese and Chinese. Two of their letters count as a word."""


@dataclass
class Profile:
    features: list[Feature] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    spreads: dict[str, Spread] = field(default_factory=dict)
    """The spread of each number, date or time, by name. It lists every value of a small table or a column with few."""


@dataclass
class _LevelCounts:
    commonest: dict[Level, int] = field(default_factory=dict)
    """The row counts of a column's commonest levels."""
    present: int = 0
    """The number of rows that are not NULL."""
    distinct: int = 0


def profile(
    rows: Rows, sample: Rows, candidates: Sequence[Candidate], entity: Entity | None = None
) -> Profile:
    """Make each candidate a feature, or leave it out. `sample` is a stored sample of SAMPLE_ROWS of the rows."""
    result = Profile()
    by_entity = rows if entity and rows.is_grouped else None
    if entity and not rows.is_grouped and rows.time is not None:  # the split goes by time instead
        by_entity = entity.kept_together(rows)
    numbers = [each for each in candidates if _is_number(each)]
    roles = _profile_numbers(rows, sample, numbers, result.spreads)
    for chunk in _chunks_of_one_type([each for each in candidates if not _is_number(each)]):
        with rows.engine.scratch():
            # A query plans its table once for each column, which takes long if the table is wide.
            is_wide = len(candidates) > NARROWED_FROM_COLUMNS
            part = sample.materialized(each.column.name for each in chunk) if is_wide else sample
            roles |= _profile_categories(part if rows.count <= SAMPLE_ROWS else rows, part, chunk, by_entity)
    for candidate in candidates:
        role, name = roles[candidate.column.name], candidate.derived_name or candidate.column.name
        if isinstance(role, str):
            result.left_out.append(LeftOut(name, role))
            continue
        if not role.is_category:
            result.spreads[name] = result.spreads.pop(role.name)
        role.name, role.is_derived = name, candidate.derived_name is not None
        role.null_codes, role.log_odds_of = list(candidate.null_codes), candidate.log_odds_of
        result.features.append(role)
    return result


def _is_number(candidate: Candidate) -> bool:
    return candidate.column.kind in (*NUMERIC, *TEMPORAL, "numeral") and not candidate.categorical


def _chunks_of_one_type(candidates: Sequence[Candidate]) -> list[Sequence[Candidate]]:
    alike: dict[str, list[Candidate]] = {}
    for each in candidates:
        alike.setdefault("text" if each.column.kind == "text" else each.column.type, []).append(each)
    return [chunk for group in alike.values() for chunk in chunks(group)]


def _lack_of_variety(distinct: int, present: int, rows: int) -> str | None:
    if present == 0:
        return "always NULL"
    return CONSTANT if distinct == 1 and present == rows else None


def _profile_numbers(
    rows: Rows, sample: Rows, candidates: Sequence[Candidate], found: dict[str, Spread]
) -> dict[str, Feature | str]:
    dialect = rows.dialect
    values = {each.column.name: read_number(dialect, each.column) for each in candidates}
    list_up_to = None if rows.count <= EXACT_UP_TO_ROWS else FEW_VALUES
    measured = spreads(rows.engine, sample.table, list(values.values()), list_up_to)
    found.update(zip(values, measured, strict=True))
    # A sample can miss the rare values of a column that has few, so those are counted in all rows.
    recounted = [name for name in values if rows.count > SAMPLE_ROWS and found[name].distinct <= FEW_VALUES]
    everything = rows.select(map(q.column, recounted))
    full = spreads(rows.engine, everything, [values[name] for name in recounted], FEW_VALUES)
    found.update(zip(recounted, full, strict=True))

    roles: dict[str, Feature | str] = {}
    for candidate in candidates:
        column = candidate.column
        spread = found[column.name]
        seen = rows.count if column.name in recounted else sample.count
        if reason := _lack_of_variety(spread.distinct, spread.present, seen):
            roles[column.name] = reason
        else:
            missing = 1 - spread.present / seen
            role: Role = "date or time" if column.kind in TEMPORAL else "number"
            feature = roles[column.name] = Feature(column.name, column.type, column.kind, role, missing)
            feature.distribution = distribution(spread, column.kind)
    return roles


def _profile_categories(
    rows: Rows, sample: Rows, candidates: Sequence[Candidate], by_entity: Rows | None
) -> dict[str, Feature | str]:
    roles: dict[str, Feature | str] = {}
    found = dict(zip(candidates, _level_counts(sample, candidates), strict=True))
    for candidate, levels in found.items():
        if reason := _too_varied(candidate, levels.distinct, levels.present):
            roles[candidate.column.name] = reason
    kept = [each for each in candidates if each.column.name not in roles]
    if rows is not sample:
        found = dict(zip(kept, _level_counts(rows, kept), strict=True))
    for each in kept:
        counts = found[each].commonest
        private = _private_notes(each, counts, by_entity)
        roles[each.column.name] = _category_feature(each, counts, private, found[each].present, rows.count)
    return roles


def _value_counts(rows: Rows, candidates: Sequence[Candidate]) -> exp.Query:
    values = [listed_value(rows.dialect, each.column) for each in candidates]
    names = (q.column(each.column.name) for each in candidates)
    return rows.engine.work.value_counts(rows.table if rows.condition is None else rows.select(names), values)


def _too_varied(candidate: Candidate, distinct: int, present: int) -> str | None:
    if candidate.insisted or candidate.order:
        return None
    if distinct >= MIN_ROWS_TO_JUDGE and distinct > present / 2:
        return "free text or an identifier: most values differ"
    return None


def _level_counts(rows: Rows, candidates: Sequence[Candidate]) -> list[_LevelCounts]:
    if not candidates:
        return []
    rank, total, distinct = q.column("rank"), q.column("total"), q.column("distinct")
    # Windows that share their order are worked out together.
    frames = [
        (q.call("ROW_NUMBER"), ""),
        *((each, "UNBOUNDED FOLLOWING") for each in (q.sum_of(COUNT), q.count())),
    ]
    windows = [q.over(figure, [COLUMN_INDEX], [q.descending(COUNT), VALUE], ends) for figure, ends in frames]
    named = map(q.named, windows, (rank.name, total.name, distinct.name))
    ranked = q.select([q.star(), *named], _value_counts(rows, candidates))
    columns = [COLUMN_INDEX, q.cast(VALUE, "VARCHAR"), COUNT, total, distinct]
    found = [_LevelCounts() for _ in candidates]
    commonest = q.select(columns, ranked, where=q.le(rank, MAX_LEVELS))
    for index, text, count, present, different in rows.engine.rows(commonest):
        levels = found[index]
        levels.commonest[level_from_text(text, candidates[index].column.kind)] = count
        levels.present, levels.distinct = int(present), int(different)
    return found


def _min_level_rows(candidate: Candidate, counts: dict[Level, int]) -> int:
    """A few levels are all kept, unless some rare ones are notes, which the model would then disclose."""
    if len(counts) > ALL_LEVELS_UP_TO:
        return MIN_LEVEL_ROWS
    rare = (level for level, count in counts.items() if count < MIN_ROWS_OF_A_NOTE and isinstance(level, str))
    return MIN_ROWS_OF_A_NOTE if not candidate.categorical and any(map(_is_note, rare)) else 1


def _private_notes(candidate: Candidate, counts: dict[Level, int], by_entity: Rows | None) -> set[str]:
    """Return the notes that have many rows only because they repeat with one or two entities, as in monthly snapshots."""
    notes = {level for level in counts if isinstance(level, str) and _is_note(level)}
    if candidate.allowed_notes is not None:
        return notes - candidate.allowed_notes
    if not notes or by_entity is None or candidate.categorical:
        return set()
    value, unit = listed_value(by_entity.dialect, candidate.column), q.column("unit")
    pairs = by_entity.select([q.named(value, VALUE.name), q.named(by_entity.unit, unit.name)])
    is_note = q.one_of(VALUE, sorted(notes))
    entities = by_entity.engine.rows(
        q.select([VALUE, q.count_distinct(unit)], pairs, where=is_note, group_by=[VALUE])
    )
    return notes - {note for note, count in entities if count >= MIN_ROWS_OF_A_NOTE}


def _is_note(value: str) -> bool:
    unspaced = sum(any(first <= each <= last for first, last in _UNSPACED_SCRIPTS) for each in value)
    return max(len(value.split()), unspaced // 2) >= MIN_WORDS_OF_A_NOTE


def _category_feature(
    candidate: Candidate, counts: dict[Level, int], private: set[str], present: int, rows: int
) -> Feature | str:
    column = candidate.column
    if reason := _lack_of_variety(len(counts), present, rows):
        return reason
    min_rows = _min_level_rows(candidate, counts)
    if candidate.order:
        by_text = {level_text(level): level for level in counts}
        levels = [by_text[text] for text in candidate.order if text in by_text]
    else:
        levels = sorted(
            level for level, count in counts.items() if count >= min_rows and level not in private
        )
    if not levels:
        return (
            "free text: each value belongs to one or two entities"
            if private
            else f"no value occurs in {min_rows} rows"
        )
    sizes = [counts[level] for level in levels]
    return Feature(
        column.name,
        column.type,
        column.kind,
        "category",
        missing_share=1 - present / rows,
        levels=levels,
        level_rows=sizes,
        pooled_rows=present - sum(sizes),
        ordered=bool(candidate.order) and not candidate.cyclic,
        cyclic=candidate.cyclic,
        lookalikes=lookalikes(levels, counts.keys() - set(levels)) if present > sum(sizes) else None,
    )
