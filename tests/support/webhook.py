"""A mutating admission webhook on loopback, as a service mesh or GKE Autopilot has one."""

import base64
import ipaddress
import json
import ssl
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.objects import plain_pod
from tests.support.waiting import eventually

SIDECAR = {"op": "add", "path": "/spec/containers/0", "value": {"name": "mesh-proxy", "image": "mesh"}}
_MARK = {"op": "add", "path": "/metadata/labels/mesh", "value": "on"}


class Denied(Exception):
    """Raised by a webhook's `mutate` to refuse the object."""


class _Injector(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        try:
            operations = [*self.server.mutate(request["object"]), _MARK]
            patch = base64.b64encode(json.dumps(operations).encode()).decode()
            verdict = {"allowed": True, "patchType": "JSONPatch", "patch": patch}
        except Denied as denied:
            verdict = {"allowed": False, "status": {"message": str(denied)}}
        review["response"] = {"uid": request["uid"], **verdict}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())

    def log_message(self, *_):
        pass


def loopback_certificate(folder):
    """A server context for 127.0.0.1, and the self-signed certificate that clients must trust."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=loopback")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "loopback.pem").write_bytes(certificate + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "loopback.pem")
    return context, certificate


def sidecar_webhook(kube, folder):
    return mutating_webhook(kube, folder, lambda _pod: [SIDECAR])


@contextmanager
def mutating_webhook(kube, folder, mutate, deployments=False):
    """`mutate` gives the JSON patch for a new Pod and, if asked for, for each write of a Deployment."""
    rules = [{"apiGroups": [""], "operations": ["CREATE"], "resources": ["pods"]}]
    rules += [{"apiGroups": ["apps"], "operations": ["CREATE", "UPDATE"], "resources": ["deployments"]}] * deployments
    context, certificate = loopback_certificate(folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Injector) as server:
        server.mutate = mutate
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        webhook = {
            "name": "mesh.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kube.namespace}},
            "rules": [{**rule, "apiVersions": ["v1"]} for rule in rules],
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}/",
                "caBundle": base64.b64encode(certificate).decode(),
            },
        }
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
        kube.create({**kind, "metadata": {"name": kube.namespace}, "webhooks": [webhook]})
        try:
            trial = f"{kube.path('pods')}?dryRun=All"
            eventually(lambda: "mesh" in kube.request("POST", trial, plain_pod("x", {"a": "b"}))["metadata"]["labels"])
            yield
        finally:
            kube.delete("mutatingwebhookconfigurations", kube.namespace)
            server.shutdown()
