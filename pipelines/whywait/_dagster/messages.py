"""whywait's own messages, in a Dagster run."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from whywait._errors import WhywaitError
from whywait._progress import status

# Keeps Dagster's events off the console. They stay in the Dagster home, for the UI.
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
PROGRESS_EVERY_S = 10.0


class StepFailure(dg.Failure, WhywaitError):
    """Dagster shows a Failure's message as it is, and the command line a WhywaitError's."""

    # Dagster heads the message with these, unless the module is this one. So it reads as in the terminal.
    __module__, __qualname__ = "builtins", "Error"


@contextmanager
def forward_messages(run_log: logging.Logger) -> Iterator[None]:
    """Progress goes to the run's log, and bad input fails the step with its one message."""

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            run_log.log(record.levelno, record.getMessage(), exc_info=record.exc_info)

    def report_progress() -> None:
        while not ended.wait(PROGRESS_EVERY_S):
            if text := status():
                run_log.info(text)

    log, handler, ended = logging.getLogger("whywait"), Forward(), threading.Event()
    log.addHandler(handler)
    threading.Thread(target=report_progress, daemon=True).start()
    try:
        yield
    except WhywaitError as error:
        raise StepFailure(str(error)) from None
    finally:
        ended.set()
        log.removeHandler(handler)
