"""Choosing changes. Everything here sees the earlier jobs only."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

from whywait._policies.changes import Change, Menu
from whywait._studies.advice.sample import sample_of
from whywait._studies.advice.trials import DROPPED, HARMS, PRICE_OF_A_CHANGE, Trial, Trials

LEADERS = 3
MOST_RECOMMENDED = 4
MOST_FAMILIES = 6  # that are pursued of a site's own menu, which is long


def _leading(trials: Iterable[Trial]) -> list[Trial]:
    """The best, whose harm a further change may mend, and the best of those that have no fault."""
    ranked = sorted(trials, key=lambda trial: (trial.outcome == DROPPED, -trial.merit))
    return [*ranked[:LEADERS], *[trial for trial in ranked if trial.outcome == "outranked"][:LEADERS]]


def _parts(whole: Trial, trials: Iterable[Trial]) -> list[Trial]:
    return [
        trial
        for trial in trials
        if len(trial.changes) < len(whole.changes) and all(each in whole.changes for each in trial.changes)
    ]


def _is_promising(early: Trial, sampled: Sequence[Trial], full: Sequence[Trial]) -> bool:
    """Whether a set that was tried on the sample might outrank its parts, or mend the best of them."""
    on_sample, in_full, least = _parts(early, sampled), _parts(early, full), PRICE_OF_A_CHANGE / 2

    def all_gain_alone(parts: Sequence[Trial]) -> bool:
        gaining = [part for part in parts if len(part.changes) == 1 and part.comparison.share >= least]
        return len(gaining) == len(early.changes)

    if early.comparison.share - max((part.comparison.share for part in on_sample), default=0) >= least:
        return True
    if all_gain_alone(in_full) and not all_gain_alone(on_sample):
        return True  # The sample lacks what one of them is good for.
    best = max(in_full, key=lambda part: part.comparison.share, default=None)
    return early.outcome == "outranked" and best is not None and best.outcome in HARMS


def _best(menu: Sequence[Change], singles: Sequence[Trial]) -> list[Change]:
    """One of each family."""
    best: dict[str, Change] = {}
    for trial in sorted(singles, key=lambda trial: -trial.merit):
        best.setdefault(trial.changes[0].family, trial.changes[0])
    return [change for change in menu if change in list(best.values())[:MOST_FAMILIES]]


class Search:
    def __init__(self, full: Trials, draws: int) -> None:
        self.full, self.draws, self.sample = full, draws, sample_of(full)
        self.sampled: list[Trial] = []
        self.trials: list[Trial] = []

    def among(self, own: Menu) -> tuple[list[Trial], list[Trial]]:
        """The recommended trials in order of rank, and all the others."""
        menu = own.changes
        if self.sample:
            self.sampled = self.sample.of("Trying each change on a sample", combinations(menu, 1))
            gaining = [trial for trial in self.sampled if trial.comparison.share >= PRICE_OF_A_CHANGE / 2]
            families = {change.family for change in _best(menu, gaining)}
            menu = [change for change in menu if change.family in families or not own.lines]
        self.trials = self.full.of("Trying each change", combinations(menu, 1))
        dropped = [replace(trial, outcome=DROPPED) for trial in self.sampled if trial.changes[0] not in menu]
        menu = _best(menu, self.trials) if own.lines else menu
        self.trials += dropped
        pairs = self._raced("Trying pairs of changes", combinations(menu, 2))
        self.trials += pairs
        threes = dict.fromkeys(
            tuple(change for change in menu if change is added or change in pair.changes)
            for pair in _leading(pairs)
            for added in menu
            if added not in pair.changes
        )
        self.trials += self._raced("Trying a third change", threes)
        return self._chosen()

    def _chosen(self) -> tuple[list[Trial], list[Trial]]:
        """The best set; then others that share no kind of change with one above, single changes first."""
        chosen: list[Trial] = []
        others: list[Trial] = []
        left = sorted(self.trials, key=lambda trial: -trial.merit)
        while left:
            trial = left.pop(0)
            is_new = not any(better.kinds & trial.kinds for better in chosen)
            if trial.outcome == "outranked" and is_new and len(chosen) < MOST_RECOMMENDED:
                trial = self.full.verified(trial, self.draws)
            (chosen if trial.outcome == "recommended" else others).append(trial)
            if chosen == [trial]:
                left.sort(key=lambda trial: len(trial.changes) > 1)
        return chosen[:1] + sorted(chosen[1:], key=lambda trial: -trial.merit), others

    def _raced(self, what: str, sets: Iterable[tuple[Change, ...]]) -> list[Trial]:
        """Where replays are costly, only the promising ones are replayed in full."""
        if self.sample is None:
            return self.full.of(what, sets)
        early = self.sample.of(f"{what} on a sample", sets)
        full = [trial for trial in self.trials if trial.outcome != DROPPED]
        kept = [trial for trial in early if _is_promising(trial, self.sampled, full)]
        self.sampled += early
        dropped = [replace(trial, outcome=DROPPED) for trial in early if trial not in kept]
        return self.full.of(what, (trial.changes for trial in kept)) + dropped
