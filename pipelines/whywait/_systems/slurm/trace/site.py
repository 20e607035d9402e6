"""What the files beside sacct's say of a cluster: its configuration, nodes, downtime and limits."""

import polars as pl

from whywait._files.options import ReadOptions
from whywait._files.source import Source
from whywait._systems.common.draft import Draft
from whywait._systems.common.overlaps import listings_note
from whywait._systems.slurm.trace import downtime, inventory, quotas
from whywait._systems.slurm.trace.configuration import read_conf
from whywait._systems.slurm.trace.file_kinds import Files

_LISTINGS = {"scontrol": "nodes", "sinfo": "nodes", "associations": "quotas", "qos": "quotas"}


class Site:
    def __init__(self, source: Source, files: Files, options: ReadOptions, draft: Draft) -> None:
        self._files, self._options, self._draft = files, options, draft
        self.conf, conf_label = read_conf(source, files, draft)
        self.nodes = inventory.merge(
            [
                *(node for file in files["scontrol"][::-1] for node in inventory.from_scontrol(file)),
                *(node for file in files["sinfo"][::-1] for node in inventory.from_sinfo(file, options)),
                *inventory.from_conf(self.conf, conf_label),
            ]
        )
        for kind, subject in _LISTINGS.items():
            if len(files[kind]) > 1:
                draft.assume(subject, listings_note(subject, files[kind]))

    def listed_nodes(self) -> pl.DataFrame:
        frame = inventory.to_frame(self.nodes)
        if not self.nodes:
            return frame
        self._draft.assume(
            "nodes", "The node list is that of the day of its export, taken to hold throughout."
        )
        self._draft.assume_for(
            sum(len(node.gpu_types) > 1 for node in self.nodes),
            "GPU types",
            "Nodes with several types of GPU or MIG slice, each taken to serve as any of those types",
        )
        consumable = self.conf.settings.get("selecttypeparameters", "").lower()
        if consumable and "memory" not in consumable:
            self._draft.assume("nodes", "SelectTypeParameters leaves memory out, so memory limits no node.")
            return frame.drop("memory_gb")
        return frame

    def in_service(self, nodes: pl.DataFrame, cluster: str | None) -> pl.DataFrame:
        files, options = self._files["events"], self._options
        outages = [outage for file in files for outage in downtime.read_outages(file, cluster, options)]
        dated = {node for node, _, until in outages if until is None}
        self._draft.assume_for(
            sum(bool(downtime.OUT_OF_SERVICE.search(n.state)) for n in self.nodes if n.name not in dated),
            "downtime",
            "Nodes now down or draining, taken as in service, since no event from sacctmgr gives the date",
        )
        return downtime.in_service(nodes, outages, self._draft)

    def add_limits(self, cluster: str | None) -> None:
        draft = self._draft
        associations, qos = (
            quotas.read_limits(self._files[kind], cluster, self._options, draft)
            for kind in ("associations", "qos")
        )
        quotas.add_quotas(associations, qos, draft)
        # sacct's own Priority is an outcome of age and usage. The QOS's is what the job was given.
        tiers = {row["name"]: int(row["priority"]) for row in qos if row["priority"] is not None}
        tier = pl.col("qos").cast(pl.String).replace_strict(tiers, default=None, return_dtype=pl.Int64)
        draft.jobs = draft.jobs.with_columns(priority=tier)
        if associations or qos:
            self._note_limits()
        elif self._options.quotas is None:
            draft.assume("quotas", "There is no export from sacctmgr, so no wait is put down to a limit.")

    def _note_limits(self) -> None:
        draft, conf = self._draft, self.conf
        draft.assume("quotas", "The limits are those of the day of their export, taken to hold throughout.")
        enforced = {"limits", "safe", "all"} & set(conf.parameters("accountingstorageenforce"))
        if "clustername" in conf.settings and not enforced:
            draft.assume(
                "quotas", "AccountingStorageEnforce lacks `limits`, so Slurm may not have applied them."
            )
        draft.assume_for(
            sum("qos" in partition for partition in conf.partitions.values()),
            "quotas",
            "Partitions with a QOS, whose limits are applied only to jobs that name that QOS themselves",
        )
