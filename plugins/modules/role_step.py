#!/usr/bin/python
# Copyright the rayops.k8s authors
# SPDX-License-Identifier: Apache-2.0

from __future__ import annotations

DOCUMENTATION = r"""
module: role_step
version_added: 0.3.0
author: The rayops.k8s authors (!UNKNOWN)
short_description: Run a module for one of this collection's roles
description:
  - Runs O(module) with options from the role's variables, so that C(raycluster_force) gives C(force). A variable that
    is unset or empty is left out.
  - Variables win over O(options), and those over the play's C(module_defaults) for the module and its group.
  - A variable of the role that is set, and that the step neither passes on nor documents, draws a warning.
  - Only the collection's roles and playbooks are meant to use this, and it may change with any release. In your own
    tasks, call the module itself.
options:
  step:
    description: The role and its entry point, as in V(raycluster.scale). For a playbook with no role, V(ray.apply).
    type: str
    required: true
  title:
    description: What messages call the step, as in V(a scale).
    type: str
    required: true
  module:
    description: The full name of the module to run. The task's result is that module's.
    type: str
    required: true
  options:
    description: The options that the task sets itself.
    type: dict
    default: {}
  from_variables:
    description:
      - The options that variables may set, as a list, or V(all).
      - Of the connection options, V(all) has only C(namespace), C(kubeconfig) and C(context).
    type: raw
    required: true
  except_for:
    description: The options that V(all) leaves out.
    type: list
    elements: str
    default: []
  removes:
    description:
      - Whether the step removes things whatever its C(state). One that does, or whose C(state) does, refuses an unused
        variable that may have been meant to narrow or redirect it.
    type: bool
    default: false
  refusal:
    description: What is wrong with the variables. Unless it is empty, the task fails with it and runs nothing.
    type: str
"""

EXAMPLES = r"""
- name: Tear down the service
  rayops.k8s.role_step:
    step: rayservice.teardown
    title: a teardown
    module: rayops.k8s.ray_service
    options:
      state: absent
    from_variables: [name, namespace, wait_timeout]
"""
