"""A table that records each job's wait, and no start."""

import pytest

import whywait


def read(tmp_path, text, **options):
    (tmp_path / "jobs.csv").write_text(text)
    return whywait.load_trace(tmp_path / "jobs.csv", **options)


def test_a_wait_gives_the_history_that_a_start_gives(tmp_path):
    by_start = read(tmp_path, "submit_time,start_time,duration,gpus\n0,0,100,1\n10,100,50,1\n20,,,1\n")
    text = "submit_time,queued,duration,gpus\n0,0,100,1\n10,00:01:30,50,1\n20,,,1\n"
    by_wait = read(tmp_path, text, columns={"wait": "queued"})
    assert by_wait.jobs.equals(by_start.jobs) and by_wait.attempts.equals(by_start.attempts)
    assert "submit_time plus its wait" in "".join(by_wait.assumptions["text"])


def test_it_counts_from_eligibility_and_with_an_end_stands_in_for_the_duration(tmp_path):
    trace = read(
        tmp_path, "submit_time,eligible_time,wait,end_time,gpus\n0,5,10,100,1\n0,,10,100,1\n0,,11,10,1\n"
    )
    assert trace.jobs.select("start_s", "duration_s").rows() == [(15, 85), (10, 90), (10, 0)]


def test_beside_a_start_it_is_left_unread_and_that_is_said(tmp_path):
    trace = read(tmp_path, "submit_time,start_time,wait,duration,gpus\n0,7,long,100,1\n")
    assert trace.jobs["start_s"].to_list() == [7] and "wait was not read" in "".join(
        trace.assumptions["text"]
    )


@pytest.mark.parametrize(
    ("row", "message"), [("0,-1,5,1", "negative"), ("0,9,5,1", "after end_time"), ("0,soon,5,1", "soon")]
)
def test_a_bad_wait_is_refused_by_its_line(tmp_path, row, message):
    with pytest.raises(whywait.WhywaitError, match=f"line 3.*wait.*{message}"):
        read(tmp_path, f"submit_time,wait,end_time,gpus\n0,0,5,1\n{row}\n")
