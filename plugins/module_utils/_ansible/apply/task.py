"""The module ray_apply: previews every object, and only then applies them in the order of their needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..._common.errors import RayOpsError
from ..._common.objects import Json, Ref
from ..._common.redact import secrets_in
from ..._common.words import listed
from ..._engine.context import Context
from ..._engine.plan import Digest, Item, NotApproved
from ..._kube.parallel import in_parallel
from ..._kube.snapshot import SnapshotClient
from ..._manifest.repository import Repository
from ..._manifest.sources import parsed, read_sources
from ..._store.rayjob import JobRecord
from ..._store.records import read_record
from ..session import Session, check_label
from .members import Members, users_of
from .part import Outcome, Part, run_part
from .parts import WORK, parts_of, removal_of, without_its_job
from .preview import check_quota, preview_parts
from .report import is_settled, refuse_failed_previews, report


def ray_apply(session: Session) -> Json:
    params, repository = session.params, _repository(session)
    context = session.connect(None, repository.namespace)
    run = _Run(session, context, repository)
    previews, removals = run.preview()
    if session.check_mode:
        return report(context, [*previews, *removals], run.left, prunes=params["prune"])
    outcomes = run.apply(previews)
    if not any(outcome.error for outcome in outcomes):
        outcomes += run.prune(removals)
    elif params["prune"] and removals:
        context.warnings.append("Nothing was pruned, since what replaces it may be among what has failed.")
    run.note(outcomes)
    return report(context, outcomes, run.left, prunes=params["prune"])


def _repository(session: Session) -> Repository:
    params = session.params
    check_label("set", params["set"])
    if params["prune"] and not params["set"]:
        raise RayOpsError("prune needs set, which says what belongs together. Give the set a name.")
    files = read_sources([path for path in params["src"] or () if path], session.read_file)
    files += [] if params["definition"] is None else [parsed("definition", "", params["definition"])]
    repository = Repository(files, params["namespace"])
    session.warnings += repository.warnings
    session.scrubber.add(secrets_in([entry.document for entry in repository.entries.values() if not entry.is_ray]))
    if not repository.entries:
        raise RayOpsError("There is no manifest to apply, so nothing was changed or pruned. Check the source.")
    if repository.empty_files and params["prune"]:
        raise RayOpsError(
            f"{listed(repository.empty_files)} holds no manifest, and may have lost it. Nothing was changed or pruned. "
            "Restore the file, or remove it."
        )
    session.warnings += [f"{label} holds no manifest." for label in repository.empty_files]
    return repository


class _Run:
    def __init__(self, session: Session, context: Context, repository: Repository) -> None:
        self._session = session
        self._context = context
        self._repository = repository
        self._snapshot = SnapshotClient(context.client)
        name = session.params["set"]
        self._members = Members(self._snapshot, name, repository) if name else None
        #: The jobs that delete themselves and have not yet, each with a digest of its request.
        self._to_remember: dict[Ref, str] = {}

    @property
    def left(self) -> list[Ref]:
        return sorted(self._members.left) if self._members else []

    def preview(self) -> tuple[list[Outcome], list[Outcome]]:
        """Of what is applied, and of what is pruned. Whatever can be found wrong beforehand is found here."""
        session, plan = self._session, self._session.plan
        previews = preview_parts(session, self._snapshot, list(parts_of(self._repository, session.params)))
        plan.asks("parts", sorted([*one.part.ref, one.plan.digest.request] for one in previews))
        previews = [self._unless_it_has_run(one) for one in previews]
        refuse_failed_previews(previews)
        check_quota(self._snapshot, previews)
        removals = self._preview_removals()
        try:
            plan.add(item for outcome in (*previews, *removals) for item in outcome.plan.items.values())
        except NotApproved as refusal:
            raise RayOpsError(f"{refusal}\nNothing was changed.") from refusal
        if self._members and session.check_mode:
            if session.params["prune"]:
                self._members.note_pruning([removal.part.ref for removal in removals])
            self._members.store(self._snapshot, self._context.log, check_mode=True)
        return previews, removals

    def apply(self, previews: Sequence[Outcome]) -> list[Outcome]:
        """The other documents that no manifest names come first, since one may be a Role or a quota for the rest."""
        documents = [one for one in previews if one.part.ref.kind not in WORK]
        outcomes = [self._carry_out(one) for one in documents if one.part.ref.kind == "Namespace"]
        if self._members and not any(outcome.error for outcome in outcomes):
            # Before they are made, so that an interrupted run leaves none that the set does not know of.
            self._members.store(self._context.client, self._context.log)
        # The API server takes a binding only once it has the role.
        for are_bindings in (False, True):
            wave = [one for one in documents if one.part.ref.kind.endswith("RoleBinding") == are_bindings]
            outcomes += in_parallel(self._carry_out, [one for one in wave if one.part.ref.kind != "Namespace"])
        jobs_on: dict[str, list[Outcome]] = {
            one.part.ref.name: [] for one in previews if one.part.ref.kind == "RayCluster"
        }
        roots = list[Outcome]()
        for preview in (one for one in previews if one.part.ref.kind in WORK):
            jobs_on.get(self._repository.entries[preview.part.ref].selected_cluster, roots).append(preview)

        def with_its_jobs(preview: Outcome) -> list[Outcome]:
            outcome = self._carry_out(preview)
            jobs = jobs_on[preview.part.ref.name] if preview.part.ref.kind == "RayCluster" else []
            if outcome.error:
                return [outcome, *(_skipped(job, preview.part) for job in jobs)]
            return [outcome, *in_parallel(self._carry_out, jobs)]

        return [*outcomes, *(outcome for tree in in_parallel(with_its_jobs, roots) for outcome in tree)]

    def prune(self, removals: Sequence[Outcome]) -> list[Outcome]:
        """What runs on a cluster goes before that, and other documents last."""
        outcomes: list[Outcome] = []
        for kinds in (("RayCronJob", "RayJob", "RayService"), ("RayCluster",), None):
            wave = [one for one in removals if (one.part.ref.kind in kinds if kinds else one.part.ref.kind not in WORK)]
            outcomes += in_parallel(self._remove, wave)
            if any(outcome.error for outcome in outcomes):
                break
        return outcomes

    def note(self, outcomes: Sequence[Outcome]) -> None:
        if not self._members or not (self._members.stored.metadata):
            return
        client, members = self._context.client, self._members
        touched = {outcome.part.ref for outcome in outcomes if outcome.actions}
        members.note(client, touched)
        if self._session.params["prune"]:
            members.note_pruning([outcome.part.ref for outcome in outcomes if not outcome.error])
        members.store(client, self._context.log)

    def _carry_out(self, preview: Outcome) -> Outcome:
        if is_settled(preview):
            return preview
        approved, client, ref = self._session.plan.approved, self._context.client, preview.part.ref
        within = Digest(preview.plan.digest.request, approved.items) if approved else None
        members = self._members if ref in self._to_remember else None
        if members:
            members.note_start(client, ref, self._to_remember[ref], is_certain=False)
        outcome = run_part(self._session, preview.part, client, check_mode=False, approved=within)
        if members:
            has_begun = outcome.actions or not outcome.error or read_record(client, JobRecord, ref.name)
            members.note_start(client, ref, self._to_remember[ref] if has_begun else "", is_certain=True)
        return outcome

    def _remove(self, preview: Outcome) -> Outcome:
        """Work may have begun since the preview, and the consent is only for what that has shown."""
        is_free = self._session.params["force"] and not self._session.plan.approved
        within = None if is_free else preview.plan.digest
        return run_part(self._session, preview.part, self._context.client, check_mode=False, approved=within)

    def _unless_it_has_run(self, preview: Outcome) -> Outcome:
        """Once a job has deleted itself, only the set remembers it."""
        ref, request = preview.part.ref, preview.plan.asked("job")
        if not request or "DeleteSelf" not in str(self._repository.entries[ref].job_spec.get("deletionStrategy")):
            return preview
        if not self._members:
            raise RayOpsError(
                f"{preview.part.file}: {preview.part.title} deletes itself, so every run would start it again. "
                "Give the run a set, which remembers it."
            )
        has_run = self._members.has_run(ref, request)
        if has_run is False:
            self._to_remember[ref] = request
            return preview
        if has_run is None:
            self._context.warnings.append(
                f"{preview.part.title} may not have run: a run was interrupted as it started that. It is not started "
                "twice, so to run it, rename it."
            )
        (documents,) = preview_parts(self._session, self._snapshot, [without_its_job(preview.part)])
        return replace(documents, notes=(f"{preview.part.title} has run, and has deleted itself.",) if has_run else ())

    def _preview_removals(self) -> list[Outcome]:
        members, params, warnings = self._members, self._session.params, self._context.warnings
        if not members:
            return []
        warnings += [
            f"{ref.kind} {ref.name} has left the set, and is not known to have been made by it. Remove it by hand."
            for ref in members.doubtful
        ]
        if not (params["prune"] and members.left):
            return []
        users = users_of(self._snapshot, members.left, self._repository)
        warnings += [f"{ref.kind} {ref.name} is not pruned, since {user} needs it." for ref, user in users.items()]
        parts = [removal_of(ref, uid, params) for ref, uid in sorted(members.left.items()) if ref not in users]
        removals = preview_parts(self._session, self._snapshot, parts)
        refuse_failed_previews(removals)
        losses = [line for one in removals for item in _losses(one) for line in item.describe()]
        if losses and not params["force"]:
            raise RayOpsError(
                f"Pruning would end running work or delete data: {listed(losses, 10)}. Nothing was changed. Run again "
                "when that has ended, or set force to go ahead."
            )
        return removals


def _losses(removal: Outcome) -> list[Item]:
    serves = removal.part.ref.kind == "RayService" and any(action["kind"] == "Pod" for action in removal.actions)
    items = [item for item in removal.plan.items.values() if item.ends_work]
    return [*items, Item(removal.part.title, "stops serving")] if serves else items


def _skipped(preview: Outcome, needed: Part) -> Outcome:
    return Outcome(
        preview.part, preview.plan, error=f"It was not applied, since {needed.title} has failed.", is_skipped=True
    )
