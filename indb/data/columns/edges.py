"""Choosing split thresholds that are short to print, and printing them."""

import math
from datetime import datetime, timedelta

import numpy as np

from indb.core.arrays import Floats
from indb.core.rounding import round_significant
from indb.sqlgen.kinds import TEMPORAL, Kind

DAY = 86_400
TIME_STEPS = (DAY, 3_600, 60, 1)
EPOCH = datetime(1970, 1, 1)


def moment_at(seconds: float) -> datetime:
    return EPOCH + timedelta(seconds=math.floor(seconds), microseconds=round(seconds % 1 * 1e6))


def midpoint(low: float, high: float, kind: Kind) -> float:
    """Return a point about halfway between two neighbouring values. It is at least `low`, and below `high`."""
    middle = low / 2 + high / 2
    if kind in TEMPORAL:
        step = DAY if kind == "date" else 1
        choices = [float(middle // step * step), round(middle, 6)]
    else:
        # A FLOAT carries noise after its seventh digit, and a sum of doubles after its fifteenth.
        close = (high - low) * 1e-4
        tidied = (round_significant(middle, digits) for digits in (7, 15))
        choices = [*(value for value in tidied if abs(value - middle) <= close), middle]
    return next((choice for choice in choices if low <= choice < high), low)


def midpoints(values: Floats) -> Floats:
    """Return the points halfway between ascending values, rounded so that 0.185 is not 0.18499999999999994."""
    lows, highs = values[:-1], values[1:]
    middles = lows / 2 + highs / 2
    with np.errstate(all="ignore"):  # an edge that overflows fails the test below
        factors = 10.0 ** np.maximum(3 - np.floor(np.log10(highs - lows)), 0)
        tidied = np.round(middles * factors) / factors
    middles = np.where((lows <= tidied) & (tidied < highs), tidied, middles)
    return np.where(middles < highs, middles, lows)


def short_between(low: float, high: float, kind: Kind) -> float:
    """Return the roundest value that is at least `low` and below `high`."""
    if low <= 0 < high and kind not in TEMPORAL:
        return 0.0
    middle = low / 2 + high / 2
    if kind in TEMPORAL:
        choices = (float(round(middle / step) * step) for step in TIME_STEPS)
    else:
        choices = (round_significant(middle, digits) for digits in range(1, 16))
    found = next((choice for choice in choices if low <= choice < high), None)
    return midpoint(low, high, kind) if found is None else found


def threshold_text(value: float, kind: Kind) -> str:
    """Format a threshold without rounding, so that the text is exactly the value that is compared."""
    if kind not in TEMPORAL:
        return str(int(value)) if value.is_integer() and abs(value) < 1e15 else repr(value)
    try:
        moment = moment_at(value)
    except OverflowError:  # outside the years 1 to 9999
        return f"{value!r} seconds from 1970"
    if kind == "time":
        return moment.time().isoformat()
    return moment.date().isoformat() if kind == "date" else moment.isoformat(sep=" ")
