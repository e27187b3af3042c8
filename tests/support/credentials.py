"""Plants credentials in manifests, and reads all that an account may."""

import base64
import io
import json
import random
import shlex
import ssl
import zipfile

import urllib3
import yaml

from tests.support.manifests import ray_cluster

MARK = "Zq7"
NAMES = ["password", "api_key", "client_secret", "access_token", "db_pass"]
AWKWARD = ["'", '"', "\\", " ", "$x", ";", "&", "}", ", ", ": ", " #", "=", "%2f", "é", "<", "`", "{{", "\t"]


class Planter:
    """A secret has MARK at both ends and between its awkward parts, so that any piece of one is found."""

    def __init__(self, seed):
        self.planted = []
        self._chance = random.Random(seed)

    def secret(self, parts=AWKWARD):
        pieces = [str(len(self.planted)), *self._chance.sample(parts, 3), str(self._chance.random())[2:6]]
        self.planted.append(MARK + MARK.join(pieces) + MARK)
        return self.planted[-1]

    def name(self):
        return self._chance.choice(NAMES)

    def entry(self):
        return {self.name(): self.secret()}

    def env(self):
        return [
            {"name": self.name().upper(), "value": self.secret()},
            {"name": "JSON", "value": json.dumps(self.entry())},
        ]

    def url(self):
        return f"https://me:{self.secret(['-', '_', '.', '%2f'])}@example.test/a.zip"

    def script(self):
        variable, flag = self.name().upper(), self.name().replace("_", "-")
        return f"{variable}={shlex.quote(self.secret())} prepare --{flag} {shlex.quote(self.secret())}"

    def metadata(self):
        return {"annotations": self.entry(), "labels": {self.name(): self.secret(["-", "_", "."])}}

    def printed(self):
        """As programs print them."""
        return "".join(f"{secret}\n{[secret]!r} {json.dumps(secret)}\n" for secret in self.planted)

    def cluster(self):
        spec = ray_cluster(headServiceAnnotations=self.entry())["spec"]
        spec["headGroupSpec"]["headService"] = {"metadata": self.metadata()}
        for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
            group["rayStartParams"]["redis-password"] = shlex.quote(self.secret())
            group["template"]["metadata"] = self.metadata()
            pod = group["template"]["spec"]
            header = {"name": "Authorization", "value": self.secret()}
            pod["containers"][0].update(
                env=self.env(),
                args=[self.script()],
                startupProbe={"httpGet": {"port": 1, "httpHeaders": [header]}},
                lifecycle={"preStop": {"exec": {"command": ["sh", "-c", self.script()]}}},
            )
            pod["initContainers"] = [
                {"name": "fetch", "image": "fetch", "args": ["--token", self.secret(), self.url()]}
            ]
            pod["containers"].append({"name": "logs", "image": "logs", "args": [f"--password={self.secret()}"]})
            pod["volumes"] = [{"name": "data", "csi": {"driver": "d", "volumeAttributes": self.entry()}}]
        spec["workerGroupSpecs"][0]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "mine"}}]
        return spec

    def runtime_env(self):
        return {"env_vars": self.entry(), "py_modules": [self.url()], "pip": [f"a @ {self.url()}"]}

    def file(self, kind, spec):
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mine"}}
        secret["data"] = {"ANY_NAME": base64.b64encode(self.secret().encode()).decode()}
        main = {"apiVersion": "ray.io/v1", "kind": kind, "metadata": {"name": "demo", **self.metadata()}, "spec": spec}
        return [secret, main]

    def config_map(self):
        data = {**self.entry(), "app.yaml": yaml.safe_dump({"user": "me", **self.entry()}), "run.sh": self.script()}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": data}


def readable_by(account, server, kube):
    """Every object in the namespace that the account may list, by "plural/name", with binary data unpacked."""
    pool = urllib3.PoolManager(ssl_context=ssl.create_default_context(cafile=server.ca_file), timeout=30)

    def get(path):
        answer = pool.request("GET", server.url + path, headers={"Authorization": f"Bearer {account.token}"})
        return answer.json() if answer.status == 200 else {}

    found = {}
    for root in [
        "/api/v1",
        *(f"/apis/{group['preferredVersion']['groupVersion']}" for group in get("/apis")["groups"]),
    ]:
        for resource in get(root).get("resources", ()):
            if resource["namespaced"] and "list" in resource["verbs"]:
                for obj in get(f"{root}/namespaces/{kube.namespace}/{resource['name']}").get("items", ()):
                    files = [_unpacked(base64.b64decode(data)) for data in obj.get("binaryData", {}).values()]
                    found[f"{resource['name']}/{obj['metadata']['name']}"] = json.dumps([obj, files])
    return found


def _unpacked(data):
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return data.decode(errors="replace")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return [_unpacked(archive.read(name)) for name in archive.namelist()]
