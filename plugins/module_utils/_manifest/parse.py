"""Reads YAML or JSON text into documents, keeping the spelling of unquoted values."""

from __future__ import annotations

import json
import re
from typing import Any

from .._common.errors import ManifestError
from .findings import Findings
from .limits import TOO_DEEP, check_shape, check_size
from .scalar import Scalar
from .yaml_reader import read_yaml

_JSON = json.JSONDecoder(parse_float=lambda written: Scalar(written, float(written)))
_JSON_TOKEN = re.compile(r'(?P<text>"[^"\\]*(?:\\.[^"\\]*)*")(?P<colon>\s*:)?|[{}]')
_BETWEEN_DOCUMENTS = re.compile(r"\s*(?:---\s+)?")


def documents_in(given: Any, findings: Findings) -> list[Any]:
    """Text is parsed. What Ansible has parsed is one document, held to the same limits."""
    if isinstance(given, (str, bytes)):
        return parse_documents(given, findings)
    check_shape([given])
    return [given]


def parse_documents(source: str | bytes, findings: Findings) -> list[Any]:
    """The one reader of a user's YAML, whether a file or text inside one, so that the limits hold for all of it."""
    check_size(source)
    documents = _parsed(source, findings)
    check_shape(documents)
    return documents


def _parsed(source: str | bytes, findings: Findings) -> list[Any]:
    # Files joined with cat keep their byte order marks, and `copy` on Windows ends them with Ctrl-Z.
    content = decode(source).lstrip("\ufeff").replace("\n\ufeff", "\n").rstrip("\x1a")
    if content.startswith("$ANSIBLE_VAULT;"):
        raise ManifestError("The manifest is encrypted with Ansible Vault. Give it as src, with the Vault password.")
    try:
        # JSON goes first because YAML refuses some of it, such as tabs and escaped emoji.
        documents = _read_json(content)
    except ValueError:
        return read_yaml(content, findings)
    except RecursionError:
        raise ManifestError(TOO_DEEP) from None
    _find_duplicate_keys(content, findings)
    return documents


def decode(source: str | bytes) -> str:
    if isinstance(source, str):
        return str.__str__(source)  # The C parser takes no subclass, and Ansible's strings are one.
    try:
        return source.decode(json.detect_encoding(source))
    except UnicodeDecodeError as error:
        line = source.count(b"\n", 0, error.start) + 1
        raise ManifestError(f"The manifest is not UTF-8 or UTF-16 text at line {line}. Save it as UTF-8.") from None


def _read_json(content: str) -> list[Any]:
    """One value, or several in a row as jq prints them."""
    documents, position = [], 0
    while (gap := _BETWEEN_DOCUMENTS.match(content, position)) and gap.end() < len(content):
        document, position = _JSON.raw_decode(content, gap.end())
        documents.append(document)
    return documents


def _find_duplicate_keys(valid_json: str, findings: Findings) -> None:
    """The decoder's hooks are not told the line."""
    open_objects: list[set[str]] = []
    line, counted = 1, 0
    for token in _JSON_TOKEN.finditer(valid_json):
        if token[0] == "{":
            open_objects.append(set())
        elif token[0] == "}":
            open_objects.pop()
        elif token["colon"]:
            key = token["text"][1:-1]
            if key in open_objects[-1]:
                line, counted = line + valid_json.count("\n", counted, token.start()), token.start()
                findings.warn_of_duplicate(key, line)
            open_objects[-1].add(key)
