"""Each way of logging in. The audit log says who the server took us for."""

import base64
import json
import os
import shutil
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ansible_collections.rayops.k8s.plugins.module_utils._kube import connection
from ansible_collections.rayops.k8s.plugins.module_utils._kube.client import Client
from ansible_collections.rayops.k8s.plugins.module_utils._kube.credentials import connect
from ansible_collections.rayops.k8s.plugins.module_utils._kube.transport import Transport
from tests.support.manifests import ray_cluster
from tests.support.tunnel import tunnel_to

PLUGIN = """
import json, os, pathlib, sys
assert json.loads(os.environ["KUBERNETES_EXEC_INFO"])["kind"] == "ExecCredential"
calls, answers = pathlib.Path(sys.argv[1]), json.loads(os.environ["ANSWERS"])
with calls.open("a") as file:
    file.write(".")
print(json.dumps({"status": answers[min(calls.stat().st_size, len(answers)) - 1]}))
"""


@pytest.fixture
def who(run, audit):
    """Runs a module with these options alone, and returns the users that its requests came from."""

    def ask(**options):
        mark = audit.mark()
        run("ray_cluster_info", **{"kubeconfig": None, "namespace": None, **options})
        return {request.user for request in audit.requests(since=mark)}

    return ask


@pytest.fixture
def config(server, namespace):
    def build(user, **cluster):
        return {
            "current-context": "here",
            "clusters": [
                {"name": "c", "cluster": {"server": server.url, "certificate-authority": server.ca_file, **cluster}}
            ],
            "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "here", "context": {"cluster": "c", "user": "u", "namespace": namespace}}],
        }

    return build


@pytest.fixture
def certificate(server, editor):
    """A client certificate and its key for the editor's user name."""
    authority = x509.load_pem_x509_certificate(Path(server.ca_file).read_bytes())
    signer = serialization.load_pem_private_key((server.folder / "ca.key").read_bytes(), None)
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, editor.user)])
    builder = x509.CertificateBuilder(
        authority.subject, subject, key.public_key(), 7, now - timedelta(1), now + timedelta(1)
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return builder.sign(signer, hashes.SHA256()).public_bytes(pem).decode(), private.decode()


def plugin(folder, *answers):
    environment = [{"name": "ANSWERS", "value": json.dumps(answers)}]
    arguments = ["-c", PLUGIN, str(folder / "calls")]
    return {
        "exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": sys.executable,
            "args": arguments,
            "env": environment,
        }
    }


def test_a_list_of_kubeconfigs_is_merged_and_the_first_wins(
    who, config, editor, account, server, tmp_path, monkeypatch
):
    other = account("view")
    first = {"current-context": "here", "users": [{"name": "u", "user": {"tokenFile": "token"}}]}
    second = config({"token": other.token}, **{"certificate-authority": "ca.crt"})
    second["users"].append({"name": "v", "user": {"token": other.token}})
    second["contexts"].append({"name": "there", "context": {**second["contexts"][0]["context"], "user": "v"}})
    second["current-context"] = "there"
    for name, content in {
        "a/config": json.dumps(first),
        "a/token": f"{editor.token}\n",
        "b/config": json.dumps(second),
        "empty": "",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    shutil.copy(server.ca_file, tmp_path / "b/ca.crt")
    paths = [tmp_path / name for name in ("missing", "empty", "a/config", "b/config")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))
    assert who() == {editor.user}
    assert who(context="there") == {other.user}


def test_client_certificates(who, config, editor, certificate, server, namespace, tmp_path):
    encoded = [base64.b64encode(part.encode()).decode() for part in certificate]
    assert who(kubeconfig=config(dict(zip(("client-certificate-data", "client-key-data"), encoded, strict=True)))) == {
        editor.user
    }
    assert who(
        kubeconfig=config(
            plugin(tmp_path, dict(zip(("clientCertificateData", "clientKeyData"), certificate, strict=True)))
        )
    ) == {editor.user}
    for name, part in zip(("crt", "key"), certificate, strict=True):
        (tmp_path / name).write_text(part)
    files = {"client_cert": str(tmp_path / "crt"), "client_key": str(tmp_path / "key")}
    assert who(host=server.url, ca_cert=server.ca_file, namespace=namespace, **files) == {editor.user}
    assert who(kubeconfig=server.kubeconfig, namespace=namespace, **files) == {editor.user}


