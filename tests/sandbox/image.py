"""Builds container images with no Docker and no registry: a Debian layer, and a layer for each Ray version."""

import hashlib
import json
import platform
import shutil
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from uv import find_uv_bin

from tests.sandbox.cache import cached
from tests.sandbox.commands import SYSTEM_PATH, progress, run

RAY_VERSION = "2.61.0"
#: Like the Ray that most manifests name, and the first with a token.
OLDER_RAY = "2.52.1"
#: The first whose autoscaler can ask the keeper.
OLDEST_AUTOSCALER = "2.41.0"
#: The oldest release that the collection supports.
OLDEST_RAY = "2.34.0"
# An old Ray sets no upper bounds and fails with today's libraries. Its public image has those of its own time.
LIBRARIES_AS_OF = {OLDEST_RAY: "2024-08-15", OLDEST_AUTOSCALER: "2025-02-01", OLDER_RAY: "2025-12-15"}
#: After a version, it asks for an image that also has Ray Data and Ray Train.
WITH_DATA = "-data"
# Part of every cache name here and of the image store's: raise it when the images' contents change.
RECIPE = 1
PAUSE_IMAGE, PAUSE = "localhost/pause:sandbox", {"Cmd": ["sleep", "infinity"]}

DEBIAN_RELEASE, PYTHON_VERSION, GLIBC_MINOR = "bookworm", "3.11", 36
DEBIAN_PACKAGES = "python3,wget,procps,openssl,ca-certificates,libstdc++6,redis-server"
SITE_PACKAGES = f"usr/local/lib/python{PYTHON_VERSION}/dist-packages"
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def ray_image(version: str) -> str:
    return f"rayproject/ray:{version}"


def qualified(name: str) -> str:
    """The name under which the kubelet looks an image up: `ray` is `docker.io/library/ray:latest`."""
    first, slash, _ = name.partition("/")
    if not slash:
        name = f"docker.io/library/{name}"
    elif "." not in first and ":" not in first and first != "localhost":
        name = f"docker.io/{name}"
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"


def pause_archive() -> Path:
    def build(folder: Path) -> None:
        write_archive(folder, {PAUSE_IMAGE: PAUSE}, [_debian_layer()])

    return cached(f"image-{RECIPE}-pause", build) / "image.tar"


def ray_archive(version: str) -> Path:
    def build(folder: Path) -> None:
        root, layer = folder / "root", folder / "ray.tar"
        root.mkdir()
        run("tar", "--extract", "--numeric-owner", "--file", _debian_layer(), "--directory", root)
        progress(f"building the image of Ray {version} (once; a minute or two)")
        _install_ray(root, version)
        # The modes must not depend on the builder's umask, as the image does not run as root.
        run("tar", "--create", "--mode=a+rX", "--file", layer, "--directory", root, "usr/local", timeout=600)
        shutil.rmtree(root)
        # The user is a number, as in the public image, so that runAsNonRoot can verify it.
        settings = {"User": "1000", "WorkingDir": "/home/ray", "Cmd": ["/bin/bash"]}
        write_archive(folder, {qualified(ray_image(version)): settings}, [_debian_layer(), layer])
        layer.unlink()

    return cached(f"image-{RECIPE}-ray-{version}", build) / "image.tar"


def _debian_layer() -> Path:
    def add_user(root: Path) -> None:
        _run_inside(root, "useradd", "--create-home", "--uid=1000", "--gid=users", "--shell=/bin/bash", "ray")
        _run_inside(root, "chmod", "755", "/home/ray")
        (root / "usr/local/bin/python").symlink_to("/usr/bin/python3")

    return debian_with(DEBIAN_PACKAGES, "debian", add_user)


def debian_with(packages: str, name: str, finish: Callable[[Path], None] = lambda _root: None) -> Path:
    def build(folder: Path) -> None:
        progress(f"building the base image {name} (once; about a minute)")
        root = folder / "root"
        # A mount namespace keeps an interrupted debootstrap from leaving /proc mounted in the cache.
        isolated = ["env", f"PATH={SYSTEM_PATH}", "unshare", "--mount"]
        run(*isolated, "debootstrap", "--variant=minbase", f"--include={packages}", DEBIAN_RELEASE, root, timeout=1800)
        finish(root)
        unwanted = [f"--exclude={path}" for path in ("./dev/*", "*.deb", "./var/lib/apt/lists/*", "./usr/share/doc")]
        run("tar", "--create", "--file", folder / "debian.tar", "--directory", root, *unwanted, ".", timeout=600)
        shutil.rmtree(root)

    return cached(f"image-{RECIPE}-{name}", build) / "debian.tar"


def _install_ray(root: Path, tag: str) -> None:
    version, extras = tag.removesuffix(WITH_DATA), "default,serve" + ",data,train" * tag.endswith(WITH_DATA)
    site = root / SITE_PACKAGES
    install = [find_uv_bin(), "pip", "install", "--no-cache", "--only-binary=:all:", f"--python={sys.executable}"]
    system = f"{platform.machine()}-manylinux_2_{GLIBC_MINOR}"
    for_the_image = [f"--target={site}", f"--python-version={PYTHON_VERSION}", f"--python-platform={system}"]
    dated = [f"--exclude-newer={LIBRARIES_AS_OF[version]}"] if version in LIBRARIES_AS_OF else []
    run(*install, *for_the_image, *dated, f"ray[{extras}]=={version}", "pip", timeout=1800)
    (site / ".lock").unlink(missing_ok=True)
    for name in ("ray", "serve", "pip"):
        # uv wrote the path of this machine's interpreter, in a line or three, above the first import.
        source = (site / "bin" / name).read_text()
        script = root / "usr/local/bin" / name
        script.write_text("#!/usr/bin/python3\n" + source[source.index("\nimport ") + 1 :])
        script.chmod(0o755)
    # Without bytecode every Ray process starts seconds later. Some packages ship files that do not compile.
    compile_all = f"import compileall; compileall.compile_dir('/{SITE_PACKAGES}', quiet=2)"
    _run_inside(root, "python3", "-c", compile_all)


def _run_inside(root: Path, *argv: str) -> None:
    run("env", "-i", f"PATH={SYSTEM_PATH}", "chroot", root, *argv, timeout=900)


def write_archive(folder: Path, images: Mapping[str, Mapping[str, object]], layers: list[Path]) -> None:
    """Write folder/image.tar in the format of `docker save`. The images have their own settings, and all the layers."""
    parts = folder / "parts"
    parts.mkdir()
    digests = []
    for layer in layers:
        (parts / layer.name).hardlink_to(layer)
        with layer.open("rb") as file:
            digests.append(f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}")
    manifest = []
    for number, (name, settings) in enumerate(images.items()):
        config = {
            "architecture": ARCHITECTURES[platform.machine()],
            "os": "linux",
            "config": {"Env": [f"PATH={SYSTEM_PATH}", "HOME=/home/ray", "LANG=C.UTF-8"], **settings},
            "rootfs": {"type": "layers", "diff_ids": digests},
        }
        (parts / f"config-{number}.json").write_text(json.dumps(config))
        manifest.append({"Config": f"config-{number}.json", "RepoTags": [name], "Layers": [it.name for it in layers]})
    (parts / "manifest.json").write_text(json.dumps(manifest))
    members = sorted(part.name for part in parts.iterdir())
    run("tar", "--create", "--file", folder / "image.tar", "--directory", parts, *members, timeout=600)
    shutil.rmtree(parts)
