"""A trace keeps its site's configuration, and every caller advises from it alike."""

import json
import re
import shutil
import tarfile

import pytest

import whywait as library
from tests.pipelines.policies.sites import behaviour
from tests.pipelines.readers.kubernetes.dumps import Kueue, listing, node
from tests.pipelines.readers.slurm.exports import job, sacct
from whywait._policies.settings import changed
from whywait._systems.policies import load_policy
from whywait._systems.site import site_policy

# Each has `hunter2` for a secret, and `smith` or `jones` in every name.
SLURM = """
ClusterName=smith
AccountingStoragePass=hunter2
SchedulerAuth=hunter2
PriorityWeightTRES=GRES/gpu=10,License/smith=5
PrioritySiteFactorParameters=jones
TopologyPlugin=topology/tree
NodeName=smith[1-2] Gres=gpu:jones:8 Comment="bmc hunter2"
NodeName=jones1
PartitionName=smith Nodes=smith[1-2] AllowGroups=jones MaxTime=60 TRESBillingWeights=GRES/gpu=2,GRES/jones=1
PartitionName=jones Nodes=jones1 PriorityTier=2
"""
KUEUE = """
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: smith-lab, annotations: {token: hunter2}}
spec:
  cohort: jones-group
  queueingStrategy: StrictFIFO
  namespaceSelector: {matchLabels: {owner: Smith}}
  resourceGroups:
  - coveredResources: [smith.com/gpu, jones-licence]
    flavors:
    - name: smith-a100
      resources: [{name: smith.com/gpu, nominalQuota: 4}, {name: jones-licence, nominalQuota: 1}]
    - {name: smith-h100, resources: [{name: nvidia.com/gpu, nominalQuota: 2}]}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ResourceFlavor
metadata: {name: smith-a100}
spec: {nodeLabels: {nvidia.com/gpu.product: Smith-A100, jones.org/type: Smith-A100}}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ResourceFlavor
metadata: {name: smith-h100}
spec: {nodeLabels: {nvidia.com/gpu.product: H100}}
---
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
webhook: {host: hunter2}
waitForPodsReady: {timeout: 1h30m}
"""
VOLCANO = """
apiVersion: v1
kind: ConfigMap
metadata: {name: smith}
data:
  password: hunter2
  volcano-scheduler.conf: |
    actions: allocate, reclaim, smith
    metrics: {type: elasticsearch, elasticsearch.password: hunter2}
    tiers:
    - plugins:
      - {name: capacity, enableHierarchy: true}
      - {name: jones}
      - {name: extender, arguments: {extender.urlPrefix: "https://ops:hunter2@localhost"}}
      - name: binpack
        arguments: {binpack.resources: "smith.com/gpu, jones.com/jones", binpack.resources.smith.com/gpu: 3}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: smith}
spec: {parent: root, deserved: {smith.com/gpu: 4}}
"""
KAI = """
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata: {name: smith}
spec: {displayName: Jones, parentQueue: root, resources: {gpu: {quota: 4, limit: -1}}}
---
apiVersion: kai.scheduler/v1
kind: SchedulingShard
metadata: {name: jones}
spec: {args: {token: hunter2}, placementStrategy: {gpu: spread}}
"""
SITES = {"slurm": SLURM, "kueue": KUEUE, "volcano": VOLCANO, "kai": KAI}


@pytest.fixture
def export(real_traces, tmp_path):
    folder = shutil.copytree(real_traces / "slurm-lab", tmp_path / "lab", copy_function=shutil.copyfile)
    folder.chmod(0o755)
    return folder


def stored_site(folder, pseudonyms=False):
    """Also checks that its text reads back as its policy."""
    site = library.load_trace(folder, pseudonyms=pseudonyms).site
    assert site["problem"].to_list() == [None]
    (file := folder.with_name("stored")).write_text(site["configuration"].item())
    # Whether Kueue waits for Pods may be known from the Workloads alone.
    read, stored = (
        changed(p, placement={"timeout_s": None}) for p in (load_policy(str(file)), site_policy(site))
    )
    assert behaviour(read) == behaviour(stored)
    return site


def write_dump(file, *objects):
    file.write_text(json.dumps(listing([node("n1"), *Kueue().ran("j", 4, "n1", 10, 90), *objects])))


