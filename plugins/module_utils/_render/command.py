"""The Ray container's command: the user's own steps, then Ray."""

from __future__ import annotations

from .._common.objects import Json
from .._manifest.raycluster.model import ClusterSpec, GroupSpec
from .labels import overwrites_command
from .start_params import start_command
from .user_command import user_command

# On a line of its own, so that it holds whether the user's script ends in a comment, "&" or a here-document.
_STOP_IF_FAILED = "(exit $?) || exit; set +eux"
# Where the hard limit is below the wanted one, go as far as it allows.
_RAISE_OPEN_FILES = 'ulimit -n "${RAY_START_ULIMIT_OPEN_FILES:-65536}" 2>/dev/null || ulimit -n hard'


def shell(login: bool) -> list[str]:
    return ["/bin/bash", "-cl" if login else "-c", "--"]


def add_command(pod_spec: Json, spec: ClusterSpec, group: GroupSpec) -> None:
    own = user_command(group.ray_container)
    if overwrites_command(spec, group) or own.starts_ray:
        return
    # With exec, SIGTERM reaches Ray rather than a shell that would sit out the grace period.
    script = f"{_RAISE_OPEN_FILES}; exec {start_command(spec, group)}"
    if own.script.strip():
        script = f"{own.script}\n\n{_STOP_IF_FAILED}\n{script}"
    pod_spec["containers"][0].update(command=shell(spec.settings.login_shell or own.login), args=[script])
