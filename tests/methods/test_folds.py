import numpy as np
import pytest

from indb.methods.folds import folds_for
from tests.methods.batches import batch


@pytest.mark.parametrize("timed", [False, True])
def test_a_fold_never_trains_on_a_tested_group_or_a_later_row(timed):
    random, group = np.random.default_rng(1), np.arange(4_000) // 8
    y, time = (random.uniform(size=4_000) < 0.02).astype(np.int64), np.arange(4_000.0)
    times = {"time": time, "unit_time": 8.0 * group + 7} if timed else {}
    rows = batch(y, draw=random.uniform(size=500)[group], **times)
    folds = folds_for(rows, np.bincount(y).astype(float), max_rows=200)
    assert len(folds) == (4 if timed else 5)
    for fold in folds:
        held, trained = fold.holds(rows), fold.trains(rows)
        assert 0 < held.sum() < 300
        assert not set(group[held]) & set(group[trained])
        assert (time[trained].max() < time[held].min()) == timed
