"""A pytest plugin. In CI a test that would skip fails, so that nothing passes for want of data or a server."""

import os

import pytest

SERVERS = {"postgres", "spark", "mysql", "mariadb", "trino", "clickhouse"}
ALLOWED_SKIPS = ("this is no git checkout", "root may write to any file")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if needs_absent_server(item) else fail_if_skipped(report)


def needs_absent_server(item):
    """Return whether the test needs a server that this run was told not to start. Another run of CI starts it."""
    started = os.environ.get("INDB_SERVERS", " ".join(SERVERS)).split()
    return any(item.get_closest_marker(server) for server in SERVERS - {*started})


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


def fail_if_skipped(report):
    is_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    if (
        is_ci
        and report.skipped
        and not hasattr(report, "wasxfail")
        and not report.longrepr[2].endswith(ALLOWED_SKIPS)
    ):
        report.outcome, report.longrepr = "failed", f"No test may skip in CI. {report.longrepr[2]}"
    return report
