"""Whatever is done to a manifest, it gives a cluster or a ManifestError."""

from __future__ import annotations

import copy
import datetime
import json
import random
from collections import Counter

import pytest
import yaml

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import ManifestError
from ansible_collections.rayops.k8s.plugins.module_utils._common.redact import redacted
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.load import load_manifest
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.raycluster.model import Settings, cluster_spec
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.raycluster.normalise import normalise_cluster
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.raycluster.validate import validate_cluster
from ansible_collections.rayops.k8s.plugins.module_utils._render.preview import preview_cluster
from tests.unit.manifest.builders import HEAD, HEAD_RAY, WORKER, WORKER_POD, WORKER_RAY, document

BASE = [
    {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "data": {"auth_token": "c2VjcmV0"}},
    document(
        {
            "metadata.labels": {"team": "ml"},
            "spec.rayVersion": "2.61.0",
            "spec.authOptions": {"mode": "token", "secretName": "s"},
            f"{HEAD}.rayStartParams": {"num-cpus": "0", "port": "6380", "resources": {"licence": 1}},
            f"{HEAD}.headService": {"metadata": {"name": "h"}, "spec": {"ports": [{"port": 80, "targetPort": "web"}]}},
            f"{HEAD_RAY}.ports": [{"name": "web", "containerPort": 8265}],
            f"{HEAD_RAY}.args": ["echo", "$(A)"],
            f"{HEAD_RAY}.env": [
                {"name": "A", "value": "1"},
                {"name": "B", "valueFrom": {"secretKeyRef": {"key": "k"}}},
            ],
            f"{WORKER}.numOfHosts": 2,
            f"{WORKER}.resources": {"CPU": "2"},
            f"{WORKER}.scaleStrategy": {"workersToDelete": ["gone"]},
            f"{WORKER_POD}.volumes": [{"name": "v", "emptyDir": {"sizeLimit": "1Gi"}}],
            f"{WORKER_RAY}.volumeMounts": [{"name": "v", "mountPath": "/v"}],
            f"{WORKER_RAY}.resources": {"limits": {"cpu": "500m", "memory": "1Gi", "nvidia.com/gpu": "1"}},
        }
    ),
]
TEXTS = [yaml.safe_dump_all(BASE), json.dumps(BASE, indent="\t")]
VALUES = [
    *(None, "", " ", "x", "'", "\0", "\ud800", "²", "1e99", b"x", -1, 0, 1.5, 2**31, 10**5000, True),
    *(float("inf"), float("nan"), datetime.date(2026, 1, 2), [], {}, [None], [[]], [{}], {1: 2}, {None: 1}),
]
SNIPPETS = [
    *(bytes([byte]) for byte in b"\0\xff\t\n\r :-#'\"[]{},&*!|>%?\\09"),
    *(b"\n---\n", b"<<: ", b"&a ", b"*a ", b"!!int ", b"!!bool ", b"!!set ", b"~", b".nan", b"0x_", b"\\ud800"),
]


def slots(node):
    for key, child in list(node.items() if isinstance(node, dict) else enumerate(node)):
        yield node, key
        if isinstance(child, (dict, list)):
            yield from slots(child)


def mutated_tree(rng):
    tree = copy.deepcopy(BASE)
    places = list(slots(tree))
    for node, key in rng.sample(places, rng.choice([1, 1, 2])):
        other, other_key = rng.choice(places)
        node[key] = copy.deepcopy(rng.choice(VALUES) if rng.random() < 0.8 else other[other_key])
    return tree


def mutated_bytes(rng):
    content = bytearray(rng.choice(TEXTS).encode())
    for _ in range(rng.choice([1, 1, 3])):
        at = rng.randrange(len(content))
        content[at : at + rng.choice([0, 0, 1, 20])] = rng.choice([b"", *SNIPPETS])
    return bytes(content)


def outcome(source):
    try:
        manifest = load_manifest(source)
        spec = cluster_spec(manifest.document, Settings())
        validate_cluster(spec)
        objects = preview_cluster(spec)
    except ManifestError:
        return "refused"
    json.dumps(redacted([objects[:5], manifest.others]), allow_nan=False, ensure_ascii=False).encode()
    assert normalise_cluster(manifest.document)[0] == manifest.document == load_manifest(source).document
    return "rendered"


@pytest.mark.parametrize("mutate", [mutated_tree, mutated_bytes])
def test_a_mutated_manifest_renders_or_raises_our_error(mutate):
    outcomes = Counter(outcome(mutate(random.Random(seed))) for seed in range(500))
    assert min(outcomes["rendered"], outcomes["refused"]) > 25
