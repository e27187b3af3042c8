"""The modules that the product gets in place of those that know the time, chance, threads or the network.

Each has only what is listed here, so a use of anything else fails and cannot quietly make a seed unrepeatable.
"""

import base64
import datetime
import queue
import time
from types import SimpleNamespace

from greenlet import getcurrent

from tests.simulation.machine import threads
from tests.simulation.machine.scheduler import EPOCH, Scheduler

#: A machine has been up for a while when a process starts.
_UPTIME = 10_000.0


def wall_time():
    return EPOCH + Scheduler.current.now


def timestamp(seconds_ahead=0):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(wall_time() + seconds_ahead))


class _Datetime(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return cls.fromtimestamp(wall_time(), tz)


def _drawn(name):
    def draw(*arguments, **options):
        return getattr(getcurrent().actor.random, name)(*arguments, **options)

    return draw


def _sleep(seconds):
    Scheduler.current.block(seconds)


_bytes = _drawn("randbytes")
_CHANCE = {name: _drawn(name) for name in ("choice", "choices", "randint", "random", "sample", "shuffle", "uniform")}

MODULES = {
    "time": SimpleNamespace(
        time=wall_time,
        time_ns=lambda: EPOCH * 10**9 + int(Scheduler.current.now * 1e9),
        monotonic=lambda: _UPTIME + Scheduler.current.now,
        sleep=_sleep,
        gmtime=lambda seconds=None: time.gmtime(wall_time() if seconds is None else seconds),
        strftime=time.strftime,
    ),
    "datetime": SimpleNamespace(**{**vars(datetime), "datetime": _Datetime}),
    "threading": SimpleNamespace(
        **{name: getattr(threads, name) for name in ("Condition", "Event", "Lock", "RLock", "Thread")},
        get_ident=lambda: id(getcurrent()),
    ),
    "queue": SimpleNamespace(SimpleQueue=threads.SimpleQueue, Empty=queue.Empty),
    "random": SimpleNamespace(**_CHANCE, SystemRandom=lambda: SimpleNamespace(**_CHANCE)),
    "secrets": SimpleNamespace(
        choice=_drawn("choice"),
        token_bytes=lambda size=32: _bytes(size),
        token_hex=lambda size=32: _bytes(size).hex(),
        token_urlsafe=lambda size=32: base64.urlsafe_b64encode(_bytes(size)).decode().rstrip("="),
    ),
    "socket": SimpleNamespace(gethostname=lambda: getcurrent().actor.name, AF_INET6=None),
}
