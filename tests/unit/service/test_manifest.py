import json

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import ManifestError
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.rayservice.spec import validate_service

from .builders import APPLICATION, HEAD, WORKER, manifest


def warnings(edits):
    loaded = manifest(edits)
    return [*loaded.warnings, *validate_service(loaded.document)]


def test_the_example_draws_no_warning():
    assert warnings({}) == []


def test_every_spelling_of_a_config_is_stored_alike():
    config = {"applications": [{"route_prefix": None, "import_path": "a:b", "args": {"n": 1, "v": "1"}}]}
    text = "# A comment\napplications:\n- import_path: a:b\n  args: {v: '1', n: 1}\n  route_prefix: null\n"
    forms = (config, text, json.dumps(config, indent=2))
    (stored,) = {manifest({"serveConfigV2": form}).document["spec"]["serveConfigV2"] for form in forms}
    assert json.loads(stored) == config


@pytest.mark.parametrize(
    ("edits", "problem"),
    [
        ({"serveConfigV2": "a: [hunter2"}, "spec.serveConfigV2: is not valid YAML at line"),
        ({"serveConfigV2": ""}, "spec.serveConfigV2: must be one Serve config"),
        ({"serveConfigV2": None}, "spec.serveConfigV2: is missing"),
        ({"serveConfigV2.applications": []}, "spec.serveConfigV2.applications: must list"),
        ({f"{APPLICATION}.import_path": ""}, "spec.serveConfigV2.applications[0].import_path: is missing"),
        ({"serveConfigV2.applications.1": {"import_path": "a:b"}}, "spec.serveConfigV2.applications[1].route_prefix"),
        ({"serveConfigV2.proxy_location": "Disabled"}, "spec.serveConfigV2.proxy_location"),
        ({"serveConfigV2.proxy_location": "HeadOnly", "excludeHeadPodFromServeSvc": True}, "spec.excludeHeadPod"),
        ({"serveConfigV2.http_options.host": "127.0.0.1"}, "spec.serveConfigV2.http_options.host"),
        ({"serveConfigV2.http_options.port": 9000}, "spec.serveConfigV2.http_options.port: is 9000"),
        ({"serveConfig": {"importPath": "a:b"}}, "spec.serveConfig: is the single-application form"),
        ({"rayClusterDeletionDelaySeconds": -1}, "spec.rayClusterDeletionDelaySeconds: is negative"),
        ({"serveService.metadata.name": "greeter-head-svc"}, "spec.serveService.metadata.name"),
        ({f"{HEAD}.headService.metadata.name": "mine"}, f"spec.{HEAD}.headService.metadata.name"),
        ({f"{WORKER}.replicas": "many"}, "spec.rayClusterConfig.workerGroupSpecs[0].replicas"),
        ({"rayClusterConfig.upgradeStrategy.type": "Recreate"}, "spec.rayClusterConfig.upgradeStrategy.type"),
    ],
)
def test_refused(edits, problem):
    with pytest.raises(ManifestError) as raised:
        warnings(edits)
    (only,) = raised.value.problems
    assert only.startswith(problem)
    assert "hunter2" not in only


@pytest.mark.parametrize(
    ("edits", "path"),
    [
        ({"serviceUnhealthySecondThreshold": 900}, "spec.serviceUnhealthySecondThreshold"),
        ({"upgradeStrategy.clusterUpgradeOptions.stepSizePercent": 5}, "spec.upgradeStrategy.clusterUpgradeOptions"),
        ({"serveService.spec.selector.app": "mine"}, "spec.serveService.spec.selector"),
        ({"serveConfigV2.config_id": "mine"}, "spec.serveConfigV2.config_id"),
        (
            {"serveConfigV2.http_options.port": 9000, "serveService.spec.ports": [{"port": 80, "targetPort": 9000}]},
            f"spec.{HEAD}.template.spec.containers[0].ports",
        ),
        ({"rayClusterConfig.suspend": True}, "spec.rayClusterConfig.suspend"),
        ({f"{HEAD}.serviceType": "LoadBalancer"}, f"spec.{HEAD}.serviceType"),
        ({f"{WORKER}.maxReplicas": 0}, "spec.rayClusterConfig.workerGroupSpecs[0].replicas"),
    ],
)
def test_warned_of(edits, path):
    assert warnings(edits)[0].partition(": ")[0] == path
