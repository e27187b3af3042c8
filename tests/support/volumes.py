"""The sandbox has no controller that binds a claim, so a test binds it to a folder of the node."""

from contextlib import contextmanager

from tests.support.waiting import eventually

_ACCESS = {"accessModes": ["ReadWriteOnce"]}
_SIZE = {"storage": "1Gi"}


def claim(name):
    spec = {**_ACCESS, "resources": {"requests": _SIZE}}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec}


def mounting(group, name, path):
    pod = group["template"]["spec"]
    pod["volumes"] = [{"name": name, "persistentVolumeClaim": {"claimName": name}}]
    pod["containers"][0]["volumeMounts"] = [{"name": name, "mountPath": path}]


@contextmanager
def bound(kube, name, image):
    """Gives a function that runs a shell command on the volume, at /volume."""
    volume, uid = f"{kube.namespace}-{name}", kube.get("persistentvolumeclaims", name)["metadata"]["uid"]
    spec = {**_ACCESS, "capacity": _SIZE, "claimRef": {"namespace": kube.namespace, "name": name, "uid": uid}}
    spec["hostPath"] = {"path": f"/run/{volume}", "type": "DirectoryOrCreate"}
    kube.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume}, "spec": spec})
    complete = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    kube.patch("persistentvolumeclaims", name, {"metadata": complete, "spec": {"volumeName": volume}})
    kube.patch("persistentvolumeclaims", name, {"status": {"phase": "Bound"}}, "status")
    container = {"name": "shell", "image": image, "command": ["sleep", "3600"], "securityContext": {"runAsUser": 0}}
    mounting(
        group := {"template": {"spec": {"containers": [container], "terminationGracePeriodSeconds": 0}}},
        name,
        "/volume",
    )
    kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "reader"}, **group["template"]})
    try:
        eventually(lambda: kube.get("pods", "reader")["status"]["phase"] == "Running")
        # A hostPath ignores fsGroup.
        kube.exec("reader", "chmod", "777", "/volume")
        yield lambda command: kube.exec("reader", "sh", "-c", command)
    finally:
        kube.delete("pods", "reader")
        kube.delete("persistentvolumes", volume)
        kube.patch("persistentvolumes", volume, {"metadata": {"finalizers": None}})
