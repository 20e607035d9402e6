"""Grid Engine and its descendants: the accounting file, the queue, the hosts and the resource quota sets."""

from whywait._systems.common.batch.files import recogniser
from whywait._systems.common.batch.site import HISTORY
from whywait._systems.common.system import System
from whywait._systems.grid_engine.reader import KINDS, OF_JOBS, read

SYSTEM = System(recogniser(KINDS, OF_JOBS), read, presets=("grid-engine",), history=HISTORY)
