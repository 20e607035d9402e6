"""Picking the cluster's configuration from among an export's files."""

from whywait._errors import WhywaitError
from whywait._files.source import Source
from whywait._systems.common.draft import Draft, listed
from whywait._systems.common.translation import site_row
from whywait._systems.slurm.conf import SlurmConf, parse_conf
from whywait._systems.slurm.policy import translate
from whywait._systems.slurm.policy.shown import BY_VERSION, parse_shown
from whywait._systems.slurm.trace.file_kinds import Files, pass_over


def read_conf(source: Source, files: Files, draft: Draft) -> tuple[SlurmConf, str]:
    """With its label. What scontrol shows stands in for a slurm.conf, or fills in what that lacks."""
    conf, name = _written(source, files)
    if listings := [*files["config"][-1:], *files["partitions"][-1:]]:
        is_whole = name and not conf.missing_includes
        texts = [file.text() for file in (*listings, *([] if is_whole else files["scontrol"][-1:]))]
        shown = parse_shown("\n".join(texts), listings[0].label)
        if name:
            _fill_in(conf, shown)
        else:
            conf, name = shown, listings[0].name
    if not name:
        return conf, ""
    draft.site = site_row(source, lambda: translate(conf, name))
    if conf.missing_includes:
        draft.assume("files", f"{name} includes files that are missing: {listed(conf.missing_includes, 8)}.")
    return conf, conf.files[0][0]


def _written(source: Source, files: Files) -> tuple[SlurmConf, str]:
    """The main file is one that no other includes; of several, the last named slurm.conf."""
    by_name = {file.name: file for file in source}

    def find(name: str) -> tuple[str, str] | None:
        file = by_name.get(name)
        return None if file is None else (file.label, file.text() if file.head.strip() else "")

    confs = {}
    for file in files["conf"]:
        try:
            confs[file] = parse_conf(file.text(), file.label, find)
        except WhywaitError as error:
            if file.name == "slurm.conf":
                raise
            pass_over(file, error)
    included = {label for conf in confs.values() for label, _ in conf.files[1:]}
    mains = [file for file in confs if file.label not in included]
    if not mains:
        return SlurmConf(), ""
    main = min(reversed(mains), key=lambda file: (file.name != "slurm.conf", not confs[file].nodes))
    for file in mains:
        file.used = file is main
    return confs[main], main.name


def _fill_in(conf: SlurmConf, shown: SlurmConf) -> None:
    """Partitions may have been made with scontrol, and be in no file."""
    wanted = shown.settings if conf.missing_includes else BY_VERSION
    conf.settings |= {k: v for k, v in shown.settings.items() if k in wanted and k not in conf.settings}
    conf.spellings = shown.spellings | conf.spellings
    if not conf.nodes:
        conf.nodes = shown.nodes
    for name in shown.partitions:
        conf.partitions.setdefault(name, shown.partitions[name])
        conf.members.setdefault(name, shown.members[name])
