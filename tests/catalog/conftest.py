import pytest


@pytest.fixture(params=["lab", "postgres", "spark"])
def anywhere(request):
    """A lab on each of the three engines in turn."""
    return request.getfixturevalue(request.param)
