"""Finds the highest request rate at which each server meets the latency targets on part of an Azure trace."""

import bisect
import csv
import json
import math
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from lib.baton_up import BUILD, HOST, baton_up
from lib.table import format_table

from peers.llama_peer import LlamaPeer
from peers.llama_server import llama_server

REQUESTS = 50
PROMPT_SCALE = 1 / 8  # Only prompts are scaled. Answers are capped at LONGEST_ANSWER tokens.
LONGEST_ANSWER = 128
FIRST_TOKEN_SECONDS = 3
SECONDS_PER_TOKEN = 0.25  # The mean over one answer.
SHARE_IN_TIME = 0.9
FIRST_RATE = 1.0  # In requests per second. The search starts here for every server.
STRIDE = 1.5
HALVINGS = 2  # Bisecting STRIDE twice finds the rate to within 11%.

# llama-server gets a batch size and a prefill chunk size like baton's. Its prompt cache is off, because no
# prompt is repeated.
PEER_FLAGS = ["-np", "16", "-c", "20480", "-b", "256", "--cache-ram", "0"]
PEER_CHOICES = [["-fa", "on"], ["-fa", "off"], ["-fa", "on", "-kvu"]]


@dataclass(frozen=True)
class Request:
    arrival: float
    prompt_tokens: int
    output_tokens: int


@dataclass(frozen=True)
class Run:
    rate: float
    in_time: float
    summary: dict[str, Any]


def busiest_stretch(trace: Path) -> list[Request]:
    """Returns the first requests of the trace's busiest minute, with their lengths scaled down."""
    with trace.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    times = [datetime.fromisoformat(row["TIMESTAMP"]).timestamp() for row in rows]
    first = max(range(len(rows)), key=lambda index: bisect.bisect(times, times[index] + 60) - index)
    return [
        Request(
            times[index] - times[first],
            math.ceil(int(rows[index]["ContextTokens"]) * PROMPT_SCALE),
            min(int(rows[index]["GeneratedTokens"]), LONGEST_ANSWER),
        )
        for index in range(first, min(first + REQUESTS, len(rows)))
    ]


def is_in_time(record: dict[str, Any]) -> bool:
    if record["outcome"] != "completed":
        return False
    per_token = (record["ended"] - record["first_token"]) / max(record["output_tokens"] - 1, 1)
    return bool(
        record["first_token"] - record["planned"] <= FIRST_TOKEN_SECONDS and per_token <= SECONDS_PER_TOKEN
    )


def replay(requests: list[Request], port: int, rate: float, scratch: Path) -> Run:
    trace, result = scratch / "stretch.csv", scratch / "stretch.json"
    stretching = len(requests) / rate / requests[-1].arrival
    rows = [f"{row.arrival * stretching:.6f},{row.prompt_tokens},{row.output_tokens}" for row in requests]
    trace.write_text("\n".join(["TIMESTAMP,ContextTokens,GeneratedTokens", *rows]))
    command = [str(BUILD / "baton"), "bench", "--url", f"http://{HOST}:{port}", "--token-ids"]
    subprocess.run([*command, "--trace", trace, "--json", result], check=True, capture_output=True)
    report = json.loads(result.read_text(encoding="utf-8"))
    return Run(rate, sum(map(is_in_time, report["tries"])) / len(requests), report["summary"])


def next_rate(runs: list[Run]) -> float | None:
    """Returns the next rate to try, or None once the highest rate that meets the targets has been found."""
    good = max((run.rate for run in runs if run.in_time >= SHARE_IN_TIME), default=None)
    bad = min((run.rate for run in runs if run.in_time < SHARE_IN_TIME), default=None)
    if good is None:
        if bad is not None and bad < FIRST_RATE / 10:
            raise RuntimeError("a server misses the targets at any rate")
        return FIRST_RATE if bad is None else bad / STRIDE
    if bad is None:
        return good * STRIDE
    return math.sqrt(good * bad) if bad / good > 1.01 * STRIDE ** (0.5**HALVINGS) else None


def best_peer_flags(peer: LlamaPeer, requests: list[Request]) -> list[str]:
    def throughput(choice: list[str]) -> float:
        with llama_server(peer, PEER_FLAGS + choice) as port:
            return float(replay(requests[:12], port, 100, peer.scratch).summary["requests_per_second"])

    return PEER_FLAGS + max(PEER_CHOICES, key=throughput)


def cells_of(runs: list[Run]) -> dict[str, str]:
    best = max((run for run in runs if run.in_time >= SHARE_IN_TIME), key=lambda run: run.rate)
    cells = {"Most requests a second within the targets": f"{best.rate:.2f}"}
    for title, run in [("At that rate", best), (f"At {FIRST_RATE:g} a second", runs[0])]:
        cells[f"{title}: first token, p90"] = f"{run.summary['ttft']['p90']:.2f} s"
        cells[f"{title}: between tokens, p99"] = f"{1000 * run.summary['inter_token']['p99']:.0f} ms"
    return cells


def race(trace: Path, peer: LlamaPeer) -> str:
    requests = busiest_stretch(trace)
    flags = best_peer_flags(peer, requests)
    with ExitStack() as stack:

        def start_baton(*roles: str) -> int:
            keys = f'device = "cpu"\nthreads = {peer.threads}\n'
            groups = "".join(f'[[group]]\nrole = "{role}"\n{keys}' for role in roles)
            return stack.enter_context(
                baton_up(str(peer.model), groups, peer.scratch / f"{roles[0]}.log")
            ).port

        ports = {
            "llama-server": stack.enter_context(llama_server(peer, flags)),
            "baton, `mixed`": start_baton("mixed"),
            "baton, prefill and decode": start_baton("prefill", "decode"),
        }
        runs: dict[str, list[Run]] = {name: [] for name in ports}
        while turns := {name: rate for name in ports if (rate := next_rate(runs[name]))}:
            for name, rate in turns.items():
                runs[name].append(replay(requests, ports[name], rate, peer.scratch))
                print(f"{name} at {rate:.2f} a second: {runs[name][-1].in_time:.0%} in time", file=sys.stderr)
    table = format_table("", {name: cells_of(its_runs) for name, its_runs in runs.items()})
    return f"{table}\n\nllama-server ran with `{' '.join(flags)}`."
