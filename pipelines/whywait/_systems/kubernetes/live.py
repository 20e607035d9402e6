"""Exporting the cluster that kubectl would reach."""

import os
from pathlib import Path

from whywait._systems.common.live import Live
from whywait._systems.kubernetes.collector import watch


def is_here() -> bool:
    is_named = os.environ.get("KUBECONFIG") or "KUBERNETES_SERVICE_HOST" in os.environ
    return bool(is_named) or (Path.home() / ".kube" / "config").exists()


def export(folder: Path) -> Live:
    watch(folder, once=True)
    return Live(folder, None, ["Kubernetes forgets deleted jobs, so history is only what it still holds."])
