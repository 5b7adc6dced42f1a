"""Finding a table's key, its identifier columns, and its entities: things such as customers that have several rows each."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from indb.data.rows.census import Census, CensusSample
from indb.data.rows.identifiers import (
    MAX_ROWS_PER_ENTITY,
    MIN_ATTRIBUTE_VALUES,
    MIN_DISTINCT_SHARE,
    ColumnEvidence,
    deserves_a_closer_look,
    holds_years,
    is_identifier,
    marks_entities,
    marks_parents,
)
from indb.data.rows.identity import MAX_COLUMNS, content_hash, most_varied
from indb.data.rows.naming import name_hint
from indb.data.rows.rows import SIZE, VALUE, Rows
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

NAMED_KEY = "the key"
IS_KEY = "a key or row number"
IS_NEARLY_KEY = "a key, but for a few blanks or repeats"
IS_REPEATED_IDENTIFIER = "an identifier that repeats"

MAX_SAMPLE_ROWS = 20_000
MIN_SAMPLE_ROWS = 2_000
MAX_SAMPLE_VALUES = 500_000
MIN_SAMPLED_ENTITIES = 200
MAX_ROWS_BY_VALUE = 500_000
MAX_SCANS = 3
"""Each doubtful column costs another scan of a large table. At most this many numbers not named like keys get one."""
MAX_PERIOD_COLUMNS = 4
MIN_TEXT_VALUES = 50
MIN_REPEATED_SHARE = 0.02
"""The share of repeats at which a column can mark entities. Fewer cannot inflate an estimate by much."""


@dataclass(frozen=True)
class Entity:
    """Something that several rows belong to, such as the customer of several loans."""

    column: Column
    rows_each: float
    """The mean number of rows of one entity."""
    design_effect: float
    fixes_target: bool
    placeholders: tuple[float, ...] = ()
    """The hashes of values such as 0 or 'unknown', which have far too many rows to be one entity."""

    def kept_together(self, rows: Rows) -> Rows:
        """Return the rows with each entity as one unit, so that no split separates its rows."""
        value, is_unknown = content_hash(rows, [self.column]), q.is_null(q.column(self.column.name))
        is_placeholder = q.one_of(value, self.placeholders) if self.placeholders else None
        unit = q.when(q.any_of([is_unknown, is_placeholder]), rows.row_id, value)
        return replace(rows, unit=unit, design_effect=self.design_effect, are_units_mixed=True)


@dataclass(frozen=True)
class RowStructure:
    """A table's key, entity and identifiers, found once. Features, splits, standard errors and the holdout all follow it."""

    key: Column | None = None
    """The column that names each row."""
    entity: Entity | None = None
    identifiers: dict[str, str] = field(default_factory=dict)
    """The columns that name rows or entities, each with the reason why it is no feature."""
    varied_texts: frozenset[str] = frozenset()
    """The text columns that have many values, other than codes."""
    whole_values: dict[str, int] = field(default_factory=dict)
    """For each column of whole numbers, how many distinct ones a sample of the rows has."""


def survey_rows(
    rows: Rows,
    columns: Sequence[Column],
    target: Column | None,
    key: Column | None = None,
    group: Column | None = None,
    exempt: Collection[Column] = (),
) -> RowStructure:
    """Find the rows' structure from these columns. `key`, `group` and `exempt` are columns whose role the user gave."""
    periods = [each for each in columns if may_be_period(each)][:MAX_PERIOD_COLUMNS]
    given = [each for each in (group, key) if each and each.kind != "other"]
    counted = list(dict.fromkeys([*given, *_countable(columns)]))
    if not counted:
        return RowStructure(key)
    with rows.engine.scratch():
        survey = _Survey(rows, counted, periods, target)
        doubtful = [each for each in counted if each not in given and each not in exempt]
        found = survey.closer_looks(doubtful)
        identifiers = [each for each in found if is_identifier(each)]
        named = [survey.closer_look(each).census for each in given]
        repeating = [each for each in named if each.repeats]
        if not repeating:
            repeating = [each.census for each in identifiers if _repeats_often(each.census)]
        if not repeating:
            # Text comes first, because a reader knows an entity by its name and not by one of its amounts.
            repeating = [
                each.census
                for each in sorted(found, key=lambda each: not each.is_text)
                if _repeats_often(each.census) and ((not key and marks_parents(each)) or marks_entities(each))
            ]
        entity = _entity(rows, repeating[:1] if group else repeating)
    unique = [each.census.column for each in identifiers if each.census.is_unique]
    key = key or max(unique, key=lambda each: name_hint(each.name).says_key, default=None)
    reasons = {each.census.column.name: _reason(each.census) for each in identifiers}
    return RowStructure(key, entity, reasons, survey.varied_texts, survey.whole_values)


def may_be_period(column: Column) -> bool:
    """Whether the column could say which snapshot a row is from."""
    is_named = column.kind in ("integer", "text") and name_hint(column.name).says_period
    return is_named or column.kind in ("date", "timestamp")


