"""Makes the coordinator fail under load, and times the pause that streams see. Needs root and etcd."""

import argparse
import http.client
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from huggingface_hub import snapshot_download
from lib.baton_up import BUILD, DEFAULT_MODEL, HOST, Cluster, cluster_config, running, wait_for_port
from lib.networks import Switched
from lib.table import print_table

from serving.recovery import spread

PROMPT_TOKENS = 128
OUTPUT_TOKENS = 96
STRIKE_AT_TOKEN = 16
STREAMS = 6
NODES = "abc"
ETCD_HOST = "e"


@dataclass
class Stream:
    node: str
    prompt: list[int]
    tokens: list[tuple[str, float]] = field(default_factory=list)  # Each with its logprob.
    times: list[float] = field(default_factory=list)
    is_under_way: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class Site:
    network: Switched
    ports: dict[str, int]  # By node.
    pids: dict[str, list[int]]  # By node.
    coordinator: str  # Its node.
    coordinator_pid: int

    def read(self, stream: Stream, tokens: int) -> Stream:
        body = {"prompt": stream.prompt, "max_tokens": tokens, "temperature": 1, "seed": 1, "logprobs": 0}
        body |= {"ignore_eos": True, "stream": True, "cache_salt": str(random.random())}
        try:
            with (
                self.network.inside(stream.node),
                closing(http.client.HTTPConnection(HOST, self.ports[stream.node], timeout=120)) as connection,
            ):
                connection.request("POST", "/v1/completions", json.dumps(body))
                for line in connection.getresponse():
                    if line.startswith(b'data: {"id"'):
                        note_event(stream, line)
        finally:
            stream.is_under_way.set()
        if len(stream.tokens) != tokens:
            raise RuntimeError(f"node {stream.node} streamed {len(stream.tokens)} of {tokens} tokens")
        return stream

    def read_all(self, streams: Sequence[Stream], tokens: int) -> list[Stream]:
        with ThreadPoolExecutor(len(streams)) as pool:
            return list(pool.map(lambda stream: self.read(stream, tokens), streams))

    def signal_node(self, number: signal.Signals) -> None:
        for pid in self.pids[self.coordinator]:
            if Path(f"/proc/{pid}").exists():
                os.kill(pid, number)


def note_event(stream: Stream, line: bytes) -> None:
    logprobs = json.loads(line.removeprefix(b"data: "))["choices"][0]["logprobs"]
    for token in zip(logprobs["tokens"], logprobs["token_logprobs"], strict=True) if logprobs else []:
        stream.tokens.append(token)
        stream.times.append(time.perf_counter())
    if len(stream.tokens) >= STRIKE_AT_TOKEN:
        stream.is_under_way.set()


def cut_off(site: Site) -> None:
    for other in {*NODES, ETCD_HOST} - {site.coordinator}:
        site.network.drop(site.coordinator, other)
        site.network.drop(other, site.coordinator)


def cut_power(site: Site) -> None:
    """The other hosts get no reset of their connections."""
    site.signal_node(signal.SIGSTOP)
    cut_off(site)
    site.signal_node(signal.SIGKILL)


# Each with the nodes of its cluster.
FAULTS: dict[str, tuple[str, Callable[[Site], None]]] = {
    "One host, coordinator killed": ("a", lambda site: os.kill(site.coordinator_pid, signal.SIGKILL)),
    "Its node killed": (NODES, cut_power),
    "Its node frozen": (NODES, lambda site: site.signal_node(signal.SIGSTOP)),
    "Its node cut off": (NODES, cut_off),
}


def tables_of(network: Switched, nodes: str) -> str:
    if len(nodes) == 1:
        return ""
    lines = [
        "[cluster]",
        f'etcd = ["https://{network.address(ETCD_HOST)}:2379"]',
        'etcd_ca_file = "etcd.pem"',
    ]
    for node in nodes:
        lines += ["[[node]]", f'name = "{node}"', f'host = "{network.address(node)}"', "front = true"]
        lines += ["[[group]]", 'role = "mixed"', f'node = "{node}"', "threads = 1", "kv_tokens = 8192"]
    return "\n".join(lines)


