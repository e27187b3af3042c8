"""On real Ray, a failed job says why once its cluster has gone, and recovers from what is not its own fault."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.bundles import files_in
from tests.support.clusters import container_of, evict, is_ready, names, with_default_grace
from tests.support.cron_jobs import miss_a_tick
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job
from tests.support.volumes import bound, claim, mounting
from tests.support.waiting import eventually

PROGRAM = """
import subprocess, sys, time, ray

@ray.remote(max_retries=0)
def work(how):
    open("/tmp/started", "w").close()
    held = []
    if how == "child":
        subprocess.run([sys.executable, "-c", "b'x' * 2_000_000_000"], check=True)
    while how == "hog":
        held.append(b"x" * 20_000_000)
        time.sleep(0.1)
    time.sleep(600) if how == "sleep" else {}["missing"]

print("It has started", flush=True)
ray.get(work.remote(sys.argv[1]))
"""
#: Counts to 40, a step a second, and saves each step.
TRAINING = """
import os, pathlib, time
checkpoint = pathlib.Path("/checkpoints", os.environ["RAYOPS_JOB_ID"])
first = len(checkpoint.read_text().split()) if checkpoint.exists() else 0
print("Attempt", os.environ["RAYOPS_ATTEMPT"], "starts at step", first, flush=True)
for step in range(first, 40):
    with checkpoint.open("a") as file:
        print(f"{os.environ['RAYOPS_ATTEMPT']}:{step}", file=file)
    time.sleep(1)
