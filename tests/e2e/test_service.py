"""One service's life on real Ray, with the `edit` role, while a client in a Pod keeps sending it requests."""

import json

from tests.support.clusters import condition, summary
from tests.support.services import (
    await_answer,
    cluster_names,
    edited,
    example_service,
    selected_cluster,
    start_client,
    stored_service,
)

APPLICATION = "serveConfigV2.applications.0"
WORKER = "rayClusterConfig.workerGroupSpecs.0"
AT_ONCE = {"analysis": {"seconds": 0}}


def test_a_service_is_deployed_changed_and_upgraded_without_a_failed_request(
    server, kube, run, playbook, audit, tmp_path, version
):
    code, service = example_service(server.image_for(version), rayClusterDeletionDelaySeconds=4)
    service = edited(service, {"rayClusterConfig.rayVersion": version})
    src = tmp_path / "rayservice.json"
    src.write_text(json.dumps([code, service]))
    where = {"rayservice_src": src, "rayservice_namespace": kube.namespace}

    deployed = playbook("deploy_rayservice", **where)
    first = selected_cluster(kube)
    assert f"greeter-serve-svc now leads to {first}" in deployed.output
    assert condition(stored_service(kube, "status"), "Ready")["status"] == "True"

    # A PUT to Serve goes through the API server's proxy, so the audit log would show that too.
    mark = audit.mark()
    again = run("ray_service", src=str(src))
    assert (again["changed"], audit.writes(since=mark)) == (False, [])
    assert again["service"]["status"]["numServeEndpoints"] == 2

    start_client(kube, server.image)
    await_answer(kube, f"Hello from {first}-")

    # The config changes in place.
    service = edited(service, {f"{APPLICATION}.deployments.0.user_config.greeting": "Howdy"})
    foreseen = run("ray_service", definition=service, check=True)
    mark = audit.mark()
    assert run("ray_service", definition=service, **AT_ONCE)["actions"] == foreseen["actions"]
    assert [write.verb for write in audit.writes(since=mark) if write.subresource == "proxy"] == ["update"]
    await_answer(kube, f"Howdy from {first}-")

    # A new cluster takes the traffic.
    upgraded = edited(service, {f"{WORKER}.template.spec.containers.0.env.1": {"name": "RELEASE", "value": "2"}})
    switched = run("ray_service", definition=upgraded, wait=False, analysis={"seconds": 12})
    assert (switched["release"]["analysis"], switched["warnings"]) == ("passed", [])
    (second,) = cluster_names(kube) - {first}
    assert any(f"RayCluster {first} takes no new traffic" in note for note in switched["notes"])
    assert selected_cluster(kube) == selected_cluster(kube, "greeter-head-svc") == second
    await_answer(kube, f"Howdy from {second}-")

    # A revert goes back to the retired cluster, and waits to remove the other.
    foreseen = run("ray_service", definition=service, check=True)
    assert summary(run("ray_service", definition=service, **AT_ONCE)) == summary(foreseen)
    assert cluster_names(kube) == {first}
    await_answer(kube, f"Howdy from {first}-")
    assert [line for line in kube.logs("client").splitlines() if line.startswith("FAILED")] == []

    kube.delete("pods", "client")
    assert "ConfigMap greeter-code" in playbook("teardown_rayservice", **where).output
    assert kube.list("pods", "ray.io/cluster") == kube.list("services") == []
    assert kube.list("configmaps", "rayops.k8s/record") == []
