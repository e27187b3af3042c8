"""Asks what a ServiceAccount may do, as `kubectl auth can-i --as` does. The built-in `edit` role allows that."""

from __future__ import annotations

import dataclasses

from .client import Client
from .connection import impersonation
from .errors import ApiError
from .resources import Resource
from .transport import Transport


def account_may(client: Client, account: str, verb: str, resource: Resource, name: str) -> bool | None:
    """None if these credentials may not ask."""
    as_account = impersonation(f"system:serviceaccount:{client.namespace}:{account}", None)
    connection = dataclasses.replace(client.transport.connection, impersonation=as_account)
    try:
        # A create is judged before its name is known.
        return Client(Transport(connection), client.namespace).may(
            verb, resource, name="" if verb == "create" else name
        )
    except ApiError as error:
        if error.status != 403:
            raise
        return None
