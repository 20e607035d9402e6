"""The web app on the campus's 200,000 jobs: alone, under many readers, and beside other work."""

import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import psutil
import requests

from benchmarks import loads
from benchmarks.rows import Target, row
from benchmarks.timing import time_command

WHYWAIT = Path(sys.executable).with_name("whywait")
READERS, PAGE = 20, Target(1, 0.2)
WHOLE = ("overview", "causes", "gpus", "advice", "policies", "checks", "reports", "traces", "now", "what-if")
LISTS = ("jobs", "jobs?q=77&sort=tenant", "tenants", "users", "partitions")


class Reader:
    def __init__(self, workspace: str, port: int, server: psutil.Process) -> None:
        self.address, self.server, self.errors, self.gigabytes = f"http://127.0.0.1:{port}", server, 0, 0.0
        self.token = json.loads(Path(workspace, "data", "ui-tokens.json").read_text())["owner"]
        self._asked = count()

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        with requests.Session() as session:
            session.trust_env = False
            headers = {"Authorization": f"Bearer {self.token}"}
            return session.request(method, f"{self.address}/{path}", headers=headers, **options)

    def json(self, path: str) -> Any:
        return self.request("GET", f"api/{path}").json()

    def seconds(self, path: str, is_new: bool = True) -> float:
        """A new address is one that the server has kept no page for."""
        began = time.perf_counter()
        self.errors += not self.request("GET", path, params={"n": next(self._asked)} if is_new else {}).ok
        return time.perf_counter() - began

    def weigh(self) -> None:
        """The server with Dagster's code server. Work has processes of its own."""
        own = [self.server, *(each for each in self.server.children() if "grpc" in each.cmdline())]
        self.gigabytes = max(self.gigabytes, sum(each.memory_info().rss for each in own) / 1e9)

    def addresses(self) -> list[str]:
        def first(path: str, table: str, column: str) -> list[str]:
            return [each[column] for each in self.json(path)["tables"][table][:3]]

        slices = [
            f"{kind}?name={name}"
            for kind in ("tenant", "user", "partition")
            for name in first(f"{kind}s", "groups", "name")
        ]
        middle = self.json("overview")["tables"]["arrivals"]
        at = middle[len(middle) // 2]["from_s"]
        jobs = [f"job?id={job}" for job in first("jobs", "jobs", "job_id")]
        return [
            *WHOLE,
            *LISTS,
            *slices,
            *jobs,
            f"overview?from={at}",
            f"causes?from={at}",
            f"compare?at={at}",
        ]


@contextmanager
def serving(workspace: str) -> Iterator[Reader]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(
        [WHYWAIT, "-w", workspace, "ui", "--port", str(port)], stdout=subprocess.PIPE
    ) as server:
        try:
            assert server.stdout and server.stdout.readline()
            yield Reader(workspace, port, psutil.Process(server.pid))
        finally:
            server.terminate()


def web() -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as workspace:
        time_command("-w", workspace, "run", loads.campus_folder("200000"), "--name", "campus")
        yield from measured(workspace)


def measured(workspace: str) -> Iterator[list[str]]:
    with serving(workspace) as reader:
        yield row("The first page after the server has started", reader.seconds("overview"), "s")
        while reader.json("now")["state"] != "done" or not (kinds := reader.json("what-if")["node_kinds"]):
            time.sleep(1)
        addresses = reader.addresses()
        times = {path: min(reader.seconds(path) for _ in range(2)) for path in addresses}
        yield row(
            f"A page that no one has asked for yet: the median of {len(times)}",
            statistics.median(times.values()),
            "s",
            PAGE,
        )
        slowest = max(times, key=times.__getitem__)
        yield row(f"The slowest of them, `{slowest.partition('?')[0]}`", times[slowest], "s", PAGE)

        def browse(start: int) -> list[float]:
            own = [reader.seconds(path, is_new=False) for path in addresses[start:] + addresses[:start]]
            reader.weigh()
            return own

        with ThreadPoolExecutor(READERS) as pool:
            together = [each for own in pool.map(browse, range(READERS)) for each in own]
        yield row(
            f"{READERS} readers at once, each through all of them: the mean",
            statistics.mean(together),
            "s",
            PAGE,
        )

        asked = {"trace": "campus", f"nodes.{kinds[0]['key']}": "4"}
        reader.request("POST", "what-if", data=asked)
        with subprocess.Popen([WHYWAIT, "-w", workspace, "refresh"], stdout=subprocess.DEVNULL) as refresh:
            beside = []
            for path in addresses:
                beside.append(reader.seconds(path))
                reader.weigh()
            assert refresh.poll() in (None, 0)
        yield row(
            "A new page while a refresh and a what-if run: the median", statistics.median(beside), "s", PAGE
        )
        yield row("The slowest of them", max(beside), "s")
        yield ["Requests that failed", str(reader.errors), "0", "0", "**missed**" if reader.errors else "aim"]
        yield row("The server and Dagster's code server, at most", reader.gigabytes, "GB", Target(1, 0.5))
