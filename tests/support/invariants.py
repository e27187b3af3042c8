"""Records every change to a namespace's Pods, records and Services, and holds the whole history against the rules."""

import json
import threading
from collections import Counter
from pathlib import Path

import urllib3

from tests.support.clusters import is_ready
from tests.support.objects import config_map, plain_pod
from tests.support.waiting import eventually


class History:
    def __init__(self, server, kube):
        self._events = []
        self._kube = kube
        token = json.loads(Path(server.kubeconfig).read_text())["users"][0]["user"]["token"]
        pool = urllib3.PoolManager(ca_certs=server.ca_file, headers={"Authorization": f"Bearer {token}"}, timeout=900)
        self._streams = []
        for resource in ("pods", "configmaps", "services"):
            version = kube.request("GET", kube.path(resource))["metadata"]["resourceVersion"]
            url = f"{server.url}{kube.path(resource)}?watch=true&timeoutSeconds=900&resourceVersion={version}"
            self._streams.append(pool.request("GET", url, preload_content=False))
            threading.Thread(target=self._record, args=(self._streams[-1],), daemon=True).start()

    def _record(self, stream):
        rest = b""
        try:
            for chunk in stream.stream():
                *lines, rest = (rest + chunk).split(b"\n")
                self._events += map(json.loads, lines)
        except (urllib3.exceptions.HTTPError, OSError, AttributeError, ValueError):
            # end() shuts TLS down in mid-read. A stream that breaks earlier makes end() time out.
            return

    def keep(self, folder, title):
        """Saves what has been recorded, one change a line, and returns where."""
        path = folder / f"history-{title}.jsonl"
        path.write_text("".join(f"{json.dumps(event)}\n" for event in self._in_order()))
        return path

    def _in_order(self):
        return sorted(self._events, key=lambda event: int(event["object"]["metadata"]["resourceVersion"]))

    def end(self):
        """Changes in the order in which they were stored, up to one last object of each kind."""
        service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "end"}, "spec": {"clusterIP": "None"}}
        marks = {self._kube.create(last)["metadata"]["uid"] for last in (plain_pod("end"), config_map("end"), service)}
        eventually(lambda: marks <= {event["object"]["metadata"].get("uid") for event in list(self._events)})
        for stream in self._streams:
            stream.shutdown()
        return self._in_order()


def edition(pod_spec):
    return next((item["value"] for item in pod_spec["containers"][0].get("env", ()) if item["name"] == "EDITION"), None)


def _living(pods, group):
    return [
        p
        for p in pods.values()
        if p["metadata"]["labels"]["ray.io/group"] == group and "deletionTimestamp" not in p["metadata"]
    ]


def _may_go(pod, pods, spec, state):
    """Whether the stored spec calls for this Pod's deletion, worked out with none of the planner's code."""
    name = pod["metadata"]["labels"]["ray.io/group"]
    groups = {
        "headgroup": {**spec["headGroupSpec"], "replicas": 1},
        **{g["groupName"]: g for g in spec["workerGroupSpecs"]},
    }
    head_edition = edition(spec["headGroupSpec"]["template"]["spec"])
    return (
        spec.get("suspend")
        or name not in groups
        or pod["status"]["phase"] == "Failed"
        or pod["metadata"]["uid"] in state.get("removals", ())
        or edition(pod["spec"]) != edition(groups[name]["template"]["spec"])
        or len(_living(pods, name)) > groups[name]["replicas"]
        or any(edition(head["spec"]) != head_edition for head in _living(pods, "headgroup"))
    )


def _most(spec, group, surge):
    wanted = {one["groupName"]: one["replicas"] + surge for one in spec["workerGroupSpecs"]} | {"headgroup": 1}
    return 0 if spec.get("suspend") else wanted.get(group, 0)


