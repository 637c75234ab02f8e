"""A hub with one model, on loopback. Like the real one, it redirects weights to another server."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import quote, unquote

MODEL = "acme/tiny-1.5"


class Request(NamedTuple):
    server: str
    method: str
    name: str
    token: str | None
    range: str | None


class MockHub:
    def __init__(self, files):
        self.files = files
        self.commit = "c0ffee" + "0" * 34
        self.requests = []
        self.refusals = []  # The (status, error code) of the hub's next answers.
        self.refusal_headers = {}
        self.revisions = {}  # The commit of each, other than main and its commit.
        self.etag = None  # Replaces every true one.
        self.cut_after = None  # Storage hangs up after this many bytes of each answer.
        self.honours_range = True
        self.damage = False
        self.storage_gate = threading.Event()  # Storage answers once it is set.
        self.storage_gate.set()
        self.servers = {}
        self.url = self.serve("hub")
        self.storage_url = self.serve("storage")

    def serve(self, role):
        server = ThreadingHTTPServer(("127.0.0.1", 0), type("Bound", (Handler,), {"hub": self, "role": role}))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.servers[role] = server
        return f"http://127.0.0.1:{server.server_port}"

    def close(self):
        self.storage_gate.set()
        while self.servers:
            _, server = self.servers.popitem()
            server.shutdown()
            server.server_close()

    def downloads(self):
        return [request for request in self.requests if request.server == "storage"]


class Handler(BaseHTTPRequestHandler):
    hub: MockHub
    role: str

    def do_GET(self):
        name = self.path.rsplit("/", 1)[-1]
        token, wanted = self.headers["Authorization"], self.headers["Range"]
        self.hub.requests.append(Request(self.role, self.command, name, token, wanted))
        if self.role == "storage":
            self.answer_as_storage(self.hub.files[name], wanted)
        else:
            self.answer_as_hub(name)

    def do_HEAD(self):
        self.do_GET()

    def answer_as_hub(self, name):
        hub = self.hub
        revisions = {"main": hub.commit, hub.commit: hub.commit} | hub.revisions
        revisions |= {commit: commit for commit in revisions.values()}
        revision = unquote(self.path.removeprefix(f"/{MODEL}/resolve/").removeprefix("/small/").split("/")[0])
        commit = {"X-Repo-Commit": revisions[revision]} if revision in revisions else {}
        if hub.refusals:
            status, code = hub.refusals.pop(0)
            self.answer(status, {"X-Error-Code": code, **hub.refusal_headers}, b"refused")
        elif not self.path.startswith((f"/{MODEL}/resolve/", "/small/")):
            self.answer(401, {"X-Error-Code": "RepoNotFound"})
        elif not commit:
            self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        elif name not in hub.files:
            self.answer(404, {"X-Error-Code": "EntryNotFound", **commit})
        elif name.endswith(".safetensors"):
            content = hub.files[name]
            linked = {
                "X-Linked-Etag": f'"{hashlib.sha256(content).hexdigest()}"',
                "X-Linked-Size": len(content),
            }
            self.answer(302, {"Location": f"{hub.storage_url}/{name}", **linked, **commit})
        elif self.path.startswith("/small/"):
            etag = hub.etag or hashlib.sha1(hub.files[name]).hexdigest()
            self.answer(200, {"ETag": f'W/"{etag}"', **commit}, hub.files[name])
        else:
            self.answer(
                307, {"Location": f"/small/{quote(revisions[revision], safe='')}/{name}", **commit}, b"moved"
            )

    def answer_as_storage(self, content, wanted):
        self.hub.storage_gate.wait()
        if self.hub.damage:
            content = content[:-1] + bytes([content[-1] ^ 1])
        if wanted and self.hub.honours_range:
            start = int(wanted.removeprefix("bytes=").removesuffix("-"))
            part = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}
            self.answer(206, part, content[start:], self.hub.cut_after)
        else:
            self.answer(200, {}, content, self.hub.cut_after)

    def answer(self, status, headers, body=b"", cut_after=None):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut_after])

    def log_message(self, *_):
        pass
