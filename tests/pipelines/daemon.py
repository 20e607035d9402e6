"""`whywait ui` in a process group of its own, and ways to put its runs in trouble."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import dagster as dg
import requests

from whywait._store.tokens import tokens_of
from whywait._web.server import HOST

PATIENCE_S = 600
STALLING = """
import sys
from whywait._cli import main
from whywait._dagster import assets

def stalling(*arguments, ensure_runs=assets.ensure_runs):
    print("stalled", flush=True)
    sys.stdin.read()
    return ensure_runs(*arguments)

assets.ensure_runs = stalling
main()
"""
LAUNCH_BACKFILL = """
mutation($params: LaunchBackfillParams!) {
    launchPartitionBackfill(backfillParams: $params) {
        ... on LaunchBackfillSuccess { backfillId }
        ... on PythonError { message }
    }
}
"""


class FailingOnce(dg.DefaultRunLauncher):
    def launch_run(self, context):
        if self._instance.get_runs_count() == 1:
            raise OSError("Cannot allocate memory")
        super().launch_run(context)


def wait_until(holds):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := holds()):
        assert time.monotonic() < deadline
        time.sleep(1)
    return found


def free_port():
    with socket.create_server((HOST, 0)) as free:
        return free.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def client(token=None):
    session = requests.Session()
    session.trust_env = False  # No proxy.
    session.headers.update({"Authorization": f"Bearer {token}"} if token else {})
    return session


@contextmanager
def started(executable, workspace, port):
    server = subprocess.Popen(
        [executable, "ui", "-w", workspace.root, "--port", str(port)], start_new_session=True
    )
    try:
        wait_until(lambda: server.poll() is not None or is_listening(port))
        assert server.poll() is None
        assert client().get(f"http://{HOST}:{port}/", timeout=PATIENCE_S).status_code == 401
        yield server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@contextmanager
def serving(executable, workspace, stop=signal.SIGTERM):
    port = free_port()
    with started(executable, workspace, port) as server:
        yield f"http://{HOST}:{port}"
        if stop == signal.SIGTERM:
            server.terminate()
            server.wait(180)


@contextmanager
def stalled_command(workspace, instance, *arguments):
    """Gives the process and its run's id. It stays in the middle of `runs` until its stdin is closed."""
    command = [sys.executable, "-c", STALLING, "-w", workspace.root, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "stalled\n"
            yield process, instance.get_runs(limit=1)[0].run_id
        finally:
            process.kill()


def launch_backfill(address, workspace, keys):
    """Of `runs` for these partitions, and all that is downstream, as Materialize all does."""
    params = {"assetSelection": [{"path": [name]} for name in ("runs", "catalog", "report")]}
    query = {"query": LAUNCH_BACKFILL, "variables": {"params": params | {"partitionNames": keys}}}
    with client(tokens_of(workspace).owner) as session:
        answer = session.post(f"{address}/dagster/graphql", json=query, timeout=PATIENCE_S).json()
    assert "backfillId" in answer["data"]["launchPartitionBackfill"], answer
    return answer["data"]["launchPartitionBackfill"]["backfillId"]
