"""Runs `baton up` on a free port of the loopback interface, for as long as a benchmark needs it."""

import http.client
import json
import os
import re
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BATON_BUILD") or ROOT / "build")
HOST = "127.0.0.1"
MODEL_NAME = "benchmark"
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROCESS_NAME = r"node(@.*)?|front|coordinator|hicache|.*/rank-\d+"
START_SECONDS = 600  # The server may have to download the model first.


@dataclass(frozen=True)
class Cluster:
    port: int
    log: Path
    config: Path

    def pid(self, path: str) -> int:
        """Returns the id of the process that runs an actor, such as decode-0/rank-0."""
        return self.actors()[path]

    def pids(self) -> dict[str, int]:
        """Returns the id of each of the cluster's processes, by process name."""
        return {path: pid for path, pid in self.actors().items() if re.fullmatch(PROCESS_NAME, path)}

    def actors(self) -> dict[str, int]:
        console = [str(BUILD / "baton"), "console", str(self.config), "--json", "-c", "actors"]
        return {row["path"]: row["pid"] for row in json.loads(subprocess.check_output(console))}

    def metrics(self) -> str:
        with closing(http.client.HTTPConnection(HOST, self.port)) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode()

    def total(self, metric: str) -> float:
        """Returns the sum of a metric over all its labels."""
        return sum(map(float, re.findall(rf"^{metric}(?:{{.*}})? (.*)$", self.metrics(), re.MULTILINE)))

    def cached_tokens(self) -> dict[str, int]:
        """Returns the prompt tokens that each cache tier has supplied since the cluster started."""
        return {tier: int(count) for tier, count in re.findall(r'{tier="(\w+)"} (\d+)', self.metrics())}


def cluster_config(model: str, tables: str, model_keys: str = "", server_keys: str = "") -> str:
    """Speculation is off unless `tables` has [speculation].

    Random prompts and random weights give answers that loop, so drafts would inflate every decode rate.
    """
    speculation = "" if "speculation" in tomllib.loads(tables) else '[speculation]\nmethod = "off"\n'
    path = str(Path(model).resolve()) if Path(model).is_dir() else model
    return f"""
[model]
path = {json.dumps(path, ensure_ascii=False)}
name = "{MODEL_NAME}"
{model_keys}

[server]
host = "{HOST}"
port = 0
{server_keys}

{speculation}
{tables}
"""


def wait_for_port(server: subprocess.Popen[bytes], log: Path) -> int:
    deadline = time.monotonic() + START_SECONDS
    while not (banner := re.search(r"serving .* at http://[\d.]+:(\d+)", log.read_text())):
        if server.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"baton did not start:\n{log.read_text()}")
        time.sleep(0.01)
    return int(banner[1])


@contextmanager
def running(config: Path, log: Path, node: str | None) -> Iterator[subprocess.Popen[bytes]]:
    command = [str(BUILD / "baton"), "up", str(config), *(["--node", node] if node else [])]
    with log.open("w") as log_file, subprocess.Popen(command, stderr=log_file) as server:
        try:
            yield server
        finally:
            server.terminate()


@contextmanager
def baton_up(
    model: str, tables: str, log: Path, model_keys: str = "", server_keys: str = ""
) -> Iterator[Cluster]:
    """Runs a cluster for the length of the `with` block.

    `model` is a hub name or a folder. `model_keys` and `server_keys` are TOML that goes under [model] and
    [server], and `tables` is the rest of the config.
    """
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        config = Path(folder) / "cluster.toml"
        config.write_text(cluster_config(model, tables, model_keys, server_keys), encoding="utf-8")
        nodes = [node["name"] for node in tomllib.loads(tables).get("node", [])]
        if nodes:
            subprocess.check_output([BUILD / "baton", "certs", config])
        for worker in nodes[1:]:
            stack.enter_context(running(config, log.with_suffix(f".{worker}.log"), worker))
        server = stack.enter_context(running(config, log, nodes[0] if nodes else None))
        yield Cluster(wait_for_port(server, log), log, config)
