"""The fixtures, options and markers that all tests share."""

import os

# Tests run side by side, and their matrices are small.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Many tests start indb in a new process, and each would compile its source again if no bytecode were kept.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

import pytest
from hypothesis import settings

from tests import servers
from tests.lab import Lab
from tests.no_skips import SERVERS
from tests.sweeps import INVARIANTS, mark_further_cases

settings.register_profile("quick", max_examples=20, derandomize=True, deadline=None, database=None)
settings.register_profile("thorough", max_examples=300, deadline=None, database=None)
settings.load_profile(os.environ.get("INDB_TEST_PROFILE", "quick"))


@pytest.fixture
def lab():
    with Lab() as made:
        yield made


@pytest.fixture
def postgres():
    with servers.PostgresLab() as made:
        yield made


@pytest.fixture
def spark():
    with servers.SparkLab() as made:
        yield made


def pytest_addoption(parser):
    parser.addoption(
        "--sweeps", action="store_true", help="also run the slow tests and every case, as CI does"
    )
    parser.addoption(
        "--engine", choices=["duckdb", "postgres", "spark"], default="duckdb", help="where the invariants run"
    )


def servers_needed(item, engine):
    """Return the servers that a test names as a fixture or a parameter, and the one that the invariants run on."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    needed = SERVERS & {*item.fixturenames, *(each for each in parameters if isinstance(each, str))}
    if item.path.parent == INVARIANTS and "lab" in item.fixturenames:
        chosen = item.get_closest_marker("also_on_spark")
        is_left_to_duckdb = item.get_closest_marker("nuisance") and item.get_closest_marker("sweep")
        on_spark = engine == "spark" and chosen and item.callspec.id in chosen.args
        if on_spark or (engine == "postgres" and not is_left_to_duckdb):
            needed.add(engine)
    return needed


@pytest.hookimpl(tryfirst=True)  # before -m chooses by the markers
def pytest_collection_modifyitems(config, items):
    for item in items:
        for server in servers_needed(item, config.getoption("--engine")):
            item.add_marker(server)
    is_whole_suite = config.args_source != pytest.Config.ArgsSource.ARGS and not config.getoption("keyword")
    if is_whole_suite:
        mark_further_cases(items)
    if not config.getoption("--sweeps"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("sweep")])
        items[:] = [item for item in items if not item.get_closest_marker("sweep")]


def pytest_configure(config):
    markers = {
        "sweep": "a slow test or case, which runs only with --sweeps",
        "all_cases": "a parametrised test that keeps all its cases in the quick run, not just one",
        "nuisance": "an invariant about statistics, not SQL, so `-m postgres` takes one case of each family",
        "also_on_spark(*cases)": "the cases of an invariant that `--engine spark -m spark` runs",
        **{server: f"needs {server}" for server in SERVERS},
    }
    for name, meaning in markers.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    engine = config.getoption("--engine")
    if engine != "duckdb" and not os.environ.get(servers.ADDRESSES[engine]):
        raise pytest.UsageError(f"--engine {engine} needs {servers.ADDRESSES[engine]}: see CONTRIBUTING.md")
