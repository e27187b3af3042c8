import signal
import threading

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._kube.parallel import MAX_PARALLEL, in_parallel


def test_nothing_new_starts_once_the_caller_is_interrupted():
    """As by a task's timeout, after which the process goes on with the next item of a loop."""
    started, released = [], threading.Event()
    all_busy = threading.Barrier(
        MAX_PARALLEL, lambda: signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
    )

    def work(item):
        started.append(threading.current_thread())
        if item < MAX_PARALLEL:
            all_busy.wait(30)
        released.wait(30)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            in_parallel(work, range(100))
    finally:
        signal.signal(signal.SIGUSR1, before)
        released.set()
    for thread in list(started):
        thread.join(30)

    assert len(started) == MAX_PARALLEL
