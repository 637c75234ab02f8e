"""Puts load on a cluster with `baton bench`, and matches the clients' records with the cluster's log."""

import json
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lib.baton_up import BUILD, HOST, Cluster

LIMITS_OFF = "[admission]\nenabled = false\n"
LENGTHS = ("--prompt-tokens", "16-511", "--output-tokens", "8-24")
# The load before and after a burst, as a fraction of capacity. Requests seldom overlap at this load, so a
# long wait after a burst was caused by the burst.
CALM_LOAD = 0.3


@dataclass(frozen=True)
class Try:
    """One attempt at a request: a client's first, or a retry. Times are seconds from the start of the run."""

    arrived: float  # When this client's first try was scheduled.
    planned: float
    first_token: float | None
    ended: float
    outcome: str
    prompt_tokens: int
    tokens: int  # Prompt and output.
    wait: float | None  # The queue time before prefill, from the log. None if no token arrived.


@dataclass(frozen=True)
class Goodput:
    """Requests and tokens per second, counting only the tries that completed."""

    requests: float
    tokens: float


def goodput(tries: Sequence[Try], start: float, end: float) -> Goodput:
    done = [record for record in tries if record.outcome == "completed" and start < record.ended <= end]
    return Goodput(len(done) / (end - start), sum(record.tokens for record in done) / (end - start))


def read_tries(result: Path, log: Path) -> list[Try]:
    lines = re.findall(r"request (\S+) ended: .*? wait_ms=(\d+)", log.read_text())
    waits = {name: int(milliseconds) / 1000 for name, milliseconds in lines}
    records = json.loads(result.read_text(encoding="utf-8"))["tries"]
    arrivals = {record["client"]: record["planned"] for record in records if record["attempt"] == 1}
    return [
        Try(
            arrived=arrivals[record["client"]],
            planned=record["planned"],
            first_token=record["first_token"],
            ended=record["ended"],
            outcome=record["outcome"],
            prompt_tokens=record["asked_prompt_tokens"],
            tokens=record["prompt_tokens"] + record["output_tokens"],
            wait=waits[record["id"]] if record["id"] else None,
        )
        for record in records
    ]


def bench(
    cluster: Cluster, result: Path, title: str, flags: Sequence[str], lengths: Sequence[str] = LENGTHS
) -> None:
    """Runs `baton bench`. Writes the JSON report to `result`, and an SVG plot next to the report."""
    print(f"\n== {title}", file=sys.stderr)
    command = [str(BUILD / "baton"), "bench", "--url", f"http://{HOST}:{cluster.port}", "--title", title]
    outputs = ["--json", str(result), "--plot", str(result.with_suffix(".svg"))]
    subprocess.run([*command, *lengths, *outputs, *flags], stdout=sys.stderr, check=True)


def warm_up(cluster: Cluster, folder: Path) -> None:
    """Sends a few requests, so that the weights are paged in and the groups have measured their speed."""
    bench(cluster, folder / "warm-up.json", "Warm-up", ["--concurrency", "2", "--requests", "4"])


def closed_loop(cluster: Cluster, folder: Path, clients: int, seconds: float) -> Goodput:
    result = folder / f"closed-{clients}.json"
    flags = ["--concurrency", str(clients), "--duration", str(seconds)]
    bench(cluster, result, f"{clients} clients in a closed loop", flags)
    summary = json.loads(result.read_text(encoding="utf-8"))["summary"]
    tokens = summary["prompt_tokens_per_second"] + summary["output_tokens_per_second"]
    return Goodput(summary["requests_per_second"], tokens)


@dataclass(frozen=True)
class Burst:
    """Light load, a burst at `factor` times capacity, and light load again. Durations are in seconds."""

    factor: float
    before: float
    seconds: float
    after: float

    @property
    def end(self) -> float:
        return self.before + self.seconds

    def flags(self, capacity: Goodput) -> list[str]:
        calm, burst = CALM_LOAD * capacity.requests, self.factor * capacity.requests
        return ["--phases", f"{self.before}@{calm},{self.seconds}@{burst},{self.after}@{calm}"]
