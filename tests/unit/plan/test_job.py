import io
import os
import zipfile

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import ManifestError
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.rayjob import rules
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.load import load_manifest
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.rayjob.spec import validate_job
from ansible_collections.rayops.k8s.plugins.module_utils._ray.package import content_digest, pack
from ansible_collections.rayops.k8s.plugins.module_utils._store.rayjob import JobRecord
from tests.support.objects import ray_job

SELECTED = {"clusterSelector": {"ray.io/cluster": "demo"}}
LEGACY = {"deletionStrategy": {"onSuccess": {"policy": "DeleteSelf"}, "onFailure": {"policy": "DeleteWorkers"}}}


def ruled(*entries):
    listed = [
        {"policy": policy, "condition": {"jobStatus": status, "ttlSeconds": delay}} for policy, status, delay in entries
    ]
    return {"deletionStrategy": {"deletionRules": listed}}


def loaded(**spec):
    return load_manifest(ray_job(**spec), "RayJob").document


@pytest.mark.parametrize(
    ("spec", "result", "after", "policy"),
    [
        ({}, "SUCCEEDED", 999, ""),
        ({"shutdownAfterJobFinishes": True}, "STOPPED", 0, "DeleteCluster"),
        ({"shutdownAfterJobFinishes": True, "ttlSecondsAfterFinished": 60}, "FAILED", 59, ""),
        ({"shutdownAfterJobFinishes": True, **SELECTED}, "FAILED", 59, ""),
        (LEGACY, "SUCCEEDED", 0, "DeleteSelf"),
        (LEGACY, "STOPPED", 0, "DeleteWorkers"),
        (ruled(("DeleteWorkers", "FAILED", 0), ("DeleteCluster", "FAILED", 60)), "FAILED", 30, "DeleteWorkers"),
        (ruled(("DeleteWorkers", "FAILED", 0), ("DeleteCluster", "FAILED", 60)), "FAILED", 60, "DeleteCluster"),
        (ruled(("DeleteCluster", "FAILED", 0)), "SUCCEEDED", 60, ""),
        ({**ruled(("DeleteSelf", "SUCCEEDED", 0)), **SELECTED}, "SUCCEEDED", 0, "DeleteSelf"),
    ],
)
def test_the_strongest_cleanup_that_is_due(spec, result, after, policy):
    job = rules.ended(JobRecord(ray_job(**spec), status={"jobStatus": result}), 1000)
    assert rules.due_cleanup(job, 1000 + after) == policy


@pytest.mark.parametrize(
    ("failed", "reason", "phase"),
    [(0, "AppFailed", "Retrying"), (1, "AppFailed", "Failed"), (0, "DeadlineExceeded", "Failed"), (1, "", "Complete")],
)
def test_retries(failed, reason, phase):
    assert (
        rules.phase(rules.ended(JobRecord(ray_job(backoffLimit=1), status={"failed": failed}), 0, reason=reason))
        == phase
    )


def test_a_jobs_identity_is_pinned_and_ignores_layout_and_lifecycle_fields():
    plain = rules.identity(loaded(runtimeEnvYAML="env_vars: {A: '1', B: x}", **SELECTED)["spec"], "")
    other = loaded(runtimeEnvYAML="# note\nenv_vars:\n  B: x\n  A: 1\n", backoffLimit=3, suspend=True, **SELECTED)
    assert plain == rules.identity(other["spec"], "") == "26396da8ae58f3fdd827"
    assert plain != rules.identity(other["spec"], "another folder")


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"entrypoint": " "}, "spec.entrypoint"),
        ({"submissionMode": "HttpMode"}, "spec.submissionMode"),
        ({"activeDeadlineSeconds": 0}, "spec.activeDeadlineSeconds"),
        ({"runtimeEnvYAML": "a: [1"}, "spec.runtimeEnvYAML"),
        ({"runtimeEnvYAML": "working_dir: ./src"}, "working_dir option"),
        ({"entrypointResources": '{"a": "many"}'}, "spec.entrypointResources.a"),
        ({"ttlSecondsAfterFinished": 5}, "shutdownAfterJobFinishes"),
        (ruled(("DeleteCluster", "FAILED", 0)), "not the job's"),
        ({"clusterSelector": {"app": "x"}}, "ray.io/cluster"),
    ],
)
def test_faults_are_named(spec, words):
    with pytest.raises(ManifestError, match=words):
        validate_job(loaded(**{**SELECTED, **spec}))


def test_submitter_settings_warn():
    (warning,) = validate_job(loaded(submitterConfig={"backoffLimit": 1}, **SELECTED))
    assert warning.startswith("spec.submitterConfig: has no effect")


def test_packing_honours_ignore_files_and_not_times(tmp_path):
    files = {".gitignore": "*.log\ndata/\n", ".rayignore": "big.bin\n", "sub/.gitignore": "!keep.log\n"}
    files |= dict.fromkeys(
        ["a.py", "a.log", "big.bin", "data/x", "sub/keep.log", "sub/b.log", ".git/HEAD", "mine.txt"], "x"
    )
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    (tmp_path / "sub/loop").symlink_to(tmp_path)

    package = pack(str(tmp_path), ["/mine.txt"])

    assert set(zipfile.ZipFile(io.BytesIO(package)).namelist()) == {
        ".gitignore",
        ".rayignore",
        "a.py",
        "sub/.gitignore",
        "sub/keep.log",
    }
    os.utime(tmp_path / "a.py", (0, 0))
    assert pack(str(tmp_path), ["/mine.txt"]) == package
    (tmp_path / "a.py").write_text("y")
    assert content_digest(pack(str(tmp_path), ["/mine.txt"])) != content_digest(package)


def test_a_folder_that_was_packed_elsewhere_loses_its_excludes_too(tmp_path):
    for name in ("code/a.py", "code/.env", "code/data/x"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "code.zip").write_bytes(pack(str(tmp_path / "code")))
    packages = [pack(str(tmp_path / source), ["/.env", "data/"]) for source in ("code.zip", "code")]
    assert zipfile.ZipFile(io.BytesIO(packages[0])).namelist() == ["a.py"]
    assert content_digest(packages[0]) == content_digest(packages[1])
