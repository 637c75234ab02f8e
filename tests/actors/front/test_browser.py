"""A real browser calls a real cluster across origins, over TLS."""

import base64
import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

from authority import openssl
from browser import load_in_chromium
from cluster import mixed
from scripted import HELLO, events_of
from streams import PATIENCE

PAGE = Path(__file__).with_name("browser_page.html")


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/reported":
            self.server.has_report.wait(PATIENCE)
        self.answer(PAGE.read_bytes())

    def do_POST(self):
        self.server.report = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.answer(b"")
        self.server.has_report.set()

    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def web_site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        site.origin = f"http://127.0.0.1:{site.server_port}"
        site.has_report = threading.Event()
        threading.Thread(target=site.serve_forever, args=[0.02]).start()
        try:
            yield site
        finally:
            site.shutdown()


def trust_flag(pair):
    public_key = openssl("pkey", "-in", pair.key, "-pubout", "-outform", "der")
    digest = base64.b64encode(hashlib.sha256(public_key).digest()).decode()
    return f"--ignore-certificate-errors-spki-list={digest}"


def test_a_listed_page_streams_a_chat_and_another_can_do_nothing(
    start_tls_cluster, start_server, authority, tmp_path
):
    with web_site() as listed, web_site() as unlisted:
        typed = listed.origin.upper() + "/"
        cluster = start_tls_cluster(mixed(), authority.pair, api_key="right", cors_origins=[typed])
        keyless = start_server(origins=[listed.origin])
        query = urlencode({"keyed": cluster.url, "keyless": keyless.url})
        for site in (listed, unlisted):
            load_in_chromium(f"{site.origin}/?{query}", tmp_path / "browser", trust_flag(authority.pair))

    answer = listed.report["right"]
    assert (answer["status"], answer["id"]) == (200, "from-a-page")
    *chunks, last = events_of(answer["body"].encode())
    text = "".join(chunk["choices"][0]["delta"].get("content") or "" for chunk in chunks)
    body = {"messages": HELLO, "max_tokens": 12, "temperature": 0}
    expected = json.load(cluster.open("POST", "/v1/chat/completions", body, key="right"))
    assert (text, last) == (expected["choices"][0]["message"]["content"], "[DONE]") and text
    assert listed.report["wrong"]["status"] == 401 and "invalid_api_key" in listed.report["wrong"]["body"]

    assert unlisted.report == {"right": "TypeError", "wrong": "TypeError", "unasked": "opaque"}
    assert [generation["seed"] for generation in keyless.submitted()] == [listed.server_port]
