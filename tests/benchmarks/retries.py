"""Real Ray: from the end of a job's failed attempt to the first line of the next."""

import re

from tests.benchmarks.common import RUNS, at_most, namespace_of, say
from tests.sandbox import full_cluster
from tests.support.manifests import ray_cluster
from tests.support.objects import ray_job

# The pause keeps a driver's poll from meeting the end at the same point each time.
ENTRYPOINT = "date +began=%s.%N; sleep 1.$((RANDOM % 10)); date +ended=%s.%N; exit 1"


def seconds_between_attempts(server, *, in_place):
    cluster = ray_cluster(image=server.image, groups={"workers": 2}, rayVersion=server.ray_version)["spec"]
    manifest = ray_job(
        f"bash -c '{ENTRYPOINT}'", rayClusterSpec=cluster, backoffLimit=RUNS, shutdownAfterJobFinishes=True
    )
    with namespace_of(server) as (_, run):
        logs = "".join(
            one["log"] for one in run.failing("ray_job", definition=manifest, retry_in_place=in_place)["attempts"]
        )
    began, ended = ([*map(float, re.findall(rf"(?m)^{word}=([\d.]+)$", logs))] for word in ("began", "ended"))
    return [start - end for start, end in zip(began[1:], ended[:-1], strict=True)]


def measure():
    say("A job's retry")
    with full_cluster() as server:
        in_place, anew = (seconds_between_attempts(server, in_place=choice) for choice in (True, False))
    return [at_most("A retry in place starts", in_place, "on a new cluster", anew, 0.33)]
