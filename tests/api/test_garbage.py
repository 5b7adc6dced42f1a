"""A command collects garbage less often, and leaves the program's own setting as it was."""

import gc

import pytest

from indb.core.errors import DataError


@pytest.mark.all_cases
@pytest.mark.parametrize("threshold", [700, 0, 1_000_000])
def test_the_collectors_threshold_is_put_back(lab, threshold):
    before = gc.get_threshold()
    gc.set_threshold(threshold, 11, 12)
    try:
        with pytest.raises(DataError):
            lab.db.fit("absent", target="y")
        assert gc.get_threshold() == (threshold, 11, 12)
    finally:
        gc.set_threshold(*before)
