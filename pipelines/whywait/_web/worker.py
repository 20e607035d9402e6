"""The process that does one task, so that its time and memory are not the server's.

It reads the task as a line of JSON, and writes a line for each change in the task's fields.
"""

import json
import logging
import os
import shutil
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from whywait._errors import WhywaitError, with_remedy
from whywait._files.scratch import remove_scratch, scratch_folder
from whywait._progress import status
from whywait._store.layout import Workspace
from whywait._store.manifest import read_manifest

log = logging.getLogger("whywait")


def run(workspace: Workspace, source: str | None = None, **options: Any) -> None:
    """As `whywait run`. Without a source, the demo."""
    from whywait._dagster.launch import launching
    from whywait._files.options import ReadOptions
    from whywait._services.commands import plan_run
    from whywait._services.sources import Request

    plan = plan_run(workspace, [source] if source else [], Request(ReadOptions(**options)), ())
    with launching(workspace, show=lambda _: None) as launcher:
        launcher.materialize(plan.ingest())


def upload(workspace: Workspace, folder: str, name: str, **options: Any) -> None:
    """It becomes a new trace, or else joins that trace's history through the inbox."""
    from whywait._dagster.launch import launching
    from whywait._services.refresh.history import History
    from whywait._services.refresh.inbox import deliver, refusals
    from whywait._services.refresh.refreshing import prepare_refresh
    from whywait._systems.exports import source_exports

    def is_source() -> bool:
        stored = read_manifest(workspace).traces.get(name)
        return stored is not None and stored.source.location == folder

    path = workspace.root / folder
    try:
        if name not in read_manifest(workspace).traces or is_source():
            return run(workspace, str(path), name=name, **options)
        if path.exists():  # Else a server that was killed had delivered it.
            # As a whole, since a list of nodes or limits names no cluster, and would replace the trace's.
            with scratch_folder() as scratch:
                History(workspace, name).require_same_cluster(source_exports(path, scratch))
            if not (delivered := deliver(workspace, name, path)):
                raise WhywaitError(f"None of these files is an export that can join the history of {name!r}.")
            log.info("Adding %s", ", ".join(delivered))
            shutil.rmtree(path)
        prepare_refresh(workspace)
        try:
            with launching(workspace, show=lambda _: None) as launcher:
                launcher.refresh(only_new=True)
        finally:  # The daemon may have come to the files first, and then this refresh saw nothing wrong.
            if refused := refusals(workspace, name, path):
                raise WhywaitError("\n".join(f"{file} was not added. {why}" for file, why in refused.items()))
    except WhywaitError as error:
        if not is_source():
            shutil.rmtree(path, ignore_errors=True)
        raise WhywaitError(str(error).replace(f"{path}/", "").replace(str(path), "The upload")) from None


def advise(workspace: Workspace, trace: str) -> None:
    from whywait._dagster.launch import launching

    with launching(workspace, show=lambda _: None) as launcher:
        launcher.advise(trace, {})


def offers(workspace: Workspace, trace: str) -> object:
    from whywait._services import what_if

    kinds = {"changes": what_if.offers, "node_kinds": what_if.node_kinds}
    return {
        name: [{"key": each.key, "title": each.title} for each in find(workspace, trace)]
        for name, find in kinds.items()
    }


def what_if(workspace: Workspace, **asked: Any) -> object:
    from whywait._services.what_if import what_if

    return what_if(workspace, **asked)


def present(workspace: Workspace, **asked: Any) -> object:
    from whywait._services.present import present

    return present(workspace, **asked)


def collect(workspace: Workspace, **settings: Any) -> bool:
    from whywait._services.refresh.collector import collect_round

    log.setLevel(logging.WARNING)  # What it says is shown beside the queue.
    return collect_round(workspace, **settings)


WORK: dict[str, Callable[..., object]] = {
    work.__name__: work for work in (run, upload, advise, offers, what_if, present, collect)
}


def main() -> None:
    kind, arguments = json.loads(sys.stdin.readline())
    out, lock = os.fdopen(os.dup(1), "w"), threading.Lock()
    os.dup2(2, 1)  # Nothing else may write among the lines.

    def tell(**fields: object) -> None:
        with lock:
            print(json.dumps(fields, default=lambda scalar: scalar.item()), file=out, flush=True)

    class Said(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            tell(said=record.getMessage())

    def follow() -> None:
        while True:
            tell(status=status())
            time.sleep(0.5)

    def end_with_the_server() -> None:
        os.read(0, 1)
        remove_scratch()
        os._exit(1)  # A workspace is sound after a kill at any moment.

    log.handlers, log.propagate = [Said()], False
    log.setLevel(logging.INFO)
    os.nice(10)  # Pages come first.
    for watch in (follow, end_with_the_server):
        threading.Thread(target=watch, daemon=True).start()
    try:
        tell(result=WORK[kind](Workspace(Path(sys.argv[1])), **arguments))
    except WhywaitError as error:
        tell(error=str(error))
    except OSError as error:
        tell(error=with_remedy(error))


if __name__ == "__main__":
    main()
