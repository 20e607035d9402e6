"""Who may reach what."""

import http.client
import json
import os
import stat
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.pipelines.daemon import client
from tests.pipelines.web.running import running
from whywait._store.tokens import tokens_of
from whywait._web.pages import PAGES
from whywait._web.server import _links

FORMS = ("upload", "demo", "advice", "what-if")
PATHS = ("", *PAGES, *(f"api/{page}" for page in PAGES), "app.js", "reports/lab.html", "dagster/", "nothing")


def signed_in(app, token, path=""):
    browser = client()
    answer = browser.get(
        f"{app.address}{path}/jobs", params={"token": token, "q": "a b"}, allow_redirects=False
    )
    assert (answer.status_code, answer.headers["location"]) == (303, f"{path}/jobs?q=a+b")
    return browser, answer.headers["set-cookie"]


def raw(app, path):
    """A client library would tidy the path."""
    connection = http.client.HTTPConnection(urlsplit(app.address).netloc)
    connection.request("GET", path, headers={"Authorization": f"Bearer {app.tokens.owner}"})
    return connection.getresponse()


@pytest.mark.parametrize("token", [None, "wrong", "\N{LATIN SMALL LETTER E WITH ACUTE}"])
def test_a_request_without_the_token_gets_nothing(app, token):
    answers = [app.request("GET", path, token) for path in PATHS]
    answers += [app.request("POST", path, token) for path in FORMS]
    answers += [client().get(f"{app.address}/overview", params={"token": token or ""})]
    assert {answer.status_code for answer in answers} == {401}
    assert not any("lab" in answer.text.replace("label", "") or answer.cookies for answer in answers)


def test_dagsters_websocket_is_closed_to_all_but_the_owner(app):
    socket = app.address.replace("http", "ws") + "/dagster/graphql"
    for headers in ({}, {"Authorization": f"Bearer {app.tokens.reader}"}):
        with pytest.raises(InvalidStatus, match="403"):
            connect(socket, additional_headers=headers, proxy=None)


def test_the_shared_token_reads_and_can_do_nothing_else(app):
    for path in ("overview", "api/jobs", "reports/lab.html", "app.js", "traces"):
        answer = app.request("GET", path, "reader")
        assert answer.status_code == 200 and app.tokens.owner not in answer.text
    assert "<form" not in answer.text
    refused = [app.request("POST", path, "reader") for path in (*FORMS, "dagster/graphql")]
    refused += [
        app.request("GET", path, "reader") for path in ("dagster", "dagster/runs", "%64agster/graphql")
    ]
    assert {answer.status_code for answer in refused} == {403}
    assert app.request("GET", "dagster/runs").text == "Dagster"


def test_a_link_leaves_its_token_in_a_cookie_that_no_other_site_can_use(app):
    browser, cookie = signed_in(app, app.tokens.owner)
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie
    page = browser.get(f"{app.address}/overview")
    assert page.status_code == 200 and page.headers["x-frame-options"] == "DENY"
    assert "script-src 'self'" in page.headers["content-security-policy"]

    graphql, neighbour = f"{app.address}/dagster/graphql", "http://127.0.0.1:1"
    assert browser.post(graphql, headers={"Origin": app.address}).status_code == 200
    for headers in ({}, {"Origin": neighbour}, {"Origin": "null"}):
        assert browser.post(f"{app.address}/demo", headers=headers).status_code == 403
        assert browser.get(graphql, headers=headers).status_code == 403
    assert browser.get(f"{app.address}/api/jobs", headers={"Origin": neighbour}).status_code == 403


def test_it_answers_only_to_its_own_names(app):
    hosts = {
        "localhost:8080": 200,
        "rebound.example": 400,
        "127.0.0.1.example": 400,
        "localhost@example": 400,
    }
    assert {host: app.request("GET", "jobs", headers={"Host": host}).status_code for host in hosts} == hosts


def test_signing_in_leads_to_no_other_site(app):
    for path in ("//other.example/", "/%5Cother.example/"):
        answer = client().get(f"{app.address}{path}?token={app.tokens.reader}", allow_redirects=False)
        assert answer.headers["location"] in ("/other.example/", "/%5Cother.example/")


def test_no_address_reaches_a_file_outside_the_reports(app):
    (app.workspace.reports / "link.json").symlink_to(app.workspace.tokens)
    outside = ("../data/ui-tokens.json", "%2e%2e/data/ui-tokens.json", str(app.workspace.tokens), "link.json")
    for name in (*outside, "", "a%00.html", "a" * 5000 + ".html"):
        assert raw(app, f"/reports/{name}").status == 404
    assert raw(app, "/dagster/notebook?path=a.ipynb").status == 404
    assert raw(app, "/reports/lab.html").headers["content-security-policy"].startswith("sandbox")


def test_behind_a_proxy_it_lies_under_the_path_and_goes_by_that_name(workspace):
    workspace.root.mkdir()
    workspace.settings.write_text('ui.url = "https://HPC.example:443/tools/whywait/"')
    proxied = {"Host": "hpc.example", "Origin": "https://hpc.example"}
    with running(workspace) as app:
        assert "Path=/tools/whywait" in signed_in(app, app.tokens.reader, "/tools/whywait")[1]
        link = f"tools/whywait/?token={app.tokens.owner}"
        assert (
            "Secure"
            in app.request("GET", link, None, headers=proxied, allow_redirects=False).headers["set-cookie"]
        )
        assert app.request("GET", "tools/whywait").url == f"{app.address}/tools/whywait/traces"
        assert app.request("POST", "tools/whywait/dagster/graphql", headers=proxied).text == "Dagster"
        assert app.request("GET", "tools/whywait/dagster/", "reader", headers=proxied).status_code == 403
        assert [app.request("GET", path).status_code for path in ("traces", "dagster/")] == [404, 404]


def test_the_tokens_are_private_and_last_until_others_could_read_them(workspace):
    first = tokens_of(workspace)
    assert stat.S_IMODE(workspace.tokens.stat().st_mode) == 0o600
    assert tokens_of(workspace) == first == tuple(json.loads(workspace.tokens.read_text()).values())
    workspace.tokens.chmod(0o644)
    assert not set(tokens_of(workspace)) & set(first)
    assert stat.S_IMODE(workspace.tokens.stat().st_mode) == 0o600


@pytest.mark.parametrize(("mode", "is_printed"), [(0o600, True), (0o640, False), (0o644, False)])
def test_no_token_is_printed_into_a_log_that_others_may_read(workspace, capfd, mode, is_printed):
    tokens = tokens_of(workspace)
    os.fchmod(1, mode)  # the file in which pytest gathers the output
    printed = " ".join(_links(workspace, "http://127.0.0.1:3000", tokens))
    assert [token in printed for token in tokens] == [is_printed] * 2
