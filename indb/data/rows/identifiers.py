"""Telling identifiers from categories and measures, by their names, their values and how they repeat."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from indb.data.columns.values import read_number
from indb.data.rows.census import Census, CensusSample
from indb.data.rows.naming import NameHint, name_hint
from indb.data.rows.rows import Rows
from indb.sqlgen import expr as q
from indb.sqlgen.kinds import Column

MIN_ROWS_TO_JUDGE = 30
"""The rows needed to judge a column. With fewer, all values may differ by chance."""
MIN_DISTINCT_SHARE = 0.9
"""The share of a key's values that must be distinct. A key may have a few blanks and repeats."""
MIN_NAMED_ENTITIES = 20
MIN_ENTITIES = 50
MIN_UNNAMED_SERIALS = 100
MAX_ROWS_PER_ENTITY = 50
"""A value with more rows than this, on average, is a category's level unless there is strong evidence."""
MIN_ATTRIBUTE_VALUES = 20
MIN_PARENT_SHARE = 0.25
MIN_LEVEL_ROWS = 15
"""A level with fewer rows than this seldom has the 10 training rows that it needs to be kept."""
MIN_TEXT_CORRELATION, MIN_NUMBER_CORRELATION = 0.1, 0.5
"""The intraclass correlation of the target that a text or numeric column needs before it may mark entities."""
FIRST_ROWS = 200
YEARS = (1500, 2200)
LONG_NUMBER = 1e7


@dataclass(frozen=True)
class ColumnEvidence:
    """The evidence on whether a column is an identifier. A property that needs a query runs it only when it is read."""

    census: Census
    sample: CensusSample
    table: Rows
    has_target: bool
    varied: Sequence[Column] = ()
    """The table's columns that have enough values to describe an entity."""
    periods: Sequence[Column] = ()

    @property
    def table_rows(self) -> int:
        return self.table.table_count

    @property
    def name(self) -> NameHint:
        return name_hint(self.census.column.name)

    @property
    def is_text(self) -> bool:
        return self.census.column.kind == "text" or self.census.is_code

    @cached_property
    def attribute_share(self) -> float:
        """The share of the other varied columns that are constant for each value, as a parent's are after a join."""
        others = [each for each in self.varied if each != self.census.column]
        return len(self.sample.fixed_within(self.census.column, others)) / max(len(others), 1)

    @property
    def has_attributes(self) -> bool:
        return self.attribute_share > 0

    @cached_property
    def is_panel(self) -> bool:
        others = [each for each in self.periods if each != self.census.column]
        return self.sample.is_panel(self.census, others)

    @cached_property
    def trend(self) -> tuple[bool, float]:
        return self.sample.target_trend(self.census) if self.has_target and not self.is_text else (False, 0.0)

    @cached_property
    def is_in_table_order(self) -> bool:
        """Whether a number mostly rises, or mostly falls, from each of the first rows to the next."""
        rows = self.table
        number = read_number(rows.dialect, self.census.column)
        first = rows.engine.rows(q.select([number], rows.table, where=q.not_null(number), limit=FIRST_ROWS))
        rises = [earlier < later for earlier, later in pairwise(first)]
        return not 0.25 * len(rises) < sum(rises) < 0.75 * len(rises)

    @property
    def may_be_serial(self) -> bool:
        """Whether it holds whole numbers that neither the name nor the range explains as a measure or years."""
        return self.census.is_whole and self.name.subject != "measure" and not holds_years(self.census)


def holds_years(census: Census) -> bool:
    return census.is_whole and YEARS[0] <= census.low <= census.high <= YEARS[1]


def deserves_a_closer_look(evidence: ColumnEvidence) -> bool:
    """Whether a sample of rows leaves it possible that the column is an identifier or marks entities."""
    census, name = evidence.census, evidence.name
    if name.says_key or name.says_serial:
        return census.values >= MIN_NAMED_ENTITIES or census.is_unique
    if census.values < MIN_ROWS_TO_JUDGE:
        return False
    if census.fixes_target or census.is_code or _has_small_alike_groups(evidence):
        return True
    if evidence.is_text:
        return name.subject == "entity"
    if evidence.table_rows > MAX_ROWS_PER_ENTITY * census.span:
        return False
    is_narrow = census.span < 1.5 * evidence.table_rows
    return evidence.may_be_serial and (census.is_even or (is_narrow and _nearly_all_differ(census)))


def is_identifier(evidence: ColumnEvidence) -> bool:
    """Whether the column's values name rows or entities, and so say nothing about new ones."""
    census = evidence.census
    if not (evidence.is_text or census.is_whole):
        return False
    if _nearly_all_differ(census):
        return _names_rows(evidence)
    return _names_entities(evidence)


def marks_entities(evidence: ColumnEvidence) -> bool:
    """Whether the way a column repeats shows entities, under any name. The column is not dropped for that."""
    census = evidence.census
    if not _has_small_alike_groups(evidence) or census.mean_size > MAX_ROWS_PER_ENTITY:
        return False
    if census.repeats - census.max_size < MIN_ROWS_TO_JUDGE:
        return False  # one value, such as a code for missing, proves nothing
    if not evidence.is_text:
        # Any predictive number has similar targets at equal values, so a number needs other evidence to mark entities.
        describes_parents = evidence.attribute_share >= MIN_PARENT_SHARE or evidence.is_panel
        if not describes_parents or evidence.trend[0]:
            return False
    if census.common_rows < census.rows / 4:
        return True  # so few levels are kept as a feature that grouping by the column hides no effect
    is_sparse = census.squared_sizes / census.rows < MIN_LEVEL_ROWS
    if is_sparse and evidence.has_attributes:
        return True
    # It could be a category, whose effect the estimate should include, so two signs are needed.
    if evidence.name.subject == "category" or not (is_sparse or evidence.has_attributes):
        return False
    return census.intraclass_correlation >= 0.8 or evidence.is_panel


