import json

import pytest

from whywait._store.catalog import connect
from whywait._store.manifest import read_manifest

START = 1_704_067_200  # 2024-01-01


class Site:
    """A recorded cluster in the table format. Times are minutes from START."""

    start = START

    def __init__(self, shell, folder):
        self.shell, self.folder = shell, folder
        folder.mkdir(exist_ok=True)

    def ingest(self, jobs, nodes=None):
        """Each job is (id, tenant, start, end, {node: gpus})."""
        tables = {
            "nodes": ["node,gpus", *(f"{node},{gpus}" for node, gpus in (nodes or {"n1": 4}).items())],
            "jobs": ["job_id,tenant,submit_time,start_time,end_time,gpus"],
            "allocations": ["job_id,node,gpus"],
        }
        for name, tenant, start, end, held in jobs:
            start, end = START + round(60 * start), START + round(60 * end)
            tables["jobs"].append(f"{name},{tenant},{start},{start},{end},{sum(held.values())}")
            tables["allocations"] += [f"{name},{node},{gpus}" for node, gpus in held.items()]
        for table, lines in tables.items():
            (self.folder / f"{table}.csv").write_text("\n".join(lines) + "\n")
        self.shell("ingest", self.folder)

    @staticmethod
    def series(gpu, values, since=0, step=1, **labels):
        """A value for each step of minutes; None is a gap."""
        points = [[START + 60 * (since + n * step), str(v)] for n, v in enumerate(values) if v is not None]
        labels = {"__name__": "DCGM_FI_DEV_GPU_UTIL", "Hostname": "n1", "gpu": str(gpu)} | labels
        return {"metric": {name: value for name, value in labels.items() if value}, "values": points}

    def save(self, *series, **more):
        path = self.folder.with_name("saved.json")
        reply = {"status": "success", "data": {"resultType": "matrix", "result": series}}
        path.write_text(json.dumps(reply | more))
        return path

    def measure(self, *series):
        return self.shell("utilisation", "site", self.save(*series)).stdout

    def rows(self, query):
        with connect(self.shell.workspace, read_manifest(self.shell.workspace)) as con:
            return con.sql(query).fetchall()

    def minutes(self, key):
        """GPU-minutes measured and idle, by `job_id`, `tenant` or `trace`."""
        view = {"job_id": "utilisation_by_job", "tenant": "utilisation_by_tenant", "trace": "utilisation"}[
            key
        ]
        rows = self.rows(
            f"SELECT {key}, round(60 * measured_gpu_h, 4), round(60 * idle_gpu_h, 4) FROM {view}"
        )
        return {name: (measured, idle) for name, measured, idle in rows}


@pytest.fixture
def site(whywait, tmp_path):
    return Site(whywait, tmp_path / "site")


@pytest.fixture(scope="session")
def site_at(shell_at):
    return lambda folder: Site(shell_at(folder / "workspace"), folder / "site")
