"""Alibaba's 2023 trace, known as openb: pods that share GPUs, and their nodes."""

import polars as pl

from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._files.sheet import Sheet, has_columns
from whywait._files.source import Source
from whywait._files.times import Clock
from whywait._systems.common.draft import Draft
from whywait._systems.common.system import System, any_file
from whywait._systems.public.catalog import CREDITS

POD_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli")
TIME_COLUMNS = ("creation_time", "scheduled_time", "deletion_time")
NODE_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu", "model")


def _is_pods(file: SourceFile) -> bool:
    return has_columns(file, ("num_gpu", "gpu_milli"))


def _list_name(file: SourceFile) -> str:
    return file.stem.removeprefix("openb_pod_list_")


def read(source: Source, options: ReadOptions) -> Draft:
    usual = "default" if "default" in map(_list_name, filter(_is_pods, source)) else None
    pods = source.job_log("openb_pod_list_default.csv", _is_pods, _list_name, options.cluster or usual)
    draft = Draft(_jobs(Sheet.read(pods, POD_COLUMNS, options)), credit=CREDITS["openb"], calendar=False)
    text = "Pods still marked Running or Pending, taken to end at their deletion_time"
    draft.assume_where(pl.col("state").is_in(["Running", "Pending"]), "run times", text)
    # The two node lists number their machines differently, so they cannot be merged.
    nodes = source.find("openb_node_list_all_node.csv", lambda file: has_columns(file, NODE_COLUMNS))
    if nodes is not None:
        draft.nodes = _nodes(Sheet.read(nodes, NODE_COLUMNS, options))
    return draft


def _jobs(sheet: Sheet) -> pl.DataFrame:
    sheet.require(*POD_COLUMNS)
    sheet.require(*TIME_COLUMNS, remedy="The multigpu lists have no times: use another pod list.")
    clock = Clock(sheet.options)
    submit, start, end = (sheet.time(name, clock) for name in TIME_COLUMNS)
    models = sheet.text("gpu_spec").replace("nan", None).str.split("|")
    return pl.DataFrame(
        {
            "job_id": sheet.text("name"),
            "name": sheet.text("name"),
            "gpus": sheet.number("num_gpu") * sheet.number("gpu_milli") / 1000,
            "cpus": sheet.number("cpu_milli") / 1000,
            "memory_gb": sheet.number("memory_mib") / 1024,
            "gpu_type": models.list.unique().list.sort().list.join("|"),
            "qos": sheet.text("qos"),
            "state": sheet.text("pod_phase"),
            "submit_s": submit,
            "start_s": start,
            "end_s": end,
            "duration_s": end - start,
        }
    ).with_columns(nodes=1)  # a pod cannot span nodes


def _nodes(sheet: Sheet) -> pl.DataFrame:
    sheet.require(*NODE_COLUMNS)
    return pl.DataFrame(
        {
            "node": sheet.distinct(sheet.text("sn")),
            "gpus": sheet.filled(sheet.whole("gpu")),
            "gpu_type": sheet.text("model").replace("nan", None),
            "cpus": sheet.amount("cpu_milli") / 1000,
            "memory_gb": sheet.amount("memory_mib") / 1024,
        }
    )


SYSTEM = System(any_file(_is_pods), read)
