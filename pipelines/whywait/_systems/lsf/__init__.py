"""LSF: lsb.acct, the jobs that bjobs shows, and the hosts."""

from whywait._systems.common.batch.files import recogniser
from whywait._systems.common.batch.site import HISTORY
from whywait._systems.common.system import System
from whywait._systems.lsf.reader import KINDS, OF_JOBS, read

SYSTEM = System(recogniser(KINDS, OF_JOBS), read, presets=("lsf",), history=HISTORY)
