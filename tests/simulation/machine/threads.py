"""What the product uses of `threading` and `queue`, on the scheduler."""

from collections import deque
from queue import Empty

from greenlet import getcurrent

from tests.simulation.machine.scheduler import Scheduler


class Waiters:
    def __init__(self):
        self._fibers = []

    def wait(self, timeout=None):
        """Whether it was woken in time."""
        fiber = getcurrent()
        self._fibers.append(fiber)
        Scheduler.current.block(timeout)
        if fiber in self._fibers:
            self._fibers.remove(fiber)
            return False
        return True

    def wait_for(self, is_met, timeout=None):
        scheduler = Scheduler.current
        end = None if timeout is None else scheduler.now + timeout
        while not is_met() and (end is None or scheduler.now < end):
            self.wait(None if end is None else end - scheduler.now)
        return is_met()

    def wake(self, count=None):
        woken = self._fibers[:count]
        del self._fibers[:count]
        for fiber in woken:
            Scheduler.current.wake(fiber)


class Event:
    def __init__(self):
        self._is_set = False
        self._waiters = Waiters()

    def is_set(self):
        return self._is_set

    def set(self):
        self._is_set = True
        self._waiters.wake()

    def clear(self):
        self._is_set = False

    def wait(self, timeout=None):
        return self._is_set or self._waiters.wait(timeout)


class Lock:
    def __init__(self):
        self._depth = 0
        self._owner = None
        self._waiters = Waiters()

    def _is_free(self):
        return not self._depth

    def acquire(self, blocking=True, timeout=-1):
        if self._depth and not self._waiters.wait_for(
            self._is_free, (timeout if timeout >= 0 else None) if blocking else 0
        ):
            return False
        self._depth, self._owner = self._depth + 1, getcurrent()
        return True

    def release(self):
        self._depth -= 1
        self._waiters.wake(1)

    def locked(self):
        return bool(self._depth)

    __enter__ = acquire

    def __exit__(self, *_):
        self.release()


class RLock(Lock):
    def _is_free(self):
        return not self._depth or self._owner is getcurrent()


class Condition:
    def __init__(self, lock=None):
        self._lock = lock or RLock()
        self._waiters = Waiters()
        self.acquire, self.release = self._lock.acquire, self._lock.release

    def __enter__(self):
        return self.acquire()

    def __exit__(self, *_):
        self.release()

    def wait(self, timeout=None):
        return self._unlocked(self._waiters.wait, timeout)

    def wait_for(self, is_met, timeout=None):
        return self._unlocked(self._waiters.wait_for, is_met, timeout)

    def _unlocked(self, wait, *arguments):
        self.release()
        try:
            return wait(*arguments)
        finally:
            self.acquire()

    def notify(self, n=1):
        self._waiters.wake(n)

    def notify_all(self):
        self._waiters.wake()


class Thread:
    def __init__(self, target, args=(), kwargs=None, daemon=None, name=None):
        self.ident = None
        self._work = lambda: target(*args, **(kwargs or {}))
        self._ended = Event()

    def start(self):
        self.ident = id(getcurrent().actor.spawn(self._run))

    def _run(self):
        try:
            self._work()
        finally:
            self._ended.set()

    def is_alive(self):
        return bool(self.ident) and not self._ended.is_set()

    def join(self, timeout=None):
        self._ended.wait(timeout)


class SimpleQueue:
    def __init__(self):
        self._items = deque()
        self._waiters = Waiters()

    def put(self, item):
        self._items.append(item)
        self._waiters.wake(1)

    def get(self, block=True, timeout=None):
        if not self._waiters.wait_for(self.qsize, timeout if block else 0):
            raise Empty
        return self._items.popleft()

    def get_nowait(self):
        return self.get(block=False)

    def qsize(self):
        return len(self._items)

    def empty(self):
        return not self._items
