"""The five tables of Alibaba's PAI trace, which are published without headers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from whywait._files.delimited import Layout, layouts
from whywait._files.file import SourceFile
from whywait._files.options import ReadOptions
from whywait._files.sheet import Sheet, has_columns
from whywait._files.source import Source

_STATUS = "(Terminated|Failed|Running|Waiting|Interrupted|Ready)"
_NUMBER = "[0-9.]*"
_LIFE = ("status", "start_time", "end_time")  # Jobs, tasks and instances all have these.


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[str]
    row: str  # what a row looks like, with commas between its fields
    unused: Sequence[str] = ()

    def matches(self, file: SourceFile) -> bool:
        return not file.name.endswith(".header") and any(map(self._is_row, layouts(file)))

    def find(self, source: Source, options: ReadOptions) -> Sheet | None:
        file = source.find(f"{self.name}.csv", self.matches)
        return None if file is None else self.read(file, options)

    def require(self, source: Source, options: ReadOptions) -> Sheet:
        return self.read(source.require(f"{self.name}.csv", self.matches), options)

    def _is_row(self, line: Layout) -> bool:
        return bool(re.fullmatch(self.row, ",".join(field.replace(",", ".") for field in line.names)))

    def read(self, file: SourceFile, options: ReadOptions) -> Sheet:
        if has_columns(file, self.columns):
            return Sheet.read(file, self.columns, options)
        # The data begins at the first line that fills most columns.
        width = len(self.columns)
        full = (line for line in layouts(file) if len(line.names) >= width and sum(map(bool, line.names)) > 2)
        first = next(full, Layout(",", (), 1))
        return Sheet.read_text(
            file, Layout(first.separator, self.columns, first.skip - 1), options, self.unused
        )


JOBS = Table(
    "pai_job_table",
    ("job_name", "inst_id", "user", *_LIFE),
    rf"\w+,\w+,\w+,{_STATUS},{_NUMBER},{_NUMBER}",
)
TASKS = Table(
    "pai_task_table",
    ("job_name", "task_name", "inst_num", *_LIFE, "plan_cpu", "plan_mem", "plan_gpu", "gpu_type"),
    rf"\w+,\w+,{_NUMBER},{_STATUS}(,{_NUMBER}){{5}},\w*",
)
INSTANCES = Table(
    "pai_instance_table",
    ("job_name", "task_name", "inst_name", "worker_name", "inst_id", *_LIFE, "machine"),
    rf"(\w*,){{5}}{_STATUS},{_NUMBER},{_NUMBER},\w*",
    unused=("inst_name", "inst_id", "status"),
)
TAGS = Table(
    "pai_group_tag_table",
    ("inst_id", "user", "gpu_type_spec", "group", "workload"),
    r"[0-9a-f]{20,},[0-9a-f]+,\w*,[0-9a-f]+,\w*",
)
MACHINES = Table(
    "pai_machine_spec",
    ("machine", "gpu_type", "cap_cpu", "cap_mem", "cap_gpu"),
    r"[0-9a-f]{20,},[A-Z]\w+(,[0-9.]+){3}",
)
