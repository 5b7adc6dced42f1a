"""Which of the scored rows `predict --append` adds: those whose key and period the table does not have yet."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from indb.catalog.model import Model
from indb.catalog.store import Catalog
from indb.core.errors import DataError, listed
from indb.core.sections import counted
from indb.data.rows.identity import hash_values
from indb.data.rows.naming import name_hint, words_of
from indb.data.rows.rows import SIZE, VALUE, Rows, tallies
from indb.data.rows.structure import IS_KEY, IS_NEARLY_KEY, IS_REPEATED_IDENTIFIER, NAMED_KEY, may_be_period
from indb.engines.base import Engine
from indb.engines.relation import Relation
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import HELPER_PREFIX, TEMPORAL, Column

MIN_SHARED_ROWS = 5
"""Rows without a key count as already stored only if this many more of them match than chance could explain."""
MIN_MOVED_SHARE = 0.9
"""Whatever its name, a column could be a period if it has a new value for this share of the stored rows."""
_CHANGE_WORDS = {"updated", "modified", "changed"}
"""A date with one of these in its name moves when an outcome is filled in, so it is not a period."""
_LOAD_WORDS = {
    "load", "loaded", "etl", "ingested", "ingestion", "import", "imported", "inserted", "extract", "extracted",
    "sync", "synced", "refresh", "refreshed", "update",
}  # fmt: skip
"""A date with one of these in its name may only say when the same rows were copied again."""


@dataclass(frozen=True)
class Appending:
    """Newly scored rows, and the earlier output that they may be added to. The two have columns of the same names."""

    engine: Engine
    model: Model
    source: str
    """The label of the table that was scored."""
    scored: exp.Table
    columns: Sequence[Column]
    """The columns of `scored`, without the version and the run."""
    existing: Relation
    stored: exp.Select
    """The output's rows from this version of the model."""
    key: str | None = None
    period: str | None = None
    """`key` and `period` are the columns that --key and --period name."""

    def new_rows(self) -> exp.Query:
        """Return a query of the rows to add, or raise a DataError if it is unclear which rows are new."""
        key, periods = self._key_and_periods
        if key is None:
            return self._new_by_content(None)
        keyed, is_blank = self._new_by_key(key, periods), q.is_null(q.column(key.name))
        if not self._count(self.scored, is_blank):
            return keyed
        return q.union_all([keyed, self._new_by_content(is_blank)])

    def note(self) -> str:
        """Return a sentence on how the rows were matched with the stored ones."""
        key, periods = self._key_and_periods
        if key is None:
            return "Rows were matched by their content, because no key was found. --key names one."
        period = f"and the period {listed(each.name for each in periods)}" if periods else "alone"
        return f"Rows were matched by the key {key.name} {period}. Use --key or --period to match them differently."

    @cached_property
    def _key_and_periods(self) -> tuple[Column | None, list[Column]]:
        model = self.model
        reasons = {each.name: each.reason for each in model.left_out}

        def recorded(*wanted: str) -> list[Column]:
            found = self._find(*(name for name, reason in reasons.items() if reason in wanted))
            return sorted(found, key=lambda each: not name_hint(each.name).says_id)

        if keys := [*self._find(self.key), *recorded(NAMED_KEY), *recorded(IS_KEY), *recorded(IS_NEARLY_KEY)]:
            return keys[0], self._periods(keys[0])
        # An entity's column is a key only together with a period. A column that the model never saw needs a name like a key's.
        entities = [*recorded(IS_REPEATED_IDENTIFIER), *self._find(model.options.get("group_by"))]
        others = [each for each in self.columns if each not in (*entities, *self._inputs)]
        hints = {each: name_hint(each.name) for each in others}
        named = [each for each, hint in hints.items() if hint.says_key and hint.subject in ("entity", None)]
        for column in [*named, *entities]:
            periods = self._periods(column)
            if (periods or column in named) and self._distinct([column, *periods]) == self._n_scored:
                return column, periods
        return None, []

    def _periods(self, key: Column) -> list[Column]:
        """Return the column that --period names. Without one, return the dates that all new rows share, and the date
        that best tells apart the rows of one key."""
        if self.period:
            return self._find(self.period)
        dates = [each for each in self._dates if each != key]
        time = self._find(self.model.time_by)
        periods = [each for each in dates if each in time or self._distinct([each]) == 1]
        if len(periods) < len(dates) and (cases := self._distinct([key, *periods])) < self._n_scored:
            gains = {each: self._distinct([key, *periods, each]) - cases for each in dates}
            best = max(gains, key=gains.__getitem__)
            periods += [best] if gains[best] else []
        return periods

    def _new_by_key(self, key: Column, periods: Sequence[Column]) -> exp.Select:
        """Select the rows whose key and period are new. A row that is stored already must have the same inputs and
        score, but its other columns may have changed."""
        same_row = [q.eq(self._old(key), self._new(key))]
        self._check_periods_agree(key, periods)
        same_row += map(self._is_same, periods)
        old, new = (q.cast(side(self._score), "DOUBLE") for side in (self._old, self._new))
        # Large and small tables are scored by different SQL, which may round differently.
        tolerance = q.add(1e-12, q.div(q.greatest(q.call("ABS", new), 1), 1e9))
        is_close = q.le(q.call("ABS", q.sub(old, new)), tolerance)
        old_hash = self._hash([*map(self._old, self._inputs)])
        new_hash = self._hash([*map(self._new, self._inputs)])
        same_case = [q.eq(old_hash, new_hash), q.coalesce(is_close, q.literal(True))]
        stored_with = self._stored_with
        if stamps := [each for each in periods if self._is_load_stamp(each)]:
            others = [each for each in periods if each not in stamps]
            is_copy = stored_with([same_row[0], *map(self._is_same, others), *same_case])
            if copies := self._count(self.scored, q.all_of([is_copy, q.negated(stored_with(same_row))])):
                raise self._unknown_period(copies, [key, *others], stamps)
        is_changed = q.all_of([stored_with(same_row), q.negated(stored_with([*same_row, *same_case]))])
        if changed := self._count(self.scored, is_changed):
            raise DataError(
                f"{self.existing.label} already has {counted(changed, 'row')} with the same "
                f"{listed(each.name for each in [key, *periods])} from {self.model.reference}, but other inputs.",
                "If these rows are from a later period, keep a column that says so in every run, and name it "
                "with --period. If they are corrections, delete the old rows first.",
            )
        self._check_no_other_period([key, *periods], q.all_of(same_row))
        is_new = q.all_of([q.not_null(self._new(key)), q.negated(stored_with(same_row))])
        return q.select([q.star()], self.scored, alias="new", where=is_new)

    def _check_periods_agree(self, key: Column, periods: Sequence[Column]) -> None:
        """Refuse rows that are new by one possible period, and stored by another."""
        # A year and a month are parts of one period.
        measures = [each for each in periods if name_hint(each.name).subject == "measure"]
        parts = [each for each in measures if each.kind not in TEMPORAL]
        choices = [[each] for each in periods if each not in parts] + ([parts] if parts else [])
        dates = [each for each in self.columns if each.kind in TEMPORAL and each not in periods]
        choices += [[each] for each in dates if periods and name_hint(each.name).says_period]
        if len(choices) < 2:
            return

        def is_stored(by: Sequence[Column]) -> q.Expr:
            return self._stored_with([q.eq(self._old(key), self._new(key)), *map(self._is_same, by)])

        for choice in choices:
            if rows := self._count(self.scored, q.all_of([is_stored(choice), q.negated(is_stored(periods))])):
                others = [each for each in periods if each not in choice]
                raise self._unknown_period(rows, [key, *choice], others)

    def _check_no_other_period(self, matched: Sequence[Column], is_match: q.Expr) -> None:
        """Refuse to skip rows that differ from the stored ones in a column that could be their period.

        A NULL that has been filled in is not a difference, since it may be an outcome, or the date of one.
        """
        known = {*matched, *self._inputs, *self._find(self.model.target_name), self._score}
        others = [c for c in self.columns if c not in known and c.kind in ("integer", "text", *TEMPORAL)]
        if self.period or not others:
            return
        flags = []
        for index, column in enumerate(others):
            old, new = self._old(column), self._new(column)
            stored = q.when(q.any_of([q.is_null(old), q.eq(old, new)]), new)
            has_moved = q.gt(q.count_distinct(new), q.count_distinct(stored))
            flags.append(q.named(q.when(has_moved, 1, 0), f"moved{index}"))
        pairs = [q.join(self.stored, "old", is_match)]
        cases = q.select(flags, self.scored, alias="new", joins=pairs, group_by=[*map(self._new, matched)])
        sums = [q.sum_of(q.column(f"moved{index}")) for index in range(len(others))]
        [(total, *counts)] = self.engine.rows(q.select([q.count(), *sums], cases))
        moved = {
            column: int(count)
            for column, count in zip(others, counts, strict=True)
            if count and (self._may_be_period(column) or count >= MIN_MOVED_SHARE * total)
        }
        if moved:
            raise self._unknown_period(max(moved.values()), matched, list(moved))

    def _unknown_period(self, rows: int, same: Sequence[Column], other: Sequence[Column]) -> DataError:
        return DataError(
            f"{self.existing.label} already has {counted(rows, 'row')} with the same "
            f"{listed(each.name for each in same)} but another {listed(each.name for each in other)}, "
            "so it is unclear whether the rows are new. Nothing was added.",
            "Name the column that gives the period with --period, or choose the new rows with --where.",
        )

    def _is_same(self, column: Column) -> q.Expr:
        return exp.NullSafeEQ(this=self._old(column), expression=self._new(column))

    def _stored_with(self, conditions: Sequence[q.Expr]) -> q.Expr:
        return exp.Exists(this=q.select([1], self.stored, alias="old", where=q.all_of(conditions)))

    def _new_by_content(self, among: q.Expr | None) -> exp.Query:
        """Select the new rows among those without a key. Rows may be equal by chance, so they are judged all together."""
        reasons = {each.reason: each.name for each in self.model.left_out}
        guessed = [each for each in self._dates if not self._is_load_stamp(each)]
        dates = [*self._find(self.period), *guessed, *self._find(reasons.get(IS_REPEATED_IDENTIFIER))]
        columns = list(dict.fromkeys([*self._inputs, *dates, self._score]))
        overlap = self._overlap(columns, among)
        if overlap.chance > 0.1:  # the model's own columns are too few to tell rows apart
            columns = [each for each in self.columns if each not in self._find(self.model.target_name)]
            overlap = self._overlap(columns, among)

        def was_scored(rows: int) -> bool:
            return Catalog(self.engine).has_scored(self.model, self.source, rows)

        is_beyond_chance = overlap.shared >= MIN_SHARED_ROWS + 3 * overlap.chance * overlap.offered
        is_repeat = overlap.shared == overlap.offered and (is_beyond_chance or was_scored(self._n_scored))
        if among is None and (is_repeat or is_beyond_chance):
            old, new = (self._hash([*map(side, columns)]) for side in (self._old, self._new))
            self._check_no_other_period(columns, q.eq(old, new))
        if is_repeat:
            return q.select([q.star()], self.scored, where=q.literal(False))
        if not is_beyond_chance:
            return q.select([q.star()], self.scored, where=among)
        if overlap.shared == overlap.stored or was_scored(overlap.shared):  # the source has grown since
            return self._surplus_rows(columns, among)
        raise DataError(
            f"{overlap.shared:,} of the {overlap.offered:,} rows equal rows that {self.existing.label} has. "
            "Without a key, they could be the same cases or new ones.",
            "Keep the columns that identify each row and its period, and name them with --key and --period. "
            "Or choose the new rows with --where.",
        )

    def _overlap(self, columns: Sequence[Column], among: q.Expr | None) -> "_Overlap":
        old, new = q.column("old"), q.column("new")
        sides = []
        for alias, value, source in (("old", self._old, self.stored), ("new", self._new, self.scored)):
            content = q.named(self._hash([*map(value, columns)]), VALUE.name)
            flags = [q.named(int(alias == side), side) for side in ("old", "new")]
            sides.append(q.select([content, *flags], source, alias=alias, where=among))
        sizes = [q.named(q.sum_of(each), each.name) for each in (old, new)]
        figures = [old, new, q.least(old, new), *(q.when(q.gt(each, 1), each, 0) for each in (old, new))]
        by_content = q.select(sizes, q.union_all(sides), group_by=[VALUE])
        [found] = self.engine.rows(q.select(map(q.sum_of, figures), by_content))
        stored, offered, shared, old_repeats, new_repeats = (int(each or 0) for each in found)
        chance = max(old_repeats / max(stored, 1), new_repeats / max(offered, 1))
        return _Overlap(stored, offered, shared, chance)

    def _surplus_rows(self, columns: Sequence[Column], among: q.Expr | None) -> exp.Select:
        """Select the rows that remain after leaving out, from each set of equal rows, as many as the table already has."""
        value, number = (q.column(f"{HELPER_PREFIX}{name}") for name in ("content", "number"))
        content = self._hash([*map(self._new, columns)])
        position = q.over(q.call("ROW_NUMBER"), [content], [content])
        helpers = [q.named(content, value.name), q.named(position, number.name)]
        numbered = q.select([q.star(), *helpers], self.scored, alias="new", where=among)
        stored_content = self._hash([*map(self._old, columns)])
        hashed = q.select([q.named(stored_content, VALUE.name)], self.stored, alias="old")
        held = q.join(tallies(hashed, VALUE), "held", q.eq(q.column(VALUE.name, "held"), value), "LEFT")
        names = [q.column(each.name, "t") for each in self.engine.columns(self.scored)]
        is_further = q.gt(number, q.coalesce(q.column(SIZE.name, "held"), 0))
        return q.select(names, numbered, joins=[held], where=is_further)

    @cached_property
    def _n_scored(self) -> int:
        return self._count(self.scored)

    @cached_property
    def _inputs(self) -> list[Column]:
        return self._find(*(each.name for each in self.model.predictor.needs()))

    @cached_property
    def _score(self) -> Column:
        return self._find(self.model.predictor.task.leading_column)[0]

    @cached_property
    def _dates(self) -> list[Column]:
        """The columns that could be periods. One with NULLs cannot, since it may be the date of an outcome."""
        dates = [each for each in self.columns if self._may_be_period(each)]
        for source, value, alias in ((self.scored, self._new, "new"), (self.stored, self._old, "old")):
            if dates:
                figures = [q.count(), *(q.count(value(each)) for each in dates)]
                [(rows, *present)] = self.engine.rows(q.select(figures, source, alias=alias))
                dates = [each for each, count in zip(dates, present, strict=True) if count == rows]
        return dates

    def _may_be_period(self, column: Column) -> bool:
        time, target = self._find(self.model.time_by), self._find(self.model.target_name)
        is_time = may_be_period(column) or column in time
        return is_time and column not in target and _CHANGE_WORDS.isdisjoint(words_of(column.name))

    def _is_load_stamp(self, column: Column) -> bool:
        is_named = column in self._find(self.period, self.model.time_by)
        return not is_named and not _LOAD_WORDS.isdisjoint(words_of(column.name))

    def _find(self, *names: str | None) -> list[Column]:
        """Return those columns of the output that have one of these names."""
        folded = self.engine.tables.fold_case
        by_name = {folded(each.name): each for each in self.columns}
        return [by_name[folded(name)] for name in names if name and folded(name) in by_name]

    def _old(self, column: Column) -> q.Expr:
        return _comparable(self.existing.column(column.name), "old")

    def _new(self, column: Column) -> q.Expr:
        return _comparable(column, "new", self.existing.column(column.name))

    def _hash(self, values: Sequence[q.Expr]) -> q.Expr:
        return hash_values(Rows(self.engine, self.scored, exp.Null(), exp.Null(), 0, 0), values)

    def _distinct(self, columns: Sequence[Column]) -> int:
        names = [_comparable(each, "t") for each in columns]
        return self._count(q.select([q.named(1, "one")], self.scored, group_by=names))

    def _count(self, source: q.Source, where: q.Expr | None = None) -> int:
        return int(self.engine.rows(q.select([q.count()], source, alias="new", where=where))[0][0])


@dataclass(frozen=True)
class _Overlap:
    stored: int
    offered: int
    shared: int
    chance: float
    """The probability that a new case equals an earlier one, estimated by the share of rows that repeat."""


def _comparable(column: Column, table: str, held: Column | None = None) -> q.Expr:
    value = q.column(column.name, table)
    if column.kind in ("text", "other"):  # an ENUM, JSON or a map may have no equality
        return q.cast(value, "VARCHAR")
    return value if held is None or held.type == column.type else q.cast(value, held.type)
