"""Fixtures that tests/api and tests/e2e share. Each of those folders supplies its own `server` and `namespace`."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import closing

import pytest

from tests.sandbox.server import Server
from tests.support.accounts import Account, create_account
from tests.support.audit import Audit
from tests.support.kube import Kube
from tests.support.modules import ModuleRunner
from tests.support.playbooks import PlaybookRunner

pytest.register_assert_rewrite(
    "tests.support.api_contract",
    "tests.support.failure_contract",
    "tests.support.job_contract",
    "tests.support.ray_contract",
)


def pytest_configure() -> None:
    """Whatever cluster the developer is logged in to, no test may find it."""
    for name in [name for name in os.environ if name.startswith(("K8S_AUTH_", "KUBERNETES_SERVICE_"))]:
        del os.environ[name]
    os.environ["KUBECONFIG"] = os.devnull
    # A shell's background job ignores SIGINT, and so would the playbooks that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def kube(server: Server, namespace: str) -> Kube:
    return Kube(server, namespace)


@pytest.fixture
def account(server: Server, kube: Kube, tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], Account]:
    """Makes a ServiceAccount that has a ClusterRole in the test's namespace."""
    folder = tmp_path_factory.mktemp("accounts")
    return lambda role: create_account(server, kube, role, folder)


@pytest.fixture
def editor(account: Callable[[str], Account]) -> Account:
    return account("edit")


@pytest.fixture
def audit(server: Server, namespace: str) -> Audit:
    return Audit(server, namespace)


@pytest.fixture
def run(editor: Account, namespace: str) -> ModuleRunner:
    return ModuleRunner(kubeconfig=editor.kubeconfig, namespace=namespace)


@pytest.fixture
def playbook(editor: Account, tmp_path_factory: pytest.TempPathFactory) -> Iterator[PlaybookRunner]:
    with closing(PlaybookRunner(editor.kubeconfig, tmp_path_factory.mktemp("playbooks"))) as runner:
        yield runner