@contextmanager
def etcd(network: Switched, folder: Path) -> Iterator[None]:
    host = network.address(ETCD_HOST)
    certify = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=etcd -addext subjectAltName=IP:{host}"
    files = ["-keyout", "etcd.key", "-out", "etcd.pem"]
    subprocess.run([*certify.split(), *files], cwd=folder, check=True, capture_output=True)
    urls = [f"--{kind}-client-urls=https://{host}:2379" for kind in ("listen", "advertise")]
    command = ["etcd", "--cert-file=etcd.pem", "--key-file=etcd.key", *urls]
    with network.inside(ETCD_HOST):
        server = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
    with server:
        try:
            yield
        finally:
            server.kill()


@contextmanager
def serve(model: str, nodes: str) -> Iterator[Site]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        network = stack.enter_context(closing(Switched(NODES + ETCD_HOST)))
        config = folder / "cluster.toml"
        config.write_text(cluster_config(model, tables_of(network, nodes)), encoding="utf-8")
        is_alone = len(nodes) == 1
        if not is_alone:
            subprocess.check_output([BUILD / "baton", "certs", config])
            stack.enter_context(etcd(network, folder))
        logs = {node: BUILD / f"failover.{node}.log" for node in nodes}
        servers = {}
        for node in nodes:
            with network.inside(node):
                servers[node] = stack.enter_context(running(config, logs[node], None if is_alone else node))
            stack.callback(servers[node].kill)  # A frozen node would never finish its drain.
        ports = {node: wait_for_port(servers[node], logs[node]) for node in nodes}
        first = next(node for node in nodes if is_alone or "this node coordinates" in logs[node].read_text())
        actors = Cluster(ports[first], logs[first], config).actors()
        pids = {node: family_of(servers[node].pid) for node in nodes}
        router = next(pid for path, pid in actors.items() if path == "front/router")
        yield Site(network, ports, pids, first, router)


def family_of(parent: int) -> list[int]:
    lists = Path(f"/proc/{parent}/task").glob("*/children")
    return [parent, *(int(child) for each in lists for child in each.read_text().split())]


def measure(site: Site, strike: Callable[[Site], None]) -> tuple[float, float]:
    """Returns the longest pause of any stream, and the time that the streams take to prefill again."""
    gateways = sorted(site.ports.keys() - {site.coordinator}) or [site.coordinator]
    prompts = [random.choices(range(256), k=PROMPT_TOKENS) for _ in range(STREAMS)]

    def new_streams(extra: Sequence[int] = ()) -> list[Stream]:
        return [Stream(gateways[at % len(gateways)], [*each, *extra]) for at, each in enumerate(prompts)]

    expected = site.read_all(new_streams(), OUTPUT_TOKENS)
    streams = new_streams()
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(site.read_all, streams, OUTPUT_TOKENS)
        for stream in streams:
            stream.is_under_way.wait()
        most_tokens = max(len(stream.tokens) for stream in streams)
        strike(site)
        reading.result()
    if [stream.tokens for stream in streams] != [stream.tokens for stream in expected]:
        raise RuntimeError("a stream's bits changed")
    pause = max(
        later - earlier for each in streams for earlier, later in pairwise(each.times[STRIKE_AT_TOKEN - 1 :])
    )
    sent = time.perf_counter()
    site.read_all(new_streams([0] * most_tokens), 1)
    return pause, time.perf_counter() - sent


def main() -> None:
    parser = argparse.ArgumentParser(prog="failover", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of each fault")
    rounds = parser.parse_args().rounds
    model = snapshot_download(
        DEFAULT_MODEL, allow_patterns=["*config.json", "tokenizer.json", "*.safetensors"]
    )
    results = {}
    for title, (nodes, strike) in FAULTS.items():
        figures = []
        for _ in range(rounds):
            with serve(model, nodes) as site:
                figures.append(measure(site, strike))
            print(title, figures[-1], file=sys.stderr)
        pauses, prefills = zip(*figures, strict=True)
        results[title] = {
            "The longest pause": spread(pauses, " s"),
            "A cold prefill of all streams": f"{statistics.median(prefills):.2f} s",
        }
    print_table("", results)


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"failover: {error}")
