"""With no CRD, the keeper answers Ray's autoscaler. The tests ask as it does, and tests/e2e runs the real one."""

import base64
import json
import ssl

import pytest
import urllib3

from tests.support.clusters import names, pods, stored, summary, uids, with_group
from tests.support.keeper import running_keeper
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.services import edited, example_service, selected_cluster
from tests.support.waiting import eventually

AUTOSCALED = with_group(ray_cluster(enableInTreeAutoscaling=True), maxReplicas=3)
GROUP = "/spec/workerGroupSpecs/0"

pytestmark = pytest.mark.usefixtures("kubelet")


@pytest.fixture
def editor(account):
    return account("admin")


def secret(kube, name, key):
    return base64.b64decode(kube.get("secrets", name)["data"][key]).decode()


def autoscaler(kube, keeper, cluster="demo", authority=None):
    context = ssl.create_default_context(cadata=authority or secret(kube, "rayops-keeper-api", "ca.crt"))
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    host = f"rayops-keeper-api.{kube.namespace}.svc"
    pool = urllib3.HTTPSConnectionPool(
        "127.0.0.1", keeper.api_port, ssl_context=context, server_hostname=host, timeout=30
    )
    headers = {"Authorization": f"Bearer {secret(kube, f'{cluster}-autoscaler', 'auth_token')}"}

    def ask(path=f"rayclusters/{cluster}", patch=None):
        root = "/apis/ray.io/v1" if path.startswith("rayclusters") else "/api/v1"
        url = f"{root}/namespaces/{kube.namespace}/{path}"
        return pool.urlopen("PATCH" if patch else "GET", url, json.dumps(patch) if patch else None, headers)

    return ask


def replace(path, value):
    return {"op": "replace", "path": path, "value": value}


def test_it_scales_its_own_cluster_and_can_do_nothing_else(run, server, kube, tmp_path):
    preview = run("ray_cluster", definition=AUTOSCALED, check=True)
    assert summary(run("ray_cluster", definition=AUTOSCALED, wait=False)) == summary(preview)
    run("ray_cluster", definition={**AUTOSCALED, "metadata": {"name": "other"}}, wait=False)
    with running_keeper(server, kube, tmp_path) as keeper:
        ask = autoscaler(kube, keeper)
        assert ask(patch=[replace(f"{GROUP}/replicas", 9)]).json()["spec"]["workerGroupSpecs"][0]["replicas"] == 3
        first, *rest = eventually(lambda: len(pods(kube, "workers")) == 3 and names(pods(kube, "workers")))
        assert names(ask("pods?labelSelector=ray.io/cluster%3Ddemo").json()["items"]) == sorted(names(pods(kube)))
        assert not run("ray_cluster", definition=AUTOSCALED, wait=False)["changed"]

        before, theirs = stored(kube, "manifest"), names(pods(kube, cluster="other"))
        refused = [
            ask(patch=[replace(f"{GROUP}/replicas", 1), replace(f"{GROUP}/template/spec/containers/0/image", "x")]),
            ask(patch=[replace(f"{GROUP}/maxReplicas", 99)]),
            ask(patch=[replace("/spec/workerGroupSpecs/1/replicas", 1)]),
            ask(patch={"spec": {"suspend": True}}),
            ask("rayclusters/other"),
            ask("rayclusters/other", [replace(f"{GROUP}/replicas", 0)]),
            ask("pods?labelSelector=ray.io/cluster%3Dother"),
            ask("pods"),
            ask("secrets/demo"),
        ]
        assert {answer.status for answer in refused} == {403}
        assert ask(patch=[replace(f"{GROUP}/scaleStrategy", {"workersToDelete": [1]})]).status == 422
        assert stored(kube, "manifest") == before

        named = {"workersToDelete": [first, *theirs, *names(pods(kube, "headgroup"))]}
        head = uids(pods(kube, "headgroup"))
        ask(patch=[replace(f"{GROUP}/replicas", 2), replace(f"{GROUP}/scaleStrategy", named)])
        eventually(lambda: names(pods(kube, "workers")) == rest)
    assert (names(pods(kube, cluster="other")), uids(pods(kube, "headgroup"))) == (theirs, head)


def test_a_renewed_certificate_is_trusted_by_a_head_that_has_the_old_authority(run, server, kube, tmp_path):
    run("ray_cluster", definition=AUTOSCALED, wait=False)
    old = {key: secret(kube, "rayops-keeper-api", key) for key in ("ca.crt", "tls.crt")}
    kube.patch("secrets", "rayops-keeper-api", {"stringData": {"renew-at": "1"}})
    assert summary(run("ray_cluster", name="demo", wait=False)) == {("update", "Secret", "", "changed"): 1}
    assert secret(kube, "rayops-keeper-api", "tls.crt") != old["tls.crt"]
    with running_keeper(server, kube, tmp_path) as keeper:
        assert autoscaler(kube, keeper, authority=old["ca.crt"])().status == 200


def test_turning_it_on_and_off_is_an_edit_of_the_head(run, kube, ray):
    run("ray_cluster", definition=ray_cluster())
    for manifest, containers, apis in ((AUTOSCALED, 2, 1), (ray_cluster(), 1, 0)):
        assert "enableInTreeAutoscaling" in run.failing("ray_cluster", definition=manifest)["msg"]
        run("ray_cluster", definition=manifest, allow_head_restart=True)
        assert len(pods(kube, "headgroup")[0]["spec"]["containers"]) == containers
        assert names(kube.list("services")).count("rayops-keeper-api") == apis
    assert names(kube.list("secrets", "!rayops.k8s/revision-of")) == ["demo"]


@pytest.mark.slow
def test_a_jobs_and_a_services_autoscaler_are_answered(run, server, kube, ray, tmp_path):
    service = edited(example_service()[1], {"rayClusterConfig.enableInTreeAutoscaling": True})
    run("ray_service", definition=service, wait=False)
    run("ray_job", definition=ray_job(rayClusterSpec=AUTOSCALED["spec"]), wait=False)
    assert not run("ray_service", definition=service, wait=False)["changed"]
    with running_keeper(server, kube, tmp_path) as keeper:
        for cluster in (selected_cluster(kube), ray.job().cluster):
            assert autoscaler(kube, keeper, cluster)(patch=[replace(f"{GROUP}/replicas", 2)]).status == 200
            eventually(lambda cluster=cluster: len(pods(kube, "workers", cluster)) == 2)


@pytest.mark.parametrize(
    ("spec", "options", "words"),
    [({"rayVersion": "2.40.0"}, {}, "Before Ray 2.41"), ({}, {"keeper": False}, "With keeper: false")],
)
def test_what_the_keeper_cannot_answer_is_told_to_use_the_crd(run, audit, spec, options, words):
    message = run.failing("ray_cluster", definition=ray_cluster(enableInTreeAutoscaling=True, **spec), **options)["msg"]
    assert (words in message, "install_ray_crd" in message, audit.writes()) == (True, True, [])


def test_edit_cannot_turn_it_on_since_the_keeper_needs_another_right(run, account):
    run("ray_cluster", definition=ray_cluster(), keeper=True, wait=False)
    options = {"definition": AUTOSCALED, "allow_head_restart": True, "kubeconfig": account("edit").kubeconfig}
    assert "admin role" in run.failing("ray_cluster", **options)["msg"]
