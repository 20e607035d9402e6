"""HTCondor: the ads of jobs and slots, the event log's releases, and the negotiator's settings."""

from whywait._systems.common.batch.files import recogniser
from whywait._systems.common.batch.site import HISTORY
from whywait._systems.common.system import System
from whywait._systems.htcondor.reader import KINDS, read

SYSTEM = System(recogniser(KINDS, ["jobs"]), read, presets=("htcondor",), history=HISTORY)
