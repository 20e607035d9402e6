import pytest

from whywait_analytics.baseline import Candidate, Fit, choose_baseline

CLOSE, NEAR, FAR = Fit(120, 100, 0.7, True), Fit(100, 100, 0.69, False), Fit(900, 100, 0.2, False)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"fit": CLOSE}, {"fit": FAR, "is_site": True}),
        ({"fit": NEAR}, {"fit": CLOSE}),
        ({"fit": FAR}, {"fit": NEAR}),
        ({"fit": CLOSE, "oracle": True}, {}),
    ],
)
def test_the_second_is_the_better_baseline(first, second):
    assert choose_baseline([Candidate("first", **first), Candidate("second", **second)]).name == "second"


def test_without_history_it_is_the_first():
    assert choose_baseline([Candidate("fifo"), Candidate("borrow")]).name == "fifo"
