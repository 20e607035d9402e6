"""Figures and tables for a paper, and the checksum of their source."""

import gzip
import hashlib
import html
import re
import shutil
import subprocess

import pytest
import vl_convert

import whywait
from tests.pipelines.launchers import services_only
from whywait_analytics.paper.latex import escaped

JOBS = "submit_time,duration,gpus\n" + "".join(f"{100 * n},{90 + n % 7 * 9},1\n" for n in range(30))
NODES = "node,gpus\nn,1\n"
HOSTILE = r"[1]\input{/etc/x} & 50% #_^~ <b>--"


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    (folder / "jobs.csv").write_text(JOBS)
    (folder / "nodes.csv").write_text(NODES)
    trace = whywait.load_trace(folder, name=HOSTILE)
    results = whywait.replay(trace, ["fifo", whywait.load_policy("sjf", name=HOSTILE)], ranges=False)
    results.sweep({"load": [0.5, 1]}, name="../Mine")
    return results, results.save_figures(folder / "out")


def test_each_distribution_and_curve_is_a_pdf_with_a_caption_that_names_its_source(saved):
    results, files = saved
    folder, pdfs = files[0].parent, [file for file in files if file.suffix == ".pdf"]
    assert sorted(files) == sorted(folder.iterdir()) and len(pdfs) == 6
    assert all(file.read_bytes().startswith(b"%PDF") for file in pdfs)
    captions = (folder / "figures.tex").read_text()
    assert re.findall(r"linewidth\]\{(.*)\}", captions) == [file.name for file in pdfs]
    assert (
        captions.count(results.table("traces")["checksum"][0][:12]) == 6 == captions.lower().count("replayed")
    )


def test_a_distribution_has_a_line_for_each_policy(saved):
    svg = vl_convert.vegalite_to_svg(saved[0].chart("slowdown").to_dict())
    assert svg.count('aria-roledescription="line mark"') == 2 and html.escape(HOSTILE) in svg


def test_the_table_has_the_views_figures_and_names_stay_text(saved):
    results, files = saved
    table = (files[0].parent / "policies.tex").read_text()
    (wait,) = results.table("by_policy", "fifo")["mean_wait_s"]
    assert f"fifo & {wait:.0f} & " in table and f"{escaped(HOSTILE)} (oracle) & " in table
    assert escaped(r"[\a & b_%") == r"{[}\textbackslash{}a \& b\_\%"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_accepts_them(saved, tmp_path):
    shutil.copytree(saved[1][0].parent, tmp_path, dirs_exist_ok=True)
    inputs = "".join(rf"\input{{{file.name}}}" for file in saved[1] if file.suffix == ".tex")
    (tmp_path / "main.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{inputs}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "main"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert done.returncode == 0, done.stdout.decode(errors="replace")


def test_saving_again_gives_the_same_bytes_and_spares_an_edited_file(saved, tmp_path):
    results, files = saved
    shutil.copytree(files[0].parent, tmp_path, dirs_exist_ok=True)
    assert [file.read_bytes() for file in results.save_figures(tmp_path)] == [
        file.read_bytes() for file in files
    ]
    edited = tmp_path / "policies.tex"
    edited.write_text(edited.read_text().replace("Each policy", "Ours"))
    with pytest.raises(whywait.WhywaitError, match=r"policies\.tex .* was edited"):
        results.save_figures(tmp_path)
    assert "Ours" in edited.read_text()


def test_a_checksum_is_of_the_files_that_were_read_however_they_are_packed(tmp_path):
    (folder := tmp_path / "export").mkdir()
    for name, text in {"jobs.csv": JOBS, "nodes.csv": NODES, "README": "not read"}.items():
        (folder / name).write_text(text)
    (tmp_path / "other.csv.gz").write_bytes(gzip.compress(JOBS.encode()))
    assert whywait.load_trace(tmp_path / "other.csv.gz").checksum == sha256(JOBS)
    archive = shutil.make_archive(str(tmp_path / "packed"), "gztar", folder)
    traces = [
        whywait.load_trace(folder, pseudonyms=True),
        whywait.load_trace(archive),
        whywait.load_trace(folder / "jobs.csv", nodes=folder / "nodes.csv"),
    ]
    lines = "".join(sorted(f"{sha256(text)}\n" for text in (JOBS, NODES)))
    assert {trace.checksum for trace in traces} == {sha256(lines)}


@pytest.mark.slow
def test_results_record_the_checksum_of_the_source_that_they_were_made_on(tmp_path, shell_at):
    shell, file = shell_at(tmp_path / "workspace"), tmp_path / "lab.csv"

    def checksums():
        return shell.rows(
            "SELECT DISTINCT t.checksum, r.checksum, s.checksum, outdated FROM traces t, runs r, sweeps s"
        )

    with services_only():
        file.write_text(JOBS)
        shell("ingest", file)
        shell("sweep", "lab", "--draws", "5", "--seed", "3")
        assert shell.rows("SELECT count(*), max(seed) FROM sweep_draws JOIN sweep_points USING (point)") == [
            ("6", "3")
        ]
        first = sha256(JOBS)
        for text, is_outdated in ((JOBS.replace("\n", "\r\n"), "false"), (JOBS + "5000,1,1\n", "true")):
            file.write_bytes(text.encode())
            shell("ingest", file)
            assert checksums() == [(sha256(text), sha256(text), first, is_outdated)]
