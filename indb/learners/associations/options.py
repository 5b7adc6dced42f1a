"""The options of association rules."""

from typing import Annotated

from indb.core.options import Help, Options

SIGNIFICANCE = 0.05

Support = Annotated[
    float, Help("The least share of the baskets; by default, what gives about 100 rules.", gt=0, le=1)
]
Confidence = Annotated[
    float, Help("A rule's least confidence: 0.5, or less if that gives hardly a rule.", ge=0, le=1)
]


class BasketOptions(Options, frozen=True, kw_only=True):
    basket: Annotated[list[str], Help("The column, or columns, that name a row's basket.")] = []
    item: Annotated[
        str | None,
        Help("The column that holds an item or a list of them, or several columns with commas between."),
    ] = None
    by_column: Annotated[
        bool, Help("Make every value of every column an item, even if they look like baskets or quantities.")
    ] = False
    bins: Annotated[int, Help("How many intervals each number is cut into.", ge=2, le=64)] = 4


class AssociationOptions(Options, frozen=True, kw_only=True):
    support: Support | None = None
    confidence: Confidence | None = None
    consequent: Annotated[
        list[str], Help("Keep only rules that conclude this item or column. May be repeated.")
    ] = []
    improvement: Annotated[
        float, Help("By what share a rule's confidence must beat every simpler rule's.", ge=0, le=1e6)
    ] = 0.1
    significance: Annotated[
        float, Help("The accepted risk that any rule is due to chance; 1 for no test.", gt=0, le=1)
    ] = SIGNIFICANCE
    redundant: Annotated[bool, Help("Keep every rule, also those that chance or simpler rules explain.")] = (
        False
    )
    max_size: Annotated[int, Help("The most items in an itemset.", ge=1)] | None = None
    max_itemsets: Annotated[
        int, Help("Refuse a support that gives more itemsets, or rules, than this.", ge=1, le=2_000_000)
    ] = 100_000

    @property
    def tests_rules(self) -> bool:
        return self.significance < 1 and not self.redundant
