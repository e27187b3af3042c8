"""The optional blocks of a RayCluster."""

from __future__ import annotations

from .. import kubernetes_schema as kubernetes
from ..findings import Findings
from ..schema import boolean, integer, list_of, one_of, port_or_name, quantity, record, text, text_list, text_map

PULL_POLICY = one_of("Always", "IfNotPresent", "Never")

_CREDENTIAL = record({"value": text, "valueFrom": kubernetes.ENV_SOURCE})
FAULT_TOLERANCE = record(
    {
        "backend": one_of("redis", "rocksdb"),
        "redisAddress": text,
        "externalStorageNamespace": text,
        "redisUsername": _CREDENTIAL,
        "redisPassword": _CREDENTIAL,
        "storage": record(
            {
                "claimName": text,
                "subPath": text,
                "size": quantity,
                "storageClassName": text,
                "accessModes": list_of(one_of("ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany", "ReadOnlyMany")),
                "deletionPolicy": one_of("DeleteWithCluster", "Retain"),
            }
        ),
    }
)
TLS = record({"enabled": boolean})
INGRESS = record(
    {
        "host": text,
        "path": text,
        "pathType": one_of("Prefix", "Exact", "ImplementationSpecific"),
        "tls": list_of(record({"hosts": text_list, "secretName": text})),
    }
)
HISTORY_SERVER = record(
    {
        "collectorOptions": record(
            {"image": text, "imagePullPolicy": PULL_POLICY, "resources": kubernetes.RESOURCES, "env": kubernetes.ENV}
        )
    }
)


def _stray(value: object, path: str, findings: Findings) -> None:
    """In a policy rule, dropping a misspelt field would open the rule to everyone."""
    findings.refuse(path, "is not a field of a NetworkPolicy rule. Check its spelling and indentation.")


_EXPRESSION = record({"key": text, "operator": text, "values": text_list}, required=("key", "operator"), others=_stray)
_SELECTOR = record({"matchLabels": text_map, "matchExpressions": list_of(_EXPRESSION)}, others=_stray)
_IP_BLOCK = record({"cidr": text, "except": text_list}, required=("cidr",), others=_stray)
_PEERS = list_of(
    record({"podSelector": _SELECTOR, "namespaceSelector": _SELECTOR, "ipBlock": _IP_BLOCK}, others=_stray)
)
_PORTS = list_of(
    record({"port": port_or_name, "endPort": integer, "protocol": one_of("TCP", "UDP", "SCTP")}, others=_stray)
)
_RULES = {
    "ingressRules": list_of(record({"from": _PEERS, "ports": _PORTS}, others=_stray)),
    "egressRules": list_of(record({"to": _PEERS, "ports": _PORTS}, others=_stray)),
}
NETWORK_POLICY = record(
    {
        "mode": one_of("DenyAll", "DenyAllIngress", "DenyAllEgress"),
        "head": record(_RULES),
        "worker": record(_RULES),
        "workerGroups": list_of(record({"groupName": text, **_RULES}, required=("groupName",))),
    }
)
