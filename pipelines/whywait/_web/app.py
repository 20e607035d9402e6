"""The routes: each page as HTML and as JSON, the forms that start work, the files, and Dagster."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from urllib.parse import urlencode

import anyio
from starlette.applications import Starlette
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from whywait._errors import WhywaitError, with_remedy
from whywait._services.uploads import MOST_FILES, require_room
from whywait._store.tokens import Tokens
from whywait._web import files, library
from whywait._web.access import DAGSTER, Guard
from whywait._web.pages import PAGES, Pages
from whywait._web.site import Site
from whywait._web.tasks import BusyError, Task
from whywait._web.visit import Visit
from whywait._web.what_if import start_what_if
from whywait_analytics.app.door import door_page

AT_ONCE = 3  # pages that are worked out. More would only take memory.


def web_app(site: Site, tokens: Tokens, dagster: ASGIApp) -> ASGIApp:
    pages, ui, turns = Pages(site), site.settings.ui, anyio.CapacityLimiter(AT_ONCE)

    async def answer(visit: Visit, work: Callable[[], Response], as_json: bool = False) -> Response:
        def attempt() -> Response:
            try:
                return work()
            except (KeyError, IndexError):
                raise
            except (WhywaitError, LookupError, OSError) as error:
                return _failure(visit, error, as_json)

        return await anyio.to_thread.run_sync(attempt, limiter=turns)

    def page(name: str, as_json: bool) -> Callable[[Request], Awaitable[Response]]:
        async def show(request: Request) -> Response:
            def work() -> Response:
                shown = pages.show(visit)
                return JSONResponse(shown.data) if as_json else HTMLResponse(shown.html)

            visit = Visit(site, name, _stated(request.query_params.multi_items()), request.state.is_owner)
            return await answer(visit, work, as_json)

        return show

    def go(name: str, query: Mapping[str, str] | Sequence[tuple[str, str]] = ()) -> Response:
        return RedirectResponse(f"{ui.path}/{name}?{urlencode(query)}".removesuffix("?"), 303)

    def home(_: Request) -> Response:
        with suppress(WhywaitError):
            if len(traces := site.traces()) == 1:
                return go("overview", {"trace": traces[0]})
        return go("traces")

    async def what_if(request: Request) -> Response:
        async with request.form(max_files=0) as form:
            visit = Visit(site, "what-if", _stated(form.multi_items()), request.state.is_owner)
        return await answer(visit, lambda: go("what-if", start_what_if(visit)))

    def starting(start: Callable[[Visit], Task]) -> Callable[[Request], Awaitable[Response]]:
        async def post(request: Request) -> Response:
            async with request.form(max_files=0) as form:
                visit = Visit(site, "traces", _stated(form.multi_items()), request.state.is_owner)
            return await answer(visit, lambda: go("traces", {"task": start(visit).id}))

        return post

    async def upload(request: Request) -> Response:
        if "content-length" not in request.headers:
            raise HTTPException(411, "An upload must state its length.")
        try:
            require_room(int(request.headers["content-length"]))
        except WhywaitError as error:
            raise HTTPException(413, str(error)) from None
        async with request.form(max_files=MOST_FILES) as form:
            visit = Visit(site, "traces", _stated(form.multi_items()), request.state.is_owner)
            given = [
                (each.filename, each.file)
                for each in form.getlist("files")
                if isinstance(each, UploadFile) and each.filename
            ]
            return await answer(visit, lambda: go("traces", {"task": library.start_upload(visit, given).id}))

    def report(request: Request) -> Response:
        if not (found := files.report_file(site.workspace, request.path_params["name"])):
            raise HTTPException(404)
        return found

    def refusal(request: Request, error: Exception) -> Response:
        status, message = (
            500,
            "whywait itself failed. The terminal of `whywait ui` says where; please report it.",
        )
        if isinstance(error, HTTPException):
            status, message = (
                error.status_code,
                "There is no such page." if error.status_code == 404 else error.detail,
            )
        if request.url.path.startswith(f"{ui.path}/api/"):
            return JSONResponse({"error": message}, status)
        return HTMLResponse(door_page(message, None), status)

    forms: dict[str, Callable[[Request], Awaitable[Response]]] = {"what-if": what_if, "upload": upload}
    forms |= {"demo": starting(library.start_demo), "advice": starting(library.start_advice)}
    routes = [
        *(Route(path, home) for path in (f"{ui.path}/", ui.path) if path),
        *(Route(f"{ui.path}/{name}", page(name, as_json=False)) for name in PAGES),
        *(Route(f"{ui.path}/api/{name}", page(name, as_json=True)) for name in PAGES),
        *(Route(f"{ui.path}/{name}", form, methods=["POST"]) for name, form in forms.items()),
        Route(f"{ui.path}/app.js", lambda _: files.script()),
        Route(f"{ui.path}/reports/{{name:path}}", report),
    ]
    own = Starlette(routes=routes, exception_handlers={HTTPException: refusal, Exception: refusal})
    own.router.redirect_slashes = False  # It would take the host from the request.

    async def either(scope: Scope, receive: Receive, send: Send) -> None:
        await (dagster if f"{scope['path']}/".startswith(f"{ui.path}{DAGSTER}/") else own)(
            scope, receive, send
        )

    return Guard(either, tokens, ui.url)


def _stated(items: Sequence[tuple[str, object]]) -> list[tuple[str, str]]:
    return [(key, value) for key, value in items if value and isinstance(value, str) and key != "token"]


def _failure(visit: Visit, error: Exception, as_json: bool) -> Response:
    kinds = {LookupError: 404, BusyError: 503, WhywaitError: 400, OSError: 500}
    status = next(status for kind, status in kinds.items() if isinstance(error, kind))
    message = with_remedy(error) if isinstance(error, OSError) else str(error)
    if as_json:
        return JSONResponse({"error": message}, status)
    with suppress(WhywaitError, OSError):  # The list of traces may be what failed.
        return HTMLResponse(visit.show("failure", {}, message=message).html, status)
    return HTMLResponse(door_page(message, None), status)
