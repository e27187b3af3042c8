"""One thread of the simulation runs at a time, and the clock jumps to whatever is due next."""

import heapq
import itertools
import random

from greenlet import GreenletExit, getcurrent, greenlet

#: 2031-01-01T00:00:30Z. Life starts half a minute before a cron tick can come.
EPOCH = 1_924_992_030
#: So that a wait for what is left of a time span, rounded, never ends a hair early.
_TICK = 1e-6


class Actor:
    """A process: a task or a keeper."""

    def __init__(self, scheduler, name, user):
        self.name = name
        self.user = user
        self.random = random.Random(f"{scheduler.seed} {name}")
        #: Of a keeper.
        self.program = None
        self.is_dead = False
        self.is_paused = False
        self._scheduler = scheduler
        self._held_up = []

    @property
    def is_keeper(self):
        return self.name.startswith("keeper")

    def spawn(self, work):
        fiber = Fiber(self, work, self._scheduler.loop)
        self._scheduler.fibers.append(fiber)
        self._scheduler.wake(fiber)
        return fiber

    def resume(self):
        self.is_paused = False
        held_up, self._held_up = self._held_up, []
        for fiber in held_up:
            self._scheduler.wake(fiber)

    def run(self, fiber):
        if self.is_paused:
            self._held_up.append(fiber)
        elif not self.is_dead:
            fiber.turn += 1
            fiber.switch()


class Fiber(greenlet):
    """A thread of an actor."""

    def __init__(self, actor, work, loop):
        super().__init__(work, loop)
        self.actor = actor
        #: Counts its turns, so that of a timeout and a wake-up only the first has an effect.
        self.turn = 0


class Scheduler:
    #: The one that the product's clock reads.
    current = None

    def __init__(self, seed):
        Scheduler.current = self
        self.seed = seed
        self.now = 0.0
        self.loop = getcurrent()
        self.fibers = []
        self._due = []
        self._order = itertools.count()
        self._is_closed = False

    def later(self, seconds, call, *arguments):
        """For the surroundings, which act in no time and never block."""
        heapq.heappush(self._due, (self.now + seconds, next(self._order), call, arguments))

    def wake(self, fiber, seconds=0.0):
        heapq.heappush(self._due, (self.now + seconds, next(self._order), fiber, fiber.turn))

    def block(self, seconds=None):
        """Returns after that time, or once the calling thread is woken."""
        if self._is_closed:
            raise GreenletExit
        if seconds is not None:
            self.wake(getcurrent(), max(seconds, 0.0) + _TICK)
        self.loop.switch()

    def run(self, seconds, until=lambda: False):
        """Whether `until` came true in that time."""
        end, due = self.now + seconds, self._due
        while not until():
            if not due or due[0][0] > end:
                self.now = end
                return False
            self.now, _, what, detail = heapq.heappop(due)
            if type(what) is not Fiber:
                what(*detail)
            elif what.turn == detail and not what.dead:
                what.actor.run(what)
        return True

    def close(self):
        """Unwinds every thread, whose stack would otherwise never be freed. None gets as far as a request."""
        self._is_closed = True
        for fiber in self.fibers:
            if not fiber.dead:
                fiber.throw()
        self._due.clear()
        self.fibers.clear()
