"""As much of an API server as the collector uses, on loopback: paged lists, and watches that expire."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

KUEUE = "kueue.x-k8s.io/v1beta2"
SERVED = {"v1": {"pods": "Pod", "nodes": "Node", "events": "Event"}, KUEUE: {"workloads": "Workload"}}


class ApiServer(ThreadingHTTPServer):
    def __init__(self, objects):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.changes, self.oldest, self.status, self.asked = [], 0, 200, []
        self.news = threading.Condition()
        self.change("ADDED", *objects)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def change(self, how, *objects):
        with self.news:
            for each in objects:
                version = {"resourceVersion": str(len(self.changes) + 1)}
                self.changes.append({"type": how, "object": each | {"metadata": each["metadata"] | version}})
            self.news.notify_all()

    def kubeconfig(self, path):
        cluster = {"name": "c", "cluster": {"server": f"http://127.0.0.1:{self.server_port}"}}
        context = {"name": "c", "context": {"cluster": "c"}}
        path.write_text(json.dumps({"current-context": "c", "clusters": [cluster], "contexts": [context]}))
        return path


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        url = urlsplit(self.path)
        path, query = url.path.split("/", 2)[2:], dict(parse_qsl(url.query))
        self.server.asked.append((url.path, query))
        self.send_response(self.server.status)
        self.end_headers()
        version, _, plural = "".join(path).rpartition("/")
        if not path:
            own = {"groupVersion": KUEUE}
            self._say({"groups": [{"name": "kueue.x-k8s.io", "preferredVersion": own, "versions": [own]}]})
        elif path[0] in SERVED:
            self._say({"resources": [{"name": name, "kind": kind} for name, kind in SERVED[path[0]].items()]})
        elif "watch" in query:
            self._watch(SERVED[version][plural], int(query["resourceVersion"]))
        else:
            self._list(SERVED[version][plural], int(query.get("continue", 0)), int(query["limit"]))

    def _say(self, value):
        self.wfile.write(json.dumps(value).encode() + b"\n")

    def _list(self, kind, first, limit):
        latest = {
            c["object"]["metadata"]["uid"]: c for c in self.server.changes if c["object"]["kind"] == kind
        }
        items = [each["object"] for each in latest.values() if each["type"] != "DELETED"]
        more = {"continue": str(first + limit)} if first + limit < len(items) else {}
        metadata = {"resourceVersion": str(len(self.server.changes))} | more
        self._say({"metadata": metadata, "items": items[first : first + limit]})

    def _watch(self, kind, seen):
        with self.server.news:
            self.server.news.wait_for(lambda: len(self.server.changes) > seen, timeout=1)
            changes = self.server.changes[seen:]
        if seen < self.server.oldest:
            self._say({"type": "ERROR", "object": {"code": 410, "reason": "Expired"}})
            return
        for each in changes:
            self._say(each if each["object"]["kind"] == kind else each | {"type": "BOOKMARK"})
