"""Reservations on real nodes, planned from time limits or a user's estimates.

For whole GPUs on like nodes that stay in service, where the earliest slot is beyond dispute.
"""

from itertools import count

from tests.reference.cluster import Amounts, Piece, total
from tests.reference.placement import place


class Plan:
    """Lasts for one pass over the queue."""

    def __init__(self, scheduler):
        self.scheduler, self.cluster, self.now = scheduler, scheduler.cluster, scheduler.now
        self.booked = []  # of (from, until, piece)
        self.estimates = scheduler.functions.estimates

    def _expected_end(self, job, stint):
        """A job past its time limit ends next second. A guess that proves too short is doubled."""
        length = self.estimates[job]
        while self.estimates[job] < job.time_limit_s and stint.ready + length <= self.now:
            length *= 2
        return max(stint.ready + length, self.now + 1)

    def _peak(self, node, start, end):
        """The most that is planned on a node at any time in a window."""
        spans = self.booked + [
            (self.now, self._expected_end(job, stint), piece)
            for job, stint in self.scheduler.running.items()
            for piece in stint.pieces
        ]
        spans = [span for span in spans if span[2].node == node]
        times = [start, *(since for since, _, _ in spans if start < since < end)]
        loads = [total([piece for since, until, piece in spans if since <= time < until]) for time in times]
        return Amounts(*map(max, zip(*loads, strict=True)))

    def reserved_during(self, job):
        """What the job must leave free beside the running jobs, if it starts now and runs to its limit."""
        pieces = []
        for node in self.cluster.nodes if self.booked else ():
            peak = self._peak(node, self.now, self.now + self.estimates[job])
            present = total([piece for piece in self.scheduler.held() if piece.node == node])
            pieces.append(Piece(None, node, Amounts(*(a - b for a, b in zip(peak, present, strict=True)))))
        return pieces

    def reserve(self, job):
        """Book the earliest slot, on the first listed nodes that have it."""
        for start in count(self.now):
            end = start + self.estimates[job]
            planned = [Piece(None, node, self._peak(node, start, end)) for node in self.cluster.nodes]
            if pieces := place(self.cluster, job, planned, self.now, "first_fit"):
                self.booked += [(start, end, piece) for piece in pieces]
                return
