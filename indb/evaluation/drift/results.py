"""The results of a drift check. Their fields are the columns of the catalog's tables."""

from typing import Literal

from msgspec import Struct, structs

from indb.evaluation.results import Figures
from indb.evaluation.summaries.records import Tables

SCORE = "(score)"
ALL = "(all)"
"""The period that stands for all rows together."""
CHECK_OF = " check of "
"""In the history of a model, a check without periods is labelled with its date, these words and its table."""
MOVED, DRIFTED = 0.1, 0.25

Verdict = Literal[
    "stable", "moved", "drifted", "too few rows", "time", "seasonal", "segment", "no holdout", "unknown"
]


class Drift(Struct):
    """The drift of one column, or of the score, in one period."""

    period: str | None
    feature: str
    psi: float | None
    verdict: Verdict
    row_count: int
    null_share: float
    training_null_share: float
    unseen_share: float | None = None
    training_unseen_share: float | None = None
    largest_change: str | None = None
    is_beyond_chance: bool = False
    importance: float | None = None

    def exceeds(self, limit: float) -> bool:
        return self.is_beyond_chance and self.verdict != "time" and (self.psi or 0) > limit


class PeriodQuality(Struct):
    period: str | None
    row_count: int
    """The scored rows whose target is known."""
    metrics: Figures
    """The measures, and also `actual_mean` and `predicted_mean`. For classes, those are of the positive class."""
    is_test: bool = True
    """False if the table that was checked holds training rows."""


class Fall(Struct):
    """A fall in quality or calibration that chance does not explain."""

    period: str | None
    row_count: int
    metric: str
    description: str


class DriftFindings(Struct):
    """The drift, the quality and the falls in quality of every period that was checked."""

    period_by: str | None
    drift: list[Drift]
    quality: list[PeriodQuality]
    falls: list[Fall] = []

    @property
    def is_by_segment(self) -> bool:
        return any(each.verdict == "segment" for each in self.drift)

    def by_period(self) -> dict[str | None, list[Drift]]:
        found: dict[str | None, list[Drift]] = {}
        for each in self.drift:
            found.setdefault(each.period, []).append(each)
        return found

    def by_feature(self) -> dict[str, list[Drift]]:
        """Group the drift by column: first the score, then the columns that moved most, and last the dates."""
        found: dict[str, list[Drift]] = {}
        for each in self.drift:
            found.setdefault(each.feature, []).append(each)
        worst = {name: severity(max(own, key=severity)) for name, own in found.items()}
        order = sorted(found, key=lambda name: (name == SCORE, worst[name]), reverse=True)
        return {name: found[name] for name in order}

    def catalog_rows(self, run: str) -> Tables:
        tables: Tables = {"drift": [[run, *structs.astuple(each), self.period_by] for each in self.drift]}
        figures: list[list[object]] = [
            [run, each.period, each.row_count, *item, each.is_test]
            for each in self.quality
            for item in each.metrics.items()
        ]
        falls: list[list[object]] = [[run, *structs.astuple(each)] for each in self.falls]
        tables |= {"period_metrics": figures, "quality_falls": falls}
        return {name: rows for name, rows in tables.items() if rows or name == "drift"}


def severity(drift: Drift) -> tuple[bool, bool, float]:
    """Return a sort key that is greater for worse drift."""
    is_judged = drift.verdict not in ("time", "seasonal", "segment")
    return is_judged, drift.exceeds(MOVED), -1 if drift.psi is None else drift.psi
