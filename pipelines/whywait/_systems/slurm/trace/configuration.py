"""Picking the cluster's configuration from among an export's files."""

from whywait._files.source import Source
from whywait._systems.common.draft import Draft, listed
from whywait._systems.common.translation import site_row
from whywait._systems.slurm.conf import SlurmConf, parse_conf
from whywait._systems.slurm.policy import translate
from whywait._systems.slurm.trace.file_kinds import Files


def read_conf(source: Source, files: Files, draft: Draft) -> tuple[SlurmConf, str]:
    """With its label. The main file is one that no other includes; of several, the last named slurm.conf."""
    by_name = {file.name: file for file in source}

    def find(name: str) -> tuple[str, str] | None:
        file = by_name.get(name)
        return None if file is None else (file.label, file.text() if file.head.strip() else "")

    confs = {file: parse_conf(file.text(), file.label, find) for file in files["conf"]}
    included = {label for conf in confs.values() for label, _ in conf.files[1:]}
    mains = [file for file in confs if file.label not in included]
    if not mains:
        return SlurmConf(), ""
    main = min(reversed(mains), key=lambda file: (file.name != "slurm.conf", not confs[file].nodes))
    for file in mains:
        file.used = file is main
    draft.site = site_row(source, lambda: translate(confs[main], main.name))
    if missing := confs[main].missing_includes:
        draft.assume("files", f"{main.name} includes files that are missing: {listed(missing, 8)}.")
    return confs[main], main.label
