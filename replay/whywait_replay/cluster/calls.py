"""Calling one of a user's functions, and what it sees of a node."""

import math

from whywait_replay.cluster.nodes import free_gpus
from whywait_replay.cluster.state import Cluster
from whywait_replay.compiled.hooks import call
from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import GPU, MIB_PER_GB


@compiled
def ask(cluster: Cluster, function: int, first: object, second: object) -> float:
    cluster.calls.under_way = function
    answer = call(function, first, second, cluster.calls.state)
    if math.isnan(answer):
        raise ValueError("A function returned NaN, which cannot be compared.")
    cluster.calls.under_way = 0
    return answer


@compiled
def show_node(cluster: Cluster, n: int, gpus: int, cpus: int, memory: int) -> None:
    """With a worker of this size."""
    node, view = cluster.nodes[n], cluster.node_view
    view.row, view.gpus, view.workers = n, node.gpus, node.allocs
    view.gpu_type, view.rack = node.gpu_type, node.leaf
    view.free_gpus, view.free_cpus = free_gpus(node) / GPU, node.free_cpus / GPU
    view.free_memory_gb, view.asked_memory_gb = node.free_memory / MIB_PER_GB, memory / MIB_PER_GB
    view.asked_gpus, view.asked_cpus = gpus / GPU, cpus / GPU
