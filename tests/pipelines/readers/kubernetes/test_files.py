import gzip
import json
import os
import re
import subprocess
import traceback
from pathlib import Path

import pytest
import yaml

from tests.pipelines.readers.kubernetes.dumps import SECRET, Kueue, assumed, listing, node, pod, read, rows
from whywait._errors import WhywaitError
from whywait._files.limits import DEEPEST_NESTING
from whywait._files.options import ReadOptions
from whywait._model.trace import TRACE_TABLES
from whywait._systems.reading import read_trace

KUEUE = Kueue()
CLUSTER = [node("n1"), KUEUE.flavor("default"), *KUEUE.queue("a", 8)]
EARLY = [*CLUSTER, *KUEUE.ran("gone", 4, "n1", 5, 20), *KUEUE.ran("trainer", 4, "n1", 10)]
LATE = [*CLUSTER, *KUEUE.ran("trainer", 4, "n1", 10, 90), KUEUE.workload("next", created=95)]
EXPECTED = [("ml/job-gone", 5, 20), ("ml/job-trainer", 10, 90), ("ml/job-next", None, None)]


def as_json(objects):
    return json.dumps(listing(objects), indent=4) + "\n"


def as_yaml(objects):
    return yaml.safe_dump(listing(objects))


def by_kind(pattern, objects):
    kinds = {each["kind"] for each in objects}
    return {pattern.format(kind): as_json(o for o in objects if o["kind"] == kind) for kind in kinds}


def read_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_trace(folder, ReadOptions())


def everything(trace):
    return "\n".join(getattr(trace, table).write_csv() for table in TRACE_TABLES)


LAYOUTS = {
    "yaml": {"1.yaml": as_yaml(EARLY), "2.yaml": as_yaml(LATE)},
    "unquoted times": {"1.yaml": as_yaml(EARLY), "2.yaml": re.sub(r"'(20.*Z)'", r"\1", as_yaml(LATE))},
    "yaml documents": {"all.yaml": "# dumps\n---\n" + as_yaml(EARLY) + "---\n" + as_yaml(LATE) + "---\n"},
    "names out of order": {"b.txt": as_json(EARLY), "a.txt": as_json(LATE)},
    "appended": {"all.json": as_json(EARLY) + as_json(LATE)},
    "one object a line": {"all.jsonl": "".join(json.dumps(each) + "\n" for each in EARLY + LATE)},
    "bare arrays": {"1.json": json.dumps(EARLY), "2.json": json.dumps(LATE)},
    "folders": by_kind("mon/{}.json", EARLY) | by_kind("tue/{}.json", LATE),
    "numbered kinds": by_kind("{}-1.json", EARLY) | by_kind("{}-2.json", LATE),
    "gzip": {"1.json.gz": gzip.compress(as_json(EARLY).encode()), "2.json": as_json(LATE)},
    "windows": {"1.json": as_json(EARLY), "2.json": "\ufeff" + as_json(LATE).replace("\n", "\r\n")},
    "flow style": {
        "1.yaml": yaml.safe_dump(listing(EARLY), default_flow_style=True),
        "2.json": as_json(LATE),
    },
    "odd text": {
        "1.yaml": as_yaml(EARLY) + "args: [=, <<, 2026-13-45]\n",
        "2.json": as_json(LATE),
    },
    "other files": {
        "1.json": as_json(EARLY),
        "2.json": as_json(LATE),
        "jobs.jsonl": "{}",
        "plan.json": "[1]",
        "README.md": "apiVersion: v1\n- :",
    },
    "a copy": {"1.json": as_json(EARLY), "2.json": as_json(LATE), "2 copy.json": as_json(LATE)},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_way_of_saving_gives_the_same_jobs(tmp_path, layout):
    trace = read_files(tmp_path, LAYOUTS[layout])
    assert rows(trace.jobs, "job_id", "start_s", "end_s") == EXPECTED
    assert rows(trace.nodes, "node", "from_s", "until_s") == [("n1", None, None)]
    assert rows(trace.quotas, "tenant", "gpus", "until_s") == [("a", 8, None)]
    assert "dated by the latest time inside" in assumed(trace)


def test_the_api_servers_own_lists_name_the_kind_once(tmp_path):
    item = {key: value for key, value in pod("p", on="n1").items() if key not in ("kind", "apiVersion")}
    trace = read_files(
        tmp_path, {"pods.json": json.dumps({"kind": "PodList", "apiVersion": "v1", "items": [item]})}
    )
    assert trace.jobs["job_id"].to_list() == ["ml/p"]


def test_other_kinds_are_counted_and_no_secret_is_stored(tmp_path):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"k": SECRET}}
    namesake = {"apiVersion": "scheduling.k8s.io/v1alpha1", "kind": "Workload", "metadata": {"name": "w"}}
    trace = read(tmp_path, {100: [*LATE, pod("lone"), secret, namesake]})
    assert trace.jobs.height == 3
    assert "kind Secret, which is not read: 1" in assumed(trace)
    assert SECRET in as_json(LATE)
    assert SECRET not in everything(trace)


def test_pseudonyms_leave_no_job_name_even_in_ids(tmp_path):
    assert "trainer" in everything(read(tmp_path, {100: LATE}))
    assert "trainer" not in everything(read(tmp_path, {100: LATE}, pseudonyms=True))


