"""The ports that Ray listens on, and the head Service's list of them."""

from __future__ import annotations

from .._common.objects import Json
from .._manifest.raycluster.exposure import is_serve_port
from .._manifest.raycluster.model import ClusterSpec, GroupSpec
from .._manifest.syntax import port_number

_DEFAULTS = {
    "port": 6379,
    "dashboard-port": 8265,
    "metrics-export-port": 8080,
    "ray-client-server-port": 10001,
    "dashboard-agent-listen-port": 52365,
}
# The Service's name for a port, and the start parameter that moves it.
_PARAMETERS = {
    "gcs-server": "port",
    "dashboard": "dashboard-port",
    "metrics": "metrics-export-port",
    "client": "ray-client-server-port",
}
_SERVE_PORT = 8000


def listening_port(group: GroupSpec, parameter: str) -> int:
    return port_number(group.start_params.get(parameter, "")) or _DEFAULTS[parameter]


def gcs_port(spec: ClusterSpec) -> int:
    return listening_port(spec.head, "port")


def dashboard_port(spec: ClusterSpec) -> int:
    """The dashboard's port on the head Pod."""
    return listening_port(spec.head, "dashboard-port")


def dashboard_service_port(spec: ClusterSpec) -> int:
    """The head Service's port that leads to the dashboard."""
    number = dashboard_port(spec)
    leading_there = [port["port"] for port in head_service_ports(spec) if _leads_to(port, number, spec.head)]
    return number if number in leading_there or not leading_there else int(leading_there[0])


def container_ports(group: GroupSpec) -> list[Json]:
    """The Ray container's ports in a fixed order, with the metrics port that monitors look for."""
    ports = [dict(port) for port in group.ray_container.get("ports", ())]
    metrics = listening_port(group, "metrics-export-port")
    if not any(port.get("name") == "metrics" for port in ports):
        unnamed = [port for port in ports if port["containerPort"] == metrics and not port.get("name")]
        if unnamed:
            min(unnamed, key=_container_port_order)["name"] = "metrics"
        else:
            ports.append({"name": "metrics", "containerPort": metrics})
    return sorted(ports, key=_container_port_order)


def head_service_ports(spec: ClusterSpec) -> list[Json]:
    """The user's Service ports, then declared container ports, then Ray's own; the first to claim a port keeps it."""
    head = spec.head
    ports: dict[str, Json] = {}
    for port in _written_service_ports(spec):
        _claim(ports, port)
    for port in _declared_ports(head) or _optional_ports(head):
        _claim(ports, port)
    for name in ("gcs-server", "dashboard", "metrics"):
        number = listening_port(head, _PARAMETERS[name])
        # Workers dial GCS by its own number, so a Service port that only forwards to it is not enough.
        if name == "gcs-server" or not any(_leads_to(port, number, head) for port in ports.values()):
            _claim(ports, _service_port(_unnamed(number) if name in ports else name, number))
    return [ports[name] for name in sorted(ports)]


def client_service_port(spec: ClusterSpec) -> int | None:
    """The head Service's port for Ray Client, if it has one."""
    number = listening_port(spec.head, _PARAMETERS["client"])
    return next((port["port"] for port in head_service_ports(spec) if _leads_to(port, number, spec.head)), None)


def serve_port(group: GroupSpec) -> int:
    """Where Serve's proxy listens on this group's Pods."""
    declared = {port.get("name"): port["containerPort"] for port in group.ray_container.get("ports", ())}
    return int(declared.get("serve", _SERVE_PORT))


def serve_service_ports(spec: ClusterSpec) -> list[Json]:
    """The head Service's ports for Serve, without their node ports, which only one Service can hold."""
    ports = filter(is_serve_port, head_service_ports(spec))
    shared = [{key: value for key, value in port.items() if key != "nodePort"} for port in ports]
    http = _service_port("serve", serve_port(spec.head))
    lacks_http = all("grpc" in port["name"] and port["port"] != http["port"] for port in shared)
    return [http, *shared] if lacks_http else shared


def _claim(ports: dict[str, Json], port: Json) -> None:
    if all((taken["port"], taken["protocol"]) != (port["port"], port["protocol"]) for taken in ports.values()):
        ports.setdefault(port["name"], port)


def _written_service_ports(spec: ClusterSpec) -> list[Json]:
    ports = []
    for written in spec.raw["headGroupSpec"].get("headService", {}).get("spec", {}).get("ports", ()):
        number, protocol = written["port"], written.get("protocol", "TCP")
        name = written.get("name") or _unnamed(number, protocol)
        ports.append({**written, "name": name, "protocol": protocol, "targetPort": written.get("targetPort") or number})
    return sorted(ports, key=lambda port: (port["name"], port["port"], port["protocol"], str(port["targetPort"])))


def _declared_ports(head: GroupSpec) -> list[Json]:
    ports = []
    for declared in sorted(head.ray_container.get("ports", ()), key=_container_port_order):
        name, number, protocol = declared.get("name", ""), declared["containerPort"], declared.get("protocol", "TCP")
        # Ray listens where the start parameter says, whatever number the declaration gives.
        number = port_number(head.start_params.get(_PARAMETERS.get(name, ""), "")) or number
        ports.append(_service_port(name or _unnamed(number, protocol), number, protocol))
    return ports


def _optional_ports(head: GroupSpec) -> list[Json]:
    """Ray Client and Serve, for a head that declares no ports; left out where Ray itself has taken the number."""
    taken = {listening_port(head, _PARAMETERS[name]) for name in ("gcs-server", "dashboard", "metrics")}
    numbers = {"client": listening_port(head, _PARAMETERS["client"]), "serve": _SERVE_PORT}
    return [_service_port(name, number) for name, number in numbers.items() if number not in taken]


def _service_port(name: str, number: int, protocol: str = "TCP") -> Json:
    port = {"name": name, "port": number, "targetPort": number, "protocol": protocol}
    return {**port, "appProtocol": "tcp"} if protocol == "TCP" else port


def _leads_to(port: Json, number: int, head: GroupSpec) -> bool:
    by_name = {declared.get("name"): declared["containerPort"] for declared in container_ports(head)}
    return bool(port["protocol"] == "TCP" and by_name.get(port["targetPort"], port["targetPort"]) == number)


def _unnamed(number: int, protocol: str = "TCP") -> str:
    return f"{number}-port" if protocol == "TCP" else f"{number}-port-{protocol.lower()}"


def _container_port_order(port: Json) -> tuple[bool, str, int, str]:
    return not port.get("name"), port.get("name", ""), port["containerPort"], port.get("protocol", "TCP")
