"""Finds the Python that runs Ray, for a command that does not go through the user's own start-up steps."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

_BIN_FOLDER = re.compile(r"(?<![\w$}~.])(/[-\w./]+/bin)\b")
_CONDA_NAME = re.compile(r"(?:activate|run (?:-n|--name)) +(\w[-\w.]*)")
_CONDA_ROOTS = ("/opt/*conda*", '"$HOME"/*conda*', '"$HOME"/.conda', '"$HOME"/*forge*', '"$HOME"/*mamba*')
_VIRTUAL_ENVIRONMENTS = ('"$UV_PROJECT_ENVIRONMENT"', ".venv", '"$HOME"/.venv', "/app/.venv", "/opt/venv")

# POSIX sh, since the keeper's image need not have bash. The brackets keep grep from finding this very script.
_SEARCH = r"""
pick() {
  for python; do
    "$python" -c "import importlib.util as u, sys; sys.exit(not u.find_spec('%(module)s'))" 2>/dev/null </dev/null &&
      return
  done
  return 1
}
of_raylet() {
  for file in $(grep -ls -e '--python_worker_command[=]' /proc/[0-9]*/cmdline); do
    [ "${file%%/*}/root" -ef / ] && tr '\0' '\n' <"$file" | sed -n 's/^--python_worker_command[=]\([^ ]*\).*/\1/p'
  done
}
pick $(of_raylet 2>/dev/null) %(named)s "$(command -v python)" "$(command -v python3)" ||
  pick $(bash -lc 'command -v python python3' 2>/dev/null </dev/null | grep '^/.*/python3*$') %(usual)s || {
  echo "Found no Python with %(module)s. %(advice)s" >&2
  exit 127
}
"""
_ADVICE = "Put its folder in PATH under the Ray container's env, or set login_shell if a profile does that."


def named_pythons(script: str) -> list[str]:
    """Those of the environments that the user's command names, as shell words."""
    named = [shlex.quote(f"{folder}/python") for folder in _BIN_FOLDER.findall(script)]
    named += [f"{root}/envs/{name}/bin/python" for name in _CONDA_NAME.findall(script) for root in _CONDA_ROOTS]
    return named + [f"{folder}/bin/python" for folder in _VIRTUAL_ENVIRONMENTS[:2] if "uv run" in script]


def find_python(module: str = "ray", named: Sequence[str] = (), advice: str = _ADVICE) -> str:
    """Shell text that sets `$python`, or exits. `named` come before the PATH."""
    usual = [*_VIRTUAL_ENVIRONMENTS, *_CONDA_ROOTS, *(f"{root}/envs/*" for root in _CONDA_ROOTS)]
    return _SEARCH % {
        "module": module,
        "named": " ".join(named),
        "usual": " ".join(f"{folder}/bin/python" for folder in usual),
        "advice": advice,
    }
