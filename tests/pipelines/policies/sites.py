"""Writing a site's configuration, and replaying a few jobs under it."""

import textwrap

import polars as pl
import pytest
import yaml

from whywait._engine import compute_run
from whywait._errors import WhywaitError
from whywait._policies.settings import WORDS
from whywait._pseudonyms.names import Pseudonyms
from whywait._systems.common.translation import SitePolicy
from whywait._systems.policies import load_policy
from whywait._systems.reading import read_trace
from whywait._systems.site import hidden_site

GPU = "nvidia.com/gpu"


def manifest(api, kind, name, **spec):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}


def config_map(key, content):
    data = {key: yaml.safe_dump(content)}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "config"}, "data": data}


def job(job_id, gpus=1, submit=0, duration=1000, **more):
    return {"job_id": job_id, "submit_time": submit, "duration": duration, "gpus": gpus} | more


def flood(tenant, count, submit=0):
    """One-GPU jobs that outlast any moment that a test looks at."""
    return [job(f"{tenant}{n}", submit=submit, duration=10_000, tenant=tenant) for n in range(count)]


def nodes(*sizes, **more):
    return [{"node": f"n{n}", "gpus": gpus} | more for n, gpus in enumerate(sizes, 1)]


def starts(run):
    return dict(run.outcomes.select("job_id", "start_s").rows())


def held(run, time):
    """Each tenant's GPUs at one moment."""
    now = run.allocations.filter(pl.col("start_s") <= time, pl.col("end_s") > time).drop_nulls("node")
    return dict(
        now.join(run.outcomes.select("job_id", "tenant"), "job_id")
        .group_by("tenant")
        .agg(pl.sum("gpus"))
        .rows()
    )


def behaviour(policy):
    """Quotas are listed by name, which pseudonyms change."""
    settings = policy.model_dump(exclude=WORDS)
    settings["sharing"]["quotas"] = sorted(settings["sharing"]["quotas"], key=str)
    return settings


class Site:
    def __init__(self, folder):
        self.folder = folder

    def write(self, content, name="site.yaml"):
        """`content` is text, or a list of documents."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(content) if isinstance(content, str) else yaml.safe_dump_all(content))
        return path

    def policy(self, content, name="site.yaml"):
        """Also checks that the resolved file, and the text that a trace would store, read back alike."""
        policy = load_policy(str(self.write(content, name)))
        resolved = self.write(policy.to_toml(), f"resolved/{policy.name}.toml")
        assert load_policy(str(resolved)) == policy
        if isinstance(policy, SitePolicy):
            for stored in (policy, hidden_site(policy, Pseudonyms(lambda: b"key"))):
                read_back = load_policy(str(self.write(stored.configuration, "resolved/stored")))
                assert behaviour(read_back) == behaviour(stored)
        return policy

    def left_out(self, content, name="site.yaml"):
        return "\n".join(self.policy(content, name).leaves_out)

    def refusal(self, content, name="site.yaml"):
        with pytest.raises(WhywaitError) as caught:
            self.policy(content, name)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    def run(self, content, jobs, cluster, quotas=None):
        folder = self.folder / "trace"
        folder.mkdir(exist_ok=True)
        for name, rows in {"jobs": jobs, "nodes": cluster, "quotas": quotas}.items():
            if rows:
                pl.DataFrame(rows).write_csv(folder / f"{name}.csv")
        return compute_run(read_trace(folder), self.policy(content, "site"))
