"""Variables that send the `kubernetes.core.kubectl` connection to the server that the inventory asked."""

from __future__ import annotations

import os

from ..module_utils._common.objects import Json
from ..module_utils._kube.connection import Connection
from ..module_utils._kube.kubeconfig import is_inline

#: Options that name a file, and the variable in which the connection looks for it by itself.
_FILES = {"ca_cert": "K8S_AUTH_SSL_CA_CERT", "client_cert": "K8S_AUTH_CERT_FILE", "client_key": "K8S_AUTH_KEY_FILE"}


def kubectl_variables(options: Json, connection: Connection) -> Json:
    """Paths and names only. A token or a password reaches kubectl through K8S_AUTH_*, which the connection reads."""
    variables: Json = {
        f"ansible_kubectl_{name}": _absolute(options[name])
        for name, variable in _FILES.items()
        if options[name] and not _is_inherited(options[name], variable)
    }
    environment = _proxy_environment(options)
    kubeconfig, context = options["kubeconfig"], options["context"]
    if is_inline(kubeconfig) or (options["host"] and not kubeconfig and not context):
        # Or kubectl would act as whoever ~/.kube/config names.
        environment["KUBECONFIG"] = os.devnull
        variables["ansible_kubectl_host"] = connection.host
    else:
        given = kubeconfig.split(os.pathsep) if isinstance(kubeconfig, str) else kubeconfig or ()
        paths = [_absolute(path) for path in given if path]
        if len(paths) > 1:
            # --kubeconfig takes one file; only the variable takes a list.
            environment["KUBECONFIG"] = os.pathsep.join(paths)
            variables["ansible_kubectl_kubeconfig"] = ""
        elif paths and not _is_inherited(paths[0], "K8S_AUTH_KUBECONFIG"):
            variables["ansible_kubectl_kubeconfig"] = paths[0]
        if context:
            variables["ansible_kubectl_context"] = context
        if options["host"]:
            variables["ansible_kubectl_host"] = connection.host
    if environment:
        variables["ansible_kubectl_local_env_vars"] = environment
    if flags := _flags(options):
        variables["ansible_kubectl_extra_args"] = " ".join(flags)
    return {
        "ansible_connection": "kubernetes.core.kubectl",
        # The connection hands any value of this, K8S_AUTH_VERIFY_SSL's too, to kubectl as a stray argument.
        "ansible_kubectl_validate_certs": "",
        **variables,
    }


def _is_inherited(path: str, variable: str) -> bool:
    """AWX stores host variables, and gives each job a credential's files under new names."""
    return os.environ.get(variable) == _absolute(path)


def _flags(options: Json) -> list[str]:
    flags = [f"--as={options['impersonate_user']}"] if options["impersonate_user"] else []
    flags += [f"--as-group={group}" for group in options["impersonate_groups"] or ()]
    if options["validate_certs"] is not None:
        flags.append(f"--insecure-skip-tls-verify={str(not options['validate_certs']).lower()}")
    return flags


def _proxy_environment(options: Json) -> dict[str, str]:
    proxy = options["proxy"] or ""
    # A URL with a user in it is a credential.
    environment = {"HTTPS_PROXY": "" if "@" in proxy else proxy, "NO_PROXY": options["no_proxy"]}
    return {name: value for name, value in environment.items() if value}


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
