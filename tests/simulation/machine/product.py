"""Imports a second copy of the product, whose imports lead into the simulation. Other tests keep the real one."""

import builtins
import dataclasses
import functools
import hashlib
import importlib
import importlib.machinery
import logging
import pickle
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import urllib3

from tests.simulation.machine import standard_library

_PACKAGE = "simulated_plugins"
_REAL_PACKAGE = "ansible_collections.rayops.k8s.plugins"
_MOST_RESULTS = 2000
#: `network` is the current world's.
plugged = SimpleNamespace(network=None)


def product(name):
    """A module below plugins/module_utils, such as "_keeper.main"."""
    return importlib.import_module(f"{_PACKAGE}.module_utils.{name}")


@functools.cache
def task_of(module):
    return importlib.import_module(f"{_PACKAGE}.modules.{module}").TASK


def _of_the_network(name):
    def call(*arguments, **options):
        return getattr(plugged.network, name)(*arguments, **options)

    return call


def _log(message, *arguments, **_):
    plugged.network.log(message % arguments)


_MODULES = {
    **standard_library.MODULES,
    "urllib3": SimpleNamespace(
        exceptions=urllib3.exceptions,
        Timeout=urllib3.Timeout,
        HTTPConnectionPool=_of_the_network("pool"),
    ),
    "logging": SimpleNamespace(
        INFO=logging.INFO,
        getLogger=lambda _name: SimpleNamespace(info=_log, warning=_log, error=_log, exception=_log),
    ),
    # Collections are the simulation's to time.
    "gc": SimpleNamespace(get_threshold=lambda: (0, 0, 0), set_threshold=lambda *_: None),
}


def _import(name, globals=None, locals=None, fromlist=(), level=0):  # noqa: A002
    if not level and name in _MODULES:
        return _MODULES[name]
    return builtins.__import__(name.replace(_REAL_PACKAGE, _PACKAGE), globals, locals, fromlist, level)


def _connect_transport(module):
    module.Transport._once = _of_the_network("request")


def _connect_exec(module):
    module.run_in_pod = _of_the_network("run_in_pod")


def _pack_nothing(module):
    """No simulated keeper runs from its ConfigMap, which every list of ConfigMaps would have to carry."""
    module.sources = lambda: {"__main__.py": ""}


def _adapting(wrap, *names):
    def adapt(module):
        for name in names:
            *path, last = name.split(".")
            owner = functools.reduce(getattr, path, module)
            setattr(owner, last, wrap(getattr(owner, last)))

    return adapt


def _remembered(function):
    """For a pure function that every pass calls with the same arguments. Each caller gets a copy of the result."""
    results = {}

    def remembered(*arguments):
        key = tuple(map(_key_of, arguments))
        if key not in results:
            if len(results) > _MOST_RESULTS:
                results.clear()
            results[key] = pickle.dumps(function(*arguments))
        return pickle.loads(results[key])

    return remembered


def _key_of(value):
    if not dataclasses.is_dataclass(value):
        return pickle.dumps(value)
    # Those that are passed here are frozen.
    if "_key" not in vars(value):
        vars(value)["_key"] = hashlib.blake2b(pickle.dumps(value), digest_size=16).digest()
    return vars(value)["_key"]


_cached = functools.lru_cache(_MOST_RESULTS)
_ADAPTERS = {
    "_kube.transport": _connect_transport,
    "_kube.exec": _connect_exec,
    "_keeper.program": _pack_nothing,
    "_common.quantity": _adapting(_cached, "parse_quantity", "format_quantity"),
    "_common.redact": _adapting(_remembered, "secrets_in"),
    "_kube.resources": _adapting(_cached, "Resource.path"),
    "_manifest.raycluster.validate": _adapting(_remembered, "validate_cluster"),
    "_manifest.raycronjob.schedule": _adapting(_remembered, "_Calendar._ticks"),
    "_manifest.raycronjob.spec": _adapting(_cached, "zone_rules"),
    "_render.objects.generated": _adapting(_remembered, "render_objects"),
    "_render.pod.assemble": _adapting(_remembered, "render_pod"),
    "_render.revision": _adapting(_remembered, "revision"),
    "_kinds.raycluster.status.compute": _adapting(_remembered, "_desired_resources"),
}
_BUILTINS = {**vars(builtins), "__import__": _import}


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module):
        module.__builtins__ = _BUILTINS
        super().exec_module(module)
        if adapt := _ADAPTERS.get(module.__name__.removeprefix(f"{_PACKAGE}.module_utils.")):
            adapt(module)


class _Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name.startswith(f"{_PACKAGE}.") else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


sys.modules[_PACKAGE] = ModuleType(_PACKAGE)
sys.modules[_PACKAGE].__path__ = [str(Path(__file__).parents[3] / "plugins")]
sys.meta_path.insert(0, _Finder)
