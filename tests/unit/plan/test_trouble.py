import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._diagnose.trouble import (
    Event,
    refusal_to_join,
    trouble_of,
    warnings_of,
)
from ansible_collections.rayops.k8s.plugins.module_utils._ray.pods import Container, Pod

NO_SECRET = 'MountVolume.SetUp failed for volume "keys" : secret "absent" not found'


def pod_with(*containers, **fields):
    return Pod("worker", "uid", **{"node": "node", "ray_container": "ray", "containers": containers, **fields})


def waiting(reason, message="", **fields):
    return Container("ray", False, "waiting", reason, message, **fields)


def event(reason, message="", uid="uid", kind="Warning", at="2026-01-01T00:00:00Z"):
    involved = {"name": "worker", "uid": uid}
    return {"involvedObject": involved, "type": kind, "reason": reason, "message": message, "lastTimestamp": at}


def test_warnings_are_matched_by_uid_and_ordered():
    events = [
        event("Unhealthy", "second", at="2026-01-01T00:00:09Z"),
        event("Unhealthy", "an earlier Pod of this name", uid="other"),
        event("Started", kind="Normal"),
        event("Unhealthy", "first"),
    ]
    assert [found.message for found in warnings_of(pod_with(), events)] == ["first", "second"]


def test_a_mount_that_has_since_succeeded_does_not_end_a_slow_pull():
    pod, events = pod_with(waiting("ContainerCreating")), [event("FailedMount", NO_SECRET)]
    assert trouble_of(pod, warnings_of(pod, events)).patience is not None
    assert trouble_of(pod, warnings_of(pod, [*events, event("Pulling", kind="Normal")])).patience is None


def test_an_unschedulable_pod_is_always_waited_for():
    trouble = trouble_of(pod_with(node="", unschedulable="1 Insufficient cpu"))
    assert (trouble.summary, trouble.cause, trouble.patience) == ("unschedulable", "1 Insufficient cpu", None)


@pytest.mark.parametrize(
    ("words", "patience"),
    [("ray:9: not found", 5), ("pull access denied", 5), ("no such host", 30), ("toomanyrequests", None)],
)
def test_the_registrys_words_decide_how_long_a_pull_is_waited_for(words, patience):
    trouble = trouble_of(pod_with(waiting("ImagePullBackOff")), [Event("Failed", f"Failed to pull image: {words}")])
    assert words in trouble.cause
    assert trouble.patience == patience


@pytest.mark.parametrize(("restarts", "is_hopeless"), [(1, False), (2, True)])
def test_one_crash_is_forgiven(restarts, is_hopeless):
    trouble = trouble_of(pod_with(waiting("CrashLoopBackOff", restarts=restarts, last_exit_code=3)))
    assert "exit code 3" in trouble.cause
    assert (trouble.log_of, trouble.previous_log) == ("ray", True)
    assert (trouble.patience is not None) == is_hopeless


def test_a_crash_is_named_while_the_container_runs_again():
    again = Container("ray", False, "running", restarts=1, last_reason="OOMKilled", last_exit_code=137)
    assert "exit code 137 (OOMKilled)" in trouble_of(pod_with(again)).cause


@pytest.mark.parametrize(
    ("reason", "message"), [("OOMKilled", ""), ("StartError", "container init was OOM-killed (memory limit too low?)")]
)
def test_the_collections_init_container_points_to_its_own_option(reason, message):
    trouble = trouble_of(pod_with(Container("wait-gcs-ready", True, "terminated", reason, message, 137)))
    assert trouble.summary == "killed for memory"
    assert "wait_for_gcs_resources" in trouble.next_step


@pytest.mark.parametrize(
    ("ray", "python", "cause"),
    [
        ("2.52.1", "3.11.2", "the head runs Ray 2.61.0 and this image has Ray 2.52.1"),
        ("2.61.0", "3.12.1", "the head runs Python 3.11.2 and this image has Python 3.12.1"),
    ],
)
def test_a_version_mismatch_names_what_differs(ray, python, cause):
    log = (
        "RuntimeError: Version mismatch: The cluster was started with:\n    Ray: 2.61.0\n    Python: 3.11.2\n"
        f"This process on node 10.0.0.2 was started with:\n    Ray: {ray}\n    Python: {python}\n"
    )
    assert refusal_to_join(log, "", "").cause == cause
    assert refusal_to_join("Ray runtime started.", "", "") is None


@pytest.mark.parametrize(
    ("image", "summary"),
    [("ray:2.52.1-gpu", "Ray version mismatch"), ("ray:2.61.0-gpu", "token refused"), ("app:1.4.0", "token refused")],
)
def test_a_refused_token_is_put_down_to_the_version_where_the_tags_differ(image, summary):
    log = "Failed to get cluster ID from GCS server: Unauthenticated: RPC error: InvalidAuthToken"
    assert refusal_to_join(log, image, "ray:2.61.0").summary == summary


def test_a_key_that_gcs_lacks_is_a_version_mismatch_only_where_the_tags_differ():
    log = "ConnectionError: Could not read 'temp_dir' from GCS. Did GCS start successfully?"
    assert refusal_to_join(log, "ray:2.52.1", "ray:2.61.0").summary == "Ray version mismatch"
    assert refusal_to_join(log, "ray:2.61.0", "ray:2.61.0") is None
