"""The running jobs of each shard and of each tenant, newest first."""

from whywait_replay.compiled.jit import compiled
from whywait_replay.compiled.records import NONE
from whywait_replay.scheduler.state import AS_ASKED, Replay
from whywait_replay.scheduler.usage import count_holding


@compiled
def _link_in_shard(replay: Replay, shard: int, older: int, newer: int) -> None:
    if newer == NONE:
        replay.shards[shard].newest = older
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
    replay.clock.resized += sign * (job.sizing != AS_ASKED)
    if sign > 0:
        _link_in_shard(replay, kind.shard, replay.shards[kind.shard].newest, j)
        _link_in_shard(replay, kind.shard, j, NONE)
    else:
        _link_in_shard(replay, kind.shard, job.left, job.right)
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
    if rules.tracks_consumers and not rules.allocates:
        count_holding(replay, replay.queues[job.kind].consumer, replay.cluster.shapes[job.shape], sign)
