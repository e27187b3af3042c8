"""What the keeper may do: a little in the whole namespace, and the rest for the records that opted in."""

from __future__ import annotations

from collections.abc import Sequence

from ..._common.objects import MANAGED_BY, MANAGER, Json
from ..._manifest.raycluster.model import ClusterSpec
from ..auth import token_variable
from ..autoscaler_link import credential_name
from ..labels import object_metadata
from ..pod.secret_names import secrets_read_by
from .redis_cleanup import render_redis_cleanup
from .tls import tls_secret_names

KEEPER = "rayops-keeper"
#: On its Deployment: the release that installed it.
VERSION_KEY = "rayops.k8s/version"
#: Objects that follow the Pods or their count, so they change between runs.
KEPT_UP = ("Certificate", "PodDisruptionBudget")
_IRREGULAR_PLURALS = {"Ingress": "ingresses", "NetworkPolicy": "networkpolicies"}
_MANAGE = "get create update patch delete"
_RBAC = "rbac.authorization.k8s.io"


def render_namespace_rights() -> list[Json]:
    """RBAC cannot narrow these by name: Pod names are random, and lists and creates take none."""
    rules = [
        _rule("", "pods", "get list watch create delete"),
        _rule("", "pods/proxy", "get"),
        _rule("", "events", "list watch create"),
        _rule("", "configmaps", "list watch"),
        _rule("coordination.k8s.io", "leases", "create"),
    ]
    metadata = {"name": KEEPER, "labels": {MANAGED_BY: MANAGER}}
    return [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}, *_granted(metadata, rules)]


def render_cluster_rights(
    spec: ClusterSpec, objects: Sequence[Json], withheld: str, *, is_raycluster: bool, may_end: bool
) -> list[Json]:
    """`withheld` names the Secret with the record's credentials."""
    record = f"{spec.name}-raycluster"
    rules = [
        rule_to_hold(record),
        *_rules_to_roll(),
        *_rules_to_repair(objects),
        # Whether or not there is one yet, since a later run with `edit` cannot add the right.
        _rule("", "secrets", "get patch", withheld),
    ]
    if is_raycluster:
        rules += [
            _rule("ray.io", "rayclusters", "list watch"),
            _rule("ray.io", "rayclusters", "get update delete", spec.name),
            _rule("ray.io", "rayclusters/status", "update", spec.name),
        ]
    else:
        rules.append(_rule("", "configmaps", "get update delete", record))
    secrets = _token_secret(spec) | ({credential_name(spec.name)} if spec.settings.autoscaler_via_keeper else set())
    # It hides them in the logs of incidents.
    secrets |= secrets_read_by(spec)
    # It finishes a teardown whose run was killed.
    rules += _rules_to_clean_up(spec)
    if may_end:
        # It first stores the outcome and log of each job on the cluster, and their names are not known.
        rules += [_rule("", "configmaps", "get update"), _rule("", "secrets", "get"), rule_to_hold()]
    rules += [_rule("", "secrets", "get", name) for name in sorted(secrets)]
    return _granted(object_metadata(spec, rights_name(spec)), rules)


def render_owner_rights(name: str, rules: Sequence[Json]) -> list[Json]:
    return _granted({"name": name, "labels": {MANAGED_BY: MANAGER}}, rules)


def rule_to_hold(record: str = "") -> Json:
    """For the Lease that has a record's name, or for any."""
    return _rule("coordination.k8s.io", "leases", "get update delete", record)


def rules_to_submit(spec: ClusterSpec, withheld: str, *, is_raycluster: bool, resumes: bool) -> list[Json]:
    """For jobs on a cluster that is not theirs."""
    secrets = _token_secret(spec) | secrets_read_by(spec) | {withheld}
    # The update resumes a cluster that was suspended for being idle.
    record = ("ray.io", "rayclusters", "get update" if resumes else "get", spec.name) if is_raycluster else ()
    return [
        _rule("", "pods/proxy", "create update delete"),
        _rule(*record) if record else _rule("", "configmaps", "get update", f"{spec.name}-raycluster"),
        *(_rule("", "secrets", "get", name) for name in sorted(secrets)),
    ]


