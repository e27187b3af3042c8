"""The `ray` inventory, through the real ansible-inventory. The molecule scenario connects to its hosts."""

import json
import os
from pathlib import Path

import pytest
import yaml
from ansible.parsing.vault import VaultLib, VaultSecret

from tests.support.awx import bearer_token_credential
from tests.support.clusters import names, pods
from tests.support.commands import run_in
from tests.support.kube import Kube
from tests.support.kubelet import Kubelet
from tests.support.manifests import ray_cluster
from tests.support.namespaces import fresh_namespace
from tests.support.objects import plain_pod
from tests.support.packages import without_checkout
from tests.support.playbooks import PROJECT_ROOT

pytestmark = pytest.mark.usefixtures("kubelet")

STATUS = PROJECT_ROOT / "playbooks/raycluster_status.yml"
CACHE = {"cache": True, "cache_plugin": "ansible.builtin.jsonfile", "cache_connection": "cache"}


class Listing:
    def __init__(self, done):
        self.rc, self.text, self.errors = done.returncode, done.stdout, " ".join(done.stderr.split())

    @property
    def groups(self):
        # Text that does not come from a trusted file is wrapped.
        return json.loads(self.text, object_hook=lambda found: found.get("__ansible_unsafe", found))

    @property
    def hosts(self):
        return self.groups["_meta"]["hostvars"]

    def members(self, name):
        group = self.groups.get(name, {})
        return set(group.get("hosts", ())).union(*map(self.members, group.get("children", ())))


@pytest.fixture
def inventory(tmp_path):
    def listing(*cli_args, env=None, check_rc=True, text="", **options):
        (tmp_path / "test.ray.yml").write_text(yaml.safe_dump({"plugin": "rayops.k8s.ray", **options}) + text)
        env = {"ANSIBLE_INVENTORY_UNPARSED_FAILED": "1", "ANSIBLE_INVENTORY_ENABLED": "auto", **(env or {})}
        command = ["ansible-inventory", "--inventory=test.ray.yml", "--list", *cli_args]
        return Listing(run_in(tmp_path, *command, env=env, check_rc=check_rc))

    return listing


def hosts_of(kube, group=None, cluster="demo"):
    return {f"{name}.{kube.namespace}" for name in names(pods(kube, group, cluster))}


def group_of(kube, *parts):
    return "__".join(["ray", kube.namespace.replace("-", "_"), *parts])


def test_clusters_of_one_name_stay_apart_by_namespace_role_and_group(inventory, run, kube, server):
    run("ray_cluster", definition=ray_cluster(groups={"head": 1, "big-cpu": 2}))
    kube.create(plain_pod("stranger", {"ray.io/cluster": "demo", "ray.io/node-type": "worker"}))
    with fresh_namespace(server) as second, Kubelet(other := Kube(server, second)):
        run("ray_cluster", definition=ray_cluster(), namespace=second, kubeconfig=server.kubeconfig)
        listing = inventory(kubeconfig=server.kubeconfig, namespaces=[kube.namespace, second, second])
        assert listing.members(group_of(other, "demo")) == listing.members(group_of(other)) == hosts_of(other)
        assert listing.members("ray_heads") == hosts_of(kube, "headgroup") | hosts_of(other, "headgroup")
    assert len(listing.members("ray")) == 6
    assert listing.members("ray_workers") == listing.members("ray") - listing.members("ray_heads")
    assert listing.members(group_of(kube, "demo", "head")) == hosts_of(kube, "headgroup")
    assert listing.members(group_of(kube, "demo", "workers")) == hosts_of(kube, "head") | hosts_of(kube, "big-cpu")
    assert listing.members(group_of(kube, "demo", "workers", "big_cpu")) == hosts_of(kube, "big-cpu")
    assert "Invalid characters" not in listing.errors


def test_a_double_hyphen_is_not_taken_for_a_separator(inventory, run, kube, editor):
    run("ray_cluster", definition=ray_cluster())
    run("ray_cluster", definition=ray_cluster(name="demo--head"))
    listing = inventory(kubeconfig=editor.kubeconfig)
    assert listing.members(group_of(kube, "demo", "head")) == hosts_of(kube, "headgroup")
    assert listing.members(group_of(kube, "demoX2dX2dhead")) == hosts_of(kube, cluster="demo--head")


