import os

# Tests run side by side, and their matrices are small.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from tests.lab import Lab

settings.register_profile("quick", max_examples=20, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def lab():
    with Lab() as made:
        yield made
