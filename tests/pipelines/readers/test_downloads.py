import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from whywait._errors import WhywaitError
from whywait._systems import SYSTEMS
from whywait._systems.public.catalog import CATALOG, Download
from whywait._systems.public.fetch import read_public

TOTALS = {
    "source_jobs": 1,
    "gpu_jobs": 1,
    "gpu_mean_duration_s": 60,
    "gpu_mean_wait_s": 5,
    "gpu_mean_gpus": 2,
}


def helios_archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for cluster in ("Earth", "Saturn", "Uranus", "Venus"):
            log = f"job_id,vc,gpu_num,submit_time,duration,queue\n1,vc{cluster},2,2020-04-01 00:00:00,60,5\n"
            archive.writestr(f"data/{cluster}/cluster_log.csv", log)
            archive.writestr(
                f"data/{cluster}/cluster_gpu_number.csv", f"date,vc{cluster},total\n2020-04-01,8,8\n"
            )
    return buffer.getvalue()


ARCHIVE = helios_archive()


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(ARCHIVE)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.requests, server.status, server.body = 0, 200, ARCHIVE
        server.url = f"http://127.0.0.1:{server.server_port}/data.zip"
        download = Download(server.url, hashlib.sha256(ARCHIVE).hexdigest())
        for name, public in CATALOG.items():
            monkeypatch.setitem(CATALOG, name, replace(public, downloads=(download,), totals=TOTALS))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_one_download_serves_all_four_clusters(server, tmp_path, capsys, files):
    for cluster in ("Earth", "Saturn", "Uranus", "Venus"):
        trace = read_public(f"helios-{cluster.lower()}", tmp_path / "raw")
        assert (trace.name, trace.nodes["pool"].item()) == (f"helios-{cluster.lower()}", f"vc{cluster}")
        assert "meets its published totals" in files.notes(trace) and "Hu et al." in trace.credit
    printed = capsys.readouterr()
    assert server.requests == 1 and printed.out == "" and "100%" in printed.err


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (404, ARCHIVE, "HTTP 404"),
        (200, ARCHIVE[:99], "connection broke"),
        (200, ARCHIVE[::-1], "has SHA-256"),
    ],
    ids=["refused", "cut off", "another file"],
)
def test_a_failed_download_leaves_nothing(server, tmp_path, status, body, expected):
    server.status, server.body = status, body
    with pytest.raises(WhywaitError, match=expected):
        read_public("helios-venus", tmp_path)
    assert not list(tmp_path.iterdir())


def test_offline_the_message_says_how_to_do_it_by_hand(server, tmp_path):
    server.shutdown()
    server.server_close()
    with pytest.raises(WhywaitError) as caught:
        read_public("helios-venus", tmp_path)
    assert f"Download {server.url} by other means, and save it as {tmp_path / 'data.zip'}" in str(
        caught.value
    )
    (tmp_path / "data.zip").write_bytes(ARCHIVE[:-1])
    with pytest.raises(WhywaitError, match="Delete it"):
        read_public("helios-venus", tmp_path)
    (tmp_path / "data.zip").write_bytes(ARCHIVE)
    assert len(read_public("helios-venus", tmp_path).jobs) == 1


def test_unofficial_checksums_and_totals_only_warn(server, tmp_path, warned, files):
    download = Download(server.url, "0" * 64, binding=False)
    CATALOG["helios-venus"] = replace(
        CATALOG["helios-venus"], downloads=(download,), totals={"source_jobs": 2}
    )
    assert "source_jobs is 1, published 2" in files.notes(read_public("helios-venus", tmp_path))
    assert len(warned.messages) == 2


def test_the_catalog_names_known_formats_and_totals():
    for public in CATALOG.values():
        assert public.format in SYSTEMS
        assert public.totals.keys() <= {*TOTALS, "nodes", "gpus"}