def test_a_viewer_gets_connection_variables_and_constructed_groups(inventory, run, kube, account):
    run("ray_cluster", definition=ray_cluster())
    viewer = account("view")
    listing = inventory(
        kubeconfig=viewer.kubeconfig,
        strict=True,
        compose={"title": "ray_cluster_name ~ '/' ~ ray_group"},
        groups={"ready_workers": "ray_ready and ray_node_type == 'worker'"},
        keyed_groups=[{"key": "ray_kubernetes_node", "prefix": "node"}],
    )
    (worker,) = hosts_of(kube, "workers")
    expected = {
        "ansible_connection": "kubernetes.core.kubectl",
        "ansible_kubectl_kubeconfig": viewer.kubeconfig,
        "ansible_kubectl_namespace": kube.namespace,
        "ansible_kubectl_pod": names(pods(kube, "workers"))[0],
        "ansible_kubectl_container": "ray-worker",
        "ray_cluster_name": "demo",
        "ray_image": "rayproject/ray:test",
        "title": "demo/workers",
    }
    assert expected.items() <= listing.hosts[worker].items()
    assert "ray_cluster" not in listing.hosts[worker]
    assert listing.members("ready_workers") == {worker}
    assert listing.members("node_stand_in") == hosts_of(kube)


def test_pods_that_cannot_run_a_command_are_no_hosts(inventory, run, kube, kubelet, editor):
    run("ray_cluster", definition=ray_cluster())
    kubelet.start_pods = kubelet.finish_deletions = False
    kube.delete("pods", names(pods(kube, "workers"))[0])
    run("ray_cluster", definition=ray_cluster(groups={"workers": 2}), wait=False)
    assert pods(kube, "workers")
    assert set(inventory(env={"KUBECONFIG": editor.kubeconfig}).hosts) == hosts_of(kube, "headgroup")


def test_a_pod_cannot_put_a_template_into_a_host_variable(inventory, run, kube, editor):
    run("ray_cluster", definition=ray_cluster(image="{{7*7}}", groups={}))
    (host,) = inventory(env={"KUBECONFIG": editor.kubeconfig}).hosts.values()
    assert "{{" not in json.dumps(host)


@pytest.mark.slow
def test_the_cache_answers_until_it_is_flushed_or_the_scope_changes(inventory, run, kube, audit, server, tmp_path):
    run("ray_cluster", definition=ray_cluster())
    options = {"kubeconfig": server.kubeconfig, "namespace": "{{ lookup('ansible.builtin.env', 'WHERE') }}", **CACHE}
    here = {"WHERE": kube.namespace}
    before = inventory(env=here, **options).hosts
    run("ray_worker_group", cluster="demo", replicas=2)
    mark = audit.mark()
    assert inventory(env=here, **options).hosts == before
    assert audit.requests(since=mark) == []
    # Older releases of ansible-inventory lack this flag.
    run_in(tmp_path, "ansible-playbook", "-i", "test.ray.yml", "--flush-cache", "--list-hosts", STATUS, env=here)
    assert set(inventory(env=here, **options).hosts) == hosts_of(kube) > set(before)
    assert inventory(env={"WHERE": "default"}, **options).hosts == {}


