"""Which objects a set of files holds."""

import json
from pathlib import Path

import pytest
import yaml

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import RayOpsError
from ansible_collections.rayops.k8s.plugins.module_utils._manifest import sources
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.repository import Repository
from tests.support.manifests import ray_cluster
from tests.support.objects import config_map, ray_job

DEMO, OTHER = (yaml.safe_dump(ray_cluster(name)) for name in ("demo", "other"))
OLDER = DEMO.replace("replicas: 1", "replicas: 9")
WITH_CODE = yaml.safe_dump(ray_job(runtimeEnvYAML="working_dir: code"))


def repository_of(folder, files, namespace=None):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return Repository(sources.read_sources([str(folder)], lambda path: Path(path).read_bytes()), namespace)


@pytest.mark.parametrize(
    ("files", "more"),
    [
        (dict.fromkeys(["a.yaml~", "a.yaml.orig", "a.yaml.bak", ".a.yaml.swp", ".#a.yaml", "#a.yaml#"], OLDER), []),
        (dict.fromkeys(["._a.yaml", "~$a.yaml", ".git/a.yaml", ".history/a.yaml", "README.md"], OLDER), []),
        ({"a copy.yaml": DEMO}, []),
        ({"kustomization.yaml": "resources: [a.yaml]"}, []),
        ({"below/B.YML": OTHER}, ["other"]),
        ({"b.json": json.dumps({"apiVersion": "v1", "kind": "List", "items": [config_map("b")]})}, ["b"]),
        (
            {
                "job.yaml": WITH_CODE,
                "code/settings.yaml": "rate: 1",
                "code/broken.json": "{",
                "code/b.json": json.dumps(config_map("b")),
            },
            ["job"],
        ),
    ],
)
def test_what_a_folder_holds(tmp_path, files, more):
    assert sorted(ref.name for ref in repository_of(tmp_path, {"a.yaml": DEMO, **files}).entries) == sorted(
        ["demo", *more]
    )


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"b.yaml": OLDER}, "b.yaml: RayCluster demo: is also in .*a.yaml, and differs"),
        (
            {"job.yaml": WITH_CODE.replace("working_dir: code", "working_dir: .")},
            "a.yaml: is in .*, which is a working_dir",
        ),
        ({"b.yaml": OTHER.replace("name: other", "name: a/../b")}, "metadata.name: is missing or not valid"),
        ({"b.yaml": "rate: 1"}, "b.yaml: document 1: is not a Kubernetes object"),
        ({"b.yaml": OTHER.replace("kind: RayCluster", "kind: raycluster")}, "b.yaml: .*Write RayCluster"),
        ({"b.yaml": OTHER.replace("name: other", "name: other\n  namespace: prod")}, "is in namespace prod"),
        ({"kustomization.yaml": "resources: [a.yaml]\nnamePrefix: prod-"}, "kubectl kustomize"),
        ({"kustomization.yaml": "resources: [../base]"}, "kubectl kustomize"),
    ],
)
def test_what_is_doubtful_is_refused(tmp_path, files, words):
    with pytest.raises(RayOpsError, match=words):
        repository_of(tmp_path, {"a.yaml": DEMO, **files}, "ml")


def test_a_link_to_a_folder_above_is_followed_once(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    assert len(repository_of(tmp_path, {"a.yaml": DEMO}).entries) == 1


@pytest.mark.parametrize(("count", "size", "words"), [(5001, 0, "the limit is 5,000"), (3, 11 * 2**20, "32 MiB")])
def test_past_a_limit_no_file_is_read(tmp_path, count, size, words):
    for number in range(count):
        with (tmp_path / f"{number}.yaml").open("w") as file:
            file.truncate(size)
    with pytest.raises(RayOpsError, match=words):
        sources.read_sources([str(tmp_path)], pytest.fail)