def _countable(columns: Sequence[Column]) -> list[Column]:
    """Return the columns to survey. Floats seldom identify rows, so only the first few and those named like keys are kept."""
    reals = [each for each in columns if each.kind == "real"]
    unread = {each for each in reals[MAX_COLUMNS:] if not name_hint(each.name).says_key}
    return [c for c in columns if c.kind in ("integer", "real", "numeral", "text") and c not in unread]


class _Survey:
    """A census of every column in one sample of rows, and closer looks at the doubtful ones."""

    def __init__(
        self, rows: Rows, columns: Sequence[Column], periods: Sequence[Column], target: Column | None
    ) -> None:
        self._rows, self._target = rows, target
        size = min(max(MAX_SAMPLE_VALUES // len(columns), MIN_SAMPLE_ROWS), MAX_SAMPLE_ROWS)
        self._is_complete = rows.count <= size
        sample = CensusSample.of(rows.sample(size, "census"), [*columns, *periods], target)
        censuses = sample.censuses(columns)
        varied = most_varied([each.column for each in censuses if _is_varied(each)], MAX_COLUMNS)
        years = [each.column for each in censuses if holds_years(each)]
        periods = list(dict.fromkeys([*periods, *years]))[:MAX_PERIOD_COLUMNS]
        texts = (each for each in censuses if each.column.kind == "text" and not each.is_code)
        self.varied_texts = frozenset(each.column.name for each in texts if each.values >= MIN_TEXT_VALUES)
        self.whole_values = {each.column.name: each.values for each in censuses if each.is_whole}
        self._first_looks = {
            each.column: ColumnEvidence(each, sample, rows, target is not None, varied, periods)
            for each in censuses
        }

    def closer_looks(self, columns: Sequence[Column]) -> list[ColumnEvidence]:
        """Gather more evidence on the columns that the first sample leaves in doubt, and return it in the order given."""
        first = [self._first_looks[each] for each in columns]
        doubtful = [each for each in first if each.census.values and deserves_a_closer_look(each)]
        if not self._is_complete:
            unmarked = [each for each in doubtful if not (each.name.says_key or each.is_text)]
            unread = {each.census.column for each in sorted(unmarked, key=_likelihood)[:-MAX_SCANS]}
            doubtful = [each for each in doubtful if each.census.column not in unread]
        return [self.closer_look(each.census.column) for each in doubtful]

    def closer_look(self, column: Column) -> ColumnEvidence:
        rows, first = self._rows, self._first_looks[column]
        if self._is_complete or not first.census.values:
            return first
        if rows.id_columns == (column,) and first.census.is_unique:
            return first
        # A column of few values needs a larger share, if the sample is to hold enough of them.
        enough = MIN_SAMPLED_ENTITIES / first.census.values * rows.count if first.census.repeats else 0
        share = min(1.0, min(max(MAX_SAMPLE_ROWS, enough), MAX_ROWS_BY_VALUE) / rows.count)
        sample = CensusSample.by_value(rows, column, share, [*first.varied, *first.periods], self._target)
        [census] = sample.censuses([column])
        return replace(first, census=census, sample=sample) if census.values else first


def _is_varied(census: Census) -> bool:
    """Whether two rows seldom agree in the column by chance."""
    return census.values >= MIN_ATTRIBUTE_VALUES and census.squared_sizes < 0.2 * census.sampled_rows**2


def _likelihood(evidence: ColumnEvidence) -> tuple[bool, bool, bool, int]:
    census = evidence.census
    return evidence.name.says_serial, census.fixes_target, census.is_even, census.values


def _repeats_often(census: Census) -> bool:
    return census.repeats >= MIN_REPEATED_SHARE * census.sampled_rows


def _reason(census: Census) -> str:
    if census.is_unique:
        return IS_KEY
    return IS_NEARLY_KEY if census.values >= MIN_DISTINCT_SHARE * census.rows else IS_REPEATED_IDENTIFIER


def _entity(rows: Rows, repeating: Sequence[Census]) -> Entity | None:
    """Choose the entity whose repeats would inflate an estimate the most, as between a loan and its customer."""
    if not repeating:
        return None
    census = max(repeating, key=lambda each: (round(each.design_effect, 1), each.mean_size))
    placeholders: tuple[float, ...] = ()
    limit = max(MAX_ROWS_PER_ENTITY, 20 * census.mean_size, rows.count / 30)
    if census.max_size > limit or census.value_share < 1:
        known = rows.sample(MAX_SAMPLE_ROWS, "census")
        sizes = known.tallies(content_hash(rows, [census.column]))
        is_huge = q.gt(SIZE, limit * known.count / rows.count)
        found = rows.engine.rows(q.select([VALUE], sizes, where=is_huge))
        placeholders = tuple(sorted(each for (each,) in found))
    effect = min(census.design_effect, census.mean_size) if placeholders else census.design_effect
    return Entity(census.column, census.mean_size, effect, census.fixes_target, placeholders)
