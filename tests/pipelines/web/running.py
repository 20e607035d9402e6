"""The web app on a loopback port, in this process, with a stand-in for Dagster."""

import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass

import uvicorn
from starlette.responses import PlainTextResponse

from tests.pipelines.daemon import PATIENCE_S, client
from whywait._services.refresh.settings import read_settings
from whywait._store.layout import Workspace
from whywait._store.tokens import Tokens, tokens_of
from whywait._web.app import web_app
from whywait._web.server import HOST
from whywait._web.site import Site


@dataclass
class App:
    workspace: Workspace
    address: str
    tokens: Tokens

    def request(self, method, path, token="owner", **options):
        with client(getattr(self.tokens, token or "", token)) as session:
            return session.request(method, f"{self.address}/{path}", timeout=PATIENCE_S, **options)

    def json(self, page, **query):
        answer = self.request("GET", f"api/{page}", "reader" if page != "traces" else "owner", params=query)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def until(self, holds, page, **query):
        deadline = time.monotonic() + PATIENCE_S
        while not holds(data := self.json(page, **query)):
            assert time.monotonic() < deadline, data
            time.sleep(0.1)
        return data


def is_over(task):
    return task["state"] in ("done", "failed")


@contextmanager
def running(workspace):
    with socket.create_server((HOST, 0)) as listener, Site(workspace, read_settings(workspace)) as site:
        tokens = tokens_of(workspace)
        app = web_app(site, tokens, PlainTextResponse("Dagster"))
        server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None))
        thread = threading.Thread(target=server.run, args=([listener],))
        address = f"http://{HOST}:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield App(workspace, address, tokens)
        finally:
            server.should_exit = True
            thread.join()
