"""Reading from a real Prometheus on loopback, and from a stand-in that misbehaves."""

import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests

from whywait._services.monitoring import measuring
from whywait._services.monitoring.readers.server import TOKEN_VARIABLE

DAY = 1440  # minutes
END = 9 * DAY  # 12,960 one-minute steps: more than the 11,000 of one query
JOBS = [
    ("long", "red", 0, END, {"n1": 2}),
    ("before", "blue", 7 * DAY - 100, 7 * DAY - 60, {"n2": 1}),
    ("after", "green", 7 * DAY - 60, 7 * DAY, {"n2": 1}),
]
NODES = {"n1": 2, "n2": 2}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def samples(start):
    """`long` has gpu0 busy, and gpu1 idle for 6 h a day. Day 2 is missing, and one minute is blank."""

    def lines(gauge, labels, minutes, value):
        times = (60 * minute + second for minute in minutes for second in (0, 30))
        return [f"{gauge}{{{labels}}} {value(at // 60)} {start + at}" for at in times]

    util, scraped = "DCGM_FI_DEV_GPU_UTIL", [minute for minute in range(END) if minute // DAY != 2]
    found = lines(util, 'Hostname="n1.lab",gpu="0"', scraped, lambda m: 2147483632 if m == 500 else 80)
    for scrape in ("a", "b"):
        labels = f'Hostname="n1.lab",gpu="1",job="{scrape}"'
        found += lines(util, labels, scraped, lambda m: 0 if m % DAY < 360 else 40)
    found += lines(util, 'Hostname="n2",gpu="1",cluster="other"', range(60), lambda _: 5)
    for (name, _, since, until, _), value in zip(JOBS[1:], (1, 0), strict=True):
        labels = f'hostname="n2",gpu="0",hpc_job="{name}"'
        found += lines(f"{util}_RATIO", labels, range(since, until), lambda _, value=value: value)
    return "\n".join([*found, "# EOF\n"])


@pytest.fixture(scope="module")
def site(site_at, tmp_path_factory):
    site = site_at(tmp_path_factory.mktemp("server"))
    site.ingest(JOBS, NODES)
    return site


@pytest.fixture(scope="module")
def prometheus(program, site, tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    (folder / "gpu.om").write_text(samples(site.start))
    (folder / "empty.yml").write_text("scrape_configs: []\n")
    load = ["tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=1000h", "gpu.om", "tsdb"]
    subprocess.run([program("promtool"), *load], cwd=folder, check=True, capture_output=True)
    options = {
        "config.file": "empty.yml",
        "storage.tsdb.path": "tsdb",
        "storage.tsdb.retention.time": "100y",
        "web.listen-address": address,
        "query.max-samples": 40_000,  # Too few for the first range that is asked for.
    }
    command = [program("prometheus"), *(f"--{key}={value}" for key, value in options.items())]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until_ready(server, f"http://{address}")
            yield f"http://{address}"
        finally:
            server.kill()


def wait_until_ready(server, url):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(requests.ConnectionError):
            if requests.get(f"{url}/-/ready", timeout=120).ok:
                return
        time.sleep(0.1)
    pytest.fail("Prometheus did not start")


@pytest.fixture(autouse=True)
def set_clock(monkeypatch, site):
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def set_to(minute):
        monkeypatch.setattr(measuring, "_now", lambda: site.start + 60 * minute)

    set_to(30 * DAY)
    return set_to


KNOWN = {"long": (2 * 8 * DAY - 1, 8 * 360), "before": (40, 0), "after": (60, 60)}


def test_idle_gpu_hours_over_a_range_too_long_for_one_query(site, prometheus):
    whole = {"query": "DCGM_FI_DEV_GPU_UTIL", "start": site.start, "end": site.start + 60 * END, "step": 60}
    assert "exceeded maximum resolution" in requests.get(f"{prometheus}/api/v1/query_range", whole).text

    said = site.shell("utilisation", "site", prometheus, "--replace").output
    assert said.count(f"Read {prometheus}") > 2  # Two would do, but for the server's limit on samples.
    assert site.minutes("job_id") == KNOWN
    assert site.rows("SELECT round(idle_gpu_h, 6) FROM utilisation") == [(49,)]
    assert "49 GPU-hours" in said
    assert "cover 89%" in said


def test_scheduled_fetches_add_up_to_the_same(site_at, tmp_path, prometheus, set_clock):
    site = site_at(tmp_path)
    site.ingest(JOBS, NODES)
    for minute, said in [
        (4 * DAY + 7, "from 2024-01-01 00:00"),
        (END, "from 2024-01-05 00:07"),
        (END, "up to date"),
    ]:
        set_clock(minute)
        assert said in measuring.fetch_new(site.shell.workspace, "site", prometheus, 'cluster!="other"')
    assert site.minutes("job_id") == KNOWN
    assert site.rows("SELECT 60 * measured_gpu_h FROM utilisation_by_hour ORDER BY from_s LIMIT 1") == [
        (120,)
    ]


def test_what_the_real_server_refuses_or_lacks(site, prometheus):
    ask = ("utilisation", "site", prometheus, "--match")
    assert "has no measurement of a GPU" in site.shell.refused(*ask, 'cluster="none"')
    assert "Check --match" in site.shell.refused(*ask, "cluster")
    assert "answered 404" in site.shell.refused("utilisation", "site", f"{prometheus}/elsewhere")


def test_a_server_that_is_down_is_named_without_its_password(site):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        message = site.shell.refused("utilisation", "site", f"http://ann:hunter2@{address}")
    assert message.startswith(f"Error: http://{address} cannot be reached.")


@contextmanager
def stand_in(*replies):
    """Gives each (status, body, bytes missing) in turn, and the last from then on."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, missing = replies[min(len(heard), len(replies) - 1)]
            heard.append(self.headers["Authorization"])
            self.send_response(status)
            self.send_header("Content-Length", len(body) + missing)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", heard
        finally:
            server.shutdown()


def sound(site):
    return 200, site.save(site.series(0, [0, 0], since=1)).read_text(), 0


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((200, json.dumps({"data": {"result": []}, "warnings": ["no store"]}), 0), "is partial (no store)"),
        ((200, '{"status": "succ', 50), "broke off its reply"),
        ((200, "", 0), "not the whole result"),
        ((200, "<html>Sign in</html>", 0), "not the whole result"),
        ((502, "<html>Bad gateway</html>", 0), "answered 502"),
        ((503, json.dumps({"status": "error", "error": "query timed out"}), 0), "503: query timed out"),
        ((302, "", 0), "Redirects are not followed"),
    ],
)
def test_a_bad_reply_after_a_good_one_stores_nothing(site, reply, message):
    with stand_in(sound(site), reply) as (url, _):
        assert message in site.shell.refused("utilisation", "site", url)


def test_the_token_is_sent_but_never_shown_or_stored(site, monkeypatch):
    token = "made-up-token"
    monkeypatch.setenv(TOKEN_VARIABLE, f"{token}\n")
    with stand_in((401, f"{token} has expired", 0)) as (url, _):
        message = site.shell.refused("utilisation", "site", url)
    with stand_in(sound(site)) as (url, heard):
        said = site.shell("utilisation", "site", url).output
    assert set(heard) == {f"Bearer {token}"}
    assert TOKEN_VARIABLE in message
    assert token not in message + said + repr(site.rows("FROM utilisation_notes"))
    assert not any(token.encode() in content for content in site.shell.files().values() if content)
