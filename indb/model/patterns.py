"""What models of mined patterns have in common: people read them, and they score no rows."""

from indb.core.errors import UsageError
from indb.data.columns.feature import Feature
from indb.model.predictor import BasePredictor, Scores
from indb.model.steps import ScoringSteps


class MinedPatterns(BasePredictor, kw_only=True):
    def refusal_to_score(self) -> UsageError:
        """Return the error that says where to read the patterns instead."""
        raise NotImplementedError

    def needs(self) -> list[Feature]:
        return []

    def inputs(self) -> list[Feature]:
        """Refuse to score. Every command that scores calls this first, and so fails early."""
        raise self.refusal_to_score()

    def score(self, steps: ScoringSteps) -> Scores:
        raise self.refusal_to_score()
