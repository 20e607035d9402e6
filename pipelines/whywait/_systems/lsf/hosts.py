"""The hosts, from `bhosts -w`, `lshosts -w` and `lshosts -gpu -w`."""

from collections.abc import Iterator
from typing import Any

from whywait._systems.common.batch.files import Files
from whywait._systems.common.batch.nodes import short
from whywait._systems.common.batch.values import number_of
from whywait._systems.common.draft import Draft


def _rows(files: Files, kind: str) -> Iterator[dict[str, str]]:
    """A row with a field too few goes on from the row above, whose host it does not repeat."""
    for file in files[kind][-1:]:
        header, host = list[str](), ""
        for fields in map(str.split, file.text().splitlines()):
            if fields[:1] == ["HOST_NAME"]:
                header = fields
            elif header and len(fields) >= len(header) - 1:
                host = fields.pop(0) if len(fields) >= len(header) or kind != "gpus" else host
                yield dict(zip(header, [host, *fields], strict=False))


def hosts(files: Files, draft: Draft) -> list[dict[str, Any]]:
    """A host's CPUs are its job slots. bhosts has only those that run jobs, and lshosts clients too."""
    sizes = {short(row["HOST_NAME"]): row for row in _rows(files, "lshosts") if row.get("server") != "No"}
    servers = {
        short(row["HOST_NAME"]): row for row in _rows(files, "bhosts") if row["HOST_NAME"] != "lost_and_found"
    }
    devices: dict[str, list[dict[str, str]]] = {}
    for row in _rows(files, "gpus"):
        if row.get("gpu_id", "").isdigit():
            devices.setdefault(short(row["HOST_NAME"]), []).append(row)
    if not devices:
        if servers or sizes:
            text = (
                "The lists of hosts have no GPUs, so they are left out. Add the output of `lshosts -gpu -w`."
            )
            draft.warn("nodes", text)
        return []
    return [
        {
            "node": row["HOST_NAME"],
            "gpus": len(devices.get(name, ())),
            "gpu_type": devices[name][0].get("gpu_model") if name in devices else None,
            "cpus": number_of(row.get("MAX") if servers else row.get("ncpus")),
        }
        for name, row in (servers or sizes or {name: rows[0] for name, rows in devices.items()}).items()
    ]