"""
#: By cause: what the task does, what befalls which Pod, words of the message, and the incident's reason.
CASES = {
    "OOMKilled": ("hog", None, "lost a process, which the kernel killed for memory", "OOMKilled"),
    "OOMKilled in a child": ("child", None, "lost a process, which the kernel killed for memory", "OOMKilled"),
    "OOMKilledByRay": ("hog", None, "its node was running low on memory", "OOMKilledByRay"),
    "Evicted": ("sleep", "worker", "was evicted", "Evicted"),
    "HeadLost": ("sleep", "head", "was deleted by something else", "Deleted"),
    "Exception": ("raise", None, "Task work raised KeyError: 'missing'", None),
    "RuntimeEnvFailed": ("raise", None, "No matching distribution found for no-such-package", None),
}
_IN_CI = ("OOMKilled", "a run")


def pods_of(kube, role):
    return [pod for pod in kube.list("pods", f"ray.io/node-type={role}") if "deletionTimestamp" not in pod["metadata"]]


def stored_job(run):
    return run("ray_job_info", name="job")


def has_ended(kube):
    return kube.list("configmaps", "rayops.k8s/record=rayjob,rayops.k8s/state in (Failed,Succeeded)")


def failing_job(server, version, cause):
    cluster = ray_cluster(image=server.image_for(version), rayVersion=version)
    worker = container_of(cluster)
    worker["resources"]["limits"] = {"memory": "900Mi"}
    worker["env"] = [{"name": "RAY_memory_monitor_refresh_ms", "value": "100" if cause == "OOMKilledByRay" else "0"}]
    pip = "pip: {packages: [no-such-package], pip_install_options: [--no-index]}" * (cause == "RuntimeEnvFailed")
    fields = {"rayClusterSpec": cluster["spec"], "shutdownAfterJobFinishes": True, "runtimeEnvYAML": pip}
    return ray_job(f"python program.py {CASES[cause][0]}", **fields)


def strike(kube, role):
    (worker,) = names(eventually(lambda: [*filter(is_ready, pods_of(kube, "worker"))], timeout=120))
    eventually(lambda: "started" in kube.exec(worker, "ls", "/tmp"), timeout=120, interval=1)
    assert evict(kube, worker) if role == "worker" else not kube.delete("pods", *names(pods_of(kube, "head")))


@pytest.mark.parametrize(
    ("cause", "watcher"),
    [
        pytest.param(cause, watcher, marks=pytest.mark.slow if (cause, watcher) == _IN_CI else pytest.mark.extended)
        for cause in CASES
        for watcher in ("a run", "the keeper")
    ],
)
def test_after_its_cleanup_a_job_names_its_cause(run, server, kube, account, version, tmp_path, cause, watcher):
    _, victim, words, reason = CASES[cause]
    (tmp_path / "code").mkdir()
    (tmp_path / "code/program.py").write_text(PROGRAM)
    options = {"definition": failing_job(server, version, cause), "working_dir": str(tmp_path / "code")}
    with ThreadPoolExecutor() as threads:
        struck = threads.submit(strike, kube, victim) if victim else None
        if watcher == "a run":
            result = run.failing("ray_job", **options, bundle_dest=str(tmp_path / "logs"))
        else:
            run("ray_job", **options, wait=False, kubeconfig=account("admin").kubeconfig)
        assert not struck or not struck.result()
    eventually(lambda: has_ended(kube) and not kube.list("pods"), timeout=180)

    info = stored_job(run)
    print(*info["story"], sep="\n")
    (attempt,) = info["attempts"]
    assert (attempt["cause"], words in attempt["message"]) == (cause.split()[0], True)
    assert [incident["reason"] for incident in attempt["incidents"]][:1] == [reason] * bool(reason)
    assert all(incident["node"] for incident in attempt["incidents"])
    if reason:
        assert [event for event in kube.list("events") if event["reason"] == reason and "Pod" in event["message"]]
    if cause not in ("HeadLost", "RuntimeEnvFailed"):
        assert ([work["name"] for work in attempt["failed_work"]], "It has started" in info["logs"]) == (["work"], True)
    if watcher == "a run":
        print(result["msg"])
        assert (words in result["msg"].splitlines()[0], len(result["msg"].splitlines()) <= 14) == (True, True)
        saved = files_in({"path": result["bundles"][0]})
        assert cause == "HeadLost" or any(name.endswith("/ray/raylet.out") for name in saved)


@pytest.mark.extended
def test_with_no_run_a_job_outlives_two_heads_and_one_with_a_bug_fails_once(run, server, kube, account, tmp_path):
    (tmp_path / "train.py").write_text(TRAINING)
    cluster = ray_cluster(image=server.image, groups={}, rayVersion=server.ray_version)["spec"]
    mounting(cluster["headGroupSpec"], "checkpoints", "/checkpoints")
    kube.create(claim("checkpoints"))
    options = {"working_dir": str(tmp_path), "max_recoveries": 3, "kubeconfig": account("admin").kubeconfig}
    fields = {"rayClusterSpec": cluster, "backoffLimit": 0, "shutdownAfterJobFinishes": True}
    with bound(kube, "checkpoints", server.image) as shell:
        run("ray_job", definition=ray_job("python train.py", **fields), wait=False, **options)
        for attempt, steps in ((1, 22), (2, 3)):
            count = f"cat /volume/* | grep -c ^{attempt}: || true"
            eventually(lambda count=count, steps=steps: int(shell(count)) >= steps, timeout=180, interval=1)
            kube.delete("pods", *names(pods_of(kube, "head")))
        eventually(lambda: has_ended(kube), timeout=240)
        saved = [line.split(":") for line in shell("cat /volume/*").split()]

        info = stored_job(run)
        print(*info["story"], sep="\n")
        assert ([int(step) for _, step in saved], {attempt for attempt, _ in saved}) == ([*range(40)], set("123"))
        assert [(one["outcome"], one["cause"]) for one in info["attempts"]] == [
            *[("failed", "HeadLost")] * 2,
            ("succeeded", ""),
        ]
        assert "Attempt 1 starts at step 0" in info["attempts"][0]["log"]
        assert (info["job"]["status"]["recoveries"], info["job"]["status"]["failed"]) == (2, 0)

        run("ray_job", definition=ray_job("python -c 'int(\"bug\")'", **fields), wait=False, **options)
        eventually(lambda: has_ended(kube) and not pods_of(kube, "head"), timeout=180)
        assert [(one["outcome"], one["cause"]) for one in stored_job(run)["attempts"]] == [("failed", "Exception")]


@pytest.mark.extended
def test_the_keeper_notes_a_clusters_kills_crashes_and_evictions_with_their_logs(run, server, kube, account):
    manifest = with_default_grace(ray_cluster(image=server.image, rayVersion=server.ray_version))
    container_of(manifest)["resources"]["limits"] = {"memory": "900Mi"}
    container_of(manifest)["env"] = [{"name": "RAY_memory_monitor_refresh_ms", "value": "0"}]
    run("ray_cluster", definition=manifest, kubeconfig=account("admin").kubeconfig)
    (head,), (worker,) = names(pods_of(kube, "head")), names(pods_of(kube, "worker"))

    def incidents(count):
        return eventually(lambda: (found := run("ray_cluster_info")["incidents"])[count - 1 :] and found, 150, 1)

    kube.exec(worker, "sh", "-c", "kill -9 $(grep -l 'python_worker_command[=]' /proc/[0-9]*/cmdline | cut -d/ -f3)")
    incidents(1)
    eventually(lambda: is_ready(kube.get("pods", worker)))
    kube.exec(head, "sh", "-c", 'python -c "$0" hog || true', PROGRAM)
    incidents(2)
    assert evict(kube, worker)
    eventually(lambda: not kube.get("pods", worker))
    run("ray_worker_group", cluster="demo", replicas=0)

    found = incidents(3)
    assert [(one["reason"], one["pod"], one["exit_code"]) for one in found] == [
        ("Crashed", worker, 1),
        ("OOMKilled", worker, None),
        ("Evicted", worker, None),
    ]
    assert ("raylet" in found[0]["log"], all(one["log"] for one in found)) == (True, True)


@pytest.mark.extended
def test_the_example_keeps_a_scheduled_jobs_files_on_a_volume(playbook, run, server, kube, account):
    run("ray_cron_job", src="examples/raycronjob-volume.yaml", kubeconfig=account("admin").kubeconfig)
    with bound(kube, "reports", server.image) as shell:
        name = miss_a_tick(kube, 1)
        eventually(lambda: has_ended(kube) and not pods_of(kube, "head"), timeout=180)
        assert "object_store_memory" in shell(f"cat /volume/{name}-*/report.txt")
        assert f"RayJob {name}: Succeeded" in playbook("show_rayjob", rayjob_name="nightly").output
        run("ray_cron_job", name="nightly", state="absent")
        assert kube.get("persistentvolumeclaims", "reports")
