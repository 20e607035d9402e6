"""Preloaded by the tests' Dask workers. It is told what to do, and tells, through files in their folder."""

import os
import sys
import time
from pathlib import Path

from distributed.comm import tcp

from whywait._studies import replays

real_from_frames, real_replayed = tcp.from_frames, replays.replayed


def tally(name):
    with Path(name).open("a") as file:
        file.write(".")
    return Path(name).stat().st_size


async def from_frames(frames, **options):
    """Counts the messages, from whomever, that hold the bytes in the file `needle`."""
    if Path("needle").exists() and Path("needle").read_bytes() in b"".join(frames):
        tally("arrivals")
    return await real_from_frames(frames, **options)


def replayed(*arguments):
    number = tally("replays")
    while Path(f"stall at {number}").exists():
        time.sleep(0.05)
    return real_replayed(*arguments)


def hide_the_clients_files(event, arguments):
    if event == "open" and str(arguments[0]).startswith(os.environ["HIDDEN"]):
        raise FileNotFoundError(arguments[0])


def dask_setup(worker):
    tcp.from_frames, replays.replayed = from_frames, replayed
    sys.addaudithook(hide_the_clients_files)
