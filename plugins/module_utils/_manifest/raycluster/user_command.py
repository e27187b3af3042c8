"""Reads the Ray container's own `command` and `args` as a script to run before Ray."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass

from ..._common.objects import Json
from .model import ClusterSpec, GroupSpec

OVERWRITE_COMMAND = "ray.io/overwrite-container-cmd"

_SHELL = re.compile(r"(?:(?:/usr)?/bin/)?(?:ba)?sh")
_SHELL_FLAGS = re.compile(r"-[celux]+")
# KubeRay hands every word to the shell, so manifests use operators, variables and globs as words.
_SHELL_WORD = re.compile(r"&&|\|\||[;|&<]|[12]?>>?|2>&1|(?:[-\w@%+=:,./~*]|\$\w|\$\{\w+\}|\$\(\w+\))+")
_STARTS_RAY = re.compile(r"(?<![-\w.])ray\s+start(?![-\w])|\$[{(]?KUBERAY_GEN_RAY_START_CMD")
_GENERATED = re.compile(r"\$\{?KUBERAY_GEN_RAY_START_CMD")
_REREAD = re.compile(r"(?:\beval|sh\s+-\w*c\w*(?:\s+--)?)\s+(?:\"[^\"]*|'[^']*|[^;&|\n\"']*)$")
_CHANGES_PYTHON = re.compile(
    r"activate|conda|mamba|\b(?:uv|pixi|poetry)\s|PATH=|\bsource\s|(?:^|[;&\n])\s*\.\s|/bin/ray\b"
)
_COMMENT = re.compile(r"(?:^|\s)#.*")
_MESSAGE = re.compile(r"""\b(?:echo|printf)\s(?:"[^"\n]*"|'[^'\n]*'|[^;&|\n"'])*""")


@dataclass(frozen=True)
class UserCommand:
    script: str
    login: bool = False

    @property
    def starts_ray(self) -> bool:
        """Whether the script runs `ray start`, as opposed to mentioning it in a comment or a message."""
        return _STARTS_RAY.search(self._code) is not None

    @property
    def uses_generated(self) -> bool:
        return "KUBERAY_GEN_RAY_START_CMD" in self.script

    @property
    def splits_generated(self) -> bool:
        """Whether the generated command is run as a bare variable, which is split at spaces and keeps its quotes."""
        return any(not _REREAD.search(self._code[: use.start()]) for use in _GENERATED.finditer(self._code))

    @property
    def changes_python(self) -> bool:
        """Whether the Ray that the script leads to may differ from the one on the image's PATH."""
        return _CHANGES_PYTHON.search(self._code) is not None

    @property
    def _code(self) -> str:
        return _COMMENT.sub("", _MESSAGE.sub("", self.script))


def overwrites_command(spec: ClusterSpec, group: GroupSpec) -> bool:
    places = (spec.annotations, group.template_metadata.get("annotations", {}))
    return any(annotations.get(OVERWRITE_COMMAND, "").lower() == "true" for annotations in places)


def owns_command(spec: ClusterSpec, group: GroupSpec) -> bool:
    """Whether the container's command is left as the user wrote it."""
    return overwrites_command(spec, group) or user_command(group.ray_container).starts_ray


def user_command(container: Json) -> UserCommand:
    words = [*container.get("command", ()), *container.get("args", ())]
    if len(words) <= 1 or re.search(r"\s", words[0]):
        # No program has such a name, so this is shell text already: args: ["pip install x"].
        return UserCommand(" ".join(words))
    return _unwrap_shell(words) or UserCommand(" ".join(map(_quote, words)))


def _unwrap_shell(words: list[str]) -> UserCommand | None:
    """Take the script out of `bash -c SCRIPT`, so that what it exports or activates reaches Ray."""
    options = [word for word in words[1:-1] if word != "--"]
    if not _SHELL.fullmatch(words[0]) or not all(_SHELL_FLAGS.fullmatch(option) for option in options):
        return None
    flags = set("".join(options))
    if "c" not in flags:
        return None
    script = "" if words[-1] == "--" else words[-1]
    settings = "".join(sorted(flags & set("eux")))
    return UserCommand(f"set -{settings}\n{script}" if settings else script, login="l" in flags)


def _quote(word: str) -> str:
    return word if _SHELL_WORD.fullmatch(word) else shlex.quote(word)
