"""How to reach a cluster's dashboard and submit a job. The token itself is never part of it."""

from __future__ import annotations

from ...._common.objects import Json
from ...._manifest.raycluster.model import ClusterSpec
from ...._manifest.raycluster.open_dashboard import may_ask_for_a_token
from ...._ray.versions import Versions
from ...._render.names import head_fqdn, head_service_name, token_secret_name
from ...._render.ports import client_service_port, dashboard_service_port, gcs_port


def describe_access(spec: ClusterSpec, versions: Versions | None = None) -> Json:
    port, secret, kubectl = dashboard_service_port(spec), token_secret_name(spec), f"kubectl -n {spec.namespace}"
    auth = spec.raw.get("authOptions")
    if auth and auth.get("mode") == "disabled":
        secret = None
    lines = [
        "Reach the dashboard at http://localhost:8265 with:",
        f"  {kubectl} port-forward service/{head_service_name(spec)} 8265:{port}",
    ]
    if secret and may_ask_for_a_token(spec):
        lines += [
            "Where Ray asks for the token:",
            f"  export RAY_AUTH_MODE=token RAY_AUTH_TOKEN=$({kubectl} get secret {secret} "
            "-o jsonpath={.data.auth_token} | base64 -d)",
        ]
    lines += [
        "Submit a job with:",
        "  ray job submit --address http://localhost:8265 -- python -c 'import ray; ray.init(); print(ray.nodes())'",
    ]
    client_port = client_service_port(spec)
    client_address = f"ray://{head_fqdn(spec)}:{client_port}" if client_port else None
    if client_address:
        needs = (
            f"Ray {versions.ray} and Python {versions.python}" if versions else "the image's Ray and Python versions"
        )
        lines += [f"From a notebook in Kubernetes, with {needs}:", f'  ray.init("{client_address}")']
    return {
        "client_address": client_address,
        "dashboard_url": f"http://{head_fqdn(spec)}:{port}",
        "address": f"{head_fqdn(spec)}:{gcs_port(spec)}",
        "token_secret": secret,
        "instructions": [] if spec.suspended else lines,
    }
