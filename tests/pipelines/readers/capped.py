"""Reads each folder given under a cap on memory and processor time, and prints what came of it."""

import json
import logging
import resource
import sys
import time
from logging.handlers import BufferingHandler
from pathlib import Path

MEMORY_BYTES, SECONDS_EACH = 2 * 2**30, 20


def outcome(folder):
    from whywait._errors import WhywaitError
    from whywait._systems.policies import load_policy
    from whywait._systems.reading import read_trace

    try:
        if folder.name.startswith("policy"):
            return load_policy(str(next(folder.glob("*.toml"), folder))).summary
        warnings = BufferingHandler(1000)  # A listing that is refused is passed over with one.
        logging.getLogger("whywait").handlers = [warnings]
        reasons = read_trace(folder).excluded["reason"]
        return " ".join([*reasons, *(record.getMessage() for record in warnings.buffer)])
    except WhywaitError as error:
        return str(error)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_FSIZE, (MEMORY_BYTES // 8, MEMORY_BYTES // 8))
    for folder in map(Path, sys.argv[1:]):
        allowed = int(time.process_time()) + SECONDS_EACH
        resource.setrlimit(resource.RLIMIT_CPU, (allowed, resource.RLIM_INFINITY))
        print(json.dumps([folder.name, outcome(folder)]), flush=True)