def check_history(events, *, surge, lost, late, drained=(), has_keeper=False):
    """`lost` are UIDs of Pods that the test deleted, and `late` names of Pods whose create outlived its run.

    `drained` names the Pods whose drain Ray has taken. That is final, whatever spec is stored afterwards.
    An edit waits for no Lease, so a pass of the keeper's may end by making the Pods of the spec before it.
    """
    pods, spec, before, state, spent_names = {}, None, None, {}, set()
    for event in events:
        obj, metadata = event["object"], event["object"]["metadata"]
        if metadata["name"] == "demo-raycluster":
            data = {key: json.loads(value) for key, value in obj["data"].items()}
            before = spec if has_keeper and spec != data["manifest"]["spec"] else before
            spec, state = data["manifest"]["spec"], data["state"]
            spent_names |= {state["head"]} if state.get("head_created") else set()
            observed = [
                item.get("observedGeneration", 0) for item in (data["status"], *data["status"].get("conditions", ()))
            ]
            assert max(observed) <= data["generation"], "a generation is observed before it is stored"
        if obj["kind"] != "Pod" or metadata.get("labels", {}).get("ray.io/cluster") != "demo":
            continue
        uid, name, group = metadata["uid"], metadata["name"], metadata["labels"]["ray.io/group"]
        leaves = event["type"] == "DELETED" or "deletionTimestamp" in metadata
        if leaves and uid in pods and "deletionTimestamp" not in pods[uid]["metadata"] and uid not in lost:
            assert name in drained or _may_go(pods[uid], pods, spec, state), f"{name} was deleted outside the plan"
        pods[uid] = obj
        if event["type"] == "DELETED":
            del pods[uid]
        if event["type"] == "ADDED" and name not in late:
            assert name not in spent_names, f"the name {name} was used twice"
            on_time = [pod for pod in _living(pods, group) if pod["metadata"]["name"] not in late]
            most = max(_most(one, group, surge) for one in (spec, before) if one)
            assert len(on_time) <= most, f"{name} is beyond count plus surge, or was made during a suspension"
        # A head that is lost before any run records it cannot be told from one whose create is still on its way.
        if not (group == "headgroup" and uid in lost):
            spent_names.add(name)
        assert len([head for head in _living(pods, "headgroup") if head["status"]["phase"] != "Failed"]) <= 1, (
            "two heads"
        )


def check_serve_service(events, name):
    """From the moment that it is made, the Service stays, and selects a Pod that is Ready and not being deleted."""
    pods, selector = {}, None
    for event in events:
        obj, metadata = event["object"], event["object"]["metadata"]
        is_gone = event["type"] == "DELETED" or "deletionTimestamp" in metadata
        if obj["kind"] == "Pod":
            pods[metadata["uid"]] = metadata.get("labels", {}) if is_ready(obj) and not is_gone else {}
        elif (obj["kind"], metadata["name"]) == ("Service", name):
            assert not is_gone, f"{name} was deleted"
            selector = obj["spec"]["selector"]
        assert not selector or any(selector.items() <= labels.items() for labels in pods.values()), (
            f"{name} selects no Pod once {obj['kind']} {metadata['name']} is {event['type']}"
        )
    assert selector, f"{name} was never made"


def check_submissions(submissions, shared_cluster, late):
    """A submission that outlives its run, one of the ids in `late`, may arrive after its replacement looked for it."""
    submitted = Counter(job.files["train.py"] for job in submissions)
    assert set(submitted.values()) == {1}, f"a job was submitted twice: {submitted}"
    running = {job.id for job in submissions if job.status == "RUNNING" and job.cluster == shared_cluster}
    assert running <= late, "a replaced job still runs"


def early_traffic(call, service, serves):
    """What is wrong with a request as it is sent. `serves` says whether a cluster does."""
    if call.method not in ("POST", "PATCH") or "/services" not in call.path or "dryRun" in call.path:
        return []
    body = json.loads(call.body)
    cluster = body.get("spec", {}).get("selector", {}).get("ray.io/cluster")
    is_stable = service in (call.path.rpartition("/")[2], body.get("metadata", {}).get("name"))
    return [f"traffic moved to {cluster} before it served"] if cluster and is_stable and not serves(cluster) else []


def early_deletion(call, drained, work):
    pod = call.path.rpartition("/pods/")[2]
    deletes_worker = call.method == "DELETE" and "-worker-" in pod and "dryRun" not in call.path
    is_early = deletes_worker and (work.get(pod) or pod not in drained)
    return [f"{pod} was deleted before Ray had let it go"] if is_early else []
