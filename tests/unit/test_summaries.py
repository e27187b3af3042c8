"""The artifacts are exactly those of docs/awx.md, with nothing of the spec or the annotations."""

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._ansible import summaries

NAMED = {"name": "demo", "namespace": "ml"}
STATUS = {"jobStatus": "SUCCEEDED"}
SHOWN = {"metadata": {**NAMED, "generation": 2, "annotations": {"a": "b"}}, "spec": {"c": "d"}, "status": STATUS}
SHORT = {**NAMED, "generation": 2, "status": STATUS}
NOTHING = {"name": None, "namespace": None, "status": {}}
LISTED = {"pods": [{"name": "head"}], "managed_by": "kuberay"}
RELEASED = {"url": "http://a", "release": {"state": "paused"}}


@pytest.mark.parametrize(
    ("summarise", "result", "artifacts"),
    [
        (summaries.of_cluster, {"cluster": SHOWN}, {"ray_cluster": SHORT}),
        (
            summaries.of_deploy,
            {"cluster": SHOWN, "access": {"address": "head:6379", "token_secret": None, "instructions": ["Run"]}},
            {"ray_cluster": SHORT, "ray_endpoints": {"address": "head:6379", "token_secret": None}},
        ),
        (summaries.of_deploy, {"cluster": None, "access": None}, {"ray_cluster": None, "ray_endpoints": None}),
        (summaries.of_clusters, {"clusters": [SHOWN | LISTED | {"history": []}]}, {"ray_clusters": [SHORT | LISTED]}),
        (summaries.of_job, {"job": SHOWN}, {"ray_job": {**NAMED, "status": STATUS, "succeeded": True, "error": None}}),
        (summaries.of_job, {"job": None, "msg": "No"}, {"ray_job": {**NOTHING, "succeeded": False, "error": "No"}}),
        (summaries.of_cron_job, {"cron_job": SHOWN}, {"ray_cron_job": {**NAMED, "status": STATUS}}),
        (summaries.of_cron_job, {"cron_job": None}, {"ray_cron_job": NOTHING}),
        (summaries.of_service, {"service": SHOWN, **RELEASED}, {"ray_service": {**SHORT, **RELEASED}}),
        (summaries.of_service, {"service": None, "url": None, "release": None}, {"ray_service": None}),
    ],
)
def test_a_summary_has_the_documented_artifacts(summarise, result, artifacts):
    assert summarise({**result, "actions": [], "plan": {"changes": []}})["summary"] == artifacts
