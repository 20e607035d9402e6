"""PBS Pro, OpenPBS and Torque: the accounting logs, the queue, the nodes and the server's limits."""

from whywait._systems.common.batch.files import recogniser
from whywait._systems.common.batch.site import HISTORY
from whywait._systems.common.system import System
from whywait._systems.pbs.reader import KINDS, OF_JOBS, read

SYSTEM = System(recogniser(KINDS, OF_JOBS), read, presets=("pbs",), history=HISTORY)
