"""Small inputs that would expand without end are refused, under a cap on memory and processor time."""

import bz2
import gzip
import io
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import polars as pl
import pytest

from tests.pipelines.readers.kubernetes import dumps
from tests.pipelines.readers.packing import as_tar, as_zip
from tests.pipelines.readers.slurm.exports import job, pending, sacct
from whywait._errors import WhywaitError
from whywait._files import limits
from whywait._files.archives import Allowance

HEADER = "job_id,submit_time,duration,gpus"
JOBS, SACCT = f"{HEADER}\na,0,10,1\n", sacct(job("1"))
POD = "apiVersion: v1\nkind: Pod\n"
HUGE = 10**12


def endless(start, megabytes=10_000):
    """Gzip streams may follow one another, so ten megabytes stand for ten gigabytes."""
    return gzip.compress(start) + gzip.compress(b"1,0,1,1\n" * 125_000) * megabytes


def endless_bz2(start):
    return bz2.compress(start) + bz2.compress(b"\n" * 10**6) * 10_000


def tar_header(size, kind=tarfile.REGTYPE):
    entry = tarfile.TarInfo("jobs.csv")
    entry.size, entry.type = size, kind
    return entry.tobuf(tarfile.GNU_FORMAT)


def zip_of_blanks():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive, archive.open("jobs.csv", "w") as file:
        file.writelines([b"\n" * 10**6] * 100)
    return buffer.getvalue()


def parquet_of_nulls():
    buffer = io.BytesIO()
    columns = (pl.repeat(None, 10**8, dtype=pl.Boolean).alias(name) for name in HEADER.split(","))
    pl.select(columns).write_parquet(buffer, row_group_size=10**7)
    return buffer.getvalue()


def aliases(count, copies, first="x"):
    links = (f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * copies)}]\n" for n in range(1, count))
    return f"{POD}k0: &k0 {first}\n{''.join(links)}"


def with_row(columns, row):
    return {"jobs.csv": f"{HEADER}{columns}\n{row}\n"}


def slurm(**files):
    return {"sacct": SACCT} | {name.replace("_", "."): text for name, text in files.items()}


def cohorts(count):
    return json.dumps(dumps.listing(dumps.Kueue().cohort(f"c{n}", f"c{n + 1}") for n in range(count)))


def includes(levels, leaf):
    files = {f"{n}.conf": f"Include {n + 1}.conf\n" * 10 for n in range(levels)}
    return files | {"slurm.conf": "ClusterName=a\nInclude 0.conf\n", f"{levels}.conf": leaf}


