"""What the reader assumed and left out, gathered until there is a draft to hold it."""

from collections import Counter
from collections.abc import Sequence
from typing import SupportsInt

import polars as pl

from whywait._systems.common.draft import Draft


class Notes:
    def __init__(self) -> None:
        self._texts: list[tuple[str, str]] = []
        self._warnings: list[tuple[str, str]] = []
        self._counts: Counter[tuple[str, str]] = Counter()
        self._excluded: list[pl.DataFrame] = []

    def add(self, subject: str, text: str) -> None:
        self._texts.append((subject, text))

    def warn(self, subject: str, text: str) -> None:
        self._warnings.append((subject, text))

    def count(self, count: SupportsInt, subject: str, text: str) -> None:
        """Counts with the same text add up, over batches and files."""
        self._counts[subject, text] += int(count)

    def exclude(self, job_ids: Sequence[str] | pl.Series, reason: str) -> None:
        if len(job_ids):
            ids = pl.DataFrame({"job_id": job_ids}, schema={"job_id": pl.String})
            self._excluded.append(ids.with_columns(reason=pl.lit(reason)))

    def write_to(self, draft: Draft) -> None:
        for subject, text in self._texts:
            draft.assume(subject, text)
        for subject, text in self._warnings:
            draft.warn(subject, text)
        for (subject, text), count in self._counts.items():
            draft.assume_for(count, subject, text)
        if self._excluded:
            draft.excluded = pl.concat(self._excluded).unique(maintain_order=True)
