"""Whatever is done to a valid file, it gives a result or a WhywaitError. And what reads must replay."""

import tempfile
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import whywait
from tests.pipelines.readers.fuzzing.mutations import TEXTS, mutated
from tests.pipelines.readers.fuzzing.seeds import POLICIES, TRACES
from whywait._errors import WhywaitError
from whywait._files.options import ReadOptions
from whywait._policies.settings import all_keys
from whywait._systems.policies import load_policy
from whywait._systems.reading import read_trace
from whywait._systems.slurm.hostlist import count_hosts, expand_hosts

LENGTHS = [pytest.param(1, id="short"), pytest.param(30, id="long", marks=pytest.mark.slow)]
OPTIONS = [ReadOptions()] * 4 + [ReadOptions(timezone="Europe/Berlin"), ReadOptions(pseudonyms=True)]


def fuzz(examples, *strategies):
    """Runs the function that it decorates. Changes come from a drawn seed, so there is nothing to shrink."""
    chosen = settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    return lambda check: chosen(given(*strategies)(check))()


@contextmanager
def written(files):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content if isinstance(content, bytes) else content.encode())
        yield Path(folder)


def unless_refused(function, *arguments):
    try:
        return function(*arguments)
    except WhywaitError:
        return None


def policy_in(folder):
    return load_policy(str(next(folder.glob("*.toml"), folder)))


def replay(trace, *policies):
    runs = whywait.replay(trace, policies, ranges=False)
    assert runs.sql("SELECT count(*) FROM outcomes").item() == len(trace.jobs) * len(policies)


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("seed", TRACES)
def test_traces(seed, length, check_invariants):
    with written(TRACES[seed]) as folder:
        assert len(read_trace(folder).jobs)
    traces = []

    @fuzz(10 * length, mutated(TRACES[seed]), st.sampled_from(OPTIONS))
    def _(files, options):
        with written(files) as folder:
            trace = unless_refused(read_trace, folder, options)
        if trace:
            check_invariants(trace)
            if len(traces) % 10 == 0:
                replay(trace, "fifo", *["recorded"] * trace.has_history)
            traces.append(trace)

    assert traces or length == 1, "No change got past recognition."


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("seed", POLICIES)
def test_policy_files(seed, length):
    with written(POLICIES[seed]) as folder:
        assert policy_in(folder).to_toml()

    @fuzz(25 * length, mutated(POLICIES[seed]))
    def _(files):
        with written(files) as folder:
            policy = unless_refused(policy_in, folder)
        assert policy is None or policy.to_toml().encode()


@pytest.mark.parametrize("length", LENGTHS)
def test_settings(length):
    keys = st.sampled_from(
        [*all_keys(), "order", "name", "base", "order.by.x", "order.pool_tiers.p", ".", ""]
    )
    values = st.sampled_from([*TEXTS, "[1]", "[{}]", "{a = 1}", '["order"]', "function", "none", "\udc80"])

    @fuzz(150 * length, st.lists(st.tuples(keys, values | st.text()).map("=".join), min_size=1, max_size=2))
    def _(changes):
        policy = unless_refused(load_policy, "fifo", changes)
        assert policy is None or policy.to_toml().encode()


def test_a_setting_that_is_not_text_is_refused():
    with pytest.raises(WhywaitError, match="not UTF-8"):
        load_policy("fifo", ["summary=\udc80"])


@pytest.mark.parametrize("length", LENGTHS)
def test_host_lists(length):
    parts = st.sampled_from([*"g[]-,019% \n\u0663", "[1-3]", "[08-10,4]", "%s"])

    @fuzz(200 * length, st.lists(parts, max_size=8).map("".join))
    def _(hostlist):
        try:
            count = count_hosts(hostlist)
        except ValueError as error:
            assert str(error).startswith(("is not a host list", "has the backward range"))
        else:
            assert 0 < len(expand_hosts(hostlist)) <= count


ODD_COLUMNS = [
    pa.array([2**64 - 1], pa.uint64()),
    pa.array([1], pa.int8()),
    pa.array([float("inf")], pa.float32()),
    pa.array([1.0]).cast(pa.float16()),
    pa.array([True]),
    pa.array([None]),
    pa.array([b"\xff"]),
    pa.array([[1]]),
    pa.array([Decimal("1.5")]),
    pa.array([Decimal(1)], pa.decimal256(50)),
    pa.array([1]).dictionary_encode(),
    pa.array(["1"]).dictionary_encode(),
    pa.array([2**62], pa.timestamp("ms")),
    pa.array([2**62], pa.timestamp("ms", "UTC")),
    pa.array([1], pa.timestamp("s", "+05:30")),
    pa.array([1], pa.timestamp("s", "Nowhere/Land")),
    pa.array([2**31 - 1], pa.date32()),
    pa.array([1], pa.time64("us")),
    pa.array([2**62], pa.duration("ms")),
]


@pytest.mark.parametrize("column", ["job_id", "submit_time", "duration", "gpus"])
def test_every_type_of_parquet_column(column, files):
    read = 0
    for values in ODD_COLUMNS:
        columns = {"job_id": ["a"], "submit_time": [0], "duration": [1], "gpus": [1]} | {column: values}
        pyarrow.parquet.write_table(pa.table(columns), files.folder / "jobs.parquet")
        read += unless_refused(files.read) is not None
    assert 0 < read < len(ODD_COLUMNS)
