"""The `ray_identity` lookup."""

from __future__ import annotations

from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from ..module_utils._common.errors import RayOpsError
from ..module_utils._common.objects import Json
from ..module_utils._manifest.load import identify
from ..plugin_utils._plain import plain
from ..plugin_utils._source import locate, read_source

DOCUMENTATION = r"""
name: ray_identity
short_description: Find the name and namespace in a Ray manifest
version_added: 0.1.0
author: The rayops.k8s contributors
description:
  - Finds and reads a manifest as M(rayops.k8s.ray_cluster) does, and returns only the name and namespace in it.
  - The manifest must parse, but need not be valid, so a cluster can always be torn down from its file.
options:
  src:
    description:
      - A manifest file on the control node, which may be encrypted with Ansible Vault.
      - It is looked for in Ansible's search path for files, then in the current folder.
    type: str
  definition:
    description: The manifest, as YAML or JSON text, a mapping, or a list of documents. Used if O(src) is empty.
    type: raw
  kind:
    description: The kind of the document to look for.
    type: str
    choices: [RayCluster, RayJob, RayService]
    default: RayCluster
  name:
    description: Picks one of several documents of the kind, or renames the only one.
    type: str
  patches:
    description: A list of partial manifests, as on the module, which may change the name or the namespace.
    type: raw
"""

EXAMPLES = r"""
- name: Wait for the cluster that a file describes
  rayops.k8s.ray_cluster_status:
    name: "{{ cluster.name }}"
    namespace: "{{ cluster.namespace or omit }}"
    wait_for: Ready
  vars:
    cluster: "{{ lookup('rayops.k8s.ray_identity', src='raycluster.yaml') }}"
"""

RETURN = r"""
_raw:
  description: One mapping, with C(name) and C(namespace). The namespace is empty if the manifest has none.
  type: list
  elements: dict
"""


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[Any], variables: Json | None = None, **options: Any) -> list[dict[str, str]]:
        self.set_options(var_options=variables, direct=options)
        path, source = self.get_option("src"), plain(self.get_option("definition"))
        if terms or not (path or source):
            raise AnsibleError("ray_identity needs a manifest. Give it as src=PATH or definition=MANIFEST.")
        try:
            if path:
                search_path = list((variables or {}).get("ansible_search_path", ()))
                source = read_source(self._loader, locate(self._loader, search_path, path))
            return [
                identify(source, self.get_option("kind"), self.get_option("name"), plain(self.get_option("patches")))
            ]
        except RayOpsError as error:
            raise AnsibleError(str(error)) from None
