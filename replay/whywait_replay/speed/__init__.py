"""A model of job speed: by GPU type, by spread over nodes and racks, when shared, and when grown."""

from collections.abc import Iterator, Sequence

import numpy as np

from whywait_replay.plugins import Speeds
from whywait_replay.policy.parts import Policy
from whywait_replay.policy.research import GpuType, Speed
from whywait_replay.speed.catalog import catalog, look_up, multiples, typed
from whywait_replay.speed.steps import goodput, on_type, overall
from whywait_replay.speed.trainings import Training, Trainings, trainings
from whywait_replay.workload import Workload

NAMES_SHOWN = 5


def _rates(training: Training, gpu_types: Sequence[str | None]) -> np.ndarray:
    model, (gpus, nodes, _, _), batch = training
    if not gpus:
        return np.ones((len(gpu_types), 3))
    # The kernel tells only that a job is on more nodes than it needs. Take that as twice as many.
    widths = [1, max(2, nodes), max(2, min(gpus, 2 * nodes))]
    goodputs = [overall(goodput(typed(model, name), gpus, widths, batch)) for name in gpu_types]
    return np.array(goodputs) / overall(training.recorded_goodput())


def _effect(training: Training, change: GpuType, gpus: int, nodes: int) -> float:
    """The speed when parts of a step take longer."""
    model = typed(training.model, training.setting.gpu_type)
    changed, usual = (
        overall(goodput(m, gpus, nodes, training.batch)) for m in (on_type(model, change), model)
    )
    return float(changed / usual)


def _reach(training: Training, speed: Speed) -> list[float]:
    gpus, nodes = max(2, training.setting.gpus), max(2, training.setting.nodes)
    slower = (1, speed.leaf_sync, speed.spine_sync)
    return [_effect(training, GpuType(network_sync=multiple), gpus, nodes) for multiple in slower]


def _shared(training: Training) -> float:
    """Two jobs on a GPU take turns at its arithmetic, and overlap the rest."""
    gpus, nodes, _, fraction = training.setting
    return 1.0 if fraction or not gpus else _effect(training, GpuType(sample=2), gpus, nodes)


def _doubled(training: Training) -> float:
    gpus, _, gpu_type, fraction = training.setting
    if fraction or not 0 < 2 * gpus <= training.model.most_gpus:
        return 1.0
    return float(
        overall(training.goodput(gpu_type, 2 * gpus, 1)) / overall(training.goodput(gpu_type, gpus, 1))
    )


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more


def _notes(workload: Workload, speed: Speed, found: Trainings, seed: int) -> Iterator[str]:
    if speed.mode == "recorded":
        yield "A job takes its recorded time unless the policy resizes it. Its speed is then modelled."
    else:
        yield (
            "Run times are modelled. A job takes its recorded time on the fewest nodes, within one leaf, on "
            f"{speed.recorded_on or 'the commonest GPU type that it may use'}."
        )
    if found.assigned:
        shares = ", ".join(f"{name} {count:,}" for name, count in sorted(found.assigned.items()))
        yield (
            f"{found.assigned.total():,} GPU jobs name no known model, "
            f"and drew one with seed {seed}: {shares}."
        )
    models = catalog(speed)
    if unknown := [text for text in workload.models if not look_up(models, text)]:
        yield f"These models are not known: {_listed(unknown)}. Describe them under speed.models."
    if speed.mode == "recorded":
        return
    present = {name for name, gpus in zip(workload.nodes.gpu_type, workload.nodes.gpus, strict=True) if gpus}
    types = present | {speed.recorded_on} if speed.recorded_on else present
    unmeasured = [
        name or "(not stated)" for name in types if not all(multiples(row.model, name) for row in found.rows)
    ]
    if unmeasured and len(types) > 1:
        yield (
            f"There are no speeds for these GPU types: {_listed(sorted(unmeasured))}. "
            "They run at each model's base speed, which for the shipped models is a V100's."
        )
    if len(set(workload.nodes.rack)) > 1 and max(speed.leaf_sync, speed.spine_sync) > 1:
        yield (
            f"Syncing is assumed to take {speed.leaf_sync:g} times as long across leaves, "
            f"and {speed.spine_sync:g} times across spines."
        )


def speeds_for(workload: Workload, policy: Policy, gpu_types: list[str], seed: int) -> Speeds:
    found = trainings(workload, policy.speed, seed)
    rates, reach = np.ones((len(found.rows), len(gpu_types) + 1, 3)), np.ones((len(found.rows), 3))
    if policy.speed.mode == "model":
        for i, row in enumerate(found.rows):
            rates[i], reach[i] = _rates(row, [*gpu_types, None]), _reach(row, policy.speed)
    return Speeds(
        row=found.row,
        rates=rates,
        reach=reach,
        shared=np.array([_shared(row) for row in found.rows]),
        doubled=np.array([_doubled(row) for row in found.rows]),
        notes=[("speed", text) for text in _notes(workload, policy.speed, found, seed)],
    )
