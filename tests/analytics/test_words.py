import pytest

from whywait_analytics.words import clip, count, duration, listing, moment, number, percent


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0 s"),
        (0.2, "under 1 s"),
        (45, "45 s"),
        (59.7, "1 min"),
        (125, "2 min 5 s"),
        (3599.8, "1 h"),
        (12000, "3 h 20 min"),
        (7195, "2 h"),
        (172790, "2 d"),
        (352800, "4 d 2 h"),
    ],
)
def test_duration(seconds, text):
    assert duration(seconds) == text


def test_small_amounts_never_read_as_none_nor_large_shares_as_all():
    assert [number(x) for x in (0, 0.00001, 0.0278, 12.34, 99.96, 1234567.8)] == [
        "0", "<0.001", "0.028", "12.3", "100", "1,234,568",
    ]  # fmt: skip
    assert [percent(x) for x in (0, 0.001, 0.57, 0.999, 1)] == ["0%", "<1%", "57%", ">99%", "100%"]


def test_counts_and_lists():
    assert [count(1, "job"), count(0.5, "GPU"), count(2000, "job")] == ["1 job", "0.5 GPUs", "2,000 jobs"]
    assert [listing(list(letters), 2) for letters in ("", "a", "abc", "abcd")] == [
        "", "a", "a, b and c", "a, b and 2 more",
    ]  # fmt: skip


def test_moments():
    assert moment(90061, calendar=False) == "day 1 01:01:01"
    assert moment(1600000000, calendar=True) == "2020-09-13 12:26:40 UTC"


def test_clipped_names_cannot_steer_a_terminal():
    assert clip("a\x1b[2J\nb") == "a [2J b"
    assert clip("x" * 500, 5) == "xxxx…"
