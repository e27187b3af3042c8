"""A small job that removes the folders of jobs that have ended. The keeper may submit one, but may not exec."""

from __future__ import annotations

import json
from collections.abc import Mapping

from .._common.objects import Json
from .jobs import Jobs, python_entrypoint
from .session_folder import FIND_IN_SESSION

#: In that job's metadata: the names of the folders.
REMOVES_KEY = "rayops.k8s/removes"

# A task on any other node would keep the autoscaler from removing it.
_SCRIPT = r"""
import json, shutil, sys, ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from ray.util.state import list_actors, list_tasks
def remove(folder):
    for path in glob.glob((in_session("runtime_resources/working_dir_files") or "/nowhere") + "/*"):
        if os.path.basename(path) in (folder, folder + ".began"):
            shutil.rmtree(path, ignore_errors=True) if os.path.isdir(path) else os.remove(path)
def where(rows, key, value, **options):
    return rows(filters=[(key, "=", value)], limit=10000, raise_on_missing_output=False, **options)
ray.init(logging_level="ERROR")
states = ("DEPENDENCIES_UNREADY", "PENDING_CREATION", "ALIVE", "RESTARTING")
actors = [actor for state in states for actor in where(list_actors, "state", state, detail=True)]
in_use = str([actor.serialized_runtime_env for actor in actors])
alive, removals = {node["NodeID"] for node in ray.nodes() if node["Alive"]}, []
for folder, (driver_node, job_id) in json.loads(sys.argv[1]).items():
    if folder in in_use:
        print("An actor still uses", folder)
        continue
    tasks = where(list_tasks, "job_id", job_id) if job_id else ()
    for node in alive & {driver_node, *(task.node_id for task in tasks)}:
        there = NodeAffinitySchedulingStrategy(node, soft=False)
        removals.append(ray.remote(num_cpus=0, scheduling_strategy=there)(remove).remote(folder))
if removals:
    ray.wait(removals, num_returns=len(removals), timeout=60)
"""


def remove_folders(jobs: Jobs, reports: Mapping[str, Json]) -> None:
    """`reports` are Ray's, by the folder's name. Each goes from the nodes that ran its job, unless an actor uses it."""
    given = {folder: [report.get("driver_node_id"), report.get("job_id")] for folder, report in reports.items()}
    jobs.submit(
        {
            "entrypoint": python_entrypoint(FIND_IN_SESSION + _SCRIPT, json.dumps(given)),
            "submission_id": f"rayops-remove{min(reports)}",
            "metadata": {REMOVES_KEY: " ".join(reports)},
        }
    )
