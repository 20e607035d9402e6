"""Stable stand-ins for the names of users and jobs."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from whywait._model.trace import TRACE_TABLES, Trace

# Sites name accounts, namespaces, queues and machines after people.
MAY_HOLD_A_USER = ("user", "tenant", "parent", "pool", "qos", "node", "state", "reason", "text")
NOTE = "Names of users and jobs are replaced by pseudonyms, which are the same in every trace."


def pseudonym(kind: str, name: str) -> str:
    return f"{kind}-{hashlib.blake2b(name.encode(), digest_size=6, person=kind.encode()).hexdigest()}"


def with_pseudonyms(trace: Trace) -> Trace:
    tables = {table: getattr(trace, table) for table in TRACE_TABLES}
    users = _stand_ins("user", trace.jobs["user"], trace.quotas["user"])
    names = _stand_ins("job", trace.jobs["name"], trace.groups["name"])
    ids = _stand_ins("job", trace.jobs["job_id"], trace.excluded["job_id"]) if _ids_tell(trace.jobs) else {}
    hide = _Hider(users, names, ids)
    for table, frame in tables.items():
        changes = {"name": names, "job_id": ids}
        for column in set(MAY_HOLD_A_USER) & set(frame.columns):
            changes[column] = {text: hide(text) for text in frame[column].drop_nulls().unique()}
        tables[table] = frame.with_columns(
            pl.col(column).replace(change)
            for column, change in changes.items()
            if change and column in frame.columns
        )
    tables["assumptions"] = tables["assumptions"].vstack(pl.DataFrame({"subject": ["names"], "text": [NOTE]}))
    return replace(trace, **tables)


def _stand_ins(kind: str, *columns: pl.Series) -> dict[str, str]:
    return {name: pseudonym(kind, name) for name in pl.concat(columns).drop_nulls().unique() if name}


def _ids_tell(jobs: pl.DataFrame) -> bool:
    """Whether ids are made of names, as in Kubernetes. Mere numbers stay, so that jobs can be looked up."""
    worded = jobs.filter(pl.col("job_id").str.contains(r"\p{L}"))
    has_name = pl.col("job_id").str.contains(pl.col("name"), literal=True)
    has_user = pl.col("job_id").str.contains(pl.col("user"), literal=True) & pl.col("user").str.contains(
        r"\p{L}"
    )
    return bool(worded.select((has_name | has_user).any()).item())


class _Hider:
    """Replaces users and telling ids wherever they stand as words, and job names where they are quoted."""

    def __init__(self, users: Mapping[str, str], names: Mapping[str, str], ids: Mapping[str, str]) -> None:
        self._users, self._names, self._ids = users, names, ids
        worded = sorted((user for user in users if not user.isdigit()), key=len, reverse=True)
        self._user = re.compile(rf"(?<![^\W_])({'|'.join(map(re.escape, worded)) or '(?!)'})(?![^\W_])")

    def __call__(self, text: str) -> str:
        if text in self._users:
            return self._users[text]
        text = re.sub(r"""(['"`])(.+?)\1""", lambda m: m[1] + self._names.get(m[2], m[2]) + m[1], text)
        text = re.sub(r"[\w./-]*\w", lambda m: self._ids.get(m[0], m[0]), text)
        return self._user.sub(lambda m: self._users[m[0]], text)
