"""How fast each job would run on other numbers of GPUs, at its best batch size, in each stage of training."""

import numpy as np

from whywait_replay.compiled.records import Floats
from whywait_replay.speed.catalog import typed
from whywait_replay.speed.steps import batches, goodput
from whywait_replay.speed.trainings import Training


def stage_ends(training: Training) -> Floats:
    """The share of its recorded run time after which each stage is over."""
    elapsed = (1 / training.recorded_goodput()).cumsum()
    return elapsed / elapsed[-1]


def scaled_speeds(training: Training, gpus: Floats, node_gpus: int) -> Floats:
    """[stage, size, on one node / on several]. At 1 it keeps the pace of its recorded run."""
    model = typed(training.model, training.setting.gpu_type)
    nodes = np.column_stack([np.ones(len(gpus)), np.ceil(gpus / node_gpus).clip(2)])
    tried = np.full((1, len(gpus)), training.batch)
    if model.total_batch:
        tried = np.concatenate([tried, batches(model, gpus)])
    best = goodput(model, gpus[:, None], nodes, tried[..., None]).max(0)
    return np.moveaxis(best / training.recorded_goodput(), -1, 0)
