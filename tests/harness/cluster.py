"""Runs `baton up` with real processes, on a free port of the loopback interface."""

import http.client
import json
import os
import re
import signal
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import openai
from console import Console
from paths import BATON
from streams import PATIENCE, Stream


def wait_until(condition, explain=lambda: ""):
    """Asks less often as time passes, to leave the CPU to what it waits for."""
    start = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - start
        assert waited < PATIENCE, f"gave up waiting\n{explain()}"
        time.sleep(min(0.01 + waited / 5, 0.25))
    return result


def fetch(port, method, path, body=None, key=None):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        connection.request(method, path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def run_baton(*words, **options):
    return subprocess.run([BATON, *words], capture_output=True, text=True, timeout=PATIENCE, **options)


def pair(prefill_tp=1, decode_tp=1, **keys):
    return [{"role": "prefill", "tp": prefill_tp, **keys}, {"role": "decode", "tp": decode_tp, **keys}]


def mixed(**keys):
    return [{"role": "mixed", **keys}]


def write_config(folder, path, groups, nodes=(), tenants=(), **tables):
    """Each further argument is a table of the config, as a dict."""
    tables["model"] = {"path": str(path), "name": "test", **tables.get("model", {})}
    tables["server"] = {"port": 0, **tables.get("server", {})}
    # With the default max_wait, a cluster on a busy machine rightly answers 429, and would fail its test.
    admission = {"max_wait": "10m", **tables.pop("admission", {})}
    sections = [(f"[{name}]", keys) for name, keys in tables.items()]
    sections += [("[[node]]", keys) for keys in nodes]
    sections += [("[[tenant]]", keys) for keys in tenants]
    sections += [
        ("[[group]]", {"threads": 1, **keys, "device": keys.get("device", "cpu")}) for keys in groups
    ]
    sections += [("[admission]", admission)]
    lines = []
    for header, keys in sections:
        lines += [header, *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
    folder.mkdir(exist_ok=True)
    (folder / "cluster.toml").write_text("\n".join(lines) + "\n")
    return folder / "cluster.toml"


def processes_of_session(session):
    """Those that still live. Every cluster is started in a session of its own."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, its_session = stat.read_text().rpartition(") ")[2].split()[:4]
            if int(its_session) == session and state != "Z":
                found.append(int(stat.parent.name))
    return found


class Cluster:
    scheme = "http"

    def __init__(self, config, program=BATON, node=None, flags=(), log_file=None, **options):
        """`config` may be a MODEL, which takes `flags` and needs a `log_file`. The options are Popen's."""
        self.config = config
        self.name = node
        self.node_flags = ["--node", node] if node else []
        self.log_file = log_file or config.with_name(f"log-{node}" if node else "log")
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(
                [program, "up", config, *self.node_flags, *flags],
                stderr=log,
                start_new_session=True,
                **options,
            )
        self.port = None
        self.admin_port = None
        self.open_console = None

    def wait_until_started(self):
        self.port = int(self.wait_for_log(rf"serving .* at {self.scheme}://127.0.0.1:(\d+)")[1])
        self.admin_port = int(self.wait_for_log(r"metrics are at http://127.0.0.1:(\d+)")[1])
        self.wait_until_whole()
        return self

    def stop(self):
        """Ends it, and checks that it went in good order."""
        if self.open_console:
            self.open_console.close()
        self.process.terminate()
        try:
            status = self.process.wait(PATIENCE)
        finally:
            self.process.kill()
        assert status == 0, self.log()
        assert processes_of_session(self.process.pid) == []
        assert not re.search(r"Assertion|SIGABRT|SIGSEGV|Sanitizer|runtime error", self.log()), self.log()

    # ---- As a client

    @property
    def url(self):
        return f"{self.scheme}://127.0.0.1:{self.port}"

    def openai(self):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key="any", max_retries=0, timeout=PATIENCE)

    def fetch(self, port, method, path):
        return fetch(port, method, path)

    def send(self, body, client_id=None, **options):
        return Stream(self.port, body, client_id, **options)

    def answer(self, body, **options):
        return self.send(body, **options).finish()

    def answer_together(self, bodies):
        return [stream.finish() for stream in [self.send(body) for body in bodies]]

    def health(self):
        return self.fetch(self.port, "GET", "/health")

    def flush_cache(self):
        assert self.fetch(self.port, "POST", "/flush_cache")[0] == 200

    def metrics(self, port=None):
        _, page = self.fetch(port or self.admin_port, "GET", "/metrics")
        samples = (line.rpartition(" ") for line in page.splitlines() if not line.startswith("#"))
        return {series: float(value) for series, _, value in samples}

    def cached_tokens(self):
        """By tier, since the front started."""
        metrics = self.metrics()
        return {
            tier: metrics[f'baton_cached_tokens_total{{tier="{tier}"}}']
            for tier in ("device", "host", "storage")
        }

    # ---- As an operator

    def log(self):
        return self.log_file.read_text()

    def wait_for_log(self, pattern):
        def found():
            has_exited = self.process.poll() is not None
            match = re.search(pattern, self.log())
            assert match or not has_exited, self.log()
            return match

        return wait_until(found, self.log)

    def ending(self, stream):
        """The fields of the request's one line in the log."""
        line = self.wait_for_log(rf"request {stream.id} ended: (.*)\n")[1]
        assert self.log().count(stream.id) == 1
        return dict(re.findall(r'(\w+)=("[^"]*"|\S+)', line))

    def console(self, command):
        result = run_baton("console", self.config, *self.node_flags, "--json", "-c", command)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def poll(self, question):
        """As console(), for the questions that tests ask again and again."""
        self.open_console = self.open_console or Console(self.config, *self.node_flags)
        return self.open_console.ask(question)

    def actors(self):
        return {row["path"]: row for row in self.poll("actors")}

    def open_requests(self, gateway="front/gateway"):
        return self.console(f"inspect {gateway}")["requests"]

    def emitted(self, gateway="front/gateway"):
        """How many tokens the gateway has taken for each of its open requests."""
        return [each["request"].get("emitted", {}).get("count", 0) for each in self.open_requests(gateway)]

    def restarts(self):
        """Of the gateways, the coordinator and the groups that have had any."""
        rows = self.actors().items()
        return {path: row["restarts"] for path, row in rows if "/" not in path and row["restarts"]}

    def pid(self, path):
        return self.actors()[path]["pid"]

    def kill(self, path):
        os.kill(self.pid(path), signal.SIGKILL)

    def wait_for_audit(self, **wanted):
        def matches():
            return wanted.items() <= self.poll("audit").items()

        wait_until(matches, lambda: f"{self.console('audit')}\n{self.log()[-4000:]}")

    def wait_for_sequences(self, group, count):
        wait_until(
            lambda: self.actors()[f"{group}/rank-0"]["detail"].startswith(f"{count} sequences"), self.log
        )

    def wait_until_whole(self):
        self.wait_for_audit(ok=True)
        wait_until(lambda: self.health()[0] == 200, self.log)

    def wait_until_clean(self):
        self.wait_for_audit(ok=True, live_requests=0, leased_pages=0, staging_buffers=0, cache_copies=0)
