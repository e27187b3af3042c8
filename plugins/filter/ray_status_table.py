"""The `ray_status_table` filter."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Callable

from ..module_utils._kinds.overview.table import table_lines
from ..plugin_utils._plain import plain

DOCUMENTATION = r"""
name: ray_status_table
short_description: Lay out the results of ray_status_info as one table
version_added: 0.3.0
author: The rayops.k8s contributors
description:
  - Each record gets a row, with its last failure and its last incident below it.
options:
  _input:
    description: Pairs of a host's name and its result of M(rayops.k8s.ray_status_info).
    type: list
    elements: list
    required: true
  history:
    description: Whether each row gets all its revisions, attempts or jobs below it, and all its incidents.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Show what one run of the module has found
  ansible.builtin.debug:
    msg: "{{ [[inventory_hostname, found]] | rayops.k8s.ray_status_table }}"
"""

RETURN = r"""
_value:
  description: The lines.
  type: list
  elements: str
"""


def ray_status_table(results: Iterable[Any], *, history: bool = False) -> list[str]:
    return table_lines({str(host): plain(result["records"]) for host, result in results}, with_history=history)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"ray_status_table": ray_status_table}
