"""Whether a change worked, from the replays of the periods before and after it under both configurations."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from whywait_analytics.queries import Row
from whywait_analytics.words import count, listing


class Ratio(NamedTuple):
    """Of mean waits, over all draws together; and the extremes of single draws."""

    value: float
    low: float
    high: float

    @property
    def direction(self) -> int:
        return (self.low > 1) - (self.high < 1)

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f})"


class Aftermath(NamedTuple):
    changes: list[str]
    waits_s: list[list[float]]  # replayed, by the period of the jobs and then that of the configuration
    predicted: Ratio | None  # the change, on the earlier jobs: all that could be known beforehand
    replayed: Ratio | None  # the change, on the later jobs
    load: Ratio | None  # the later jobs over the earlier, had nothing changed
    is_close: list[bool | None]  # each period's own replay, to its history
    draws: int
    stranded: int

    def result(self, recorded_s: Sequence[float] | None) -> Ratio | None:
        """What history did, less what the load did."""
        if not (recorded_s and recorded_s[0] and self.load and self.load.low):
            return None
        moved = recorded_s[1] / recorded_s[0]
        return Ratio(moved / self.load.value, moved / self.load.high, moved / self.load.low)

    def sentences(self, recorded_s: Sequence[float] | None) -> Iterator[str]:
        if far := [
            name for name, close in zip(("earlier", "later"), self.is_close, strict=True) if close is False
        ]:
            yield (
                f"The replay of the {listing(far)} period is not close to its history, so the change "
                "cannot be told from the load with any confidence."
            )
        yield f"What changed: {listing(self.changes, 6)}."
        if not (self.predicted and self.replayed and self.load):
            yield "In some of the replays no job waits, so there is no ratio to give."
            return
        yield (
            f"Replayed on the earlier jobs, as could be done beforehand, the change was predicted to "
            f"multiply the mean wait by {self.predicted}. Replayed on the later jobs, it does so by "
            f"{self.replayed}. Had nothing changed, the load would have multiplied it by {self.load}."
        )
        if recorded_s and (found := self.result(recorded_s)):
            moved = recorded_s[1] / recorded_s[0]
            yield f"The recorded wait was multiplied by {moved:.2f}, which leaves {found} for the change."
            if not far:
                yield _verdict(found, self.predicted)
        if self.stranded:
            yield f"The replays leave out {count(self.stranded, 'job')} that only one configuration can run."

    def record(self, recorded_s: Sequence[float] | None) -> Row:
        fields = self._asdict() | {"result": self.result(recorded_s)}
        return {
            name: value._asdict() if isinstance(value, Ratio) else value for name, value in fields.items()
        }


def _verdict(found: Ratio, predicted: Ratio) -> str:
    said = {-1: "It helped", 0: "It made no clear difference", 1: "It did harm"}[found.direction]
    if found.direction != predicted.direction:
        foreseen = {-1: "a gain", 0: "no clear difference", 1: "a loss"}[predicted.direction]
        return f"{said}, where {foreseen} was predicted."
    if not found.direction or predicted.low <= found.value <= predicted.high:
        return f"{said}, as predicted."
    is_more = (found.value - predicted.value) * found.direction > 0
    return f"{said}, by {'more' if is_more else 'less'} than was predicted."
