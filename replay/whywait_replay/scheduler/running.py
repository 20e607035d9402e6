"""The running jobs of each lane and of each tenant, newest first."""

from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE
from whywait_replay.scheduler.state import AS_ASKED, Replay
from whywait_replay.scheduler.usage import count_holding


@compiled
def _link_in_lane(replay: Replay, lane: int, older: int, newer: int) -> None:
    if newer == NONE:
        replay.lanes[lane].newest = older
    else:
        replay.jobs[newer].left = older
    if older != NONE:
        replay.jobs[older].right = newer


@compiled
def _link_in_tenant(replay: Replay, line: int, older: int, newer: int) -> None:
    if newer == NONE:
        replay.lines[line].newest = older
    else:
        replay.jobs[newer].older = older
    if older != NONE:
        replay.jobs[older].newer = newer


@compiled
def _list(replay: Replay, j: int, sign: int) -> None:
    job, rules = replay.jobs[j], replay.rules
    kind = replay.cluster.kinds[job.kind]
    replay.clock.resized += sign * (job.form != AS_ASKED)
    if sign > 0:
        _link_in_lane(replay, kind.lane, replay.lanes[kind.lane].newest, j)
        _link_in_lane(replay, kind.lane, j, NONE)
    else:
        _link_in_lane(replay, kind.lane, job.left, job.right)
    if rules.preempts and sign > 0:
        _link_in_tenant(replay, kind.tenant_line, replay.lines[kind.tenant_line].newest, j)
        _link_in_tenant(replay, kind.tenant_line, j, NONE)
    elif rules.preempts:
        _link_in_tenant(replay, kind.tenant_line, job.older, job.newer)


@compiled
def count_running(replay: Replay, j: int, sign: int) -> None:
    job, rules = replay.jobs[j], replay.rules
    replay.clock.running += sign
    if rules.lists_running:
        _list(replay, j, sign)
    if rules.tracks_parties and not rules.allocates:
        count_holding(replay, replay.queues[job.kind].party, replay.cluster.shapes[job.shape], sign)