@pytest.mark.parametrize("pseudonyms", [False, True])
@pytest.mark.parametrize("preset", SITES)
def test_no_secret_is_stored_and_under_pseudonyms_no_name(tmp_path, preset, pseudonyms):
    (folder := tmp_path / "export").mkdir()
    if preset == "slurm":
        (folder / "sacct.txt").write_text(sacct(job("1")))
    else:
        write_dump(folder / "dump.json")
    (folder / ("slurm.conf" if preset == "slurm" else "site.yaml")).write_text(SITES[preset].lstrip())
    site = stored_site(folder, pseudonyms).row(0, named=True)
    assert site["preset"] == preset and "hunter2" not in str(site)
    assert bool(re.search("(?i)smith|jones", str(site))) != pseudonyms


def test_a_queue_that_changed_is_stored_as_it_last_was(tmp_path):
    (folder := tmp_path / "dumps").mkdir()
    for file, version, gpus in (("a.json", "900", 6), ("b.json", "80", 4), ("typed.json", None, 2)):
        queue = Kueue().cluster_queue("a", default=gpus)
        queue["metadata"]["resourceVersion"] = version
        write_dump(folder / file, queue)
    assert [row.gpus for row in site_policy(stored_site(folder)).sharing.quotas] == [6]


def test_volcanos_configuration_may_lie_bare_beside_the_dumps(tmp_path):
    (folder := tmp_path / "dumps").mkdir()
    write_dump(folder / "dump.json")
    (folder / "volcano-scheduler.conf").write_text(
        "actions: allocate\ntiers: [{plugins: [{name: capacity}]}]"
    )
    assert site_policy(stored_site(folder)).sharing.mode == "borrow"


@pytest.mark.parametrize("pseudonyms", [False, True])
def test_the_recorded_sites_are_stored(real_traces, export, tmp_path, pseudonyms):
    assert stored_site(export, pseudonyms)["preset"].item() == "slurm"
    with tarfile.open(real_traces / "slurm-site/site-24-seed-3.tar.xz") as archive:
        for name in ("sacct.txt", "slurm.conf"):
            (export / name).write_bytes(archive.extractfile(f"site-24-seed-3/export/{name}").read())
    assert site_policy(stored_site(export, pseudonyms)).order.by == "multifactor"
    for part in ("snapshots", "site"):
        shutil.copytree(real_traces / "kueue-site" / part, tmp_path / "kueue" / part)
    quotas = site_policy(stored_site(tmp_path / "kueue", pseudonyms)).sharing.quotas
    assert sorted(row.gpus for row in quotas if row.parent and row.gpu_type) == [4, 8, 8, 8, 12, 16]


def test_a_configuration_that_is_no_policy_does_not_stop_the_jobs(export):
    with (export / "slurm.conf").open("a") as conf:
        conf.write("PriorityWeightAge=lots\n")
    trace = library.load_trace(export)
    assert len(trace.jobs) == 78 and "PriorityWeightAge=lots should be" in trace.site["problem"].item()


def test_advice_starts_from_the_stored_site_and_takes_no_oracle(export):
    results = library.replay(library.load_trace(export), "fifo", ranges=False)
    shutil.rmtree(export)
    results.advise()
    assert results.sql("SELECT baseline, baseline_source FROM advice").rows() == [("site-slurm", "site")]
    with pytest.raises(library.WhywaitError, match="reads true run times"):
        results.advise("sjf")


@pytest.mark.slow
def test_the_command_and_python_advise_alike_after_the_export_is_gone(whywait, export):
    trace, conf = library.load_trace(export), library.load_policy(export / "slurm.conf")
    whywait("run", export, "-p", "greedy", "-p", export / "slurm.conf")
    shutil.rmtree(export)
    whywait("advise", "lab")
    assert whywait.rows("SELECT baseline, baseline_source FROM advice") == [("site-slurm", "site")]
    assert "against site-slurm" in whywait("run", "lab", "-p", "greedy").stdout
    tried = whywait.rows("SELECT title FROM advice_trials ORDER BY ALL")
    assert any("fair share the most weight" in title for (title,) in tried)
    results = library.replay(trace, "fifo", ranges=False)
    for baseline in (None, conf):
        results.advise(baseline)
        assert results.sql("SELECT title FROM advice_trials ORDER BY ALL").rows() == tried
