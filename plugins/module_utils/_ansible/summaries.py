"""Return values that are made from a module's other ones, for the playbooks to publish or print.

A `summary` has AWX's artifacts by name. They are stored and passed on, so they leave out the spec and the annotations,
which may hold credentials. A workflow turns them into extra variables, so none may have the name of a role's variable.
"""

from __future__ import annotations

from .._common.objects import Json
from .._common.words import listed, plural

_OF_AN_ATTEMPT = ("attempt", "started", "ended", "outcome", "cause", "message")


def of_cluster(result: Json) -> Json:
    return {"summary": {"ray_cluster": result["cluster"] and _cluster(result["cluster"])}}


def of_deploy(result: Json) -> Json:
    endpoints = {key: value for key, value in (result["access"] or {}).items() if key != "instructions"}
    actions = (f"{one['verb']} {one['count']} {one['kind']} ({one['reason']})" for one in result["actions"])
    fields = [line[4:].partition(":")[0] for line in result["plan"]["changes"] if line.startswith("  ~ ")]
    return {
        "summary": {**of_cluster(result)["summary"], "ray_endpoints": endpoints or None},
        "actions_text": ", ".join(actions) + (f". It would change {listed(fields, 10)}" if fields else ""),
    }


def of_clusters(result: Json) -> Json:
    return {"summary": {"ray_clusters": [*map(_cluster, result["clusters"])]}}


def of_evacuation(result: Json) -> Json:
    return {"summary": {"ray_evacuation": result["clusters"]}}


def of_job(result: Json) -> Json:
    job = _named_status(result["job"])
    outcome = {"succeeded": job["status"].get("jobStatus") == "SUCCEEDED", "error": result.get("msg")}
    return {"summary": {"ray_job": {**job, **outcome}}}


def of_cron_job(result: Json) -> Json:
    return {"summary": {"ray_cron_job": _named_status(result["cron_job"])}}


def of_service(result: Json) -> Json:
    service = result["service"]
    more = {key: result[key] for key in ("url", "release")}
    return {"summary": {"ray_service": service and {**_with_generation(service), **more}}}


def of_story(result: Json) -> Json:
    """Logs stay out of it."""
    attempts = [{key: one[key] for key in _OF_AN_ATTEMPT} for one in result["attempts"]]
    return {"summary": {"ray_attempts": attempts}}


def of_overview(result: Json) -> Json:
    rows = [{**row, "incidents": len(row["incidents"])} for row in result["records"]]
    return {"summary": {"ray_records": [{key: row[key] for key in row if key != "history"} for row in rows]}}


def of_repository(result: Json) -> Json:
    told = [one for one in result["objects"] if one["outcome"] != "unchanged"]
    unchanged = len(result["objects"]) - len(told)
    lines = [f"{one['kind']} {one['name']}: {one['outcome']}" for one in told]
    return {
        "summary": {"ray_objects": told, "ray_left": result["left"]},
        "lines": [
            *lines,
            f"{plural(unchanged, 'object')} unchanged",
            *result["notes"],
            f"Plan: {result['plan']['digest']}",
        ],
    }


def all_incidents(shown: list[Json]) -> list[Json]:
    return sorted((incident for one in shown for incident in one["incidents"]), key=lambda incident: incident["time"])


def _cluster(cluster: Json) -> Json:
    return {**_with_generation(cluster), **{key: cluster[key] for key in ("pods", "managed_by") if key in cluster}}


def _with_generation(shown: Json) -> Json:
    return {**_named_status(shown), "generation": shown["metadata"].get("generation")}


def _named_status(shown: Json | None) -> Json:
    metadata, status = ((shown or {}).get(key, {}) for key in ("metadata", "status"))
    return {"name": metadata.get("name"), "namespace": metadata.get("namespace"), "status": status}
