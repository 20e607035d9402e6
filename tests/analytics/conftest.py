from dataclasses import replace

import pytest

import whywait
from tests.analytics.pages import HOSTILE, render_report
from tests.analytics.worlds import HOUR, catalog, cluster, job, make_trace, replay


@pytest.fixture(scope="session")
def demo():
    return whywait.replay(whywait.load_trace("demo"), ["fifo", "sjf", "greedy", "borrow"])._con


@pytest.fixture(scope="session")
def demo_page(demo):
    return render_report(demo, "demo")


@pytest.fixture(scope="session")
def crowded():
    """Thirty policies and hundreds of tenants, with markup in every kind of name."""
    jobs = [
        job(f"{HOSTILE}{n}", n * 60, HOUR, 1 + n % 7, f"{HOSTILE}{n % 300}", user=HOSTILE) for n in range(900)
    ]
    nodes = [{"node": f"{HOSTILE}{n}", "gpus": 8} for n in range(8)]
    trace = replace(make_trace(jobs, nodes), name=HOSTILE, credit=HOSTILE)
    runs = [replay(trace, "fifo"), replay(trace, "greedy")]
    return catalog(
        [trace], [replace(runs[n % 2], policy=f"{n}{HOSTILE}", summary=HOSTILE) for n in range(30)]
    )


@pytest.fixture(scope="session")
def crowded_page(crowded):
    return render_report(crowded, HOSTILE)


@pytest.fixture(scope="session")
def studied():
    """A tenant whose jobs queue for a small quota beside an idle cluster, swept and advised on."""
    jobs = [job(str(n), n // 4 * 2 * HOUR, HOUR // 4, 2, HOSTILE) for n in range(120)]
    quotas = [{"tenant": HOSTILE, "gpus": 2}, {"tenant": "blue", "gpus": 14}]
    trace = make_trace([*jobs, job("other", 0, 60, 1, "blue")], cluster(8, 8), quotas)
    results = whywait.replay(replace(trace, name="t"), ["fifo", whywait.load_policy("borrow", name=HOSTILE)])
    results.sweep({f"quota.{HOSTILE}": [2, 4]}, name="quota")
    results.sweep({"size": [1, 2, 4], "blocking.mode": ["strict", "skip"]}, worth=True, price=2, name=HOSTILE)
    results.advise()
    return results
