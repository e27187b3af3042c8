"""The limits on a manifest hold for every document that is parsed on its way, and it is refused at once."""

import copy
import json

import pytest

from tests.support.objects import ray_cron_job, ray_job
from tests.support.services import example_service

ON_DEMO = {"clusterSelector": {"ray.io/cluster": "demo"}}


def doubling(levels, leaf="x", pair="[*n{0}, *n{0}]"):
    return f"n0: &n0 {leaf}\n" + "".join(f"n{n + 1}: &n{n + 1} {pair.format(n)}\n" for n in range(levels))


def nested(levels):
    return json.loads('{"a":' * levels + "1" + "}" * levels)


MANY, LONG = doubling(40), doubling(11, leaf="word " * 1000)
MERGED = doubling(25, "{a: 1}", "{{<<: [*n{0}, *n{0}], k: [*n{0}, *n{0}]}}")
JOB, SERVICE = ray_job(**ON_DEMO), example_service()[1]
TOO_MANY = "more than 500000 values"
CASES = {
    "runtimeEnvYAML": ("ray_job", {"definition": ray_job(runtimeEnvYAML=MANY, **ON_DEMO)}, TOO_MANY),
    "entrypointResources": ("ray_job", {"definition": ray_job(entrypointResources=MANY, **ON_DEMO)}, TOO_MANY),
    "a cron job's": ("ray_cron_job", {"definition": ray_cron_job(runtimeEnvYAML=MANY, **ON_DEMO)}, TOO_MANY),
    "the option": ("ray_job", {"definition": JOB, "runtime_env": MANY}, TOO_MANY),
    "the option's text": ("ray_job", {"definition": JOB, "runtime_env": LONG}, "that its record holds"),
    "the option's depth": ("ray_job", {"definition": JOB, "runtime_env": nested(80)}, "64 levels"),
    "JSON's depth": ("ray_job", {"definition": JOB, "runtime_env": json.dumps(nested(80))}, "64 levels"),
    "serveConfigV2": (
        "ray_service",
        {"definition": {**SERVICE, "spec": {**SERVICE["spec"], "serveConfigV2": LONG}}},
        "that its record holds",
    ),
    "what a patch merges into": (
        "ray_job",
        {"definition": ray_job(runtimeEnvYAML=MANY, **ON_DEMO), "patches": [{"spec": {"runtimeEnvYAML": {"a": 1}}}]},
        TOO_MANY,
    ),
    "all patches together": ("ray_job", {"definition": JOB, "patches": [doubling(16)] * 500}, TOO_MANY),
    "a kubeconfig": ("ray_cluster_info", {"kubeconfig": MERGED}, f"The inline kubeconfig expands to {TOO_MANY}"),
    "a kubeconfig's depth": ("ray_cluster_info", {"kubeconfig": "a:\n " + "[" * 50_000}, "64 levels"),
    "a conda file": ("ray_job", {"definition": JOB, "runtime_env": {"conda": "conda.yaml"}}, TOO_MANY),
    "requirements": ("ray_job", {"definition": JOB, "runtime_env": {"pip": "0.txt"}}, "Include each file once"),
}


@pytest.mark.timeout(30)
@pytest.mark.parametrize(("module", "options", "words"), CASES.values(), ids=CASES)
def test_it_is_refused_before_any_write(run, audit, tmp_path, module, options, words):
    options = copy.deepcopy(options)
    if {"conda", "pip"} & set(options.get("runtime_env", ())):
        options["working_dir"] = str(tmp_path)
        (tmp_path / "conda.yaml").write_text(MANY)
        for number in range(6):
            (tmp_path / f"{number}.txt").write_text(f"-r {number + 1}.txt\n" * 40 if number < 5 else "")

    assert words in run.failing(module, **options)["msg"]
    assert audit.writes() == []
