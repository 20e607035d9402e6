"""Pseudonyms in a workspace: keyed, complete, and no change to any figure."""

import hashlib
import json
import re
import shlex
import shutil

import polars as pl
import pytest

import whywait as api
from tests.pipelines.readers.kubernetes import dumps
from tests.promises.frozen import figures_of, thaw
from whywait._services.ingest import pseudonymising

T0 = 1_700_000_000
NAMES = re.compile(rb"(?i)jsmith|marley|alicia|merger")
CONF = """\
ClusterName=site
SchedulerType=sched/builtin
AccountingStorageEnforce=limits
AccountingStorageUser=alicia
NodeName=marley-ws,n2 Gres=gpu:8
PartitionName=jsmith Nodes=marley-ws,n2 PriorityTier=2 LLN=YES AllowAccounts=pi-JSmith
PartitionName=all Nodes=marley-ws,n2 Default=YES
"""
OBJECTIVES = (
    '[[wait]]\nname = "pi-JSmith is served"\ntenant = "pi-JSmith"\npercentile = 90\nat_most = "1 s"\n'
)
QUOTA = 'sharing.quotas=[{tenant="pi-JSmith",gpus=4}]'


def sacct(count):
    """A replay of them queues: pi-JSmith asks for more than its quota."""
    owners = [("alicia", "pi-JSmith", "jsmith", "marley-ws"), ("bob", "bobmarleylab", "all", "n2")]
    rows = (
        f"{n}|merger-{n}|{user}|{account}|{pool}|{T0 + 50 * n}|{T0 + 50 * n + 5}|{T0 + 50 * n + 155}|"
        f"gres/gpu=4,node=1|{node}|CANCELLED by alicia\n"
        for n in range(1, count + 1)
        for user, account, pool, node in [owners[n % 5 == 0]]
    )
    return "JobID|JobName|User|Account|Partition|Submit|Start|End|AllocTRES|NodeList|State\n" + "".join(rows)


def readings(path, host, start, **labels):
    metric = {"__name__": "DCGM_FI_DEV_GPU_UTIL", "Hostname": host, "gpu": "0"} | labels
    values = [[start + 60 * minute, "80"] for minute in range(30)]
    result = [{"metric": each, "values": values} for each in (metric, metric | {"Hostname": "jsmith-laptop"})]
    path.write_text(json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}}))
    return path


@pytest.fixture
def site(tmp_path):
    (folder := tmp_path / "site").mkdir()
    (folder / "sacct.txt").write_text(sacct(40))
    (folder / "slurm.conf").write_text(CONF)
    (folder / "assoc.txt").write_text(
        "Account|User|GrpTRES\npi-JSmith||gres/gpu=4\nidle-marley||gres/gpu=8\n"
    )
    (folder / "for JSmith.md").write_text("Dear all\n")
    return folder


def holding_names(workspace, but=()):
    """Every file, and what every Parquet file holds once it is unpacked."""

    def content(path):
        return repr(pl.read_parquet(path).rows()).encode() if path.suffix == ".parquet" else path.read_bytes()

    files = (path for path in workspace.root.rglob("*") if path.is_file() and path.name not in but)
    ours = (path for path in files if not path.is_relative_to(workspace.raw))
    return [path for path in ours if NAMES.search(content(path) + bytes(path.relative_to(workspace.root)))]


def as_released(workspace):
    """With its pseudonyms made without a key. The frozen workspace has none, so this only says so."""
    saved = json.loads(workspace.manifest.read_text())
    saved["traces"][0]["source"]["options"]["pseudonyms"] = True
    workspace.manifest.write_text(json.dumps(saved))


