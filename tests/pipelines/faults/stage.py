"""A workspace that is put back before each fault, and what must hold in it whatever happens."""

import json
import shutil
import time
from dataclasses import dataclass
from functools import cache

import duckdb

from tests.pipelines.faults.victim import Victim

COMMANDS = {
    "ingest": ["ingest", "{exports}/new"],
    "ingest again": ["ingest", "lab"],
    "run": ["run", "{exports}/lab", "-p", "fifo", "-p", "greedy"],
    "first run": ["run", "{exports}/new", "-p", "fifo"],
    "report": ["report"],
    "refresh": ["refresh", "--only-new"],
}
# A row for each trace and each run, with figures that any missing or foreign row would change.
SHOWN = """
    SELECT trace, '', count(job_id), sum(gpus)::BIGINT FROM traces LEFT JOIN jobs USING (trace) GROUP BY ALL
    UNION ALL
    SELECT trace, policy, count(job_id), sum(wait_s) FROM runs LEFT JOIN outcomes USING (trace, policy)
    GROUP BY ALL
"""


def jobs(first, last):
    rows = (f"j{job},{job * 10},{job % 97 + 1},{job % 4 + 1}\n" for job in range(first, last))
    return "job_id,submit_time,duration,gpus\n" + "".join(rows)


class Stage:
    """`kept` and `lab` have a run each. The source of `lab` has since grown, and `kept` has an inbox."""

    def __init__(self, shell, write_cluster):
        self.shell, self.workspace, self.root = shell, shell.workspace, shell.workspace.root
        self.exports, self._saved = self.root.with_name("exports"), self.root.with_name("saved")
        for name, count in (("kept", 200), ("lab", 300)):
            shell("run", write_cluster(self.exports / name, jobs(0, count)), "-p", "fifo")
        write_cluster(self.exports / "lab", jobs(0, 400))
        write_cluster(self.exports / "new", jobs(0, 500))
        write_cluster(self.workspace.inbox / "kept", jobs(150, 250))
        self.workspace.settings.write_text("[inbox]\nsettle_s = 0\n")
        shutil.copytree(self.root, self._saved)
        self.rehearsal = cache(self._rehearse)

    def reset(self, command):
        """Returns the command's arguments."""
        shutil.rmtree(self.root, ignore_errors=True)
        if command != "first run":
            shutil.copytree(self._saved, self.root)
        return [word.format(exports=self.exports) for word in COMMANDS[command]]

    def suffer(self, command, fault):
        """Run the command into the fault, with a reader looking on. Then run it again."""
        rehearsal = self.rehearsal(command)
        arguments = self.reset(command)
        victim = Victim(self.root, arguments, fault)
        try:
            while victim.is_running():
                self.look_on(rehearsal)
        finally:
            ending = victim.finish()
        self.require_recovery(arguments, rehearsal)
        return ending

    def look_on(self, rehearsal):
        self.require_whole(rehearsal)
        time.sleep(0.5)  # A reader that never paused would take a core from the command.

    def require_recovery(self, arguments, rehearsal):
        self.require_whole(rehearsal)
        self.shell(*arguments)
        self.require_whole(rehearsal)
        assert self.readings() == [rehearsal.after] * 2
        assert self.pages() >= rehearsal.pages
        assert not self.workspace.rejected.exists()

    def require_whole(self, rehearsal):
        for shown in self.readings():
            assert shown <= rehearsal.before | rehearsal.after
            sizes = {trace: count for trace, policy, count, _ in shown if not policy}
            assert all(count == sizes[trace] for trace, _, count, _ in shown), "a run of another version"
            # Only a trace's new version takes its runs away.
            assert {row for row in rehearsal.before if sizes[row[0]] == row[2]} <= shown
        for file in self.workspace.index.parent.rglob("[!.]*.*"):
            text = file.read_text()
            assert json.loads(text) if file.suffix == ".json" else text
            assert file.suffix != ".html" or text.rstrip().endswith("</html>")

    def readings(self):
        """What `whywait sql` shows, and what a plain DuckDB client does."""
        found = [{(trace, policy, int(n), int(total)) for trace, policy, n, total in self.shell.rows(SHOWN)}]
        if self.workspace.catalog.exists():
            with duckdb.connect(self.workspace.catalog, read_only=True) as con:
                found.append(set(con.execute(SHOWN).fetchall()))
        return found

    def pages(self):
        """A dated one counts by its folder, since the date may change."""
        files = self.workspace.index.parent.rglob("[!.]*.*")
        return {(file.parent, file.suffix) if "dated" in file.parts else file for file in files}

    def _rehearse(self, command):
        arguments = self.reset(command)
        before = self.readings()[0]
        ending = Victim(self.root, arguments).finish()
        assert ending.status == 0, ending.output
        return Rehearsal(ending.steps, before, self.readings()[0], self.pages())


@dataclass(frozen=True)
class Rehearsal:
    """The command when nothing goes wrong."""

    steps: list[str]
    before: set[tuple]
    after: set[tuple]
    pages: set
