"""Sequential patterns and rules as a stored model, which is read and queried but scores no rows."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from indb.core.errors import UsageError
from indb.core.frames import columns_of
from indb.core.sections import Cell, Section, Verbatim, counted
from indb.data.columns.levels import shortened
from indb.learners.sequences.durations import duration_text
from indb.learners.sequences.patterns import Pattern, size_of
from indb.methods.support import share_cell
from indb.model.exhibits import Exhibit, MainTable
from indb.model.patterns import MinedPatterns
from indb.model.reading import Rule
from indb.model.task import Task
from indb.sqlgen.dialect import Dialect

BRIEF_ROWS = 12
MAX_ROWS = 1_000
THEN, TOGETHER = " > ", " + "


class SequenceTask(Task):
    name = "sequence"
    scores_rows = False

    @property
    def aim(self) -> str:
        return "finding what follows what"


class StoredRule(NamedTuple):
    pattern: int
    """The index of the pattern, whose last step the rule concludes."""
    shuffled_confidence: float
    typical_wait: float


class StepRule(NamedTuple):
    """A rule about the very next step. Its items may be too rare to be in any pattern."""

    first: int
    second: int
    both: int
    given: int
    """How many steps have the first item. `both` of them go on to the second, and `shuffled` do in shuffled order."""
    shuffled: float
    typical_wait: float


class MeasuredRule(NamedTuple):
    """A rule with its measures: a row of indb.sequence_rules."""

    place: int
    rule: str
    antecedent: list[str]
    consequent: str
    row_count: int
    support: float
    confidence: float
    shuffled_confidence: float
    lift: float
    typical_wait: float
    counted_by: str
    """What the count and the shares are of: "entities" or "steps"."""


class Sequences(MinedPatterns, kw_only=True):
    entities: int
    steps: int
    support: float
    """The minimum support that was used, whether given or chosen."""
    items: list[str]
    patterns: list[Pattern]
    counts: list[int]
    """The number of entities that have each pattern. The commonest pattern comes first."""
    sequence_rules: list[StoredRule]
    step_rules: list[StepRule]
    is_timed: bool
    """Whether waits are in seconds, and not in the units of a column of numbers."""
    is_chance: bool = False
    """Whether chance could explain every rule among the patterns."""
    is_saturated: bool = False
    """Whether the histories are so long that counts of entities cannot show the order of some patterns."""

    def __post_init__(self) -> None:
        if self.target or len(self.counts) != len(self.patterns) or not 1 <= self.entities < 2**63:
            raise ValueError("the counts do not match the patterns")
        if not all(1 <= count <= self.entities for count in self.counts):
            raise ValueError("a count is out of range")
        known, steps = set(self.patterns), {step for each in self.patterns for step in each}
        if (
            () in known
            or () in steps
            or not all(0 <= item < len(self.items) for step in steps for item in step)
        ):
            raise ValueError("a pattern is empty or has an unknown item")
        if not all(len(each) == 1 or (each[:-1] in known and each[-1:] in known) for each in known):
            raise ValueError("a pattern's parts are missing")
        indexes = (rule.pattern for rule in self.sequence_rules)
        if not all(0 <= index < len(self.patterns) and len(self.patterns[index]) > 1 for index in indexes):
            raise ValueError("a rule has an unknown pattern")
        if not all(0 <= item < len(self.items) for each in self.step_rules for item in each[:2]):
            raise ValueError("a rule has an unknown item")
        if not all(1 <= each.both <= each.given <= self.steps < 2**63 for each in self.step_rules):
            raise ValueError("a count of steps is out of range")

    @property
    def task(self) -> Task:
        return SequenceTask()

    def refusal_to_score(self) -> UsageError:
        return UsageError(
            "Sequential patterns score no rows.", "Read them with indb show, or query indb.sequences."
        )

    def size(self) -> str:
        return f"{counted(len(self.sequence_rules) + len(self.step_rules), 'rule')}, {counted(len(self.patterns), 'pattern')}"

    def verdict_lines(self) -> list[str]:
        verdict = (
            "No rule is beyond chance, of those that were tested. A rare or weak one may have been missed."
        )
        return [verdict] if self.is_chance else []

    def _steps(self, pattern: Pattern) -> list[str]:
        return [TOGETHER.join(_quoted(self.items[item]) for item in step) for step in pattern]

    def measured(self) -> list[MeasuredRule]:
        counts, rows = dict(zip(self.patterns, self.counts, strict=True)), list[MeasuredRule]()

        def add(pattern: Pattern, both: int, given: int, shuffled: float, wait: float, unit: str) -> None:
            *before, last = self._steps(pattern)
            opening, total = ("right after", self.steps) if unit == "steps" else ("after", self.entities)
            text = f"{opening} {' and then '.join(before)} comes {last}"
            lift = both / max(shuffled * given, 1)  # what never happened in shuffled order counts once
            figures = both, both / total, both / given, shuffled, lift, wait
            rows.append(MeasuredRule(len(rows) + 1, text, before, last, *figures, unit))

        for index, shuffled, wait in self.sequence_rules:
            pattern = self.patterns[index]
            add(pattern, counts[pattern], counts[pattern[:-1]], shuffled, wait, "entities")
        for first, second, both, given, by_chance, wait in self.step_rules:
            add(((first,), (second,)), both, given, by_chance / given, wait, "steps")
        return rows

    def describe(self, brief: bool) -> list[Section]:
        kinds = groupby(self.measured(), lambda each: each.counted_by)
        rules = [self._rules_section(list(each), unit, brief) for unit, each in kinds]
        return rules if rules and brief else [*rules, self._patterns_section(brief)]

    def _rules_section(self, rules: list[MeasuredRule], unit: str, brief: bool) -> Section:
        shown = rules[:MAX_ROWS]
        if brief and len(rules) > BRIEF_ROWS:  # the rules about one item tend to say the same
            shown = sorted({each.consequent: each for each in reversed(rules)}.values())[:BRIEF_ROWS]
        title = counted(len(rules), "next-step rule" if unit == "steps" else "rule")
        if len(shown) < len(rules):
            which = "The strongest rule for each item" if brief else f"The {len(shown):,} strongest"
            title = f"{which}, of {title}; indb.sequence_rules has all"
        rows: list[list[Cell]] = [
            [
                THEN.join(map(shortened, each.antecedent)),
                shortened(each.consequent),
                each.row_count,
                share_cell(each.confidence),
                share_cell(each.shuffled_confidence),
                Verbatim(f"{each.lift:.2f}"),
                Verbatim(duration_text(each.typical_wait, self.is_timed)),
            ]
            for each in shown
        ]
        header = [
            "right after" if unit == "steps" else "after",
            "comes",
            unit,
            "confidence",
            "if shuffled",
            "lift",
            "typical wait",
        ]
        return Section(title, header=header, rows=rows)

    def _patterns_section(self, brief: bool) -> Section:
        counted_patterns = list(zip(self.patterns, self.counts, strict=True))
        longer = [each for each in counted_patterns if len(each[0]) > 1]
        shown = (longer or counted_patterns)[:BRIEF_ROWS] if brief else counted_patterns[:MAX_ROWS]
        title = counted(len(self.patterns), "pattern")
        if len(shown) < len(self.patterns):
            which = (
                "The commonest with several steps," if brief and longer else f"The {len(shown):,} commonest"
            )
            title = f"{which} of {title}; indb.sequences has all"
        rows: list[list[Cell]] = [
            [THEN.join(map(shortened, self._steps(pattern))), count, share_cell(count / self.entities)]
            for pattern, count in shown
        ]
        return Section(title, header=["pattern", "entities", "support"], rows=rows)

    def rules(self, dialect: Dialect) -> list[Rule]:
        """Return the rules without SQL predicates, because an entity is not one row."""
        rules = []
        for each in self.measured():
            given, coverage = round(each.row_count / each.confidence), each.support / each.confidence
            rules.append(Rule(each.place, each.rule, "", each.consequent, given, coverage, each.confidence))
        return rules

    def exhibits(self) -> list[Exhibit]:
        return [MainTable(columns_of(MeasuredRule._fields, self.measured()))]

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        return {"sequences": list(self._pattern_rows()), "sequence_rules": list(map(list, self.measured()))}

    def _pattern_rows(self) -> Iterator[list[object]]:
        counts = {(): self.entities, **dict(zip(self.patterns, self.counts, strict=True))}
        for pattern, count in zip(self.patterns, self.counts, strict=True):
            steps = self._steps(pattern)
            as_rule = steps[:-1], steps[-1], count / counts[pattern[:-1]]
            yield [steps, THEN.join(steps), size_of(pattern), count, count / self.entities, *as_rule]


def _quoted(item: str) -> str:
    """Quote an item that would otherwise read as several."""
    return '"' + item.replace('"', '""') + '"' if TOGETHER in item or THEN in item else item
