"""The objects other than Pods that change owner in a takeover or a handback."""

from __future__ import annotations

from collections.abc import Iterable

from ...._common.objects import Json, Ref, owner_uid
from ...._kube.client import Client
from ...._kube.errors import ApiError
from ...._kube.parallel import in_parallel
from ...._kube.resources import BUILT_IN, POD, Resource


def read_dependents(client: Client, owner: str, generated: Iterable[Ref]) -> dict[Ref, Json]:
    """All that the UID `owner` owns, of the built-in and the generated kinds that the caller may list."""
    kinds = {*BUILT_IN, *((ref.api_version, ref.kind) for ref in generated)}
    resources = [one for kind in sorted(kinds) if (one := client.resource(*kind)) and one.namespaced and one != POD]

    def read(resource: Resource) -> list[Json]:
        def if_owned(obj: Json) -> Json | None:
            return (
                {**obj, "apiVersion": resource.api_version, "kind": resource.kind} if owner_uid(obj) == owner else None
            )

        try:
            return list(filter(None, client.list_all(resource, if_owned)[0]))
        except ApiError as error:
            if not error.is_permission:
                raise
            return []

    return {Ref.of(obj): obj for found in in_parallel(read, resources) for obj in found}


def owners_after(obj: Json, old: str, new: Json) -> list[Json]:
    return [new, *(owner for owner in obj["metadata"].get("ownerReferences", ()) if owner["uid"] != old)]
