"""Carrying the errors of a measured model over to the model that --refit trained on all rows."""

from statistics import fmean

from msgspec import structs

from indb.data.columns.feature import MISSING, Feature
from indb.model.intervals import ErrorScale, ErrorSizes
from indb.model.predictor import Predictor


def carried_errors(measured: Predictor, refitted: Predictor) -> ErrorSizes | None:
    """Return the measured model's errors, with their scales restated for the refitted model's columns."""
    if measured.errors is None:
        return None
    old, new = ({each.name: each for each in features} for features in (measured.features, refitted.needs()))
    scales = [
        _restated(each, old[each.feature], new.get(each.feature)) if each.feature else each
        for each in measured.errors.scales
    ]
    return structs.replace(measured.errors, scales=scales)


def _restated(scale: ErrorScale, old: Feature, new: Feature | None) -> ErrorScale:
    if new is None or new.role != old.role:  # the model no longer reads it, so every row gets one factor
        return ErrorScale(None, [], [fmean(scale.factors)] * 2)
    if not new.is_category:
        return scale
    by_level, other = dict(zip(old.levels, scale.factors[1:], strict=False)), scale.factors[old.other_code]
    factors = [scale.factors[MISSING], *(by_level.get(level, other) for level in new.levels), other]
    return structs.replace(scale, factors=factors)
