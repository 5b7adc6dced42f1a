"""Making negative amounts or ages count as outliers. Their sign is odd, though they may lie close to the median."""

import numpy as np
from msgspec import structs

from indb.data.columns.spread import Spread
from indb.data.columns.tails import Fence
from indb.data.encoding import Encoding, Number
from indb.data.training import BaseTraining

MAX_NEGATIVE_SHARE = 0.005
MIN_TAIL_ROWS = 10
TAIL_REACH = 2.0
"""The low tail may go on for this many times its observed length, which for a normal is to 4.4 deviations."""
ROUNDING_SHARE = 0.01
FAR_DEVIATIONS = 6.0


def with_negative_amounts_far(encoding: Encoding, training: BaseTraining) -> Encoding:
    """Change the encoding so that, in a column that is nearly never negative, a clearly negative value lies far out."""
    spreads = (training.spreads[training.features[each.feature].name] for each in encoding.numbers)
    return structs.replace(encoding, numbers=list(map(_add_low_fence, encoding.numbers, spreads)))


def _add_low_fence(number: Number, spread: Spread) -> Number:
    is_negative = spread.lows < 0
    if is_negative.all() or spread.counts[is_negative].sum() > max(1, MAX_NEGATIVE_SHARE * spread.present):
        return number
    tail_share = min(max(0.05, MIN_TAIL_ROWS / spread.present), 0.5)
    values, counts = spread.lows[~is_negative], spread.counts[~is_negative]
    quantiles = np.quantile(values, [0.005, tail_share, 0.95], weights=counts, method="inverted_cdf")
    smallest, small, large = quantiles.tolist()
    # A value just below 0 may be the end of the column's own tail, or rounding.
    limit = min(smallest - TAIL_REACH * (small - smallest), -ROUNDING_SHARE * (large - small))
    # A value that is already far out must not be brought nearer by the fence.
    [far] = number.decode(np.minimum(number.encode(spread.lows[:1]), -FAR_DEVIATIONS)).tolist()
    return structs.replace(number, low_fence=Fence(limit, far)) if far < limit else number
