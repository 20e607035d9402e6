"""whywait's own messages, in a Dagster run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from whywait._errors import WhywaitError

# Keeps Dagster's events off the console. They stay in the Dagster home, for the UI.
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class StepFailure(dg.Failure, WhywaitError):
    """Dagster shows a Failure's message as it is, and the command line a WhywaitError's."""


@contextmanager
def forward_messages(run_log: logging.Logger) -> Iterator[None]:
    """Progress goes to the run's log, and bad input fails the step with its one message."""

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            run_log.log(record.levelno, record.getMessage(), exc_info=record.exc_info)

    log, handler = logging.getLogger("whywait"), Forward()
    log.addHandler(handler)
    try:
        yield
    except WhywaitError as error:
        raise StepFailure(str(error)) from None
    finally:
        log.removeHandler(handler)
