import bz2
import gzip
import io
import lzma
import random
import subprocess
import sys
import tempfile

import pytest

from tests.pipelines.readers.packing import as_tar, as_zip
from whywait._files.source import Source

_RANDOM = random.Random(0)
JOBS = (
    "job_id,submit_time,duration,gpus\n"
    + "".join(f"{n},0,{_RANDOM.randrange(10**9)},1\n" for n in range(9000))
).encode()
MEMBERS = {"week/jobs.csv": JOBS, "week/nodes.csv": b"node,gpus\nn,8\n", "__MACOSX/week/._jobs.csv": b"\0"}


PACKED = {"week.tar.gz": as_tar(MEMBERS), "week.zip": as_zip(MEMBERS), "week.csv.gz": gzip.compress(JOBS)}


@pytest.mark.parametrize("name", PACKED)
def test_packed_sources_are_read_and_leave_nothing_behind(files, tmp_path, monkeypatch, name):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    path = files.write(name, PACKED[name])
    trace = files.read(path)
    assert (trace.name, len(trace.jobs)) == ("week", 9000)
    assert set(tmp_path.rglob("*")) == {files.folder, path}


@pytest.mark.parametrize("kept", [0.001, 0.5, 0.95])
@pytest.mark.parametrize("name", PACKED)
def test_a_cut_off_archive_is_refused(files, name, kept):
    message = files.refusal(files.write(name, PACKED[name][: int(len(PACKED[name]) * kept)]))
    assert name in message and "cut off" in message


def test_a_members_name_does_not_decide_where_it_is_unpacked(files, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with Source(files.write("a.tar.gz", as_tar({"../jobs.csv": JOBS}))) as source:
        assert source.files[0].path().resolve().parent.parent == tmp_path


def test_an_archive_is_read_no_further_than_its_needed_members(files):
    packed = as_tar({"data/small": b"wanted", "data/large": JOBS * 5})
    with Source(files.write("a.tar.gz", packed[:-5000]), only=["small"]) as source:
        assert [file.text() for file in source] == ["wanted"]


@pytest.mark.parametrize("name", ["jobs.csv", "trace-data.tar.gz"])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "is empty"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
    ],
)
def test_files_without_data_are_named(files, name, content, expected):
    path = files.write(name, content)
    files.write("README.md", "A trace.\n")
    for source in (path, files.folder):
        message = files.refusal(source)
        assert name in message and expected in message


def test_unusable_paths_and_formats(files):
    assert "holds no files" in files.refusal()
    assert "does not exist" in files.refusal(files.folder / "absent")
    assert "no format that whywait knows" in files.refusal(files.write("photo.png", b"\x89PNG\0\0,\1"))
    assert "--format excel is unknown" in files.refusal(format="excel")


def test_files_that_were_not_read_are_listed(files):
    files.write("jobs.csv", JOBS)
    files.write("machines.csv", "node,gpus\nn,8\n")
    assert "not read: machines.csv" in files.notes(files.read())


def test_importing_the_readers_does_not_load_polars():
    code = "import sys, whywait._systems; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_a_compressed_file_is_read_alone_or_in_an_archive(files, compress):
    members = {"jobs.csv.gz": compress(JOBS)}
    for name, content in members.items() | {("a.zip", as_zip(members)), ("a.tar", as_tar(members))}:
        assert len(files.read(files.write(name, content)).jobs) == 9000


def test_a_compressed_tar_is_decompressed_once(files, monkeypatch):
    """Going back starts from the beginning, which would take time with the square of the members."""
    path, backward, seek = (
        files.write("a.tgz", as_tar({f"{n}.csv": JOBS for n in range(9)})),
        [],
        gzip.GzipFile.seek,
    )

    def watched(stream, offset, whence=io.SEEK_SET):
        backward.append(whence == io.SEEK_SET and offset < seek(stream, 0, io.SEEK_CUR))
        return seek(stream, offset, whence)

    monkeypatch.setattr(gzip.GzipFile, "seek", watched)
    with Source(path) as source:
        assert [file.text() for file in source] == [JOBS.decode()] * 9
    assert backward and not any(backward)
