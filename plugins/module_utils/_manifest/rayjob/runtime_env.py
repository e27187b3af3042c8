"""Ray's runtime environment, as far as it is known to fail before Ray sees it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..._common.objects import Json
from ..findings import Findings
from ..schema import boolean, open_record, text, text_list, text_map

_INSTALLERS = ("pip", "uv", "conda")


def _file_or_list(value: Any, path: str, findings: Findings) -> Any:
    return (text_list if isinstance(value, (list, tuple)) else text)(value, path, findings)


def _packages(tool: str) -> Any:
    options = {f"{tool}_check": boolean, f"{tool}_version": text}
    in_full = open_record({"packages": _file_or_list, **options}, required=("packages",))
    return lambda value, *rest: (in_full if isinstance(value, Mapping) else _file_or_list)(value, *rest)


RUNTIME_ENV = open_record(
    {
        "env_vars": text_map,
        "working_dir": text,
        "excludes": text_list,
        "py_modules": text_list,
        "pip": _packages("pip"),
        "uv": _packages("uv"),
    }
)


def check_installers(runtime_env: Json, path: str, findings: Findings) -> None:
    named = [tool for tool in _INSTALLERS if runtime_env.get(tool) is not None]
    if len(named) > 1:
        findings.refuse(path, f"has {' and '.join(named)}, and Ray takes only one of them. Keep one.")


def is_url(location: str) -> bool:
    return "://" in location
