"""Itemsets and association rules as a stored model, which is read and queried but scores no rows."""

from typing import NamedTuple

from indb.core.errors import UsageError
from indb.core.frames import columns_of
from indb.core.sections import Cell, Section, Verbatim, counted
from indb.data.columns.levels import shown_levels
from indb.methods.support import share_cell
from indb.model.exhibits import Exhibit, MainTable
from indb.model.patterns import MinedPatterns
from indb.model.reading import Rule
from indb.model.task import Task
from indb.sqlgen.dialect import Dialect

BRIEF_ROWS = 12
MAX_ROWS = 1_000


class AssociationTask(Task):
    name = "association"
    scores_rows = False

    @property
    def aim(self) -> str:
        return "finding items that go together"


class MeasuredRule(NamedTuple):
    """A rule with its measures: a row of indb.associations."""

    place: int
    rule: str
    antecedent: list[str]
    consequent: list[str]
    row_count: int
    support: float
    confidence: float
    lift: float
    leverage: float


class Associations(MinedPatterns, kw_only=True):
    baskets: int
    support: float
    confidence: float
    """The minimum support and confidence that were used, whether given or chosen."""
    items: list[str]
    itemsets: list[list[int]]
    counts: list[int]
    """The number of baskets that hold each itemset. The commonest itemset comes first."""
    associations: list[tuple[int, int, int]]
    """For each rule, the indexes of its antecedent, its consequent and their union among the itemsets."""
    is_chance: bool = False
    """Whether chance could explain every rule among the itemsets."""

    def __post_init__(self) -> None:
        if self.target or len(self.counts) != len(self.itemsets) or not 1 <= self.baskets < 2**63:
            raise ValueError("the counts do not match the itemsets")
        if not all(1 <= count <= self.baskets for count in self.counts):
            raise ValueError("a count is out of range")
        if not all(0 <= item < len(self.items) for itemset in self.itemsets for item in itemset):
            raise ValueError("an itemset has an unknown item")
        if not all(0 <= index < len(self.itemsets) for rule in self.associations for index in rule):
            raise ValueError("a rule has an unknown itemset")

    @property
    def task(self) -> Task:
        return AssociationTask()

    def refusal_to_score(self) -> UsageError:
        cause = "Association rules score no rows."
        return UsageError(cause, "Read them with indb show, or query indb.associations.")

    def size(self) -> str:
        return f"{counted(len(self.associations), 'rule')}, {counted(len(self.itemsets), 'itemset')}"

    def verdict_lines(self) -> list[str]:
        cause = "No rule is beyond chance: independent items could be together as often as these are."
        return [cause] if self.is_chance else []

    def _names(self, index: int) -> list[str]:
        return [self.items[item] for item in self.itemsets[index]]

    def measured(self, limit: int | None = None) -> list[MeasuredRule]:
        rows = []
        for number, (left, right, union) in enumerate(self.associations[:limit], 1):
            given, concluded, both = (self.counts[index] / self.baskets for index in (left, right, union))
            confidence = self.counts[union] / self.counts[left]
            sides = self._names(left), self._names(right)
            text = f"IF {_joined(sides[0])} THEN {_joined(sides[1])}"
            figures = both, confidence, confidence / concluded, both - given * concluded
            rows.append(MeasuredRule(number, text, *sides, self.counts[union], *figures))
        return rows

    def describe(self, brief: bool) -> list[Section]:
        limit = BRIEF_ROWS if brief else MAX_ROWS

        def title(size: int, noun: str, adjective: str, table: str) -> str:
            total = counted(size, noun)
            return f"The {limit:,} {adjective} of {total}; indb.{table} has all" if size > limit else total

        rules: list[list[Cell]] = []
        for each in self.measured(limit):
            figures = share_cell(each.support), share_cell(each.confidence), Verbatim(f"{each.lift:.2f}")
            rules.append([_joined(each.antecedent), _joined(each.consequent), each.row_count, *figures])
        header = ["if", "then", "baskets", "support", "confidence", "lift"]
        heading = title(len(self.associations), "rule", "strongest", "associations")
        sections = [Section(heading, header=header, rows=rules)] if rules else []
        if not (brief and rules):
            itemsets: list[list[Cell]] = [
                [_joined(self._names(index)), count, share_cell(count / self.baskets)]
                for index, count in enumerate(self.counts[:limit])
            ]
            heading = title(len(self.counts), "itemset", "commonest", "itemsets")
            sections.append(Section(heading, header=["items", "baskets", "support"], rows=itemsets))
        return sections

    def rules(self, dialect: Dialect) -> list[Rule]:
        """Return the rules without SQL predicates, because a basket need not be one row."""
        rules = []
        for each, (antecedent, _, _) in zip(self.measured(), self.associations, strict=True):
            rows, prediction = self.counts[antecedent], _joined(each.consequent)
            coverage = rows / self.baskets
            rules.append(Rule(each.place, each.rule, "", prediction, rows, coverage, each.confidence))
        return rules

    def exhibits(self) -> list[Exhibit]:
        return [MainTable(columns_of(MeasuredRule._fields, self.measured()))]

    def catalog_rows(self, dialect: Dialect) -> dict[str, list[list[object]]]:
        return {
            "itemsets": [
                [self._names(index), len(self.itemsets[index]), count, count / self.baskets]
                for index, count in enumerate(self.counts)
            ],
            "associations": [list(each) for each in self.measured()],
        }


def _joined(items: list[str]) -> str:
    return " AND ".join(item if item.strip() else shown_levels([item])[0] for item in items)
