"""A skip is a failure, so that no check can go missing unseen; and a local cluster."""

import pytest


def _fail_if_skipped(report):
    if report.skipped:
        reason = vars(report).pop("wasxfail", None)
        reason = report.longrepr[2] if reason is None else f"Expected to fail: {reason}"
        report.outcome, report.longrepr = "failed", f"No test may be skipped. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


@pytest.fixture
def dask():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        Client(cluster, timeout=3) as client,
    ):
        yield client