def test_the_key_is_a_secret_of_the_workspace(whywait, workspace, site, shell_at, tmp_path):
    other = shell_at(tmp_path / "other")
    for shell in (whywait, other):
        shell("ingest", site, "--pseudonyms")
    users = "SELECT DISTINCT user FROM jobs"
    guessed = "user-" + hashlib.blake2b(b"alicia", digest_size=6, person=b"user").hexdigest()
    assert len({*whywait.rows(users), *other.rows(users), (guessed,)}) == 5
    key = workspace.root / "data" / "pseudonyms.key"
    assert key.stat().st_mode & 0o777 == 0o600
    assert [
        path for path, content in whywait.files().items() if key.read_bytes().strip() in (content or b"")
    ] == [key]
    in_python = api.load_trace(site, pseudonym_key=key.read_text()).jobs["user"]
    assert {(user,) for user in in_python} == set(whywait.rows(users))
    fresh = [api.load_trace(site, pseudonyms=True).jobs["user"][0] for _ in range(2)]
    assert len({in_python[0], *fresh}) == 3
    with pytest.raises(api.WhywaitError, match="at least 16"):
        api.load_trace(site, pseudonym_key="1234")


def test_the_owner_looks_a_pseudonym_up_both_ways(whywait, site):
    whywait("ingest", site, "--pseudonyms")
    ((tenant,),) = whywait.rows("SELECT tenant FROM jobs WHERE job_id = '1'")
    line = f"tenant\tpi-JSmith\t{tenant}\n"
    assert (
        whywait("pseudonyms", "site", tenant).stdout
        == whywait("pseudonyms", "site", "pi-JSmith").stdout
        == line
    )
    assert line in (listed := whywait("pseudonyms", "site").stdout) and "idle-marley" in listed
    assert "no name or pseudonym 'carol'" in whywait.refused("pseudonyms", "site", "carol")
    shutil.rmtree(site)
    assert whywait("pseudonyms", "site", "pi-JSmith").stdout == line


@pytest.mark.usefixtures("without_dagster")
@pytest.mark.slow
def test_a_lost_key_is_never_replaced_in_silence(whywait, workspace, site):
    whywait("ingest", site, "--pseudonyms")
    (workspace.root / "data" / "pseudonyms.key").unlink()
    assert "Restore that file" in whywait.refused("ingest", "site")
    assert "Restore that file" in whywait.refused("run", "site", "-p", site / "slurm.conf")
    whywait("run", "site", "-p", "fifo"), whywait("ingest", "site", "--replace")
    assert whywait.rows("SELECT count(*) FROM outcomes") == [("80",)]


@pytest.mark.slow
def test_turning_them_on_leaves_the_names_in_no_file_and_changes_no_figure(
    whywait, workspace, site, tmp_path
):
    def everything():
        whywait("run", "site", "-p", site / "slurm.conf")
        whywait("run", "site", "-p", "fifo", "--set", QUOTA)
        whywait("advise", "site")
        whywait(
            "sweep", "site", "--vary", "quota.pi-JSmith=8", "--vary", "add_nodes.jsmith=1", "--name", "more"
        )
        whywait("utilisation", "site", readings(tmp_path / "marley.json", "Marley-WS.example.org:9400", T0))
        (
            whywait("compare", "site", "early"),
            whywait("refresh"),
            whywait("report", "--export", workspace.root / "out"),
        )
        assert whywait.attempt("check", "site").exit_code == 3
        figures = figures_of(workspace)
        del figures["assumptions"], figures["runs"]
        return {(view, column): value for view in figures for column, value in figures[view].items()}

    (site / "sacct.txt").write_text(sacct(599))
    whywait("ingest", site), whywait("run", "site", "--until", T0 + 900, "--name", "early", "-p", "fifo")
    (workspace.root / "objectives.toml").write_text(OBJECTIVES)
    workspace.settings.write_text('[refresh]\ntraces = ["site"]\nmetrics = "gpu.prom"\n')
    (site / "sacct.txt").write_text(sacct(600))
    whywait("ingest", "site")
    real = everything()
    assert real["recommendations", "(rows)"] and real["utilisation", "measured_gpu_h"]
    places = " ".join(map(str, holding_names(workspace)))
    assert all(
        part in places for part in ("dagster/", "dated/", "comparisons/", "advice-", "out/", "gpu.prom")
    )
    measured = whywait.rows("SELECT measured_gpu_h FROM utilisation")

    whywait("ingest", "site", "--pseudonyms")
    assert holding_names(workspace, but=["objectives.toml"]) == []
    assert whywait.rows("SELECT measured_gpu_h FROM utilisation") == measured
    assert whywait.rows("SELECT count(*) FROM runs") == [(str(real["by_policy", "(rows)"]),)]
    assert everything() == pytest.approx(real, abs=1e-6)
    ((command,),) = whywait.rows("SELECT command FROM recommendations WHERE rank = 1")
    assert str(tmp_path) not in command + workspace.report("site").read_text()
    whywait(*shlex.split(command)[1:])
    assert holding_names(workspace, but=["objectives.toml"]) == []


