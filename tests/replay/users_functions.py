"""One function for each role, all with a common state. Between them they read most of the views."""

import math

import numpy as np


def state(sizes):
    return {"served": np.zeros((sizes.users, 2)), "until": np.zeros(sizes.nodes, np.int64)}


def on_end(job, state):
    state.served[job.user, 0] += job.attained_s
    state.served[job.user, 1] += 1


def on_start(node, job, state):
    state.until[node.row] = max(state.until[node.row], job.now + job.estimate_s + node.asked_gpus)


def estimate(job, state):
    seconds, jobs = state.served[job.user]
    return min(job.time_limit_s, seconds / jobs if jobs else 7)


def priority(job, state):
    return state.served[job.user, 0] + job.gpus


def placement(node, job, state):
    if node.row == job.row % 3:
        return math.inf
    return abs(state.until[node.row] - job.now - job.estimate_s) + node.free_gpus


def victim(job, claimant, state):
    return job.unsaved_s * abs(job.gpus - claimant.gpus) - job.running_s - state.served[job.user, 1]


ALL = {each.__name__: each for each in (state, on_end, on_start, estimate, priority, placement, victim)}
