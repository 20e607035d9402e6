"""Manifests of Kueue, Volcano or KAI as a policy."""

from collections.abc import Mapping
from pathlib import Path

from whywait._errors import WhywaitError
from whywait._policies.sites.kubernetes import kai, kueue, volcano
from whywait._policies.sites.kubernetes.manifests import Manifests
from whywait._policies.sites.translation import Translation


def translate(texts: Mapping[str, str], source: Path) -> Translation:
    """`texts` holds each file's content, by its label."""
    manifests = Manifests(texts)
    systems = manifests.systems
    if not systems:
        raise WhywaitError(
            f"{source} holds no queues or configuration of Kueue, Volcano or KAI. "
            "Export them with `kubectl get clusterqueues -o yaml` or `kubectl get queues -o yaml`."
        )
    if systems == ["Kueue", "Volcano"]:
        site = kueue.translate(manifests, Translation("kueue-volcano", "Kueue over Volcano"))
        volcano.place_for_kueue(manifests, site)
    elif len(systems) == 1:
        module = {"Kueue": kueue, "Volcano": volcano, "KAI": kai}[systems[0]]
        site = module.translate(manifests, Translation(systems[0].lower(), systems[0]))
    else:
        raise WhywaitError(
            f"{source} configures {' and '.join(systems)}. Give one scheduler's files at a time."
        )
    manifests.omit_the_rest(site)
    return site