# Each case has the words that must come back, and makes its files.
CASES = {
    "compressed": ("unpacks to more than", lambda: {"jobs.csv.bz2": endless_bz2(JOBS.encode())}),
    "gzip in a zip": (
        "unpacks to more than",
        lambda: {"a.zip": as_zip({"jobs.csv.gz": endless(JOBS.encode(), 2000)})},
    ),
    "tar": ("unpacks to more than", lambda: {"a.tgz": endless(tar_header(10**10))}),
    "tar header": ("impossibly long", lambda: {"a.tgz": endless(tar_header(10**10, tarfile.XHDTYPE))}),
    "tar members": (
        "50,000 members",
        lambda: {"a.tgz": gzip.compress(tar_header(0, tarfile.DIRTYPE) * 1000) * 10_000},
    ),
    "zip": ("unpacks to more than", lambda: {"a.zip": zip_of_blanks()}),
    "zip members": ("50,000 members", lambda: {"a.zip": as_zip({str(n): b"" for n in range(50_001)}, 0)}),
    "zip method": ("usual way", lambda: {"a.zip": as_zip({"jobs.csv": JOBS}, zipfile.ZIP_BZIP2)}),
    "nested": (
        "inside another",
        lambda: {"a.zip": as_zip({"b.zip": as_zip({"c.zip": as_zip({"j": JOBS})})})},
    ),
    "folders": ("100 folders deep", lambda: {"d/" * 110 + "jobs.csv": JOBS}),
    "parquet": ("unpacks to more than", lambda: {"jobs.parquet": parquet_of_nulls()}),
    "line of a table": (
        "has a line of more",
        lambda: {"jobs.csv.gz": gzip.compress(JOBS.encode() + b"1," * 10**7)},
    ),
    "line of sacct": ("has a line of more", lambda: {"sacct": SACCT + "1|" * 10**7}),
    "line of swf": ("has a line of more", lambda: {"a.swf": "1 " * 10**7}),
    "columns": ("10,000 columns", lambda: with_row("", "1," * 400_000)),
    "host list": (
        "1,000,000 hosts",
        lambda: {"sacct": sacct(job("1", NodeList="a[1-9999]b[1-9999]c[1-9999]"))},
    ),
    "node lists": (
        "nodes in all",
        lambda: {"sacct": sacct(*(job(f"{n}", NodeList=f"r{n}n[1-999999]") for n in range(90)))},
    ),
    "sinfo": ("2,000,000 hosts", lambda: slurm(sinfo="g[1-999999]|p|1|1|gpu:1|idle\n" * 1000)),
    "events": (
        "2,000,000 hosts",
        lambda: slurm(events="NodeName|Start|End\n" + "g[1-999999]|1767225600|\n" * 1000),
    ),
    "node lines": ("2,000,000 hosts", lambda: slurm(slurm_conf="NodeName=g[1-999999]\n" * 1000)),
    "partitions": (
        "2,000,000 hosts",
        lambda: slurm(
            slurm_conf="NodeName=g[1-99999]\n"
            + "".join(f"PartitionName={n} Nodes=ALL\n" for n in range(10**4))
        ),
    ),
    "array": ("10,000,000 array tasks", lambda: {"sacct": sacct(pending("1_[0-4000000000]"))}),
    "arrays": (
        "10,000,000 array tasks",
        lambda: {"sacct": sacct(*(pending(f"{n}_[0-3999999]") for n in range(999)))},
    ),
    "include loop": ("includes itself", lambda: slurm(slurm_conf="ClusterName=a\nInclude slurm.conf\n")),
    "include fan-out": ("number over 10,000", lambda: slurm() | includes(12, "")),
    "policy include bulk": (
        "larger than 8 MB",
        lambda: includes(3, "# A comment of some length.\n" * 30_000),
    ),
    "json of sacct": ("not laid out", lambda: {"a": '{"jobs": [{"submission":' + "[" * 10**6}),
    "json of philly": ("recursion limit", lambda: {"a": '[{"jobid": 1, "attempts":' + "[" * 10**6}),
    "json of kubernetes": ("200 deep", lambda: {"a": '{"apiVersion":' + "[" * 10**6}),
    "yaml depth": ("200 deep", lambda: {"a": f"{POD}a: " + "[" * 900 + "]" * 900}),
    "yaml aliases": ("aliases expand", lambda: {"a": aliases(30, 10)}),
    "yaml aliases of text": ("aliases expand", lambda: {"a": aliases(6, 10, "x" * 10**6)}),
    "yaml depth by aliases": ("200 deep", lambda: {"a": aliases(1200, 1)}),
    "yaml number": ("hundreds of digits", lambda: {"a": f"{POD}a: 1" + ":59" * 10**6}),
    "policy yaml circle": ("holds it", lambda: {"a.yaml": f"{POD}spec: &a {{b: *a}}"}),
    "policy toml depth": ("200 deep", lambda: {"a.toml": "a = " + "[" * 10**6}),
    "policy toml key": ("200 deep", lambda: {"a.toml": "a." * 10**6 + "a = 1"}),
    "policy toml size": ("larger than 8 MB", lambda: {"a.toml": "[[a]]\n" * 10**7}),
    "policy cohorts": ("100 or more cohorts", lambda: {"a.json": cohorts(3000)}),
    "policy quota circle": (
        "own ancestor",
        lambda: {"a.toml": 'sharing.quotas = [{tenant = "a", parent = "a"}]'},
    ),
    "job gpus": ("line 2, column gpus", lambda: with_row("", f"a,0,10,{HUGE}")),
    "job nodes": ("line 2, column nodes", lambda: with_row(",nodes", f"a,0,10,1,{HUGE}")),
    "slurm job gpus": ("10,000,000 GPUs", lambda: {"sacct": sacct(job("1"), pending("2", HUGE))}),
    "slurm node gpus": ("The limits are", lambda: slurm(sinfo="g1|p|1|1|gpu:999999999G|idle\n")),
    "swf machine": ("The limits are", lambda: {"a.swf": "; MaxProcs: 9999999999\n" + "1 " * 18}),
    "workers": (
        "nodes or workers",
        lambda: {"a": json.dumps(dumps.listing([dumps.Kueue().workload("a", 0, 2**31 - 1)]))},
    ),
    "node gpus": ("line 2, column gpus", lambda: {"jobs.csv": JOBS, "nodes.csv": f"node,gpus\nn,{HUGE}\n"}),
    "helios sizes": (
        "over its days",
        lambda: {
            "log.csv": "job_id,vc,gpu_num,submit_time,duration\n1,a,1,0,1\n",
            "sizes.csv": "date,a,total\n" + "".join(f"{n},{n % 2 * 9_000_000},0\n" for n in range(999)),
        },
    ),
    "time": ("too large for seconds", lambda: with_row("", "a,1e18,10,1")),
    "duration": ("line 2, column duration", lambda: with_row("", "a,0,9e10,1")),
    "span": ("(job 'b')", lambda: with_row("", "a,2026-01-01,10,1\nb,4026-01-01,10,1")),
    "alternatives": (
        "10,000 parts",
        lambda: with_row(",pool", "a,0,1,1," + "p|" * 20_000) | {"nodes.csv": "node,gpus,pool\nn,8,p\n"},
    ),
    "racks": ("100 parts", lambda: {"jobs.csv": JOBS, "nodes.csv": "node,gpus,rack\nn,8," + "r/" * 20_000}),
    "parents": (
        "100 or more parents",
        lambda: {
            "jobs.csv": JOBS,
            "quotas.csv": "tenant,parent,gpus\n" + "".join(f"t{n},t{n + 1},1\n" for n in range(20_000)),
        },
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce a cap on memory")
@pytest.mark.slow
def test_what_expands_is_refused_under_a_cap(tmp_path):
    for case, (_, make) in CASES.items():
        for name, content in make().items():
            (path := tmp_path / case / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    command = [sys.executable, Path(__file__).with_name("capped.py"), *(tmp_path / case for case in CASES)]
    # Each thread reserves memory, so the cap would otherwise depend on the number of cores.
    threads = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    env = os.environ | threads | {"ARROW_DEFAULT_MEMORY_POOL": "system"}
    done = subprocess.run(command, capture_output=True, text=True, env=env, check=False)
    said = dict(map(json.loads, done.stdout.splitlines()))
    assert {case: words for case, words in said.items() if CASES[case][0] not in words} == {}
    assert done.returncode == 0, f"{list(CASES)[len(said)]}: {done.stderr[-2000:]}"


@pytest.mark.parametrize(("packed", "unpacked"), [(1.06e9, 6.6e9), (36e6, 344e6)])
def test_philly_and_helios_would_pass_ten_times_over(packed, unpacked):
    allowance = Allowance("archive", int(packed))
    allowance.spend(int(10 * unpacked))
    with pytest.raises(WhywaitError, match="unpacks to more than"):
        allowance.spend(int(200 * packed))


def link(kind, target):
    entry = tarfile.TarInfo()
    entry.type, entry.linkname = kind, str(target)
    return entry


@pytest.mark.parametrize("pack", [as_tar, as_zip])
def test_an_archive_writes_and_reads_nothing_outside(files, tmp_path, monkeypatch, pack):
    (scratch := tmp_path / "scratch").mkdir()
    (outside := tmp_path / "outside").mkdir()
    (outside / "nodes.csv").write_text("node,gpus\nsecret,8\n")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    links = {
        "door": link(tarfile.SYMTYPE, outside),
        "nodes.csv": link(tarfile.SYMTYPE, outside / "nodes.csv"),
        "nodes-2.csv": link(tarfile.LNKTYPE, outside / "nodes.csv"),
    }
    names = ("../../outside/a.txt", f"{outside}/b.txt", "door/nodes.csv", "../c.txt", "x/..")
    members = (links if pack is as_tar else {}) | dict.fromkeys(names, b"note\n" * 20_000)
    files.write("a", pack(members | {"jobs.csv": JOBS.encode()}))
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    assert files.read().nodes["node"].to_list() == ["estimated-0"]
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_the_manual_states_every_limit():
    manual = (Path(__file__).parents[3] / "docs" / "limits.md").read_text()
    for name, value in vars(limits).items():
        if name.isupper() and name not in ("MB", "GB"):
            unit = (
                next(unit for unit in ("GB", "MB") if value >= vars(limits)[unit]) if "BYTES" in name else ""
            )
            written = f"{value // vars(limits)[unit]} {unit}" if unit else f"{value:,}"
            assert re.search(rf"(?<![\d,]){written}(?!,?\d)", manual), name
