"""Runs a module in a process of its own, which can be killed and can overlap others, without Ansible's start-up."""

import multiprocessing

from tests.support.modules import ModuleRunner

_MODULES = "ansible_collections.rayops.k8s.plugins.modules"
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [__name__, *(f"{_MODULES}.ray_{name}" for name in ("cluster", "worker_group", "job", "cron_job", "service"))]
)


def _main(results, module, arguments):
    results.send(ModuleRunner().execute(module, False, False, arguments))


class ModuleProcess:
    def __init__(self, module, **arguments):
        self._results, sender = _CONTEXT.Pipe(duplex=False)
        self._process = _CONTEXT.Process(target=_main, args=(sender, module, arguments), daemon=True)
        self._process.start()
        sender.close()

    def kill(self):
        self._process.kill()

    def result(self, timeout=300):
        """None if it was killed."""
        try:
            assert self._results.poll(timeout), f"The module did not end within {timeout} s"
            return self._results.recv()
        except EOFError:
            return None
        finally:
            self._process.kill()
            self._process.join(30)
            self._results.close()
