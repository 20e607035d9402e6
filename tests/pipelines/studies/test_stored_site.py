"""A trace keeps its site's configuration, and every caller advises from it alike."""

import json
import shutil
import tomllib

import pytest

import whywait as library
from tests.pipelines.readers.kubernetes.dumps import Kueue, listing, node
from whywait._policies.settings import WORDS
from whywait._systems.policies import load_policy

QUEUES = """
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: smith-lab, annotations: {token: hunter2}}
spec:
  cohort: jones-group
  queueingStrategy: StrictFIFO
  namespaceSelector: {matchLabels: {owner: Smith}}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors: [{name: smith-a100, resources: [{name: nvidia.com/gpu, nominalQuota: 4}]}]
"""


@pytest.fixture
def export(real_traces, tmp_path):
    folder = shutil.copytree(real_traces / "slurm-lab", tmp_path / "lab", copy_function=shutil.copyfile)
    folder.chmod(0o755)
    with (folder / "slurm.conf").open("a") as conf:
        conf.write("\nAccountingStoragePass=hunter2\nPartitionName=smith Nodes=ALL AllowGroups=jones\n")
    return folder


def settings_in(toml):
    return {key: value for key, value in tomllib.loads(toml).items() if key not in WORDS}


def read_back(site, file):
    file.write_text(site["configuration"])
    return settings_in(load_policy(str(file)).to_toml())


@pytest.mark.parametrize("pseudonyms", [False, True])
def test_the_stored_slurm_conf_reads_as_the_stored_policy(export, tmp_path, pseudonyms):
    site = library.load_trace(export, pseudonyms=pseudonyms).site.row(0, named=True)
    assert read_back(site, tmp_path / "stored.conf") == settings_in(site["settings"])
    assert "hunter2" not in str(site)
    assert ("smith" in str(site), "jones" in str(site)) == (not pseudonyms, not pseudonyms)


@pytest.mark.parametrize("pseudonyms", [False, True])
def test_stored_queues_read_as_the_stored_policy(tmp_path, pseudonyms):
    (folder := tmp_path / "dumps").mkdir()
    (folder / "dump.json").write_text(json.dumps(listing([node("n1"), *Kueue().ran("j", 4, "n1", 10, 90)])))
    (folder / "queues.yaml").write_text(QUEUES)
    site = library.load_trace(folder, pseudonyms=pseudonyms).site.row(0, named=True)
    assert read_back(site, tmp_path / "stored.yaml") == settings_in(site["settings"])
    assert site["preset"] == "kueue" and "hunter2" not in str(site)
    assert any(name in str(site).lower() for name in ("smith", "jones")) != pseudonyms


def test_a_configuration_that_is_no_policy_does_not_stop_the_jobs(export):
    with (export / "slurm.conf").open("a") as conf:
        conf.write("PriorityWeightAge=lots\n")
    trace = library.load_trace(export)
    assert len(trace.jobs) == 78 and "PriorityWeightAge=lots should be" in trace.site["problem"].item()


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
    with pytest.raises(library.WhywaitError, match="reads true run times"):
        results.advise("sjf")