def _has_small_alike_groups(evidence: ColumnEvidence) -> bool:
    """Whether the column forms many small groups of rows, whose targets are far more alike than chance would give."""
    census = evidence.census
    minimum = MIN_TEXT_CORRELATION if evidence.is_text else MIN_NUMBER_CORRELATION
    if census.values < MIN_ENTITIES or not census.affects_target or census.intraclass_correlation < minimum:
        return False
    sampled_share = census.sampled_rows / census.value_share / evidence.table.count
    return census.repeats / census.values <= MAX_ROWS_PER_ENTITY * sampled_share


def marks_parents(evidence: ColumnEvidence) -> bool:
    """Whether a feature reveals entities that have no identifier, as a loan's amount does in a table of payments."""
    census = evidence.census
    if census.values < MIN_ENTITIES or not census.fixes_target:
        return False
    # A number computed from the target and one other column, such as an instalment, is constant with only those two. A number
    # that the target follows closely is simply a good predictor.
    return evidence.attribute_share >= MIN_PARENT_SHARE and evidence.trend[1] < 0.5


def _nearly_all_differ(census: Census) -> bool:
    return census.values >= MIN_DISTINCT_SHARE * census.rows


def _names_rows(evidence: ColumnEvidence) -> bool:
    census, name = evidence.census, evidence.name
    is_enough = census.rows >= MIN_ROWS_TO_JUDGE
    if name.says_key and (name.subject != "measure" or not name.says_serial):
        return is_enough or census.is_unique
    if not is_enough:
        return False
    if evidence.is_text:
        return census.is_code or name.says_serial
    if not evidence.may_be_serial:
        return False
    if name.says_serial and census.low >= 0 and census.span < 1000 * evidence.table_rows:
        return True
    # A key repeats far less often than a measurement with the same range would by chance.
    repeats_by_chance = census.rows**2 / census.value_share / (2 * census.span)
    if census.repeats > repeats_by_chance / 5 + 1 or 2 * census.rows <= census.sampled_rows:
        return False
    if census.span < 1.5 * evidence.table_rows:
        # Gapless numbers are a key unless the target follows them, as with a rank. Following almost exactly suggests a sorted
        # table.
        follows, share = evidence.trend
        return not (follows and 0.25 <= share < 0.95) or evidence.is_in_table_order
    is_offset = census.low >= 10 * census.span
    is_long = census.low >= LONG_NUMBER and census.mean >= 10 * LONG_NUMBER
    has_no_ties = repeats_by_chance >= 10 and not census.repeats
    return census.is_even and (has_no_ties or is_offset or is_long) and not evidence.trend[0]


def _names_entities(evidence: ColumnEvidence) -> bool:
    census, name = evidence.census, evidence.name
    values = census.values / census.value_share
    if name.says_id and name.subject == "entity":
        return values >= MIN_NAMED_ENTITIES
    if values < MIN_ENTITIES:
        return False
    are_small = census.mean_size <= MAX_ROWS_PER_ENTITY
    if name.subject == "entity" and (evidence.is_text or name.says_serial):
        return are_small or census.is_code
    if name.subject == "category":
        is_opaque = census.is_opaque and _are_mostly_rare(census)
        return is_opaque or (are_small and census.fixes_target and evidence.has_attributes)
    if name.says_id or census.is_code:
        return _repeats_like_an_entity(evidence)
    if evidence.is_text:
        return are_small and census.fixes_target and evidence.has_attributes
    return are_small and values >= MIN_UNNAMED_SERIALS and _is_repeated_serial(evidence)


def _are_mostly_rare(census: Census) -> bool:
    return census.common_rows < census.rows / 2


def _repeats_like_an_entity(evidence: ColumnEvidence) -> bool:
    """Whether a column that is named or written like an identifier names entities, and is not the code of a category."""
    census = evidence.census
    is_marked = evidence.name.says_id or census.is_opaque or census.is_serial_code
    if is_marked and evidence.has_target and not census.affects_target:
        return True  # it has no effect on the target, so nothing is lost if this is wrong
    if census.mean_size > MAX_ROWS_PER_ENTITY:
        return is_marked and census.fixes_target and evidence.has_attributes
    if census.is_opaque or (is_marked and (_are_mostly_rare(census) or census.fixes_target)):
        return True
    if not (is_marked or census.fixes_target or _are_mostly_rare(census)):
        return False
    return evidence.is_panel or evidence.has_attributes or (is_marked and not evidence.has_target)


def _is_repeated_serial(evidence: ColumnEvidence) -> bool:
    """Whether integers with an uninformative name are serial numbers of entities. If the target follows them, they are not."""
    census = evidence.census
    if not (evidence.may_be_serial and census.is_even):
        return False
    # Random draws would leave gaps in the range, and would give some values more rows than others.
    gaps = census.span - census.values / census.value_share
    gaps_by_chance = census.span * math.exp(-census.rows / census.value_share / census.span)
    has_no_gaps = census.value_share == 1 and gaps_by_chance >= 10 and gaps <= gaps_by_chance / 10
    size_variance = census.squared_sizes / census.values - census.mean_size**2
    are_equal = size_variance < 0.1 and 2 <= census.mean_size < census.values / census.value_share / 10
    is_offset = census.low >= min(10 * census.span, LONG_NUMBER)
    is_shaped = has_no_gaps or are_equal or is_offset or census.fixes_target
    return (is_shaped or evidence.is_panel or evidence.has_attributes) and not evidence.trend[0]
