"""IF-THEN rules as plain data, and as a section of text."""

from collections.abc import Sequence

from msgspec import Struct

from indb.core.sections import Section, counted
from indb.data.columns.target import Target


class Rule(Struct):
    node: int
    rule: str
    predicate: str
    prediction: str
    rows: int
    coverage: float
    confidence: float | None


def rules_section(rules: Sequence[Rule], target: Target | None) -> Section:
    lines = []
    for rule in rules:
        confidence = "" if rule.confidence is None else f", confidence {rule.confidence:.1%}"
        evidence = f"{counted(rule.rows, 'row')}, coverage {rule.coverage:.1%}{confidence}"
        lines += [rule.rule, f"    node {rule.node}: {evidence}"]
    title = counted(len(rules), "rule") + (f" for {target.name}" if target else "")
    return Section(title, lines, preformatted=True)
