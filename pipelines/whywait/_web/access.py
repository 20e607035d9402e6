"""Who may reach what. Every request passes `Guard` first, Dagster's too.

A browser sends its cookie whichever site made it ask. So a cookie counts for a request that can change
something only if that request comes from the app's own pages.
"""

import hashlib
import hmac
import re
from urllib.parse import quote, urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whywait._store.tokens import Tokens
from whywait_analytics.app.door import door_page

# With any port, since SSH may forward another one.
LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
DAGSTER = "/dagster"
# Dagster's GraphQL runs a mutation even if it comes by GET. Its notebook viewer reads any given path.
ACTS_ON_GET = re.compile(rf"{DAGSTER}/graphql\b")
CLOSED = re.compile(rf"{DAGSTER}(/dagit)?/notebook\b")
COOKIE_S = 30 * 86_400
HEADERS = {
    "Cache-Control": "no-store",
    # Vega compiles its expressions, hence unsafe-eval.
    "Content-Security-Policy": "default-src 'none'; script-src 'self' 'unsafe-eval'; "
    "style-src 'unsafe-inline'; img-src data: blob:; connect-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    def __init__(self, app: ASGIApp, tokens: Tokens, url: str | None = None) -> None:
        """`url` is the app's address behind a proxy, whose path it then lies under."""
        self.app, self.tokens, self.public = app, tokens, urlsplit(url or "")
        # Cookies know no ports, so each workspace on a machine has a name of its own.
        self.cookie = f"whywait-{hashlib.sha256(tokens.owner.encode()).hexdigest()[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer = self._intercept(HTTPConnection(scope))
        if answer and scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await (answer or self.app)(scope, receive, send_with_headers)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        """None lets the request through, with `state.is_owner` set."""
        whole, prefix = request.scope["path"], self.public.path
        path, host = whole.removeprefix(prefix), request.headers.get("host", "").lower()

        def refuse(status: int, message: str) -> Response:
            if path.startswith("/api/"):
                return JSONResponse({"error": message}, status)
            return HTMLResponse(door_page(message, kept if status == 401 else None), status)

        kept = [(key, value) for key, value in request.query_params.multi_items() if key != "token"]
        if not (LOOPBACK.fullmatch(host) or (host and host == self.public.netloc)):
            return refuse(400, "whywait does not go by that name. Set `url` under [ui] in whywait.toml.")
        own = [f"http://{host}"] * bool(LOOPBACK.fullmatch(host))
        own += [f"{self.public.scheme}://{self.public.netloc}"] * bool(self.public.netloc)
        if (origin := request.headers.get("origin")) is not None and origin not in own:
            return refuse(403, "Another site's page made this request.")

        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        linked = request.query_params.get("token")
        # A proxy's own login may put a bearer of its own in the header.
        is_stated = scheme.lower() == "bearer" and self._is_owner(bearer) is not None
        token = bearer if is_stated else request.cookies.get(self.cookie, "") if linked is None else linked
        if (is_owner := self._is_owner(token)) is None:
            wrong = "That token is not this server's. " if token else ""
            return refuse(401, f"{wrong}Use a link or a token that `whywait ui` printed.")

        if not f"{whole}/".startswith(f"{prefix}/") or CLOSED.match(path):
            return refuse(404, "There is no such page.")
        acts = request.scope.get("method") not in ("GET", "HEAD") or ACTS_ON_GET.match(path)
        if not is_owner and (acts or path.startswith(DAGSTER)):
            return refuse(403, "This token only reads. It cannot upload, start work or open Dagster.")
        if acts and origin is None and not is_stated:
            return refuse(
                403, "Send this from the app's own page, or put the token in an Authorization header."
            )
        if linked is not None and not acts and not path.startswith("/api/"):
            return self._sign_in(token, f"{prefix}/{quote(path.lstrip('/'))}", kept, request)
        request.state.is_owner = is_owner
        return None

    def _is_owner(self, token: str) -> bool | None:
        """None if it is neither token."""
        owner, reader = (hmac.compare_digest(token.strip().encode(), own.encode()) for own in self.tokens)
        return owner if owner or reader else None

    def _sign_in(
        self, token: str, path: str, query: list[tuple[str, str]], request: HTTPConnection
    ) -> Response:
        """The token leaves the address, so that an address which is sent on does not carry it."""
        response = RedirectResponse(f"{path}?{urlencode(query)}".removesuffix("?"), 303)
        is_proxied = (
            request.headers["host"].lower() == self.public.netloc or "x-forwarded-for" in request.headers
        )
        response.set_cookie(
            self.cookie,
            token.strip(),
            COOKIE_S,
            path=self.public.path or "/",
            secure=is_proxied and self.public.scheme == "https",
            httponly=True,
        )
        return response
