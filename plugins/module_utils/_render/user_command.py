"""Reads the Ray container's own `command` and `args` as a script to run before Ray."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass

from .._common.objects import Json

_SHELL = re.compile(r"(?:(?:/usr)?/bin/)?(?:ba)?sh")
_SHELL_FLAGS = re.compile(r"-[celux]+")
# KubeRay hands every word to the shell, so manifests use operators, variables and globs as words.
_SHELL_WORD = re.compile(r"&&|\|\||[;|&<]|[12]?>>?|2>&1|(?:[-\w@%+=:,./~*]|\$\w|\$\{\w+\}|\$\(\w+\))+")
_STARTS_RAY = re.compile(r"(?<![-\w.])ray\s+start(?![-\w])|\$[{(]?KUBERAY_GEN_RAY_START_CMD")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_MESSAGE = re.compile(r"""\b(?:echo|printf)\s(?:"[^"\n]*"|'[^'\n]*'|[^;&|\n"'])*""")


@dataclass(frozen=True)
class UserCommand:
    script: str
    login: bool = False

    @property
    def starts_ray(self) -> bool:
        """Whether the script runs `ray start`, as opposed to mentioning it in a comment or a message."""
        return _STARTS_RAY.search(_COMMENT.sub("", _MESSAGE.sub("", self.script))) is not None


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
