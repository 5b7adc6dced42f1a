"""Leaving dates out of a search for outliers, because every new row is later than the training rows."""

from dataclasses import replace

from indb.core.errors import DataError, listed
from indb.data.columns.feature import LeftOut
from indb.data.columns.moments import MOMENTS
from indb.data.training import BaseTraining

REASON = "a date, which would make every later row look odd; name it in --features to use it"


def without_dates(training: BaseTraining) -> tuple[BaseTraining, list[LeftOut]]:
    """Leave out the dates and timestamps. Any weekday or hour that was derived from them stays."""
    dates = [each for each in training.features if each.kind in MOMENTS and not each.is_category]
    others = [each for each in training.features if each not in dates]
    if not others:
        cause = f"There is nothing to compare rows by but {listed(each.name for each in dates)}."
        cause += " Dates are left out, or every later row would look odd."
        raise DataError(cause, "Name them in --features.")
    return replace(training, features=others), [LeftOut(each.name, REASON) for each in dates]
