"""The Ray container's command: the user's own steps, then Ray."""

from __future__ import annotations

from ..._common.objects import Json
from ..._manifest.raycluster.model import ClusterSpec, GroupSpec
from ..._manifest.raycluster.user_command import owns_command, user_command
from .python import find_python, named_pythons
from .start_params import start_command

# On a line of its own, so that it holds whether the user's script ends in a comment, "&" or a here-document.
_STOP_IF_FAILED = "(exit $?) || exit; set +eux"
# Where the hard limit is below the wanted one, go as far as it allows.
_RAISE_OPEN_FILES = 'ulimit -n "${RAY_START_ULIMIT_OPEN_FILES:-65536}" 2>/dev/null || ulimit -n hard'


def shell(login: bool) -> list[str]:
    return ["/bin/bash", "-cl" if login else "-c", "--"]


def beside_ray(spec: ClusterSpec, group: GroupSpec, script: str) -> Json:
    """The command of a container that we add on the group's image, with the `python` and `ray` that the user's has."""
    own = user_command(group.ray_container)
    if own.changes_python:
        script = f'{find_python(named=named_pythons(own.script))}export PATH="${{python%/*}}:$PATH"\n{script}'
    return {"command": shell(spec.settings.login_shell or own.login), "args": [script]}


def add_command(pod_spec: Json, spec: ClusterSpec, group: GroupSpec) -> None:
    own = user_command(group.ray_container)
    if owns_command(spec, group):
        return
    # With exec, SIGTERM reaches Ray rather than a shell that would sit out the grace period.
    script = f"{_RAISE_OPEN_FILES}; exec {start_command(spec, group)}"
    if own.script.strip():
        script = f"{own.script}\n\n{_STOP_IF_FAILED}\n{script}"
    pod_spec["containers"][0].update(command=shell(spec.settings.login_shell or own.login), args=[script])
