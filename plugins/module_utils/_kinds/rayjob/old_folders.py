"""Removes the working folders of jobs that have gone. Ray's cache counts what was uploaded, not what a job wrote."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..._common.objects import Json
from ..._kube.client import Client
from ..._ray.folder_removal import REMOVES_KEY, remove_folders
from ..._ray.jobs import ENDED, Jobs, mark_of
from ..._store.rayjob import JobRecord
from ..._store.records import record_names
from . import rules
from .submission import FOLDER_KEY

_MOST_AT_ONCE = 50


def remove_old_folders(client: Client, jobs: Jobs) -> None:
    # In this order, since a job's record is there before Ray lists the job.
    reports = jobs.listed()
    unneeded = unneeded_folders(reports, record_names(client, JobRecord))[:_MOST_AT_ONCE]
    if unneeded:
        remove_folders(jobs, {mark_of(report, FOLDER_KEY): report for report in unneeded})


def remove_folder_of(report: Json, jobs: Jobs) -> None:
    """For a job that Ray is about to forget."""
    if mark_of(report, FOLDER_KEY):
        remove_folders(jobs, {mark_of(report, FOLDER_KEY): report})


def unneeded_folders(reports: Sequence[Json], ray_jobs: Collection[str]) -> list[Json]:
    """The reports whose folder can go. A RayJob's last attempt keeps its own: a task may yet ask for its files."""
    ours = sorted((one for one in reports if mark_of(one, rules.ATTEMPT_KEY)), key=lambda one: one["start_time"])
    last = {mark_of(report, rules.ATTEMPT_KEY).partition("/")[0]: mark_of(report, FOLDER_KEY) for report in ours}
    needed = {folder for name, folder in last.items() if name in ray_jobs}
    removed = {folder for report in reports for folder in mark_of(report, REMOVES_KEY).split()}
    left_out = {"", *needed, *removed}
    return [report for report in ours if report["status"] in ENDED and mark_of(report, FOLDER_KEY) not in left_out]
