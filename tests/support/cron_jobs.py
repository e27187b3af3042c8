"""A test makes a tick come by storing one that the keeper has missed."""

import json
import time


def miss_a_tick(kube, minutes_ago, name="nightly"):
    """Returns the name of that tick's job."""
    tick = (int(time.time()) // 60 - minutes_ago) * 60
    stored = {key: json.loads(text) for key, text in kube.get("configmaps", f"{name}-raycronjob")["data"].items()}
    stored["manifest"]["spec"]["schedule"] = time.strftime("%M %H * * *", time.gmtime(tick))
    stored["state"]["settled_until"] = tick - 1
    kube.patch("configmaps", f"{name}-raycronjob", {"data": {key: json.dumps(value) for key, value in stored.items()}})
    # The keeper would otherwise look only every ten seconds.
    kube.patch("configmaps", f"{name}-raycronjob-keeper", {"metadata": {"annotations": {"tick": str(tick)}}})
    return f"{name}-{tick // 60}"
