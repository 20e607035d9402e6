"""Small traces, run through the real engine and loaded as the analytics package expects them."""

import polars as pl

from whywait._engine import compute_run
from whywait._store.memory import catalog
from whywait._systems.policies import load_policy
from whywait._systems.table import trace_from_frames


def job(job_id, submit, duration, gpus, tenant="red", **more):
    return {
        "job_id": job_id,
        "submit_time": submit,
        "duration": duration,
        "gpus": gpus,
        "tenant": tenant,
    } | more


def cluster(*sizes, **more):
    return [{"node": f"n{number}", "gpus": gpus} | more for number, gpus in enumerate(sizes, 1)]


def make_trace(jobs, nodes, quotas=None, allocations=None, name="t"):
    frames = [
        pl.DataFrame(rows, infer_schema_length=None) if rows else None
        for rows in (jobs, nodes, quotas, allocations)
    ]
    return trace_from_frames(*frames, name=name)


def replay(trace, policy, *settings):
    return compute_run(trace, load_policy(policy, settings))


def world(jobs, nodes, quotas=None, allocations=None, policies=("fifo",), settings=()):
    """A catalog of one trace, named `t`."""
    trace = make_trace(jobs, nodes, quotas, allocations)
    return catalog([trace], [replay(trace, policy, *settings) for policy in policies])


def rows(con, sql):
    return con.sql(sql).pl().to_dicts()


def one(con, sql):
    (row,) = rows(con, sql)
    return row


HOUR = 3600

# On one node of 4 GPUs, `big` waits an hour for `first`. Under fifo, `small` stands behind it for that hour
# and another while it runs; under greedy it starts at once.
QUEUE = [job("first", 0, HOUR, 3), job("big", 0, HOUR, 4, "blue"), job("small", 0, HOUR, 1, "green")]

# `a` and `b` leave 1 GPU free on each of two nodes for an hour, and `pair` needs 2 on one.
SCATTERED = [job("a", 0, HOUR, 3), job("b", 0, HOUR, 3), job("pair", 0, HOUR, 2, "blue")]

# Red may hold 2 of the 4 GPUs, so `second` waits an hour beside 2 free ones.
OVER_QUOTA = [job("first", 0, HOUR, 2, user="ann"), job("second", 0, HOUR, 2, user="bob")]
RED_QUOTA = [{"tenant": "red", "gpus": 2}]

# `hog` takes all 8 CPUs and 1 of the 4 GPUs.
NO_CPUS = [job("hog", 0, HOUR, 1, cpus=8), job("starved", 0, HOUR, 1, cpus=2)]
