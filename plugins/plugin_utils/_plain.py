"""Ansible's values as the engine expects them."""

from __future__ import annotations

import datetime
import json
from collections.abc import Mapping
from typing import Any


def plain(value: Any) -> Any:
    """What a module would receive: built-in types only, and Vault's text decrypted. libyaml refuses all others."""
    return json.loads(json.dumps(value, default=_encodable))


def _encodable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.isoformat() if isinstance(value, datetime.date) else str(value)
