"""What is taken out of a record comes back exactly, and what is left can still be read as a record."""

import copy
import dataclasses
import json

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._common.redact import redacted
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.load import load_manifest
from ansible_collections.rayops.k8s.plugins.module_utils._store.placeholders import (
    has_credentials,
    placeholders_in,
    with_credentials,
    with_placeholders,
)
from ansible_collections.rayops.k8s.plugins.module_utils._store.raycluster import ClusterRecord
from ansible_collections.rayops.k8s.plugins.module_utils._store.rayjob import JobRecord
from ansible_collections.rayops.k8s.plugins.module_utils._store.rayservice import ServiceRecord
from tests.support.clusters import container_of, group_of, with_container, with_group
from tests.support.credentials import MARK, Planter
from tests.support.manifests import ray_cluster
from tests.support.services import example_service


def record_of(kind, documents):
    return kind(load_manifest(documents, kind.KIND).document)


def planted_records(planter):
    cluster = record_of(ClusterRecord, planter.file("RayCluster", planter.cluster()))
    yield cluster.with_state(proven={"workers": planter.cluster()["workerGroupSpecs"][0]})
    job = {"entrypoint": planter.script(), "runtimeEnvYAML": planter.runtime_env(), "rayClusterSpec": planter.cluster()}
    yield record_of(JobRecord, planter.file("RayJob", job)).with_state(identity=f"{MARK}hash")
    config = {"applications": [{"import_path": "a:b", "args": planter.entry(), "runtime_env": planter.runtime_env()}]}
    service = {"serveConfigV2": config, "rayClusterConfig": planter.cluster()}
    yield record_of(ServiceRecord, planter.file("RayService", service)).with_state(
        active_config={"applications": [{"args": {"pin_password": 123456, **planter.entry()}}]},
        started_with={"a": {"http_options": planter.entry()}},
        sent={"a": f"{MARK}hash"},
    )


@pytest.mark.parametrize("seed", range(8))
def test_none_is_stored_and_all_come_back(seed):
    for record in planted_records(Planter(seed)):
        public = with_placeholders(record)
        stored = json.dumps([public.readable(), public.state.to_json()])
        assert (MARK in stored, "123456" in stored, MARK in repr(public)) == (False, False, False)
        assert placeholders_in(public) == public.withheld.keys()

        whole = with_credentials(dataclasses.replace(public, withheld={}), json.loads(json.dumps(public.withheld)))
        assert (whole, with_placeholders(whole)) == (record, public)
        # A writer that cannot read the Secret changes nothing, and a reader is shown what an editor is.
        blind = with_placeholders(dataclasses.replace(public, withheld={}))
        assert (blind, blind.withheld, "withheld-" in json.dumps(redacted(public.readable()))) == (public, {}, False)
        # The same values in another record tell nothing of these.
        assert not placeholders_in(with_placeholders(record)) & placeholders_in(public)


def with_variable(name, value, manifest=None):
    return with_container(manifest or ray_cluster(), env=[{"name": name, "value": value}])


@pytest.mark.parametrize(
    "manifest",
    [
        ray_cluster(authOptions={"mode": "token", "secretName": "mine"}),
        with_container(
            ray_cluster(), env=[{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}]
        ),
        with_container(ray_cluster(), resources={"limits": {"example.com/token-device": 1}}),
        with_group(ray_cluster(), rayStartParams={"resources": {"api_token": 2}}),
        ray_cluster("token", groups={"password": 1}),
        ray_cluster("sk-learn-training-cluster", groups={"sk-learn-preprocessing-cpu": 1}),
    ],
)
def test_what_only_sounds_like_a_credential_is_none(manifest):
    record = record_of(ClusterRecord, manifest)
    assert not has_credentials(record.with_state(proven={"password": group_of(ray_cluster())}))


@pytest.mark.parametrize("word", ["Recreate", "256Mi", "83886080"])
def test_a_password_that_is_also_a_setting_is_taken_out_of_its_own_field_only(word):
    record = record_of(
        ClusterRecord, with_variable("PASSWORD", word, ray_cluster(upgradeStrategy={"type": "Recreate"}))
    )
    public = copy.deepcopy(with_placeholders(record).document)
    assert container_of(public)["env"][0]["value"].startswith("withheld-")
    container_of(public)["env"][0]["value"] = word
    assert public == record.document


def test_an_edit_by_hand_may_move_a_placeholder_but_not_change_the_text_around_it():
    manifest = with_container(with_variable("PASSWORD", "first-one"), args=["fetch --token second-one"])
    public = with_placeholders(record_of(ClusterRecord, manifest))
    container_of(public.document)["env"].insert(0, {"name": "NEW", "value": "1"})
    container_of(public.document)["args"][0] += " --fast"

    edited = with_credentials(public, public.withheld)

    assert [variable["value"] for variable in container_of(edited.document)["env"]] == ["1", "first-one"]
    assert container_of(edited.document)["args"] == [f"fetch --token {placeholders_in(edited).pop()} --fast"]


@pytest.mark.parametrize(
    "args",
    [{"password": "hunter2", "labels": {"copy": "hunter2"}}, {"kind": "Secret", "data": {"a": {"b": "hunter2"}}}],
)
def test_a_serve_configs_arguments_may_have_any_shape(args):
    record = record_of(ServiceRecord, example_service()[1]).with_state(active_config={"applications": [{"args": args}]})
    public = with_placeholders(record)
    assert "hunter2" not in json.dumps(public.state.to_json())
    assert with_credentials(public, public.withheld) == record
