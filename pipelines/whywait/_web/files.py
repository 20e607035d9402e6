"""All that is served as it stands: the scripts, and the files among the reports."""

from functools import cache
from pathlib import Path

from starlette.responses import FileResponse, Response

from whywait._services.study_reuse import digest
from whywait._store.layout import Workspace
from whywait_analytics.report.page import vega_script
from whywait_analytics.resources import read_text

KINDS = {".html": "text/html", ".md": "text/plain", ".json": "application/json"}
# A report's own scripts run, but as no site's. So whatever lies in that folder cannot act as the reader.
SANDBOX = {"Content-Security-Policy": "sandbox allow-scripts allow-downloads; frame-ancestors 'none'"}


@cache
def _script() -> str:
    own = (read_text(f"templates/scripts/{name}.js") for name in ("figures", "app"))
    return "\n;".join([str(vega_script()), *own])


@cache
def assets_stamp() -> str:
    return digest(_script())


def script() -> Response:
    return Response(
        _script(), media_type="text/javascript", headers={"Cache-Control": "private, max-age=31536000"}
    )


def report_file(workspace: Workspace, name: str) -> Response | None:
    folder = workspace.reports.resolve()
    if (
        not name.isprintable()
        or len(name.encode()) > 250
        or any(part.startswith(".") for part in Path(name).parts)
    ):
        return None
    path = (folder / name).resolve()
    if not (path.is_relative_to(folder) and path.suffix in KINDS and path.is_file()):
        return None
    return FileResponse(path, headers=SANDBOX, media_type=KINDS[path.suffix])
