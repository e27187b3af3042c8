"""Tests here run real Ray on the full sandbox, which all pytest processes share."""

import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import TypeVar

import pytest

from tests.sandbox import SandboxUnavailable, full_cluster
from tests.sandbox.cluster import Cluster
from tests.sandbox.image import OLDER_RAY, RAY_VERSION
from tests.support.kube import Kube
from tests.support.namespaces import fresh_namespace
from tests.support.waiting import eventually

Report = TypeVar("Report", pytest.TestReport, pytest.CollectReport)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "first: starts something slow, which goes on during the last three other files")
    config.addinivalue_line("markers", "last: checks what a test marked `first` started")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    first, last = ([item for item in items if item.get_closest_marker(name)] for name in ("first", "last"))
    others = [item for item in items if item not in first + last]
    last_files = list(dict.fromkeys(item.path for item in others))[-3:]
    beside = [item for item in others if item.path in last_files]
    items[:] = [item for item in others if item not in beside] + first + beside + last


@pytest.fixture(scope="session")
def server(pytestconfig: pytest.Config) -> Iterator[Cluster]:
    capture = pytestconfig.pluginmanager.getplugin("capturemanager")
    with ExitStack() as stack:
        try:
            # A first start takes minutes, so let its progress show.
            with capture.global_and_fixture_disabled():
                cluster = stack.enter_context(full_cluster())
        except SandboxUnavailable as reason:
            pytest.skip(str(reason))
        yield cluster


@pytest.fixture(scope="module", params=[RAY_VERSION, pytest.param(OLDER_RAY, marks=pytest.mark.extended)])
def version(request: pytest.FixtureRequest) -> str:
    """The newest Ray, and one like most in the field."""
    return request.param


@pytest.fixture
def namespace(server: Cluster) -> Iterator[str]:
    with fresh_namespace(server) as name:
        yield name
    eventually(lambda: not Kube(server, name).list("pods"), timeout=120)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    return _forbid_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    return _forbid_skip_in_ci((yield))


def _forbid_skip_in_ci(report: Report) -> Report:
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI", "").lower() == "true":
        report.outcome = "failed"
        report.longrepr = f"With CI=true, no test of real Ray may be skipped. {report.longrepr[-1]}"
    return report
