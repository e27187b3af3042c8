"""What an approval promises. It is judged by the stored records and the Pods, with none of the product's digests."""

from collections import Counter

from tests.simulation.invariants.past import other_runs
from tests.simulation.records import record_in

_ASKED = ("surplus", "outdated", "named", "evacuated", "group_removed", "suspended")


def an_approved_run_does_no_more_than_its_preview(world):
    for run in (run for run in world.runs if run.approval):
        name, preview = run.actor.name, run.approval
        writes = [change for change in world.store.changes if change.actor is run.actor]
        if "not the approved plan" in run.message and "Nothing was changed" in run.message and writes:
            yield f"{name} was refused, and wrote {writes[0].object.name}"
        for change in (one for one in writes if record_in(one.before) and one.after and one.object.name == run.record):
            shown, before, after = (
                _fields(one) for one in (_at(world, preview, run.record), change.before, change.after)
            )
            for path in sorted(before.keys() | after.keys()):
                if shown.get(path) != before.get(path) != after.get(path):
                    yield f"{name} changed {path} from {before.get(path)}, which was {shown.get(path)} in its preview"
        if run.result and run.record.endswith("-raycluster") and not other_runs(world, run):
            missing = _missing(world, preview)
            if more := _lost(run) - _lost(preview) - missing:
                yield f"{name} removed more Pods than its preview: {dict(more)}"


def _at(world, preview, name, plural="configmaps"):
    changes = (one for one in reversed(world.store.changes) if one.time <= preview.end and one.plural == plural)
    return next((one.after for one in changes if one.object.name == name), None)


def _fields(stored):
    def leaves(value, path):
        if isinstance(value, (dict, list)):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from leaves(item, f"{path}.{key}") if key != "scaleStrategy" else ()
        else:
            yield path, value

    return dict(leaves(record_in(stored).spec, "spec")) if stored else {}


def _lost(run):
    lost = Counter()
    for action in run.result["actions"]:
        if (action["verb"], action["kind"]) == ("delete", "Pod") and action["reason"] in _ASKED:
            lost[action["group"]] += action["count"]
    return lost


def _missing(world, preview):
    """By group, the Pods that healing could bring back after the preview."""
    stored = _at(world, preview, preview.record)
    groups = record_in(stored).spec.get("workerGroupSpecs", ()) if stored else ()
    wanted = Counter({"headgroup": 1, **{group["groupName"]: group["replicas"] for group in groups}})
    pods = (
        _at(world, preview, name, "pods")
        for name in {one.object.name for one in world.store.changes if one.plural == "pods"}
    )
    alive = (pod for pod in pods if pod and not pod.is_terminating and pod["status"].get("phase") != "Failed")
    return wanted - Counter(pod.labels.get("ray.io/group") for pod in alive)
