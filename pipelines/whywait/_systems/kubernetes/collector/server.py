"""Listing and watching, through the official client. Nothing here can change the cluster."""

import json
import os
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from kubernetes import client, config
from urllib3 import HTTPResponse

from whywait._errors import WhywaitError

PAGE = 250  # objects
ANSWER_S, WATCH_S = 30, 300


class Resource(NamedTuple):
    group: str
    kind: str
    api_version: str
    plural: str

    @property
    def name(self) -> str:
        return f"{self.plural}.{self.group}".rstrip(".")

    @property
    def path(self) -> str:
        return f"/{'apis' if self.group else 'api'}/{self.api_version}/{self.plural}"


class RefusalError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{message} ({status})")
        self.status = status


class Server:
    def __init__(self) -> None:
        settings = client.Configuration()
        in_cluster = "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ
        try:
            if in_cluster:
                config.load_incluster_config(settings)
            else:
                config.load_kube_config(os.environ.get("KUBECONFIG"), None, settings, persist_config=False)
        except Exception as error:  # Its own words may quote the file, which holds credentials.
            raise WhywaitError(
                f"No usable kubeconfig was found ({type(error).__name__}). Set KUBECONFIG as for kubectl."
            ) from None
        settings.retries, settings.connection_pool_maxsize = 0, 32
        self.address, self._client = settings.host, client.ApiClient(settings)

    def _open(self, path: str, seconds: int, **query: object) -> HTTPResponse:
        stated = [(name, value) for name, value in query.items() if value]
        request = self._client.param_serialize(
            "GET", path, query_params=stated, auth_settings=["BearerToken"]
        )
        response: HTTPResponse = self._client.call_api(
            *request, _request_timeout=(ANSWER_S, seconds)
        ).response
        if response.status != 200:
            raise RefusalError(response.status, str(response.reason))
        return response

    def get(self, path: str, **query: object) -> Any:
        return json.loads(self._open(path, ANSWER_S, **query).data)

    def served(self, kinds: set[tuple[str, str]]) -> list[Resource]:
        """Each kind that it has, in the version that it prefers of those that have the kind."""
        versions = {"": ["v1"]} | {
            group["name"]: [each["groupVersion"] for each in (group["preferredVersion"], *group["versions"])]
            for group in self.get("/apis")["groups"]
        }
        found: dict[tuple[str, str], Resource] = {}
        for group in sorted({group for group, _ in kinds} & versions.keys()):
            for version in dict.fromkeys(versions[group]):
                for each in self.get(f"/apis/{version}" if group else "/api/v1")["resources"]:
                    if (group, each["kind"]) in kinds and "/" not in each["name"]:
                        found.setdefault(
                            (group, each["kind"]), Resource(group, each["kind"], version, each["name"])
                        )
        return list(found.values())

    def pages(self, resource: Resource) -> Iterator[Any]:
        token = None
        while True:
            page = self.get(resource.path, limit=PAGE, **{"continue": token})
            yield page
            if not (token := page["metadata"].get("continue")):
                return

    def changes(self, resource: Resource, version: str) -> Iterator[tuple[str, Any]]:
        options = {"allowWatchBookmarks": "true", "timeoutSeconds": WATCH_S, "resourceVersion": version}
        with closing(self._open(resource.path, WATCH_S + ANSWER_S, watch="true", **options)) as response:
            for line in response:
                change = json.loads(line)
                if change["type"] == "ERROR":
                    raise RefusalError(change["object"]["code"], change["object"].get("reason", ""))
                yield change["type"], change["object"]
