"""whywait's own messages, in a Dagster run."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from whywait._errors import WhywaitError

# Keeps Dagster's events off the console. They stay in the Dagster home, for the UI.
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Refusal(dg.Failure, WhywaitError):
    """Dagster shows a Failure's message as it is, and the command line a WhywaitError's."""


@contextmanager
def plainly(run_log: logging.Logger) -> Iterator[None]:
    """Progress goes to the run's log, and bad input fails the step with its one message."""

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            run_log.log(record.levelno, record.getMessage())

    log, handler = logging.getLogger("whywait"), Forward()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    except WhywaitError as error:
        sys.tracebacklimit = 0  # The run is ending, and Dagster would bury the message under its own stack.
        raise Refusal(str(error)) from None
    finally:
        log.removeHandler(handler)