def rules_for_one_job(config_maps: Sequence[str], secrets: Sequence[str]) -> list[Json]:
    """For what is stored about it, which its task has made."""
    return [
        *(_rule("", "configmaps", "get update delete", name) for name in config_maps),
        *(_rule("", "secrets", "get update patch delete", name) for name in secrets),
    ]


def rules_for_new_records() -> list[Json]:
    """For what is stored about jobs and clusters whose names are not known yet."""
    return [_rule("", "configmaps", _MANAGE), _rule("", "secrets", _MANAGE), rule_to_hold()]


def rules_to_build(objects: Sequence[Json], *, is_raycluster: bool) -> list[Json]:
    """For making and removing clusters with such objects. Their names are not known yet, so no rule has one."""
    rules = [
        *_rules_to_roll("create update delete"),
        *rules_for_new_records(),
        _rule("", "services", _MANAGE),
        _rule("policy", "poddisruptionbudgets", f"list {_MANAGE}"),
        _rule("", "resourcequotas", "list"),
        _rule("", "limitranges", "list"),
    ]
    if is_raycluster:
        rules += [
            _rule("ray.io", "rayclusters", f"list watch {_MANAGE}"),
            _rule("ray.io", "rayclusters/status", "update"),
        ]
    for obj in objects:
        rules.append(_rule(obj["apiVersion"].rpartition("/")[0], _plural(obj["kind"]), _MANAGE))
        # Nobody may grant a right that they lack.
        rules += [{key: rule[key] for key in ("apiGroups", "resources", "verbs")} for rule in obj.get("rules", ())]
    return rules


def _rules_to_roll(proxy_verbs: str = "create delete") -> list[Json]:
    """To mark Pods, to drain them by a job in Ray, and to say why a new one does not start."""
    return [_rule("", "pods", "patch"), _rule("", "pods/proxy", proxy_verbs), _rule("", "pods/log", "get")]


def _rules_to_repair(objects: Sequence[Json]) -> list[Json]:
    """Not Roles and their bindings, which a run with `edit` leaves alone too."""
    rules: list[Json] = []
    for obj in (obj for obj in objects if not obj["apiVersion"].startswith(_RBAC)):
        kind = obj["apiVersion"].rpartition("/")[0], _plural(obj["kind"])
        rules += [_rule(*kind, "create"), _rule(*kind, "get patch delete", obj["metadata"]["name"])]
    return rules


def _plural(kind: str) -> str:
    return _IRREGULAR_PLURALS.get(kind, f"{kind.lower()}s")


def _rules_to_clean_up(spec: ClusterSpec) -> list[Json]:
    """For what the garbage collector would leave: keys in Redis, and the Secrets that cert-manager has issued."""
    job = render_redis_cleanup(spec)
    rules = (
        [_rule("batch", "jobs", "create"), _rule("batch", "jobs", "get delete", job["metadata"]["name"])] if job else []
    )
    return [*rules, *(_rule("", "secrets", "get delete", name) for name in tls_secret_names(spec))]


def _token_secret(spec: ClusterSpec) -> set[str]:
    token = (token_variable(spec) or {}).get("valueFrom", {}).get("secretKeyRef")
    return {token["name"]} if token else set()


def rights_name(spec: ClusterSpec) -> str:
    return f"{spec.name}-keeper-rights"


def _rule(group: str, resource: str, verbs: str, name: str = "") -> Json:
    rule = {"apiGroups": [group], "resources": [resource], "verbs": verbs.split()}
    return {**rule, "resourceNames": [name]} if name else rule


def _granted(metadata: Json, rules: Sequence[Json]) -> list[Json]:
    unique = [rule for position, rule in enumerate(rules) if rule not in rules[:position]]
    head = {"apiVersion": f"{_RBAC}/v1", "metadata": metadata}
    return [
        {**head, "kind": "Role", "rules": unique},
        {
            **head,
            "kind": "RoleBinding",
            "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": metadata["name"]},
            "subjects": [{"kind": "ServiceAccount", "name": KEEPER}],
        },
    ]
