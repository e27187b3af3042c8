"""Label and field selectors."""

import functools
import re

_TERM = re.compile(r"\s*(!?)([\w./-]+)\s*(?:(==|=|!=)\s*([\w./:-]*)|(in|notin)\s*\(([^)]*)\))?\s*(?:,|$)")


@functools.lru_cache(maxsize=1024)
def selector(labels="", fields=""):
    """A function that says whether an object matches both."""
    label_terms, field_terms = _terms(labels), _terms(fields)

    def matches(obj):
        found = obj["metadata"].get("labels", {})
        for key, values, is_wanted in label_terms:
            if (key in found if values is None else found.get(key) in values) != is_wanted:
                return False
        return not field_terms or all((_field(obj, key) in values) == wanted for key, values, wanted in field_terms)

    return matches


def _terms(text):
    return [
        (
            key,
            {value} if sign else {item.strip() for item in items.split(",")} if word else None,
            not (negation or sign == "!=" or word == "notin"),
        )
        for negation, key, sign, value, word, items in _TERM.findall(text)
    ]


def _field(obj, path):
    for key in path.split("."):
        obj = obj.get(key, {})
    return obj or ""
