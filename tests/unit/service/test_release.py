"""The pure parts of a release: its ladder, the choice of proxies, the counters and the verdict."""

import itertools
import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import RayOpsError
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.rayservice.release.analysis import complaint, since
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.rayservice.release.ladder import (
    at_capacity,
    build_ladder,
    scaled,
)
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.rayservice.release.options import Canary, read_options
from ansible_collections.rayops.k8s.plugins.module_utils._kinds.rayservice.release.split import proxy_counts
from ansible_collections.rayops.k8s.plugins.module_utils._ray.serve_metrics import Tally, parse_tallies
from ansible_collections.rayops.k8s.plugins.module_utils._store.trial import ALL_AT_ONCE, Analysis


def test_a_ladder_has_the_rungs_of_an_incremental_upgrade():
    assert build_ladder([25, 50, 75], 50, [4]) == (
        *((100, 0, 0), (100, 50, 0), (100, 50, 25), (100, 50, 50)),
        *((50, 50, 50), (50, 100, 50), (50, 100, 75), (50, 100, 100)),
    )
    assert build_ladder([], 100, [3]) == ALL_AT_ONCE


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sets(st.integers(1, 100), max_size=6), st.integers(1, 100), st.integers(0, 300), st.integers(1, 4))
def test_every_rung_has_room_for_its_traffic_and_stays_within_the_surge(steps, surge, count, per_worker):
    ladder = build_ladder(sorted(steps), surge, [count])
    assert {*steps, 100} <= {rung.traffic for rung in ladder}
    for below, rung in itertools.pairwise(ladder):
        assert sum(one != other for one, other in zip(below, rung, strict=True)) == 1
        assert 100 - rung.old - 1e-9 <= rung.traffic <= rung.new
        workers = [scaled({"a": [0, count]}, capacity)["a"][1] for capacity in rung[:2]]
        assert sum(workers) <= count + math.ceil(count * surge / 100)
        # As Serve rounds.
        replicas = [max(math.floor(count * per_worker * capacity / 100 + 0.5), min(count, 1)) for capacity in rung[:2]]
        assert all(needed <= room * per_worker for needed, room in zip(replicas, workers, strict=True))


def test_a_capacity_scales_the_users_own():
    assert [at_capacity({"target_capacity": 50}, one)["target_capacity"] for one in (50, 100)] == [25, 50]
    assert at_capacity({}, 100) == {}


@pytest.mark.parametrize(
    ("share", "old", "new", "counts"),
    [(10, 2, 2, (2, 1)), (10, 9, 3, (9, 1)), (50, 5, 3, (3, 3)), (25, 100, 7, (21, 7)), (90, 2, 3, (1, 3))],
)
def test_the_proxies_come_nearest_to_the_share(share, old, new, counts):
    assert proxy_counts(share, old, new) == counts


def test_only_the_applications_own_answers_are_counted():
    def line(application, status, value, name="num_http_requests_total", route="/"):
        return f'ray_serve_{name}{{application="{application}",route="{route}",status_code="{status}"}} {value}\n'

    text = "".join(
        [
            *(line("a", 200, "1.2e+06"), line("a", 503, 7.0, route='/{x}\\",application=\\"b'), line("a", 404, 50.0)),
            *(line("", 503, 9.0), line("a", 1011, 1.0), line("a", 200, 99.0, "num_http_requests")),
            *(
                line("a", 200, 12.5, "http_request_latency_ms_sum"),
                line("a", 200, 3.0, "http_request_latency_ms_count"),
            ),
        ]
    )
    assert parse_tallies(text) == {"a": Tally(1_200_007, 7, 12.5)}


def test_a_proxy_that_has_restarted_counts_from_nothing():
    assert since({"a": Tally(50, 5), "b": Tally(50, 5)}, {"a": Tally(60, 6), "b": Tally(10, 1)}) == {
        "a": Tally(10, 1),
        "b": Tally(10, 1),
    }


@pytest.mark.parametrize(
    ("new", "old", "is_worse"),
    [
        ((20, 20), [(20, 0)], True),
        ((19, 19), [(1000, 0)], False),
        ((1000, 100), [(1000, 0)], True),
        ((100_000, 4000), [(100_000, 0)], False),
        ((20, 3), [(20, 0)], False),
        ((500, 500), [(5000, 0), (50, 50)], False),
        ((500, 500), [(5000, 0), (5, 5)], True),
        ((100, 100), [], True),
        ((100, 40), [], False),
    ],
)
def test_a_version_is_worse_only_clearly_and_over_enough_requests(new, old, is_worse):
    spells = [{"a": Tally(*one), "busy": Tally(10**6)} for one in old]
    said = complaint({"a": Tally(*new), "busy": Tally(10**6)}, spells, Analysis(), with_latency=True)
    assert bool(said) is is_worse


@pytest.mark.parametrize("rate", [2, 20, 200])
def test_a_version_that_fails_as_often_as_the_old_one_is_not_withdrawn_by_chance(rate):
    """Each of 300 releases is looked at after 10, 20 and 30 s."""
    chance = random.Random(rate)

    def errors(count):
        return sum(chance.random() < 0.05 for _ in range(count))

    for _ in range(300):
        old, new = {"a": Tally(10 * rate, errors(10 * rate))}, Tally()
        for _ in range(3):
            new = Tally(new.requests + 10 * rate, new.errors + errors(10 * rate))
            assert not complaint({"a": new}, [old], Analysis(), with_latency=False)


def test_the_options_fields_go_before_the_manifests():
    written = {"stepSizePercent": 40, "intervalSeconds": 7}
    spec = {"upgradeStrategy": {"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": written}}
    assert read_options(None, None, None).canary_for(spec) == Canary((40, 80), 7, 100)
    assert read_options(None, {"max_surge": "20%", "steps": None}, None).canary_for(spec) == Canary((40, 80), 7, 20)
    assert [read_options(None, one, None).canary_for({}) for one in (None, {})] == [None, Canary()]


@pytest.mark.parametrize(
    ("option", "given_", "said"),
    [
        *(("canary", {"steps": steps}, "canary.steps") for steps in ([], [50, 10], [10, 10], [101], [0.5], [True])),
        ("canary", {"interval": -1}, "canary.interval is -1"),
        ("analysis", {"seconds": -1}, "analysis.seconds is -1"),
        ("analysis", {"min_requests": 0}, "analysis.min_requests is 0"),
        ("analysis", {"max_error_increase": math.nan}, "analysis.max_error_increase is nan"),
        ("analysis", {"max_latency_ratio": 0.5}, "analysis.max_latency_ratio is 0.5"),
        *(("smoke_test", {"path": path}, "smoke_test.path") for path in ("predict", "http://a/", "/a/%2E%2e/b", "/..")),
        ("smoke_test", {"status": 20}, "smoke_test.status is 20"),
        ("smoke_test", {"body": "x" * 70_000}, "smoke_test.body is larger"),
    ],
)
def test_a_bad_option_is_named(option, given_, said):
    with pytest.raises(RayOpsError, match=said):
        read_options(**{"analysis": None, "canary": None, "smoke_test": None, option: given_})