def test_an_exec_plugin_runs_once_and_again_when_its_token_runs_out(
    run, who, config, editor, account, audit, kubelet, tmp_path
):
    assert who(kubeconfig=config(plugin(tmp_path, {"token": editor.token}))) == {editor.user}
    assert (tmp_path / "calls").read_text() == "."

    (tmp_path / "calls").unlink()
    later, kubelet.start_pods = account("edit"), False
    soon = (datetime.now(UTC) + timedelta(seconds=11)).isoformat()
    renewing = config(plugin(tmp_path, {"token": editor.token, "expirationTimestamp": soon}, {"token": later.token}))
    mark = audit.mark()
    assert (
        "is not Ready"
        in run.failing("ray_cluster", definition=ray_cluster(), kubeconfig=renewing, wait_timeout=3)["msg"]
    )
    users = [request.user for request in audit.requests(since=mark)]
    assert (users[0], users[-1], (tmp_path / "calls").read_text()) == (editor.user, later.user, "..")


def test_an_auth_provider_logs_in_and_no_key_is_left_in_a_file(who, config, editor, certificate, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert who(kubeconfig=config({"auth-provider": {"name": "oidc", "config": {"id-token": editor.token}}})) == {
        editor.user
    }
    encoded = [base64.b64encode(part.encode()).decode() for part in certificate]
    inline = config(dict(zip(("client-certificate-data", "client-key-data"), encoded, strict=True)))
    assert who(kubeconfig=inline) == who(kubeconfig=inline) == {editor.user}
    assert list(tmp_path.iterdir()) == []


def test_a_token_file_is_read_again_when_its_token_is_refused(config, editor, namespace, tmp_path):
    (tmp_path / "token").write_text("expired")
    user = {"token": "stale", "tokenFile": str(tmp_path / "token")}
    client = Client(Transport(connect({"kubeconfig": config(user)})), namespace)
    assert client.transport.connection.identity(False).authorization == "Bearer expired"
    (tmp_path / "token").write_text(editor.token)
    assert client.request("GET", f"/api/v1/namespaces/{namespace}/pods", "Pods")["kind"] == "PodList"


def test_a_token_needs_no_kubernetes_package(run, who, server, editor, namespace, monkeypatch):
    monkeypatch.setitem(sys.modules, "kubernetes", None)
    assert who(host=server.url, ca_cert=server.ca_file, api_key=editor.token, namespace=namespace) == {editor.user}
    assert run("ray_cluster_info")["clusters"] == []
    with_a_file = json.loads(Path(editor.kubeconfig).read_text())
    with_a_file["users"][0]["user"] = {"tokenFile": "token"}
    assert "needs the Python package kubernetes" in run.failing("ray_cluster_info", kubeconfig=with_a_file)["msg"]


def test_awxs_variables_and_the_warning_about_unverified_tls(run, who, server, editor, namespace, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", server.kubeconfig)
    for name, value in {
        "HOST": server.url,
        "API_KEY": editor.token,
        "VERIFY_SSL": "True",
        "SSL_CA_CERT": server.ca_file,
    }.items():
        monkeypatch.setenv(f"K8S_AUTH_{name}", value)
    assert who(namespace=namespace) == {editor.user}
    assert run("ray_cluster_info", kubeconfig=None)["warnings"] == []
    monkeypatch.delenv("K8S_AUTH_SSL_CA_CERT")
    assert "Set ca_cert" in run.failing("ray_cluster_info", kubeconfig=None)["msg"]
    monkeypatch.setenv("K8S_AUTH_VERIFY_SSL", "False")
    assert "is not verified" in run("ray_cluster_info", kubeconfig=None)["warnings"][0]


@pytest.mark.parametrize("named_by", ["variable", "option", "context"])
def test_awxs_token_beside_a_kubeconfig_is_never_chosen_in_silence(
    run, who, config, server, editor, audit, tmp_path, monkeypatch, named_by
):
    path = tmp_path / "kubeconfig"
    monkeypatch.setenv("K8S_AUTH_HOST", f"{server.url}/")
    monkeypatch.setenv("K8S_AUTH_API_KEY", editor.token)
    monkeypatch.setenv("K8S_AUTH_KUBECONFIG" if named_by == "variable" else "KUBECONFIG", str(path))
    options = {"kubeconfig": str(path) if named_by == "option" else None}
    options["context"] = "here" if named_by == "context" else None

    path.write_text(json.dumps(config({"token": "staging"}, server="https://127.0.0.1:1")))
    refusal = run.failing("ray_cluster", name="demo", state="absent", **options)["msg"]
    assert f"are for {server.url}, and the kubeconfig is for https://127.0.0.1:1" in refusal
    assert audit.requests() == []
    # The option is a choice, as for a tunnel to the kubeconfig's server.
    assert who(host=server.url, **options) == {editor.user}

    path.write_text(json.dumps(config({"token": "staging"})))
    assert who(**options) == {editor.user}
    assert "K8S_AUTH_API_KEY is used" in run("ray_cluster_info", **options)["warnings"][0]


def test_a_certificate_for_another_name_is_refused(run, config, editor, audit):
    mark = audit.mark()
    other = config({"token": editor.token}, **{"tls-server-name": "other.example.com"})
    assert "other.example.com" in run.failing("ray_cluster_info", kubeconfig=other)["msg"]
    assert audit.requests(since=mark) == []


def test_in_a_pod_the_service_account_is_used(who, server, editor, namespace, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(editor.token)
    (tmp_path / "namespace").write_text(namespace)
    shutil.copy(server.ca_file, tmp_path / "ca.crt")
    monkeypatch.setattr(connection.in_cluster, "__defaults__", (tmp_path,))
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(urlsplit(server.url).port))
    assert who() == {editor.user}


def test_impersonation(run, server, config):
    admin = json.loads(Path(server.kubeconfig).read_text())["users"][0]["user"]
    for options in (
        {"kubeconfig": server.kubeconfig, "impersonate_user": "guest"},
        {"kubeconfig": config({**admin, "as": "guest"})},
    ):
        assert 'User "guest" cannot' in run.failing("ray_cluster_info", **options)["msg"]
    run(
        "ray_cluster_info",
        kubeconfig=server.kubeconfig,
        impersonate_user="guest",
        impersonate_groups=["a", "system:masters", "b"],
    )


def test_proxies(run, server, config, editor):
    with tunnel_to(server.url) as proxy:
        for exception in ("127.0.0.0/8", "other, 127.0.0.1", "*"):
            run("ray_cluster_info", proxy=proxy.url, no_proxy=exception)
        assert proxy.seen == []
        run("ray_cluster_info", proxy=proxy.url, no_proxy="example.com", proxy_headers={"proxy_basic_auth": "me:one"})
        run(
            "ray_cluster_info",
            kubeconfig=config({"token": editor.token}, **{"proxy-url": proxy.url.replace("//", "//me:t%40o@")}),
        )
        logins = [base64.b64decode(headers["Proxy-Authorization"].split()[1]) for headers in proxy.seen]
        assert logins == [b"me:one", b"me:t@o"]


def failing_plugin(*arguments, command="sh"):
    return {"exec": {"apiVersion": "v1", "command": command, "args": list(arguments), "installHint": "Get it from IT."}}


@pytest.mark.parametrize(
    ("user", "options", "words"),
    [
        (None, {"host": "https://127.0.0.1:1"}, "without credentials"),
        (None, {"host": "https://127.0.0.1:1", "api_key": ""}, "without credentials"),
        (None, {"api_key": "lonely-token"}, "without a server"),
        (None, {"client_cert": "/a"}, "client_key is not"),
        (None, {"password": "lonely-password"}, "username is not"),
        (None, {"impersonate_groups": ["a"]}, "impersonate_user is not"),
        (None, {"context": "typo"}, "no context typo (it has: sandbox)"),
        (None, {"kubeconfig": "/no/such/file"}, "No kubeconfig at /no/such/file"),
        (None, {"kubeconfig": "users: [lonely-token\n"}, "not valid YAML"),
        ({"client-certificate-data": "AAAA"}, {}, "only one of a client certificate and its key"),
        ({"tokenFile": "/no/such/token"}, {}, "/no/such/token gave no token"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": "lonely-token"}}}, {}, "gave no token"),
        ({"token": "lonely-token"}, {}, "does not accept these credentials"),
        (failing_plugin("-c", "echo SSO session expired >&2; exit 3"), {}, "exit code 3: SSO session expired"),
        (failing_plugin("-c", "echo lonely-token"), {}, "printed no ExecCredential"),
        (failing_plugin(command="no-such-plugin"), {}, "Get it from IT."),
    ],
)
def test_broken_credentials_fail_and_never_fall_back(run, server, config, audit, monkeypatch, user, options, words):
    monkeypatch.setenv("KUBECONFIG", server.kubeconfig)
    mark = audit.mark()
    message = run.failing("ray_cluster_info", **{"kubeconfig": config(user) if user else None, **options})["msg"]
    assert words in message
    assert "lonely" not in message
    assert [request for request in audit.requests(since=mark) if request.code != 401] == []
