"""Work that takes longer than a page may. Each lane does one task at a time, in a worker process."""

import json
import logging
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from queue import SimpleQueue
from typing import Any

from whywait._errors import WhywaitError
from whywait._services.study_reuse import digest
from whywait._store.layout import Workspace
from whywait._store.ownership import remove, write_files
from whywait._store.privacy import make_private_folder

log = logging.getLogger("whywait")

MOST_WAITING, MOST_KEPT, MOST_SAID = 8, 100, 30
RETRY_S = 300


class BusyError(WhywaitError):
    pass


@dataclass
class Task:
    kind: str  # a function of the worker
    arguments: dict[str, Any]
    trace: str
    made_on: str = ""  # the version of the data that it was asked of
    state: str = "waiting"  # running, done or failed
    status: str = ""
    said: list[str] = field(default_factory=list)
    result: Any = None
    error: str | None = None
    asked_at: float = field(default_factory=time.time)

    @property
    def id(self) -> str:
        return digest((self.kind, json.dumps(self.arguments, sort_keys=True)))[:16]

    @property
    def is_over(self) -> bool:
        return self.state in ("done", "failed")


class Lane:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.tasks, self.is_closed = workspace, dict[str, Task](), False
        self._queue, self._lock = SimpleQueue[Task | None](), threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        threading.Thread(target=self._work, daemon=True).start()

    def start(self, task: Task, again: bool = False, most_waiting: float = MOST_WAITING) -> Task:
        """Gives the same task, if that has been asked of the same data. `again` repeats one that is over."""
        with self._lock:
            known = self.tasks.get(task.id)
            if known and known.made_on == task.made_on and not (again and known.is_over):
                return known
            if sum(not each.is_over for each in self.tasks.values()) >= most_waiting:
                raise BusyError("whywait is busy with what others have asked. Try again in a minute.")
            self.tasks[task.id] = task
            over = sorted(
                (each for each in self.tasks.values() if each.is_over), key=lambda each: each.asked_at
            )
            for old in over[:-MOST_KEPT]:
                del self.tasks[old.id]
        self._keep(task)
        self._queue.put(task)
        return task

    def ask(self, task: Task, most_waiting: float = MOST_WAITING) -> Task:
        """For a page that asks each time it is loaded. One that failed is tried again after a while."""
        known = self.tasks.get(task.id)
        is_retry = known is not None and known.state == "failed" and time.time() > known.asked_at + RETRY_S
        return self.start(task, is_retry, most_waiting)

    def close(self) -> None:
        self.is_closed = True
        self._queue.put(None)
        if self._process:
            self._process.kill()

    def _keep(self, task: Task) -> None:
        """Called when it is asked for, and when it is over."""

    def _work(self) -> None:
        while (task := self._queue.get()) and not self.is_closed:
            try:
                self._perform(task)
                if not self.is_closed:
                    self._keep(task)
            except (OSError, ValueError, WhywaitError) as error:
                task.error, task.state = str(error), "failed"

    def _perform(self, task: Task) -> None:
        # -P keeps the working folder off the path of imports. In its own session, Ctrl-C does not fail it.
        command = [sys.executable, "-P", "-m", "whywait._web.worker", str(self.workspace.root)]
        pipe, task.state = subprocess.PIPE, "running"
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, start_new_session=True) as process:
            assert process.stdin and process.stdout
            self._process, fields = process, dict[str, Any]()
            print(json.dumps([task.kind, task.arguments]), file=process.stdin, flush=True)
            for line in process.stdout:
                fields |= (told := json.loads(line))
                task.status = fields.get("status", "")
                task.said = [*task.said, told["said"]][-MOST_SAID:] if "said" in told else task.said
        ended = "The work ended early, perhaps for lack of memory. The terminal of `whywait ui` may say why."
        task.result, task.error = (
            fields.get("result"),
            None if "result" in fields else fields.get("error", ended),
        )
        task.status, task.state = "", "failed" if task.error else "done"


class LastingLane(Lane):
    """Its tasks are on disk from the moment they are asked for. A new server finishes those that are left."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        saved = []
        for path in workspace.tasks.glob("*.json"):
            with suppress(ValueError, TypeError):
                saved.append(Task(**json.loads(path.read_bytes())))
        self.tasks = {task.id: task for task in saved}
        for task in sorted(saved, key=lambda task: task.asked_at):
            if not task.is_over:
                self._queue.put(task)

    def kept(self) -> dict[str, Task]:
        """Turning pseudonyms on deletes the files of a trace's tasks, which may hold names."""
        tasks = self.tasks.copy().items()
        return {key: task for key, task in tasks if (self.workspace.tasks / f"{key}.json").exists()}

    def _keep(self, task: Task) -> None:
        workspace = self.workspace
        with workspace.locked():
            make_private_folder(workspace, workspace.tasks)
            content = json.dumps(asdict(task)).encode()
            write_files(workspace, {workspace.tasks / f"{task.id}.json": content}, [task.trace])
            remove(
                workspace, [path for path in workspace.tasks.glob("*.json") if path.stem not in self.tasks]
            )
