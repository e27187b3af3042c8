"""Gang schedulers, as far as an API server shows them. None of them runs here."""

from tests.api.test_features import third_party_kinds
from tests.support.clusters import pods, summary
from tests.support.manifests import ray_cluster
from tests.support.webhook import Denied, mutating_webhook


def test_a_first_deploy_passes_a_webhook_that_wants_the_podgroup_first(run, server, kube, tmp_path):
    def like_volcano(pod):
        name = pod["metadata"].get("annotations", {}).get("scheduling.k8s.io/group-name")
        if name and not kube.get("podgroups", name):
            raise Denied(f'failed to get PodGroup: podgroups.scheduling.volcano.sh "{name}" not found')
        return []

    deploy = {"definition": ray_cluster(), "batch_scheduler": "volcano", "kubeconfig": server.kubeconfig, "wait": False}
    with (
        third_party_kinds(kube, "scheduling.volcano.sh", "PodGroup", version="v1beta1"),
        mutating_webhook(kube, tmp_path, like_volcano),
    ):
        foreseen = run("ray_cluster", check=True, **deploy)
        assert summary(run("ray_cluster", **deploy)) == summary(foreseen)
        assert len(pods(kube)) == kube.get("podgroups", "ray-demo-pg")["spec"]["minMember"] == 2


def test_kai_is_said_to_form_no_gang_for_a_configmap_record(run):
    result = run("ray_cluster", check=True, definition=ray_cluster(), batch_scheduler="kai-scheduler")
    (warning,) = result["warnings"]
    assert "KAI forms no gang for RayCluster demo" in warning
    assert "record: custom_resource" in warning
