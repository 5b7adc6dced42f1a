"""The population stability index (PSI) of a column, and the test of whether chance explains it."""

import re
from dataclasses import dataclass

import numpy as np

from indb.core.arrays import Floats
from indb.evaluation.drift.bins import StabilityBins
from indb.evaluation.drift.chance import Proportion, change_p_value
from indb.evaluation.drift.entities import DesignEffects
from indb.evaluation.drift.results import DRIFTED, MOVED, Drift, Verdict

MIN_SHARE = 1e-4
"""Smaller shares are raised to this, because an empty bin would make the PSI infinite."""
SPARSE_SHARE = 0.8
"""A number is sparse if one value and NULL hold this share of its rows."""


@dataclass(frozen=True)
class _BinCounts:
    """A column's row counts in some set of bins, in training and now. A column may be tested in several such sets."""

    labels: list[str]
    training: Floats
    slack: Floats
    now: Floats
    is_ordered: bool = False
    has_nulls: bool = True

    def p_value(self, effects: DesignEffects) -> float:
        parts = [self.training, self.slack, self.now]
        if self.is_ordered:  # a shift is plainest in the share below some edge
            below = [np.cumsum(each[self.has_nulls :])[1:-1] for each in (self.training, self.now)]
            slack = np.full(len(below[0]), self.slack.max())
            parts = [np.append(*pair) for pair in zip(parts, (below[0], slack, below[1]), strict=True)]
        before = Proportion(parts[0], self.training.sum(), effects.training, 1 + parts[1])
        return change_p_value(before, Proportion(parts[2], self.now.sum(), effects.now))

    def psi(self) -> tuple[float, str]:
        """Return the PSI, and a description of the bin that adds most to it."""
        training, now = self.training / self.training.sum(), self.now / self.now.sum()
        terms = psi_terms(training, now)
        largest = int(terms.argmax())
        label = self.labels[largest]
        if self.is_ordered:
            label = re.sub(r"(^|, )(?!up to )([^,]+) to ([^,]+)$", r"\1values from \2 to \3", label)
        return float(terms.sum()), f"{label}: {training[largest]:.1%} → {now[largest]:.1%}"


@dataclass(frozen=True)
class ColumnCheck:
    """The drift test of one column or of the score. A clock is a column that moves with time, such as a date."""

    name: str
    bins: StabilityBins
    training_rows: float
    is_clock: bool = False

    def drift(self, period: str | None, counts: Floats, effects: DesignEffects, level: float) -> Drift:
        """Judge one period's `counts`, which are by code. A p-value below `level` is beyond chance."""
        bins, rows, now = self.bins, int(counts.sum()), self.bins.binned(counts)
        verdict: Verdict = "time" if self.is_clock else "unknown"
        null_share = float(now[0] / rows)
        drift = Drift(period, self.name, None, verdict, rows, null_share, bins.feature.missing_share)
        if bins.shares is None or bins.slack is None:
            return drift
        drift.unseen_share = float(now[bins.unseen_bins].sum() / rows)
        drift.training_unseen_share = float(bins.shares[bins.unseen_bins].sum())
        training, slack = bins.shares * self.training_rows, bins.slack * self.training_rows
        whole = _BinCounts(bins.labels, training, slack, now, is_ordered=not bins.feature.is_category)
        drift.psi, drift.largest_change = whole.psi()
        if self.is_clock:
            views = [_null_view(whole), *_implausible_views(whole, counts, bins.implausible_labels)]
        else:
            views = [whole, *_sparse_views(whole)]
        if changed := [view.psi() for view in views if view.p_value(effects) * len(views) < level]:
            if self.is_clock and max(changed)[0] <= MOVED:
                return drift
            drift.is_beyond_chance, (drift.psi, drift.largest_change) = True, max(changed)
            drift.verdict = "drifted" if drift.psi > DRIFTED else "moved" if drift.psi > MOVED else "stable"
        elif not self.is_clock:
            drift.verdict = "stable" if drift.psi <= MOVED else "too few rows"
        return drift


def _null_view(whole: _BinCounts) -> _BinCounts:
    """Compare only the share of NULLs. Time moves a clock's values, but does not make them go missing."""
    training, now = (np.array([each[0], each[1:].sum()]) for each in (whole.training, whole.now))
    return _BinCounts(["NULL", "any value"], training, np.zeros(2), now)


def _implausible_views(whole: _BinCounts, counts: Floats, labels: dict[int, str]) -> list[_BinCounts]:
    """Compare the shares of a clock's values that are far too early or late. `counts` are by code."""
    ends = list(labels)
    far, rows, training_rows = counts[ends], counts[1:].sum(), whole.training[1:].sum()
    if not far.any():
        return []
    # Training's own stray values may have been just as far out, so they are counted as implausible too, up to today's share.
    strays = np.minimum(whole.training[ends], far / rows * training_rows)
    training, now = np.append(strays, training_rows - strays.sum()), np.append(far, rows - far.sum())
    slack = np.append(whole.slack[ends], whole.slack[ends].sum())
    return [_BinCounts([*labels.values(), "plausible values"], training, slack, now, has_nulls=False)]


def _sparse_views(whole: _BinCounts) -> list[_BinCounts]:
    """Compare a sparse number without its commonest value. The other values are too few to move the overall PSI."""
    rows, common = whole.training.sum(), 1 + int(whole.training[1:].argmax())
    is_other = np.arange(len(whole.labels)) > 0
    # NULL is always set aside. The fullest bin is too, if it holds over half of the values.
    is_other[common] = whole.training[common] <= whole.training[1:].sum() / 2
    training, now = whole.training[is_other], whole.now[is_other]
    if not (whole.is_ordered and 1 <= training.sum() <= (1 - SPARSE_SHARE) * rows and now.sum()):
        return []
    among = f"apart from {'NULL' if is_other[common] else whole.labels[common]}"
    labels = [f"{among}, {label}" for label, is_kept in zip(whole.labels, is_other, strict=True) if is_kept]
    return [_BinCounts(labels, training, whole.slack[is_other], now, is_ordered=True, has_nulls=False)]


def psi_terms(training: Floats, current: Floats) -> Floats:
    """Return each bin's term of the PSI, given its share of the training rows and of the current rows."""
    before, now = np.maximum(training, MIN_SHARE), np.maximum(current, MIN_SHARE)
    return np.asarray((now - before) * np.log(now / before))
