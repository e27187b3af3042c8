"""Serve's REST API."""

from __future__ import annotations

import json
from collections.abc import Callable

from .._common.errors import RayOpsError
from .._common.objects import Json
from .._common.words import start_of
from .dashboard import Dashboard
from .nodes import RayUnreachable
from .serve_state import Node, Proxy, ServeState, config_id

_PATH = "/api/serve/applications/"
#: The first PUT starts Serve, which may wait 60 s for its proxies.
_PUT_TIMEOUT = 90.0
_MESSAGE_CHARACTERS = 1500
_NO_SERVE = "Ray Serve is not installed in the head's image. Use an image with ray[serve]."

#: Takes the secrets out of something that Serve said.
Hide = Callable[[str], str]


class ServeRefused(RayOpsError):
    """Asking again would get the same answer."""

    is_verdict = True


def read_serve(dashboard: Dashboard, hide: Hide) -> ServeState:
    answer = dashboard.request("GET", f"{_PATH}?api_type=declarative")
    if answer.status == 501:
        raise ServeRefused(_NO_SERVE)
    try:
        if answer.status == 200:
            return parse_serve(json.loads(answer.body), hide)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise RayUnreachable(f"the answer to {_PATH} is not a Serve status") from None
    raise RayUnreachable(f"Serve answered {answer.status}: {_last_line(hide(answer.text))}")


def put_config(dashboard: Dashboard, config: Json, hide: Hide) -> None:
    body = json.dumps({**config, "config_id": config_id(config)}).encode()
    answer = dashboard.request("PUT", _PATH, body, _PUT_TIMEOUT)
    if answer.status == 400:
        raise ServeRefused(f"Serve refused spec.serveConfigV2: {_shortened(hide(answer.text))}\nCorrect the config.")
    if answer.status != 200:
        raise RayUnreachable(f"Serve answered {answer.status} to the config: {_last_line(hide(answer.text))}")


def parse_serve(details: Json, hide: Hide) -> ServeState:
    def told(item: Json) -> Json:
        message = item.get("message")
        return {"status": item["status"], **({"message": _shortened(hide(message))} if message else {})}

    # An older Ray ignores the filter in the query.
    listed = {name: app for name, app in details["applications"].items() if app.get("source") != "imperative"}
    deployments = {name: app.get("deployments") or {} for name, app in listed.items()}
    proxies = (details.get("proxies") or {}).values()
    return ServeState(
        applications={
            name: {**told(app), "serveDeploymentStatuses": {key: told(item) for key, item in deployments[name].items()}}
            for name, app in listed.items()
        },
        import_paths={
            name: (app.get("deployed_app_config") or {}).get("import_path", "") for name, app in listed.items()
        },
        config_id=(details["applied_config_id"] or "") if "applied_config_id" in details else None,
        healthy_proxies=tuple(_node(proxy) for proxy in proxies if proxy["status"] == "HEALTHY"),
        replicas=tuple(
            _node(replica)
            for of_application in deployments.values()
            for deployment in of_application.values()
            for replica in deployment.get("replicas", ())
            if replica["state"] == "RUNNING"
        ),
        proxies=tuple(
            Proxy(proxy["actor_name"], proxy["actor_id"])
            for proxy in proxies
            if proxy["status"] in ("HEALTHY", "DRAINING") and proxy.get("actor_name") and proxy.get("actor_id")
        ),
    )


def _node(actor: Json) -> Node:
    return Node(actor.get("node_instance_id") or "", actor.get("node_ip") or "")


def _shortened(message: str) -> str:
    """The start says what failed, and the end of a traceback says why."""
    message = message.strip()
    if len(message) <= _MESSAGE_CHARACTERS:
        return message
    return f"{message[: _MESSAGE_CHARACTERS // 5]}\n...\n{message[-_MESSAGE_CHARACTERS * 4 // 5 :]}"


def _last_line(text: str) -> str:
    return start_of(text.strip().rpartition("\n")[2], 300)
