"""The time and the worth of a training step, as Pollux defines them. Arguments broadcast."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from whywait_replay.compiled.records import Floats
from whywait_replay.policy.research import GpuType, Model

BATCHES_TRIED = 25


def on_type(model: Model, multiples: GpuType) -> Model:
    return model.model_copy(
        update={
            "fixed_s": model.fixed_s * multiples.fixed,
            "sample_s": model.sample_s * multiples.sample,
            "node_sync_s": tuple(s * multiples.node_sync for s in model.node_sync_s),
            "network_sync_s": tuple(s * multiples.network_sync for s in model.network_sync_s),
        }
    )


def sync_s(model: Model, gpus: Any, nodes: Any) -> Floats:
    within = model.node_sync_s[0] + model.node_sync_s[1] * (gpus - 2)
    first, per_gpu, per_node = model.network_sync_s
    across = np.maximum(first + per_gpu * (gpus - 2) + per_node * (nodes - 2), model.node_sync_s[0])
    return np.where(gpus <= 1, 0.0, np.where(nodes <= 1, within, across))


def step_s(model: Model, gpus: Any, nodes: Any, batch: Any) -> Floats:
    """A total batch that does not fit on the GPUs is accumulated over several passes."""
    passes = np.ceil(batch / gpus / model.gpu_batch[1] - 1e-9).clip(1)
    compute = model.fixed_s + model.sample_s * np.maximum(batch / gpus / passes, model.gpu_batch[0])
    last = (compute**model.overlap + sync_s(model, gpus, nodes) ** model.overlap) ** (1 / model.overlap)
    return (passes - 1) * compute + last


def efficiency(noise: Any, least_batch: float, batch: Any) -> Floats:
    """What a sample achieves in this batch, against one in the smallest."""
    return (noise + least_batch) / (noise + batch)


def goodput(model: Model, gpus: ArrayLike, nodes: ArrayLike, batch: ArrayLike) -> Floats:
    """Useful samples a second. The stages of training are a new last axis."""
    gpus, nodes, batch = (np.asarray(value, float)[..., None] for value in (gpus, nodes, batch))
    throughput = batch / step_s(model, gpus, nodes, batch)
    if model.total_batch is None:
        return throughput
    return throughput * efficiency(np.array(model.noise), model.total_batch[0], batch)


def overall(goodputs: Floats) -> Floats:
    """Goodput over the whole of training."""
    return 1 / (1 / goodputs).mean(-1)


def batches(model: Model, gpus: ArrayLike) -> Floats:
    """Total batch sizes worth trying on these GPUs, as a new first axis."""
    assert model.total_batch
    least, most = model.total_batch
    smallest = np.clip(np.multiply(gpus, model.gpu_batch[0]), least, most)
    full = np.clip(np.multiply(gpus, model.gpu_batch[1]), least, most)
    return np.concatenate([np.geomspace(smallest, most, BATCHES_TRIED), [full]])
