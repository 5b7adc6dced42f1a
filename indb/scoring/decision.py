"""The rule that turns probabilities into a class."""

from collections.abc import Sequence

from msgspec import Struct

from indb import expr as q
from indb.expr import Expr
from indb.scoring.steps import Steps


class DecisionRule(Struct, omit_defaults=True):
    def choose(self, steps: Steps, probabilities: Sequence[Expr]) -> Expr:
        """The place of the chosen class. A tie goes to the first label."""
        [best] = steps.add([q.greatest(*probabilities)])
        return q.case(((q.ge(each, best), place) for place, each in enumerate(probabilities)), 0)
