"""A predictor that is made of others, such as a blend or one model for each group."""

from collections.abc import Sequence

from indb.data.columns.feature import Feature
from indb.model.predictor import BasePredictor, Predictor


class Part:
    """One predictor inside another, stored with its algorithm's name, which tells the catalog how to read it.

    It is not a Struct or a dataclass, because msgspec would then read its predictor as a BasePredictor.
    """

    def __init__(self, algorithm: str, predictor: BasePredictor) -> None:
        self.algorithm, self.predictor = algorithm, predictor

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Part) and vars(self) == vars(other)


class Composite(Predictor, kw_only=True):
    """A predictor whose `score` combines the `final_scores` of its parts."""

    parts: list[Part]

    def members(self) -> list[BasePredictor]:
        return [self, *(member for part in self.parts for member in part.predictor.members())]

    def needs(self) -> list[Feature]:
        return list({each.name: each for part in self.parts for each in part.predictor.needs()}.values())

    def take_over_derived(self) -> None:
        """Move the parts' derivations here, so that each derived column is stored and computed once."""
        for part in self.parts:
            known = {name for each in self.derivations for name in each.names}
            unknown = [each for each in part.predictor.derivations if not known.issuperset(each.names)]
            self.derivations = self.derivations + unknown
            part.predictor.derivations = []

    def holds_rows(self) -> bool:
        return any(part.predictor.holds_rows() for part in self.parts)

    def copied_rows(self) -> list[list[object]]:
        return [row for part in self.parts for row in part.predictor.copied_rows()]


def mean_importance(parts: Sequence[Part], weights: Sequence[float]) -> dict[str, float]:
    sums: dict[str, float] = {}
    for part, weight in zip(parts, weights, strict=True):
        for name, share in part.predictor.importance().items():
            sums[name] = sums.get(name, 0.0) + weight * share
    total = sum(sums.values()) or 1.0
    return {name: share / total for name, share in sums.items()}
