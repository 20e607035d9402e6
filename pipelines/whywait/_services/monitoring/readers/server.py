"""Reading one-minute means of the DCGM gauges from a Prometheus server, a range at a time."""

import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urlsplit

import polars as pl
import requests

from whywait._errors import WhywaitError
from whywait._services.monitoring.readers import dcgm
from whywait._services.monitoring.readers.importing import Importer
from whywait_analytics.words import clip

log = logging.getLogger("whywait")

TOKEN_VARIABLE = "WHYWAIT_PROMETHEUS_TOKEN"
STEP_S = 60
# A mean looks back from its time. Asking half a second early gives [start, end) in Prometheus 2
# and 3 alike, which differ on whether a window includes its left edge.
ASKED_AFTER_S = STEP_S - 0.5
MOST_STEPS = 10_000  # Prometheus refuses more than 11,000.
VALUES_AT_ONCE = 1_000_000
TIMEOUTS_S = (10, 150)  # to connect, and to reply: longer than Prometheus's own two minutes


class TooMuch(WhywaitError):
    """The range has more samples than the server, or whywait, takes at once."""


class Server:
    def __init__(self, url: str, match: str = "") -> None:
        self.name = _without_login(url)
        self._url = re.sub(r"(/api/v1(/query(_range)?)?)?/*$", "", url, count=1) + "/api/v1/query_range"
        self._query = _query(match.strip().removeprefix("{").removesuffix("}"))
        self._token = os.environ.get(TOKEN_VARIABLE, "").strip()
        if not re.fullmatch(r"[!-~]*", self._token):
            raise WhywaitError(f"{TOKEN_VARIABLE} holds more than a token. Set it to the token alone.")

    def readings(self, importer: Importer, from_s: int, until_s: int) -> Iterator[pl.DataFrame]:
        importer.source = self.name
        importer.require_calendar()
        importer.if_empty = (
            f"It was asked for {next(iter(dcgm.GAUGES))} and its like since {importer.moment(from_s)}. "
            "Check that it scrapes the DCGM exporter, and any --match. "
            "Prometheus keeps 15 days unless told otherwise."
        )
        steps = min(MOST_STEPS, VALUES_AT_ONCE // max(1, sum(importer.gpus_by_node.values())) + 1)
        minute, last = from_s // STEP_S, until_s // STEP_S
        with requests.Session() as session:
            while minute < last:
                end = min(minute + steps, last)
                try:
                    reply = self._ask(session, minute, end)
                except TooMuch:
                    if steps == 1:
                        raise
                    steps = max(1, (end - minute) // 2)
                    continue
                if series := dcgm.whole_result(reply, f"The reply of {self.name}", importer):
                    log.info("Read %s up to %s", self.name, importer.moment(end * STEP_S))
                    start = (pl.col("at") - ASKED_AFTER_S).round().cast(pl.Int64)
                    frame = dcgm.points(series, [1] * len(series), self.name, importer)
                    yield frame.with_columns(from_s=start, until_s=start + STEP_S)
                minute = end

    def _ask(self, session: requests.Session, minute: int, end: int) -> dcgm.Reply:
        first, last = (step * STEP_S + ASKED_AFTER_S for step in (minute, end - 1))
        status, body = self._get(session, {"query": self._query, "start": first, "end": last, "step": STEP_S})
        if status == 200:
            return dcgm.parse_reply(body, f"The reply of {self.name}", "Check the address, and ask again.")
        said = _complaint(body)
        if status == 422 and "too many samples" in said:
            raise TooMuch(f"{self.name} refuses even one minute: {said} Narrow the query with --match.")
        remedies = {
            400: 'Check --match, which takes label matchers such as cluster="a".',
            401: f"Put a valid bearer token in {TOKEN_VARIABLE}.",
            403: f"Put a valid bearer token in {TOKEN_VARIABLE}.",
            404: "Give the address under which /api/v1 is found.",
        }
        remedy = "Redirects are not followed: give the final address." if status < 400 else "Try again later."
        raise WhywaitError(
            f"{self.name} answered {status}: {said or 'nothing more'}\n{remedies.get(status, remedy)}"
        )

    def _get(self, session: requests.Session, parameters: dict[str, str | float]) -> tuple[int, bytes]:
        """The library's own messages may quote the address or the headers, so they are never shown."""
        auth, body = self._sign if self._token else None, bytearray()
        try:
            with session.get(
                self._url,
                params=parameters,
                auth=auth,
                timeout=TIMEOUTS_S,
                allow_redirects=False,
                stream=True,
            ) as response:
                for block in response.iter_content(1 << 20):
                    body += block
                    if len(body) > dcgm.LARGEST_REPLY_BYTES:
                        raise TooMuch(
                            f"The reply of {self.name} is too large. Narrow the query with --match."
                        )
        except requests.RequestException as error:
            raise WhywaitError(f"{self.name} {_trouble(error)} Nothing was stored.") from None
        if self._token and (response.status_code != 200 or len(self._token) > 8):
            body = body.replace(self._token.encode(), b"[token]")
        return response.status_code, bytes(body)

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request


def _query(match: str) -> str:
    """Each series' mean as a fraction, from the first gauge that it has."""
    means = []
    for gauge, scale in dcgm.GAUGES.items():
        matchers = [f'{dcgm.SLICE_LABEL}=""' if dcgm.whole_gpus_only(gauge) else "", match]
        means.append(f"avg_over_time({gauge}{{{','.join(filter(None, matchers))}}}[{STEP_S}s]) / {scale}")
    return " or ".join(means)


def _without_login(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if is_sound and not (parts.query or parts.fragment):
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    except ValueError:
        pass
    raise WhywaitError("That is not the address of a server. Write it as http://HOST:PORT, without a query.")


def _complaint(body: bytes) -> str:
    """Prometheus's own is in JSON, and a proxy's may be anything."""
    text = body[:10_000].decode(errors="replace")
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        text = str(json.loads(text)["error"])
    return clip(" ".join(text.split()), 300)


def _trouble(error: requests.RequestException) -> str:
    if isinstance(error, requests.exceptions.SSLError):
        return "failed the TLS check. For a private authority, name its certificate in REQUESTS_CA_BUNDLE."
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "broke off its reply, which is partial. Ask again."
    if isinstance(error, requests.Timeout):
        return "did not answer in time. Check that it is well, and ask again."
    return "cannot be reached. Check the address, and that Prometheus is running."