@pytest.mark.slow
def test_a_killed_purge_is_finished_and_an_edited_file_is_named(whywait, workspace, site, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    whywait("run", site, "-p", "fifo"), whywait("refresh")
    (notes,) = workspace.dated_folder("site").glob("*.md")
    notes.write_text("My remarks on pi-JSmith\n")
    with monkeypatch.context() as patch:
        patch.setattr(pseudonymising, "remove", killed)
        assert whywait.attempt("run", "site", "--pseudonyms").exit_code != 0
    assert f"{notes} may still hold the names" in whywait("run", "site", "-p", "fifo").stderr
    assert holding_names(workspace) == [notes]


def test_a_dagster_home_of_the_users_own_is_not_erased(whywait, workspace, site):
    whywait("ingest", site)
    workspace.dagster_home.mkdir()
    theirs = {workspace.dagster_home / "dagster.yaml": "telemetry: {enabled: false}\n"}
    for file, text in theirs.items():
        file.write_text(text)
    whywait("ingest", "site", "--pseudonyms")
    assert "dagster" in whywait.refused("advise", "site")
    assert {file: file.read_text() for file in workspace.dagster_home.rglob("*")} == theirs


@pytest.mark.usefixtures("without_dagster")
def test_a_trace_whose_source_is_gone_can_get_them(whywait, workspace, site):
    whywait("run", site, "-p", "fifo"), shutil.rmtree(site)
    whywait("run", "site", "-p", "fifo", "--pseudonyms")
    assert holding_names(workspace) == []


@pytest.mark.usefixtures("without_dagster")
def test_a_copy_with_pseudonyms_takes_nothing_from_the_original(whywait, workspace, site):
    whywait("run", site, "-p", "fifo")
    said = whywait("ingest", site, "--name", "shared", "--pseudonyms").stderr
    assert "whywait ingest site --pseudonyms" in said and "pi-JSmith" in workspace.report("site").read_text()
    whywait("run", "shared", "-p", shutil.copy(site / "slurm.conf", site.with_name("edited.conf")))
    assert "has the pseudonyms of 'shared'" in whywait.refused("run", "site", "-p", "edited")


@pytest.mark.usefixtures("without_dagster")
def test_kubernetes_queues_and_pod_labels_still_match(shell_at, tmp_path):
    pods = [dumps.pod(name, gpus=4, on="n1", finished=3000) for name in ("merger", "merger-two")]
    (dump := tmp_path / "pods.json").write_text(json.dumps(dumps.listing([dumps.node("n1"), *pods])))
    start = api.load_trace(dump).jobs["start_s"][0]
    measured = readings(tmp_path / "use.json", "n1", start, namespace="ml", pod="merger-two-x7k")
    found = []
    for option in ([], ["--pseudonyms"]):
        shell = shell_at(tmp_path / f"workspace{len(option)}")
        shell("run", dump, "-p", "fifo", *option), shell("utilisation", "pods", measured)
        ((job, hours),) = shell.rows(
            "SELECT job_id, measured_gpu_h FROM utilisation_by_job WHERE measured_gpu_h > 0"
        )
        assert job in shell("explain", "pods", "ml/merger-two").stdout
        found.append(hours)
    assert found == ["0.5", "0.5"] and holding_names(shell.workspace) == []
    assert shell.rows("SELECT DISTINCT left(tenant, 17) FROM jobs") == [("namespace:tenant-",)]


def test_in_python_policies_and_axes_match_the_renamed_trace(site, tmp_path):
    waits = []
    for hidden in (False, True):
        limited = api.load_policy(
            "fifo", {"sharing.quotas": [{"tenant": "bobmarleylab", "gpus": 0}]}, name="none"
        )
        results = api.replay(api.load_trace(site, pseudonyms=hidden), [site / "slurm.conf", limited])
        points = results.sweep({"quota.pi-JSmith": [4, 8], "order.pool_tiers.jsmith": [0]})
        waits.append((results.table("outcomes")["wait_s"].to_list(), points["mean_wait_s"].to_list()))
        results.chart("quota.pi-JSmith"), results.save_report(tmp_path / "page.html")
    assert waits[0] == waits[1] and len(set(waits[0][1])) > 1
    assert not NAMES.search((tmp_path / "page.html").read_bytes())


@pytest.mark.parametrize(
    ("source", "policy"),
    [
        ("slurm-lab", "slurm-lab/slurm.conf"),
        ("kueue-site/snapshots", "kueue-site/site"),
        ("helios-venus-first-100", "borrow"),
        ("philly-first-1000", "philly"),
    ],
)
def test_real_traces_give_the_same_waits_and_causes(real_traces, source, policy):
    policy = real_traces / policy if "/" in policy else policy
    found = []
    for hidden in (False, True):
        trace = api.load_trace(real_traces / source, pseudonyms=hidden)
        outcomes = api.replay(trace, ["recorded", policy], ranges=False).table("outcomes")
        found.append(outcomes.select(pl.selectors.numeric(), "status"))
    assert found[0].equals(found[1])


@pytest.mark.usefixtures("without_dagster")
def test_the_first_releases_files_are_purged_too(tmp_path, shell_at):
    old = shell_at(thaw(tmp_path / "old").root)
    old("ingest", "lab", "--pseudonyms")
    assert old.workspace.dated_reports("lab") == []
    assert [file.name for file in old.workspace.policies.iterdir()] == ["mine.toml"]
    files = [
        file for file in old.workspace.parquet.rglob("*.parquet") if "tenant" in pl.read_parquet_schema(file)
    ]
    assert not {"red", "blue"} & {tenant for file in files for tenant in pl.read_parquet(file)["tenant"]}


@pytest.mark.parametrize("command", ["run lab -p fifo", "refresh"])
@pytest.mark.usefixtures("without_dagster")
@pytest.mark.slow
def test_pseudonyms_without_a_key_are_replaced_and_dated_reports_put_away(tmp_path, shell_at, command):
    old = shell_at(thaw(tmp_path / "old").root)
    as_released(old.workspace)
    dated = {file.name: file.read_bytes() for file in old.workspace.dated_folder("lab").iterdir()}
    assert "can be guessed" in old("report").stderr
    old(*command.split())
    assert old("pseudonyms", "lab", "red").stdout.startswith("tenant\tred\ttenant-")
    away = list((old.workspace.raw / "withdrawn" / "lab").iterdir())
    assert {file.name: file.read_bytes() for file in away} == dated
    assert {path.stat().st_mode & 0o077 for path in (*away, away[0].parent)} == {0}
    assert old.rows("SELECT count(*) FROM runs WHERE trace = 'lab'") == [("3",)]


def test_history_is_judged_by_the_sites_present_settings(whywait, site):
    whywait("run", site, "-p", "recorded")
    (site / "slurm.conf").write_text(CONF + "PriorityWeightAge=77\n")
    whywait("run", site, "-p", "fifo")
    assert whywait.rows("SELECT settings LIKE '%age = 77%' FROM runs WHERE policy = 'recorded'") == [
        ("true",)
    ]