@pytest.mark.parametrize("form", ["environment", "vault", "inline kubeconfig", "kubeconfig text"])
def test_no_credential_reaches_variables_or_the_cache(inventory, run, kube, server, editor, tmp_path, form):
    manifest = ray_cluster()
    manifest["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "A", "value": "hunter2"}]
    run("ray_cluster", definition=manifest)
    (tmp_path / "password").write_text("test")
    sealed = VaultLib().encrypt(editor.token, VaultSecret(b"test")).decode()
    awx = {"HOST": server.url, "API_KEY": editor.token, "VERIFY_SSL": "True", "SSL_CA_CERT": server.ca_file}
    given = {
        "environment": {"env": {f"K8S_AUTH_{name}": value for name, value in awx.items()}},
        "vault": {"host": server.url, "ca_cert": server.ca_file, "text": f"api_key: !vault {json.dumps(sealed)}"},
        "inline kubeconfig": {"kubeconfig": json.loads(Path(editor.kubeconfig).read_text())},
        "kubeconfig text": {"kubeconfig": f"{{{{ lookup('file', '{editor.kubeconfig}', rstrip=false) | string }}}}"},
    }[form]
    listing = inventory("--vault-password-file=password", namespaces=[kube.namespace], **CACHE, **given)
    (cached,) = (path.read_text() for path in (tmp_path / "cache").iterdir())
    assert set(listing.hosts) == hosts_of(kube)
    assert "ray-head" in cached
    assert not [secret for secret in (editor.token, "hunter2") if secret in listing.text + listing.errors + cached]
    for variables in listing.hosts.values():
        assert variables["ansible_kubectl_host"] == server.url
        assert variables["ansible_kubectl_local_env_vars"] == {"KUBECONFIG": os.devnull}


@pytest.mark.parametrize("credential", ["token", "kubeconfig"])
def test_awxs_source_stores_no_path_of_the_syncs_own_files(run, kube, server, editor, tmp_path, credential):
    run("ray_cluster", definition=ray_cluster())
    env = {
        "token": bearer_token_credential(server, editor.token),
        "kubeconfig": {"K8S_AUTH_KUBECONFIG": editor.kubeconfig},
    }[credential]
    env |= {**without_checkout(tmp_path), "RAY_NAMESPACES": f"{kube.namespace}, {kube.namespace}"}
    source = PROJECT_ROOT / "playbooks/ray.yml"

    sync = ["ansible-inventory", f"--inventory={source}", f"--playbook-dir={source.parent}", "--list", "--export"]
    listing = Listing(run_in(tmp_path, *sync, env=env))

    assert set(listing.hosts) == hosts_of(kube)
    assert not [path for path in (server.ca_file, editor.kubeconfig, editor.token) if path in listing.text]


def test_kubectl_gets_the_same_files_identity_and_tls_setting(inventory, run, kube, server, editor):
    run("ray_cluster", definition=ray_cluster())
    files = f"{server.kubeconfig}:{editor.kubeconfig}"
    listing = inventory(kubeconfig=files, namespace=kube.namespace, impersonate_user=editor.user, verify_ssl=False)
    variables = listing.hosts[min(hosts_of(kube))]
    assert variables["ansible_kubectl_local_env_vars"] == {"KUBECONFIG": files}
    assert variables["ansible_kubectl_extra_args"] == f"--as={editor.user} --insecure-skip-tls-verify=true"
    assert "is not verified" in listing.errors


def test_a_template_keeps_its_type_and_a_list_names_kubeconfigs(inventory, run, kube, server, editor):
    run("ray_cluster", definition=ray_cluster())
    options = {"validate_certs": "{{ true }}", "ca_cert": "{{ lookup('env', 'CA') }}"}
    listing = inventory(kubeconfig=[editor.kubeconfig], env={"CA": server.ca_file}, **options)
    variables = listing.hosts[min(hosts_of(kube))]
    assert variables["ansible_kubectl_extra_args"] == "--insecure-skip-tls-verify=false"
    assert variables["ansible_kubectl_ca_cert"] == server.ca_file
    assert variables["ansible_kubectl_kubeconfig"] == editor.kubeconfig


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"namespaces": ["kube-system"]}, "A permission is missing"),
        ({"namespaces": [""]}, "The namespace '' is not valid"),
        ({"kubeconfig": "missing"}, "No kubeconfig at missing"),
        ({"validate_certs": "maybe"}, "validate_certs"),
        ({"api_key": "wrong"}, "does not accept these credentials"),
    ],
)
def test_a_failure_says_what_to_do(inventory, editor, options, words):
    listing = inventory(check_rc=False, **{"kubeconfig": editor.kubeconfig, **options})
    assert listing.rc != 0
    assert words in listing.errors
    assert "Traceback" not in listing.errors
