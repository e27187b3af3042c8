"""A job's runtime environment with local paths in it."""

import io
import zipfile

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._common.errors import RayOpsError
from ansible_collections.rayops.k8s.plugins.module_utils._ray.local_code import local_code
from ansible_collections.rayops.k8s.plugins.module_utils._ray.package import content_digest, pack

FILES = {
    "job/requirements.txt": "\ufeff# Pinned.\r\nalpha==1 \\\r\n  --hash=sha256:a  # why\r\n\r\n-r more/base.txt\r\n",
    "job/more/base.txt": "git+https://example.test/b#egg=beta",
    "job/loop.txt": "-r loop.txt",
    "job/env.yml": "dependencies: [python=3.10, {pip: [alpha]}]",
    "lib/__init__.py": "",
    "single.py": "",
    "gamma-1-py3-none-any.whl": "wheel",
}
PACKAGES = ["alpha==1    --hash=sha256:a", "git+https://example.test/b#egg=beta"]


@pytest.fixture
def read(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, newline="")
    (tmp_path / "job.zip").write_bytes(pack(str(tmp_path / "job")))

    def read(runtime_env, working_dir="job", warnings=None):
        folder = working_dir and str(tmp_path / working_dir)
        return local_code(runtime_env, folder, (), [str(tmp_path)], [] if warnings is None else warnings)

    return read


@pytest.mark.parametrize("working_dir", ["job", "job.zip"])
@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ({"pip": "requirements.txt"}, {"pip": PACKAGES}),
        ({"uv": "./job/requirements.txt"}, {"uv": PACKAGES}),
        (
            {"pip": {"packages": "requirements.txt", "pip_check": False}},
            {"pip": {"packages": PACKAGES, "pip_check": False}},
        ),
        ({"conda": "env.yml"}, {"conda": {"dependencies": ["python=3.10", {"pip": ["alpha"]}]}}),
    ],
)
def test_a_file_of_packages_is_read(read, working_dir, given, sent):
    code = read(given, working_dir)
    assert code.runtime_env == {**sent, "working_dir": f"gcs://{next(iter(code.uploads))}"}


def test_modules_are_uploaded(read):
    code = read({"py_modules": ["lib/", "single.py", "gamma-1-py3-none-any.whl", "s3://a/b.zip"]}, None)
    folder, single, wheel = code.uploads
    assert code.runtime_env == {"py_modules": [*(f"gcs://{name}" for name in code.uploads), "s3://a/b.zip"]}
    names = [zipfile.ZipFile(io.BytesIO(code.uploads[name])).namelist() for name in (folder, single)]
    assert (names, wheel) == ([["lib/__init__.py"], ["single.py"]], "gamma-1-py3-none-any.whl")


@pytest.mark.parametrize("name", ["job/more/base.txt", "lib/__init__.py", "gamma-1-py3-none-any.whl"])
def test_every_file_that_is_read_is_part_of_the_jobs_identity(read, tmp_path, name):
    given = {"pip": "job/requirements.txt", "py_modules": ["lib", "gamma-1-py3-none-any.whl"]}
    before = read(given, None).digest
    assert read(given, None).digest == before
    (tmp_path / name).write_text("other")
    assert read(given, None).digest != before


def test_what_is_not_local_leaves_the_identity_as_the_first_release_had_it(read, tmp_path):
    given, warnings = {"pip": "/in/the/image.txt", "conda": "named", "py_modules": ["s3://a/b.zip"]}, []
    assert read(given, warnings=warnings).digest == content_digest(pack(str(tmp_path / "job")))
    assert read(given, None) is None
    assert ["taken to be in the image" in warning for warning in warnings] == [True]


def test_a_module_in_the_image_goes_on_the_python_path(read):
    code = read({"py_modules": ["/in/the/image/"]}, None)
    assert code.runtime_env == {"py_modules": [], "env_vars": {"PYTHONPATH": "/in/the:${PYTHONPATH}"}}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"pip": "absent.txt"}, "runtimeEnvYAML.pip: there is no absent.txt"),
        ({"pip": "more"}, "cannot read"),
        ({"pip": "loop.txt"}, "includes itself"),
        ({"conda": "absent.yml"}, "there is no absent.yml"),
        ({"py_modules": ["loop.txt"]}, "is no module"),
    ],
)
def test_a_path_that_cannot_work_is_refused(read, given, words):
    with pytest.raises(RayOpsError, match=words):
        read(given)
