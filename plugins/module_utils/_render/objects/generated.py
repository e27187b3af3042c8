"""Every generated object but the Pods."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec
from ..auth import render_token_secret
from ..autoscaler_link import render_credential
from ..schedulers.scheduler_plugins import render_coscheduling_group
from ..schedulers.volcano import render_volcano_group
from .autoscaler_rbac import render_autoscaler_rbac
from .disruption_budget import Census, render_disruption_budgets
from .gcs_volume import render_gcs_claim
from .head_service import render_head_service
from .ingress import render_ingress
from .network_policy import render_network_policies
from .pod_monitor import render_pod_monitor
from .route import render_route
from .serve_service import render_serve_service
from .tls import render_certificates
from .worker_service import render_worker_service


def render_objects(
    spec: ClusterSpec, addresses: Mapping[str, Sequence[str]] | None = None, census: Census | None = None
) -> list[Json]:
    """In creation order. `addresses` maps "head" and "worker" to the live Pod IPs that certificates must list."""
    rendered = (
        *render_autoscaler_rbac(spec),
        render_credential(spec),
        render_token_secret(spec),
        *render_network_policies(spec),
        render_head_service(spec),
        render_worker_service(spec),
        render_serve_service(spec),
        render_ingress(spec),
        render_route(spec),
        render_gcs_claim(spec),
        *render_certificates(spec, addresses or {}),
        render_volcano_group(spec),
        render_coscheduling_group(spec),
        *render_disruption_budgets(spec, census),
        render_pod_monitor(spec),
    )
    return [item for item in rendered if item is not None]
