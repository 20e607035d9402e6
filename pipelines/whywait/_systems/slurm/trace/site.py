"""What the files beside sacct's say of a cluster: its configuration, nodes, downtime and limits."""

import polars as pl

from whywait._files.options import ReadOptions
from whywait._files.source import Source
from whywait._systems.common.draft import Draft
from whywait._systems.common.overlaps import listings_note
from whywait._systems.slurm.conf import time_setting_s
from whywait._systems.slurm.trace import downtime, inventory, quotas
from whywait._systems.slurm.trace.budgets import add_resets
from whywait._systems.slurm.trace.configuration import read_conf
from whywait._systems.slurm.trace.file_kinds import Files, readable
from whywait._systems.slurm.trace.limits import Limits, pool_qoses, qos_table, without_caps
from whywait._systems.slurm.trace.queue import seconds
from whywait._systems.slurm.trace.topology import read_racks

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
        racks = read_racks(self._files["topology"])
        frame = inventory.to_frame(self.nodes).with_columns(
            rack=pl.col("node").replace_strict(racks, default=None, return_dtype=pl.String)
        )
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

    def _current_outages(self) -> dict[str, int]:
        """The node list says since when a node is down or draining."""
        out = [node for node in self.nodes if node.reason_time and downtime.OUT_OF_SERVICE.search(node.state)]
        times = pl.Series([node.reason_time for node in out], dtype=pl.String)
        since = seconds(times, self._files["scontrol"][-1], self._options).to_list() if out else []
        return {node.name: time for node, time in zip(out, since, strict=True) if time is not None}

    def in_service(
        self, nodes: pl.DataFrame, held: pl.DataFrame, until_s: int, cluster: str | None
    ) -> pl.DataFrame:
        files, current = self._files["events"], self._current_outages()
        listings = readable(files, lambda file: list(downtime.read_outages(file, cluster, self._options)))
        outages = [
            (node, since, until, is_drain and (until is not None or node not in current))
            for listing in listings
            for node, since, until, is_drain in listing
        ]
        outages = downtime.from_the_drain(outages, held, self._draft)
        outages += [(node, since, None, False) for node, since in current.items()]
        dated = {node for node, _, until, _ in outages if until is None}
        self._draft.assume_for(
            sum(bool(downtime.OUT_OF_SERVICE.search(n.state)) for n in self.nodes if n.name not in dated),
            "downtime",
            "Nodes now down or draining, taken as in service, since no event from sacctmgr gives the date",
        )
        outages = downtime.until_a_start(outages, held, self._draft)
        return downtime.in_service(nodes, outages, until_s, self._draft)

    def read_limits(self, cluster: str | None) -> None:
        self._associations, self._qos = (
            quotas.read_limits(self._files[kind], cluster, self._options, self._draft)
            for kind in ("associations", "qos")
        )
        self._draft.qos = qos_table(self._qos)

    def cancels(self) -> pl.Expr:
        """Whether preemption ends a job for good."""
        if "qos" in self.conf.settings.get("preempttype", "").lower():
            column, modes = (
                "qos",
                dict(self._draft.qos.select("qos", "preempt_mode").drop_nulls().iter_rows()),
            )
        else:
            column, modes = (
                "partition",
                {
                    name: given["preemptmode"]
                    for name, given in self.conf.partitions.items()
                    if "preemptmode" in given
                },
            )
        usual = self.conf.settings.get("preemptmode", "")
        mode = pl.col(column).cast(pl.String).replace_strict(modes, default=usual, return_dtype=pl.String)
        return mode.str.contains("(?i)cancel").fill_null(False)

    def with_qos(self, jobs: pl.DataFrame) -> pl.DataFrame:
        """sacct's own Priority is an outcome of age and usage. The QOS's is what the job was given."""
        tiers = dict(self._draft.qos.select("qos", "priority").iter_rows())
        first_pool = pl.col("pool").cast(pl.String).str.extract(r"^([^|]*)")
        return jobs.with_columns(
            priority=pl.col("qos").cast(pl.String).replace_strict(tiers, default=None, return_dtype=pl.Int64),
            pool_qos=first_pool.replace_strict(pool_qoses(self.conf), default=None, return_dtype=pl.String),
        )

    def add_limits(self) -> None:
        draft, associations, qos = self._draft, self._associations, self._qos
        draft.jobs = self.with_qos(draft.jobs)
        draft.quotas = Limits(self.conf, self.nodes, self._options.timezone, draft).quotas(associations, qos)
        if (associations or qos) and not self._enforces_limits():
            text = "AccountingStorageEnforce lacks `limits`, so Slurm applies none. Only shares are kept."
            draft.assume("quotas", text)
            draft.quotas = without_caps(draft.quotas)
        elif associations or qos:
            draft.assume(
                "quotas", "The limits are those of the day of their export, taken to hold throughout."
            )
            add_resets(draft, time_setting_s(self.conf.settings.get("prioritycalcperiod", "")) or 300)
        elif self._options.quotas is None:
            draft.assume("quotas", "There is no export from sacctmgr, so no wait is put down to a limit.")

    def _enforces_limits(self) -> bool:
        """Part of a slurm.conf does not show that it does not."""
        is_whole = "clustername" in self.conf.settings and not self.conf.missing_includes
        return not is_whole or bool(
            {"limits", "safe", "all"} & set(self.conf.parameters("accountingstorageenforce"))
        )
