"""What a correction may go by: the replays, the job, the queue, and how long others waited lately."""

import numpy as np

from whywait._model.forecast import FEATURES
from whywait._studies.forecast.futures import DAY, HORIZON_S, Waits
from whywait._studies.forecast.past import Moment, Past, Recent
from whywait_replay.compiled.records import GPU, NONE, Floats, Ints

QUANTILES = (0.1, 0.5, 0.9)


class Features:
    def __init__(self, past: Past) -> None:
        self._past = past
        self._recent = {
            "recent_wait_s": Recent(past, past.groups(), 50),
            "user_wait_s": Recent(past, past.user, 3),
            "size_wait_s": Recent(past, past.groups("size", "pool"), 9),
            "twin_wait_s": Recent(past, past.groups("who", "gpus", "time_limit_s"), 1),
        }

    def of(self, moment: Moment, asked: Ints, waits: Waits) -> dict[str, Floats]:
        past, now, running, waiting = self._past, moment.time, moment.running, moment.waiting
        # These positions leave a further draw a tenth's chance of falling beyond each.
        low, middle, high = np.quantile(
            np.minimum(waits.drawn, HORIZON_S), QUANTILES, axis=0, method="weibull"
        )
        user, users, ahead = past.user[asked], past.user.max() + 1, np.searchsorted(waiting, asked)
        oldest = np.full(users, now)
        np.minimum.at(oldest, past.user[waiting], past.eligible[waiting])
        found = {
            "replay_p10_s": low,
            "replay_p50_s": middle,
            "replay_p90_s": high,
            "at_limits_s": np.minimum(waits.at_limits, HORIZON_S),
            "waited_s": now - past.eligible[asked],
            "gpus": past.gpus[asked] / GPU,
            "cpus": past.cpus[asked] / GPU,
            "time_limit_s": past.limit[asked],
            "running_gpus": past.gpus[running].sum() / GPU,
            "waiting_jobs": len(waiting),
            "jobs_ahead": ahead,
            "gpus_ahead": np.cumsum(np.append(0, past.gpus[waiting]))[ahead] / GPU,
            "user_running_jobs": np.bincount(past.user[running], minlength=users)[user],
            "user_running_gpus": np.bincount(past.user[running], past.gpus[running], users)[user] / GPU,
            "user_waiting_jobs": np.bincount(past.user[waiting], minlength=users)[user],
            "user_oldest_s": now - oldest[user],
            "hour": now % DAY / 3600,
            "day": now // DAY % 7,
        }
        for name, recent in self._recent.items():
            peers = recent.before(moment, asked)
            known = (peers != NONE).sum(axis=1)
            ordered = np.sort(np.where(peers != NONE, past.start[peers] - past.eligible[peers], np.inf))
            middles = ordered[np.arange(len(asked)), [(known - 1) // 2, known // 2]]
            found[name] = np.where(known > 0, middles.mean(axis=0), NONE)
            if name in ("recent_wait_s", "user_wait_s"):
                found[name.replace("wait", "started")] = np.where(
                    known > 0, now - past.start[peers[:, 0]], NONE
                )
        return {name: np.broadcast_to(found[name], len(asked)).astype(float) for name in FEATURES}
