"""Launches the shipped job templates as AWX does: under ansible-runner, from a copy of the project."""

import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tests.sandbox.server import Server
from tests.support.ansible_core import ansible_bin
from tests.support.playbooks import PROJECT_ROOT

AWX_FOLDER = PROJECT_ROOT / "extensions/awx"
JOB_TEMPLATES = {
    Path(template["playbook"]).stem: template
    for template in yaml.safe_load((AWX_FOLDER / "job_templates.yml").read_text())
}


@dataclass(frozen=True)
class Job:
    successful: bool
    artifacts: dict[str, Any]
    output: str
    events: list[dict[str, Any]]

    def reveals(self, secret: str) -> bool:
        """Whether anything that AWX would store holds the secret."""
        return secret in self.output or secret in json.dumps(self.events)


def bearer_token_credential(server: Server, token: str) -> dict[str, str]:
    """All that AWX's built-in Kubernetes credential sets."""
    return {
        "K8S_AUTH_HOST": server.url,
        "K8S_AUTH_API_KEY": token,
        "K8S_AUTH_VERIFY_SSL": "True",
        "K8S_AUTH_SSL_CA_CERT": server.ca_file,
    }


def run_job(
    programs: Path, folder: Path, project: Path, playbook: str, extra_vars: str, env: dict[str, str], *flags: str
) -> Job:
    """`extra_vars` is YAML. A failed playbook is no error here: its recap tells."""
    private = Path(tempfile.mkdtemp(prefix="job-", dir=folder))
    for name, text in {"env/extravars": extra_vars, "inventory/hosts": "localhost\n"}.items():
        (private / name).parent.mkdir()
        (private / name).write_text(text)
    environment = {
        "PATH": f"{programs}:/usr/bin:/bin",
        "HOME": str(private),
        "LC_ALL": "C.UTF-8",
        "ANSIBLE_NOCOLOR": "1",
        "ANSIBLE_REMOTE_TMP": str(private / "tmp"),
        "ANSIBLE_COLLECTIONS_PATH": str(private / "requirements_collections"),
        # An execution environment has no editable install to find the collection by.
        "ANSIBLE_COLLECTIONS_SCAN_SYS_PATH": "false",
        **env,
    }
    argv = [programs / "ansible-runner", "run", private, "--project-dir", project, "--playbook", playbook]
    argv += ["--ident", "job", f"--cmdline={' '.join(flags)}"]
    process = subprocess.run(
        argv, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=840, check=False
    )
    events = [json.loads(path.read_text()) for path in (private / "artifacts/job/job_events").glob("*.json")]
    events.sort(key=lambda event: event["counter"])
    output = process.stdout + process.stderr
    recaps = [event["event_data"] for event in events if event["event"] == "playbook_on_stats"]
    assert recaps, f"The job has no recap:\n{output}"
    return Job(process.returncode == 0, recaps[0].get("artifact_data", {}), output, events)


class Awx:
    def __init__(self, credential: dict[str, str], folder: Path) -> None:
        self.credential = credential
        self.programs = ansible_bin()
        self._folder = folder
        self.project = folder / "project"
        not_in_git = shutil.ignore_patterns(".*", "__pycache__", "dist")
        shutil.copytree(PROJECT_ROOT, self.project, symlinks=True, ignore=not_in_git)

    def launch(
        self,
        playbook: str,
        *,
        succeeds: bool = True,
        check: bool = False,
        template_vars: Any = None,
        workflow: Any = None,
        **answers: str,
    ) -> Job:
        """Launch the playbook's job template. `template_vars` are as if an administrator had edited it.

        As a node, it has a `workflow`: the artifacts so far, and the workflow's own variables.
        """
        __tracebackhide__ = True
        template = JOB_TEMPLATES[playbook]
        artifacts, of_workflow = workflow or ({}, {})
        # In AWX's order of precedence. The answers come last, since they are the workflow's.
        variables = {**template.get("extra_vars", {}), **(template_vars or {}), **artifacts, **of_workflow}
        variables = {name: value for name, value in variables.items() if name not in filled_survey(template, answers)}
        lines = [f"{name}: {json.dumps(value)}" for name, value in variables.items()]
        # AWX keeps Jinja in an answer literal.
        lines += [f"{name}: !unsafe {json.dumps(text)}" for name, text in filled_survey(template, answers).items()]
        flags = ["--diff", *(["--check"] if check or template.get("job_type") == "check" else [])]
        where = (self.programs, self._folder, self.project)
        job = run_job(*where, template["playbook"], "\n".join(lines), self.credential, *flags)
        assert job.successful == succeeds, job.output
        if token := self.credential.get("K8S_AUTH_API_KEY"):
            assert not job.reveals(token)
        return job


def filled_survey(template: dict[str, Any], answers: dict[str, str]) -> dict[str, str]:
    """Every question's text, with the default or empty text where there is no answer."""
    questions = {question["variable"]: question for question in template["survey"]}
    assert answers.keys() <= questions.keys(), "The survey does not ask for this"
    filled = {name: answers.get(name, question.get("default", "")) for name, question in questions.items()}
    for name, text in filled.items():
        assert isinstance(text, str), name
        assert text or not questions[name]["required"], name
        assert text in questions[name].get("choices", [text]), name
    return filled


def refusals(job_template: dict[str, Any], given: dict[str, Any]) -> list[str]:
    """The variables for which AWX 24.6 answers a schedule with HTTP 400. `job_template` is the loader's call."""
    questions = {question["variable"]: question for question in job_template["survey_spec"]["spec"]}

    def is_taken(name: str, value: Any) -> bool:
        if name not in questions:
            return bool(job_template.get("ask_variables_on_launch"))
        return isinstance(value, str) and value in questions[name].get("choices", [value])

    return [name for name, value in given.items() if not is_taken(name, value)]
