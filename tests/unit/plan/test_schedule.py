import random
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import ManifestError
from ansible_collections.rayops.k8s.plugins.module_utils._engine.step import Store
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.owner.edit import OwnerChange
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycronjob.edit import edit_cron_job
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.raycronjob.plan import StartJob, plan_cron_job, tick_of
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.load import load_manifest
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.raycronjob.schedule import parse_schedule
from ansible_collections.rayops.k8s.plugins.module_utils._manifest.raycronjob.spec import validate_cron_job
from ansible_collections.rayops.k8s.plugins.module_utils._store.raycronjob import CronRecord
from tests.support.objects import ray_cron_job

BERLIN = ZoneInfo("Europe/Berlin")


def seconds(text):
    return datetime.fromisoformat(text).replace(tzinfo=BERLIN).timestamp()


def document(schedule="0 3 * * *", **spec):
    manifest = ray_cron_job(schedule, clusterSelector={"ray.io/cluster": "demo"})
    return load_manifest({**manifest, "spec": {**manifest["spec"], **spec}}, "RayCronJob").document


@pytest.mark.parametrize(
    ("schedule", "since", "ticks"),
    [
        ("30 2 * * 1-5", "2027-01-01 02:30", "01-04 02:30+01 01-05 02:30+01"),
        ("*/20 9 * * *", "2027-01-01 09:30", "01-01 09:40+01 01-02 09:00+01"),
        ("5/30 9 * JAN,feb SUN", "2027-01-30 00:00", "01-31 09:05+01 01-31 09:35+01 02-07 09:05+01"),
        ("0 0 * * 7", "2027-01-01 00:00", "01-03 00:00+01"),
        # As robfig/cron reads them, which KubeRay uses.
        ("0 0 * * 1/2", "2027-01-01 12:00", "01-04 00:00+01 01-06 00:00+01 01-08 00:00+01 01-11 00:00+01"),
        ("0 0 * * thu/3", "2027-01-01 12:00", "01-07 00:00+01 01-14 00:00+01"),
        ("0 0 13 * *,1", "2027-01-01 12:00", "01-13 00:00+01 02-13 00:00+01"),
        ("0 0 ?/1 * 1", "2027-01-01 12:00", "01-04 00:00+01 01-11 00:00+01"),
        ("0 0 */10 * 1", "2027-01-01 12:00", "01-04 00:00+01 01-11 00:00+01 01-18 00:00+01 01-21 00:00+01"),
        ("+5 0009 1, * *", "2027-01-01 12:00", "02-01 09:05+01"),
        ("@every .5h60000ms", "2027-01-01 00:00", "01-01 00:31+01"),
        ("0 0 13 * fri", "2027-01-07 00:00", "01-08 00:00+01 01-13 00:00+01 01-15 00:00+01"),
        ("0 0 29 2 *", "2027-01-01 00:00", "02-29 00:00+01"),
        ("@monthly", "2027-01-01 00:00", "02-01 00:00+01"),
        ("@every 1h30m", "2027-01-01 00:10", "01-01 01:40+01 01-01 03:10+01"),
        # The clocks skip from 02:00 to 03:00, and in October repeat that hour.
        ("30 2 * * *", "2027-03-27 12:00", "03-28 03:30+02 03-29 02:30+02"),
        ("30 2,3 * * *", "2027-03-27 12:00", "03-28 03:30+02 03-29 02:30+02"),
        ("30 2 * * *", "2027-10-30 12:00", "10-31 02:30+02 11-01 02:30+01"),
        ("30 * * * *", "2027-10-31 01:45", "10-31 02:30+02 10-31 02:30+01 10-31 03:30+01"),
    ],
)
def test_ticks(schedule, since, ticks):
    parsed, tick, found = parse_schedule(schedule, BERLIN), seconds(since), []
    for _ in ticks.split()[::2]:
        tick = parsed.after(tick)
        found.append(datetime.fromtimestamp(tick, BERLIN).strftime("%m-%d %H:%M%z")[:-2])
    assert " ".join(found) == ticks


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"schedule": "0 0 31 2 *"}, "spec.schedule: names a day that never comes"),
        ({"schedule": "60 * * * *"}, "'60' as its minute"),
        ({"schedule": "* 5-2 * * *"}, "as its hour"),
        ({"schedule": "*/0 * * * *"}, "as its minute"),
        ({"schedule": "0 0 L * *"}, "as its day of the month"),
        ({"schedule": "0 0 , * *"}, "as its day of the month"),
        ({"schedule": "0 0 * * 7/2"}, "as its day of the week"),
        ({"schedule": "0 0 0 * * *"}, "five fields"),
        ({"schedule": "@every 10s"}, "a minute or more"),
        ({"schedule": "CRON_TZ=UTC 0 0 * * *"}, "spec.timeZone"),
        ({"timeZone": "Mars/Olympus"}, "spec.timeZone"),
        ({"timeZone": "../../etc/passwd"}, "spec.timeZone"),
        ({"jobTemplate": {"entrypoint": "true"}}, "spec.jobTemplate.rayClusterSpec: is missing"),
    ],
)
def test_what_cannot_run_is_refused(spec, words):
    with pytest.raises(ManifestError, match=words):
        validate_cron_job(document(**spec))


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("start", ["2027-03-26 12:00", "2027-10-29 12:00"])
def test_across_a_change_of_the_clocks_and_restarts_each_night_gets_one_job(start, seed):
    """Only the record outlives a pass, as it would a restart of the keeper. Some passes end before they store it."""
    chance, now, started = random.Random(seed), seconds(start), {}
    change = OwnerChange(document("30 2 * * *", timeZone="Europe/Berlin"))
    cron = edit_cron_job(CronRecord(change.document), change, "", {}, now)
    while now < seconds(start) + 4 * 86400:
        for step in plan_cron_job(cron, [], "abcde", now):
            if isinstance(step, StartJob):
                assert tick_of(step.job) > cron.state.settled_until
                started[step.job.name] = datetime.fromtimestamp(tick_of(step.job), BERLIN).day
            elif isinstance(step, Store) and chance.random() < 0.8:
                cron = step.record
        now += chance.choice([60, 1800, 3600, 7200])
    assert len(started) == len(set(started.values())) == 4


def test_only_the_latest_of_missed_ticks_starts_a_job():
    change = OwnerChange(document("0 * * * *"))
    cron = edit_cron_job(CronRecord(change.document), change, "", {}, 0)
    plan = plan_cron_job(cron, [], "abcde", 10**9 + 5)
    assert [tick_of(step.job) for step in plan if isinstance(step, StartJob)] == [10**9 // 3600 * 3600]
