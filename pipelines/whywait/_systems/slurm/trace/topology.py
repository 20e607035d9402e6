"""topology.conf: each node's leaf switch, and the switch above that."""

import re
from collections.abc import Sequence

from whywait._files.file import SourceFile
from whywait._systems.slurm.hostlist import HostLists


def read_racks(files: Sequence[SourceFile]) -> dict[str, str]:
    """As `spine/leaf`, or `leaf`. A node or a switch that hangs from several is under the first."""
    above: dict[str, dict[str, str]] = {"nodes": {}, "switches": {}}
    hosts = HostLists()
    for file in files[-1:]:
        for line in re.sub(r"#.*", "", file.text()).replace("\\\n", " ").splitlines():
            given = {
                key.lower(): value
                for key, value in re.findall(r'(\w+)\s*=\s*"?([^\s"]+)', line)
                if value != "(null)"
            }
            key = (
                "switches" if "switches" in given else "nodes"
            )  # scontrol also lists an upper switch's nodes
            if "switchname" in given and given.get(key):
                for name in next(hosts.expand([(given[key], file.label)])):
                    above[key].setdefault(name, given["switchname"].replace("/", "-"))
    spines = above["switches"]
    return {
        node: f"{spines[leaf]}/{leaf}" if leaf in spines else leaf for node, leaf in above["nodes"].items()
    }
