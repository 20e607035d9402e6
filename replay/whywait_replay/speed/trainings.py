"""What each job trains, and the setting in which it takes its recorded time."""

from collections import Counter
from collections.abc import Mapping
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from whywait_replay.compiled.records import GPU, Floats, Ints
from whywait_replay.policy.research import Model, Speed
from whywait_replay.speed.catalog import catalog, look_up, plain, typed
from whywait_replay.speed.steps import batches, goodput, overall
from whywait_replay.workload import Demand, Needs, Nodes, Workload

LEAST_SCALING = 0.5  # of linear: Pollux's bar for a job whose size was well chosen


class Setting(NamedTuple):
    gpus: int  # a fraction counts as one
    nodes: int
    gpu_type: str | None
    fraction: bool


class Training(NamedTuple):
    model: Model
    setting: Setting
    batch: float  # over all its GPUs

    def goodput(self, gpu_type: str | None, gpus: int, nodes: int) -> Floats:
        return goodput(typed(self.model, gpu_type), gpus, nodes, self.batch)

    def recorded_goodput(self) -> Floats:
        return self.goodput(self.setting.gpu_type, self.setting.gpus, self.setting.nodes)


class Trainings(NamedTuple):
    row: Ints  # per job
    rows: list[Training]
    assigned: Counter[str]  # GPU jobs by the model that was drawn for them


def _home(nodes: Nodes, needs: Needs) -> tuple[str | None, list[int]]:
    """The commonest GPU type that meets these needs, and the most of each resource on one of its nodes."""
    usable = [
        node
        for node in np.flatnonzero((nodes.gpus > 0) & (nodes.gpu_memory_gb >= needs.gpu_memory_gb))
        if not needs.pools or needs.pools & nodes.pools[node]
        if not needs.gpu_types or nodes.gpu_type[node] in needs.gpu_types
    ]
    by_type: Counter[str | None] = Counter()
    for node in usable:
        by_type[nodes.gpu_type[node]] += nodes.gpus[node]
    if not by_type:
        return None, []
    gpu_type = by_type.most_common(1)[0][0]
    own = [node for node in usable if nodes.gpu_type[node] == gpu_type]
    return gpu_type, [
        max(int(column[own].max()), 1) for column in (nodes.gpus * GPU, nodes.cpus, nodes.memory)
    ]


def _settings(workload: Workload, speed: Speed) -> list[Setting]:
    home = cache(partial(_home, workload.nodes))

    def setting(demand: Demand) -> Setting:
        groups = [group for group in demand.groups if group.gpus]
        if not groups:
            return Setting(0, 1, None, False)
        totals = np.sum([np.multiply(g.number, (g.gpus, g.cpus, g.memory)) for g in groups], 0).tolist()
        gpu_type, largest = home(groups[0].needs)
        fewest = [-(-total // most) for total, most in zip(totals, largest, strict=False)]
        fraction = any(group.gpus < GPU for group in groups)
        return Setting(
            -(-totals[0] // GPU), max(1, demand.nodes, *fewest), speed.recorded_on or gpu_type, fraction
        )

    return [setting(demand) for demand in workload.demands]


def _tuned(model: Model, setting: Setting) -> tuple[float, float]:
    """The best batch size to keep throughout, and its goodput."""
    gpus = max(setting.gpus, 1)
    tried = batches(model, gpus) if model.total_batch else np.array([gpus * model.gpu_batch[1]])
    goodputs = overall(goodput(typed(model, setting.gpu_type), gpus, setting.nodes, tried))
    return float(tried[goodputs.argmax()]), float(goodputs.max())


def _suited(models: Mapping[str, Model], setting: Setting) -> list[str]:
    """The models that someone might sensibly train at this size; failing that, the one that scales best."""
    alone = setting._replace(gpus=1, nodes=1)
    scaling = {name: _tuned(model, setting)[1] / _tuned(model, alone)[1] for name, model in models.items()}
    bar = min(LEAST_SCALING * setting.gpus, max(scaling.values()))
    return [name for name in models if scaling[name] >= bar]


def _draws(workload: Workload, seed: int) -> Ints:
    """A hash of each job's own times, so that its model stays the same when other jobs are left out."""
    mixed = np.full(len(workload.jobs.eligible), seed % 2**64, np.uint64)
    for column in (workload.jobs.eligible, workload.jobs.duration, 0):
        mixed = (mixed ^ (mixed >> 31)) * 0x9E3779B97F4A7C15 + np.asarray(column).astype(np.uint64)
    return (mixed >> 33).astype(np.int64)


def trainings(workload: Workload, speed: Speed, seed: int) -> Trainings:
    models = catalog(speed)
    own = [plain(name) for name in speed.models]
    drawn_from = {name: model for name, model in models.items() if (name in own if own else model.noise)}
    named = [*(look_up(models, text) for text in workload.models), None]  # the last: it names none
    suited = cache(partial(_suited, drawn_from))
    settings, draws = _settings(workload, speed), _draws(workload, seed)

    known = np.array([found is not None for found in named])[workload.jobs.model]
    setting_rows = {setting: row for row, setting in enumerate(dict.fromkeys(settings))}
    distinct = list(setting_rows)
    setting_row = np.array([setting_rows[setting] for setting in settings], np.int64)[workload.jobs.demand]
    choices = np.array([len(suited(setting)) for setting in distinct], np.int64)[setting_row]
    # One number for each job's setting and model: a named model, or after those a drawn one.
    width = len(named) + len(drawn_from)
    keys = setting_row * width + np.where(known, workload.jobs.model, len(named) + draws % choices)
    unique, row, counts = np.unique(keys, return_inverse=True, return_counts=True)

    rows, assigned = [], Counter[str]()
    for key, count in zip(unique.tolist(), counts.tolist(), strict=True):
        setting, choice = distinct[key // width], key % width
        name, per_gpu = named[min(choice, len(named) - 1)] or (suited(setting)[choice - len(named)], 0)
        if choice >= len(named) and setting.gpus:
            assigned[name] += count
        batch = per_gpu * max(setting.gpus, 1) or _tuned(models[name], setting)[0]
        rows.append(Training(models[name], setting, batch))
    return Trainings(row, rows, assigned)
