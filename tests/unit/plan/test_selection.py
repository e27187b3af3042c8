"""Which Pods a node's taints turn away, and which a budget selects."""

import json

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._keeper.nodes import closing_taints, tolerates
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycluster.edit.budgets import selects
from ansible_collections.rayops.k8s.plugins.module_utils._ray.pods import Pod

GPU = {"key": "gpu", "value": "a100", "effect": "NoSchedule"}


@pytest.mark.parametrize(
    ("spec", "tolerations", "stays"),
    [
        ({}, [], True),
        ({"unschedulable": True}, [], False),
        ({"unschedulable": True}, [{"operator": "Exists"}], True),
        ({"taints": [GPU]}, [], False),
        ({"taints": [GPU]}, [GPU], True),
        ({"taints": [GPU]}, [{"key": "gpu", "operator": "Exists"}], True),
        ({"taints": [GPU]}, [{**GPU, "value": "t4"}], False),
        ({"taints": [GPU]}, [{**GPU, "effect": "NoExecute"}], False),
        ({"taints": [GPU, {"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]}, [GPU], False),
        ({"taints": [{**GPU, "effect": "PreferNoSchedule"}]}, [], True),
        ({"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]}, [], True),
    ],
)
def test_a_worker_stays_on_a_node_that_would_take_its_replacement(spec, tolerations, stays):
    pod = Pod("worker", "uid", tolerations=json.dumps(tolerations))
    assert tolerates(pod, closing_taints({"spec": spec})) == stays


@pytest.mark.parametrize(
    ("key", "operator", "values", "is_selected"),
    [
        ("a", "In", ["1"], True),
        ("a", "In", ["2"], False),
        ("a", "NotIn", ["1"], False),
        ("b", "NotIn", ["1"], True),
        ("a", "Exists", None, True),
        ("b", "Exists", None, False),
        ("a", "DoesNotExist", None, False),
        ("b", "DoesNotExist", None, True),
    ],
)
def test_a_selectors_expressions(key, operator, values, is_selected):
    rules = {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}
    assert (selects(rules, {"a": "1"}), selects({**rules, "matchLabels": {"a": "2"}}, {"a": "1"})) == (
        is_selected,
        False,
    )
