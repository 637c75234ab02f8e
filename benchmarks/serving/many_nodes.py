"""Measures the overhead of running the front on a separate node, and the outage when the front is killed."""

import os
import signal
import statistics
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from lib.bare_client import ask, connect, flood
from lib.baton_up import BUILD, Cluster, baton_up
from lib.load import LIMITS_OFF
from lib.usage import cpu_time

Row = tuple[str, str, str]

QUESTION: dict[str, object] = {"messages": [{"role": "user", "content": "Go on."}]}
GROUP = '[[group]]\nrole = "mixed"\ndevice = "dummy"\nmax_running_requests = 1000\nchunk_tokens = 16384\n'
ON_A_WORKER = """node = "worker"
[[node]]
name = "front"
host = "127.0.30.1"
[[node]]
name = "worker"
host = "127.0.30.2"
"""


def serve(model: Path, placement: str) -> AbstractContextManager[Cluster]:
    log = BUILD / ("runtime-nodes.log" if placement else "runtime-alone.log")
    return baton_up(str(model), GROUP + placement + LIMITS_OFF, log, 'load_format = "dummy"')


def first_token_ms(cluster: Cluster) -> float:
    times = []
    with connect(cluster.port) as client:
        for _ in range(100):
            time.sleep(0.003)  # Lets the server's threads sleep, so that waking them is timed too.
            times.append(1e3 * ask(client, QUESTION)[0])
    return statistics.median(times)


def flooded(cluster: Cluster) -> tuple[float, float]:
    """Returns tokens per second, and the microseconds of CPU per token in the front and its node process."""
    with cpu_time(
        {name: pid for name, pid in cluster.pids().items() if name in ("node", "front", "coordinator")}
    ) as cpu:
        run = flood(cluster.port, 256, 600, QUESTION)
    return run.tokens / run.seconds, 1e6 * cpu.seconds() / run.tokens


def seconds_without_front(cluster: Cluster) -> float:
    front = cluster.pid("front")
    began = time.perf_counter()
    os.kill(front, signal.SIGKILL)
    while Path(f"/proc/{front}").exists():
        time.sleep(0.001)
    with connect(cluster.port) as client:
        ask(client, QUESTION)
    return time.perf_counter() - began


def compare(model: Path) -> Iterator[Row]:
    with serve(model, "") as alone, serve(model, ON_A_WORKER) as apart:
        clusters = {"one node": alone, "two nodes": apart}
        rounds: dict[str, list[tuple[float, float, float]]] = {name: [] for name in clusters}
        for _ in range(5):
            for name, cluster in clusters.items():
                rounds[name].append((first_token_ms(cluster), *flooded(cluster)))
        outages = [seconds_without_front(apart) for _ in range(5)]
    for name, figures in rounds.items():
        first_token, rate, cost = map(statistics.median, zip(*figures, strict=True))
        yield f"Added to TTFT, {name}", f"{first_token:.2f} ms", ""
        yield f"Tokens a second, {name}", f"{rate:,.0f}", ""
        yield f"CPU of the front and its node for a token, {name}", f"{cost:.1f} µs", ""
    yield "From the gateway's death to the next answer", f"{statistics.median(outages):.2f} s", ""
