"""Finding the Python that runs Ray, in an image whose PATH leads to another."""

import subprocess

import pytest

from ansible_collections.rayops.k8s.plugins.module_utils._render.pod.python import find_python, named_pythons
from tests.unit.manifest.builders import HEAD_RAY
from tests.unit.render.pods import head

#: No real Python has it, so only the stand-ins below are found.
MODULE = "only_here"


def environment(shell, folder):
    (shell.directory / folder / "bin").mkdir(parents=True)
    shell.install(f"{folder}/bin/python", "true")
    return f"{shell.directory}/{folder}/bin/python"


def found(shell, script=""):
    return shell.run({"command": ["sh", "-c", f'{find_python(MODULE, named_pythons(script))}realpath "$python"']})


@pytest.mark.parametrize("folder", [".venv", "anaconda3", "miniconda3/envs/ml", ".conda/envs/ml"])
def test_the_usual_places(shell, folder):
    python = environment(shell, folder)
    assert found(shell).stdout.strip() == python


def test_a_login_shells_path(shell):
    python = environment(shell, "elsewhere")
    (shell.directory / ".bash_profile").write_text("echo Welcome; PATH=~/elsewhere/bin:$PATH")
    assert found(shell).stdout.strip() == python


@pytest.mark.parametrize(
    ("script", "folder"),
    [("conda activate ml", "anaconda3/envs/ml"), ("uv run ray start", ".venv"), ("source {home}/e/bin/activate", "e")],
)
def test_the_environment_that_the_command_names_beats_the_path(shell, script, folder):
    shell.install("python", "true")
    environment(shell, "anaconda3/envs/another")
    python = environment(shell, folder)
    assert found(shell, script.format(home=shell.directory)).stdout.strip() == python


def test_the_running_raylets_python_beats_all(shell):
    shell.install("python", "true")
    python = environment(shell, "elsewhere")
    raylet = ["sh", "-c", "echo; read -r line", f"--python_worker_command={python} worker.py"]
    with subprocess.Popen(raylet, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert found(shell).stdout.strip() == python


def test_with_none_it_says_what_to_set(shell):
    result = found(shell)
    assert (result.returncode, "set login_shell" in result.stdout) == (127, True)


def test_the_autoscaler_runs_the_ray_that_the_head_activates(shell):
    environment(shell, "anaconda3/envs/ml")
    shell.install("anaconda3/envs/ml/bin/ray", 'echo "ml: $1"')
    pod = head({"spec.enableInTreeAutoscaling": True, f"{HEAD_RAY}.args": ["conda activate ml"]})
    assert shell.run(pod["spec"]["containers"][1]).stdout == "ml: kuberay-autoscaler\n"