def alias_pyramid(levels):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, levels)]
    return "\n".join(["a0: &a0 [1]", *lines, ""])


def nested(depth):
    return "[" * depth + "]" * depth


BAD = {
    "cut short": ("d.json", as_json(LATE).partition(SECRET)[0] + SECRET, r"d\.json.*line \d+.*cut short"),
    "second dump cut": ("d.json", as_json(EARLY) + as_json(LATE)[:500], r"dump that begins at line \d+"),
    "yaml syntax": ("d.yaml", as_yaml(LATE).replace(f"value: {SECRET}", f"value: {SECRET}: x"), r"line \d+"),
    "yaml alias": ("d.yaml", as_yaml(LATE).replace(f"value: {SECRET}", f"value: *{SECRET}"), r"line \d+"),
    "yaml tag": (
        "d.yaml",
        as_yaml(LATE).replace(f"value: {SECRET}", f"value: !!int {SECRET}"),
        "a bad alias, tag",
    ),
    "yaml appended": ("d.yaml", as_yaml(EARLY) + as_yaml(LATE), r"line \d+: a second dump begins"),
    "quantity": (
        "d.json",
        as_json(LATE).replace('"4Gi"', f'"{SECRET}"'),
        r"job-trainer.*memory: expected a quantity",
    ),
    "no zone": (
        "d.json",
        as_json(LATE).replace('Z"', '"'),
        "creationTimestamp: expected a time with its zone",
    ),
    "wrong shape": ("d.json", as_json(LATE).replace('"containers"', '"boxes"'), "containers: Field required"),
    "not objects": ("d.json", json.dumps(listing([SECRET])), "expected Kubernetes objects"),
    "kind": ("d.json", as_json(LATE).replace('"Node"', '"NODE"'), "item 1: the kind 'NODE' is misspelt"),
    "no jobs": ("d.json", as_json(CLUSTER), "no Workloads and no Pods"),
    "deep json": (
        "d.json",
        f'{{"apiVersion": "v1", "x": {nested(DEEPEST_NESTING + 5)}}}',
        "nested over 200 deep",
    ),
    "deep yaml": (
        "d.yaml",
        f"apiVersion: v1\nx: {nested(DEEPEST_NESTING + 5)}",
        "line 2: nested over 200 deep",
    ),
    "aliases": ("d.yaml", as_yaml(LATE) + alias_pyramid(8), "aliases expand to over 1,000,000"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input_gets_a_message_that_quotes_no_secret(tmp_path, case):
    name, content, message = BAD[case]
    with pytest.raises(WhywaitError, match=message) as caught:
        read_files(tmp_path, {name: content})
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_input_within_the_limits_is_read(tmp_path):
    extra = alias_pyramid(5) + f"deep: {nested(DEEPEST_NESTING - 5)}\n"
    deep_json = as_json(LATE).replace("{", f'{{"deep": {nested(DEEPEST_NESTING - 5)},', 1)
    trace = read_files(tmp_path, {"1.yaml": as_yaml(EARLY) + extra, "2.json": deep_json})
    assert rows(trace.jobs, "job_id", "start_s", "end_s") == EXPECTED


def test_manifests_beside_a_jobs_table_do_not_claim_the_folder(tmp_path):
    files = {"queues.yaml": as_yaml(CLUSTER), "jobs.csv": "job_id,submit_time,duration,gpus\n1,0,5,1\n"}
    assert read_files(tmp_path, files).format == "table"


def test_versions_are_told_apart_without_resource_versions(tmp_path):
    texts = (re.sub(r'"resourceVersion": "\d+"', '"resourceVersion": "1"', as_json(o)) for o in (LATE, EARLY))
    trace = read_files(tmp_path, dict(zip(("1.json", "2.json"), texts, strict=True)))
    assert rows(trace.jobs, "job_id", "start_s", "end_s") == EXPECTED


def test_a_failed_dump_is_not_passed_over(tmp_path):
    with pytest.raises(WhywaitError, match=r"2\.json is empty"):
        read_files(tmp_path, {"1.json": as_json(EARLY), "2.json": ""})


@pytest.mark.parametrize(("succeeds", "files"), [(True, 1), (False, 0)])
def test_the_documented_export_keeps_only_whole_dumps(tmp_path, succeeds, files):
    page = (Path(__file__).parents[4] / "docs" / "how-to" / "explain-my-cluster.md").read_text()
    commands = re.search(r"```sh\n(kinds=.*?)```", page, re.DOTALL)[1]
    (tmp_path / "dump").write_text(as_json(LATE))
    kubectl = tmp_path / "kubectl"
    kubectl.write_text(f'#!/bin/sh\n[ "$1" = get ] || exit 0\ncat dump\nexit {int(not succeeds)}\n')
    kubectl.chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-c", commands], cwd=tmp_path, env={"PATH": path}, check=succeeds)
    assert len(list((tmp_path / "mycluster").glob("2*"))) == files
    if succeeds:
        trace = read_trace(tmp_path / "mycluster", ReadOptions())
        assert trace.jobs.height == 2
        assert "dated by the latest time inside" not in assumed(trace)
