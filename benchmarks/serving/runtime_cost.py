"""Measures baton's overhead beyond the model: per request, step, token and hand-off, and when idle."""

import argparse
import json
import random
import resource
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path

from huggingface_hub import snapshot_download
from lib.bare_client import Flood, ask, connect, flood
from lib.baton_up import BUILD, DEFAULT_MODEL, Cluster, baton_up
from lib.load import LIMITS_OFF
from lib.shape import ELEMENT_BYTES, Shape
from lib.table import print_table
from lib.usage import CpuTime, Memory, cpu_time

from serving import many_nodes

Row = tuple[str, str, str]  # What was measured, the figure and its target.

MIXED = ["mixed"]
PAIR = ["prefill", "decode"]
DUMMY = 'device = "dummy"'
CPU = 'device = "cpu"'
PAGE_TOKENS = 32
PROMPTS = random.Random(0)


def serve(
    model: Path, roles: Sequence[str], group_keys: str, tables: str = ""
) -> AbstractContextManager[Cluster]:
    groups = "".join(f'[[group]]\nrole = "{role}"\n{group_keys}\n' for role in roles)
    weights = 'load_format = "dummy"' if DUMMY in group_keys else ""
    return baton_up(str(model), groups + tables, BUILD / f"runtime-{roles[0]}.log", weights)


def with_one_layer(model: Path) -> Path:
    """Copies the model's config with one layer, so that the KV cache of a thousand streams fits in memory."""
    folder = BUILD / "runtime-model"
    folder.mkdir(exist_ok=True)
    config = json.loads((model / "config.json").read_text(encoding="utf-8-sig"))
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 1}))
    for file in model.glob("tokenizer*.json"):
        shutil.copyfile(file, folder / file.name)
    return folder


def chat(text: str) -> dict[str, object]:
    return {"messages": [{"role": "user", "content": text}]}


def new_prompt(tokens: int) -> dict[str, object]:
    return {"prompt": PROMPTS.choices(range(256), k=tokens), "temperature": 0}


def kv_bytes(model: Path, tokens: int) -> int:
    shape = Shape.of(model)
    return tokens * shape.layers * 2 * shape.kv_heads * shape.head_dim * ELEMENT_BYTES


def spread(values: Sequence[float], form: str, unit: str = "") -> str:
    return f"{statistics.median(values):{form}}{unit} ({min(values):{form}} to {max(values):{form}})"


def first_token(model: Path) -> Iterator[Row]:
    for roles in (MIXED, PAIR):
        with serve(with_one_layer(model), roles, DUMMY) as cluster, connect(cluster.port) as client:
            times = []
            with cpu_time(cluster.pids()) as cpu:
                for number in range(300):
                    time.sleep(0.003)  # Lets the server's threads sleep, so that waking them is timed too.
                    times.append(1e3 * ask(client, chat(f"What is {number} squared?"))[0])
        tail = statistics.quantiles(times, n=100)[-1]
        name = " and ".join(roles)
        yield f"Added to TTFT, {name}", f"{statistics.median(times):.2f} ms (p99 {tail:.2f})", "1 ms"
        yield f"CPU for a request of two tokens, {name}", f"{1e3 * cpu.seconds() / len(times):.2f} ms", ""


def serve_streams(model: Path, step_ms: int) -> AbstractContextManager[Cluster]:
    keys = f'{DUMMY}\ndummy_step_time = "{step_ms}ms"\nmax_running_requests = 1000\nchunk_tokens = 16384'
    return serve(with_one_layer(model), MIXED, keys, LIMITS_OFF)


def steady_state(model: Path, streams: int, step_ms: int) -> tuple[float, float]:
    """Returns the inter-token latency and the front's CPU time per token, in seconds, at full load."""
    tokens = 2000 // step_ms
    with (
        serve_streams(model, step_ms) as cluster,
        connect(cluster.port) as client,
        ThreadPoolExecutor() as pool,
    ):
        pids = cluster.pids()
        others = pool.submit(flood, cluster.port, streams - 1, 2 * tokens, chat("Go on."))
        time.sleep(1.5)  # The other streams start before the timed stream, and end after it.
        with cpu_time(pids) as cpu:
            first, last = ask(client, chat("Go on."), tokens)
        others.result()
    front_seconds = cpu.seconds("front") + cpu.seconds("coordinator")
    return (last - first) / (tokens - 1), front_seconds / (streams * tokens)


def paced(model: Path) -> Iterator[Row]:
    for step_ms in (10, 5):
        period, _ = steady_state(model, 256, step_ms)
        yield f"Added to a {step_ms} ms step of 256 streams", f"{1e3 * period - step_ms:.3f} ms", "0.2 ms"
    for streams in (100, 1000):
        _, cost = steady_state(model, streams, 40)
        yield f"The front's CPU for a token, {streams:,} streams, 40 ms steps", f"{1e6 * cost:.1f} µs", "flat"


def floods(cluster: Cluster, streams: int) -> list[tuple[Flood, CpuTime]]:
    pids = cluster.pids()
    runs = []
    for _ in range(3):
        with cpu_time(pids) as cpu:
            runs.append((flood(cluster.port, streams, 600, chat("Go on.")), cpu))
    return runs


def unpaced(model: Path) -> Iterator[Row]:
    with serve_streams(model, step_ms=0) as cluster:
        flood(cluster.port, 256, 100, chat("Go on."))
        runs = {streams: floods(cluster, streams) for streams in (100, 256, 1000)}

    steps = [1e3 * cpu.seconds("mixed-0") * 256 / run.tokens for run, cpu in runs.pop(256)]
    yield "The rank's CPU for a step of 256 streams", spread(steps, ".2f", " ms"), ""
    for streams, its_runs in runs.items():
        rates = [run.tokens / run.seconds for run, _ in its_runs]
        yield f"Tokens a second, {streams:,} streams", spread(rates, ",.0f"), "100,000"
        peaks = [run.most_open for run, _ in its_runs]
        yield f"Of {streams:,} streams, open at once", spread(peaks, ",.0f"), ""
        costs = [1e6 * cpu.seconds() / run.tokens for run, cpu in its_runs]
        yield f"All CPU for a token, {streams:,} streams", spread(costs, ".1f", " µs"), "flat"
        batches = [run.tokens / run.writes for run, _ in its_runs]
        yield f"Tokens in a socket write, {streams:,} streams", spread(batches, ".1f"), ""


def memcpy_seconds(target: bytearray, source: bytearray) -> float:
    began = time.perf_counter()
    memoryview(target)[:] = source
    return time.perf_counter() - began


def handoff_rate(model: Path) -> Iterator[Row]:
    tokens = 250 * PAGE_TOKENS
    size = kv_bytes(model, tokens)
    source, target = bytearray(b"s") * size, bytearray(b"t") * size
    rates, memcpy_rates = [], []
    with serve(model, PAIR, f"{DUMMY}\nkv_tokens = 8192") as cluster, connect(cluster.port) as client:
        ask(client, new_prompt(tokens))  # A warm-up, which pages in the KV pools.
        for _ in range(15):
            rates.append(size / ask(client, new_prompt(tokens))[1] / 1e9)
            memcpy_rates.append(size / memcpy_seconds(target, source) / 1e9)
    yield "Hand-off, from request to second token", spread(rates, ".2f", " GB/s"), ""
    yield "memcpy", spread(memcpy_rates, ".2f", " GB/s"), ""
    shares = [rate / memcpy for rate, memcpy in zip(rates, memcpy_rates, strict=True)]
    yield "Hand-off, of memcpy", spread(shares, ".0%"), "50%"


def serve_apart(model: Path, transport: str, subnet: str, keys: str) -> AbstractContextManager[Cluster]:
    """Runs prefill and decode on separate nodes, which talk over loopback."""
    tables = f'[cluster]\nkv_transport = "{transport}"\n'
    for number, role in enumerate(PAIR, 1):
        tables += f'[[node]]\nname = "{role}"\nhost = "{subnet}.{number}"\n'
        tables += f'[[group]]\nrole = "{role}"\nnode = "{role}"\n{keys}\n'
    weights = 'load_format = "dummy"' if DUMMY in keys else ""
    return baton_up(str(model), tables, BUILD / f"runtime-{transport}.log", weights)


def times_by_transport(model: Path, keys: str, tokens: int, rounds: int) -> list[list[float]]:
    """Returns the seconds to the second token over TLS, and over unencrypted UCX. The two runs alternate."""
    with (
        serve_apart(model, "tls", "127.0.31", keys) as tls,
        serve_apart(model, "ucx", "127.0.32", keys) as ucx,
    ):
        times: dict[Cluster, list[float]] = {tls: [], ucx: []}
        for round_ in range(1 + rounds):
            for cluster in (tls, ucx) if round_ % 2 else (ucx, tls):
                with connect(cluster.port) as client:
                    times[cluster].append(ask(client, new_prompt(tokens))[1])
    return [seconds[1:] for seconds in times.values()]  # The first round only pages in the KV pools.


def handoff_tls(model: Path) -> Iterator[Row]:
    tokens = 2048
    pool = f"kv_tokens = {tokens + 512}"
    bare = times_by_transport(model, f"{DUMMY}\n{pool}", tokens, rounds=15)
    for name, times in zip(("TLS", "plain UCX"), bare, strict=True):
        rates = [kv_bytes(model, tokens) / seconds / 1e9 for seconds in times]
        yield f"Hand-off between nodes, {name}", spread(rates, ".2f", " GB/s"), ""
    tls, ucx = times_by_transport(model, f"{CPU}\n{pool}", tokens, rounds=6)
    yield "Second token of 2,048 between nodes, plain UCX", spread(ucx, ".2f", " s"), ""
    added = [encrypted / plain - 1 for encrypted, plain in zip(tls, ucx, strict=True)]
    yield "TLS, added to that second token", spread(added, "+.1%"), "5%"


def handoff_delay(model: Path) -> Iterator[Row]:
    with (
        serve(model, MIXED, CPU) as mixed,
        serve(model, PAIR, CPU) as pair,
        cpu_time(pair.pids()) as cpu,
    ):
        times: dict[Cluster, list[tuple[float, float]]] = {mixed: [], pair: []}
        for round_ in range(6):
            for cluster in (mixed, pair) if round_ % 2 else (pair, mixed):
                with connect(cluster.port) as client:
                    times[cluster].append(ask(client, new_prompt(2048)))
    for index, name in enumerate(("first", "second")):
        added = [two[index] / one[index] - 1 for one, two in zip(times[mixed], times[pair], strict=True)]
        yield f"Hand-off of 2,048 tokens, added to the {name} token", spread(added, "+.1%"), "3%"
    for name, cluster in (("mixed", mixed), ("with a hand-off", pair)):
        gaps = [1e3 * (second - first) for first, second in times[cluster]]
        yield f"From the first token to the second, {name}", spread(gaps, ".0f", " ms"), ""
    share = cpu.seconds(thread="baton-transfers") / cpu.seconds()
    yield "The hand-off's share of those requests' CPU time", f"{share:.1%}", ""


def start(model: Path) -> Iterator[Row]:
    times = []
    for _ in range(3):
        began = time.perf_counter()
        with serve(model, PAIR, CPU):
            times.append(time.perf_counter() - began)
    yield "Ready, from a warm disk", spread(times, ".2f", " s"), "2 s"


def at_rest(model: Path) -> Iterator[Row]:
    tp, pool_tokens, idle_seconds = 2, 512, 5
    with serve(model, PAIR, f"{CPU}\ntp = {tp}\nreplicas = 2\nkv_tokens = {pool_tokens}") as cluster:
        with connect(cluster.port) as client:
            for _ in range(4):  # Four requests fill every KV pool.
                ask(client, new_prompt(pool_tokens - 2))
        pids = cluster.pids()
        memory = {name: Memory.of(pid) for name, pid in pids.items()}
        with cpu_time(pids) as cpu:
            time.sleep(idle_seconds)

    yield f"Idle CPU of {len(pids)} processes, of a core", f"{cpu.seconds() / idle_seconds:.2%}", "2%"
    yield "Memory of the weights, in all", f"{sum(its.weights for its in memory.values()) / 1e6:.0f} MB", ""
    for kind in ("node", "front", "coordinator", *PAIR):
        pool = kv_bytes(model, pool_tokens) / tp if kind in PAIR else 0
        most = max(its.rest - pool for name, its in memory.items() if name.startswith(kind))
        title = f"the largest {kind} rank" if kind in PAIR else f"the {kind.replace('front', 'gateway')}"
        yield f"Memory beyond weights and pools, {title}", f"{most / 1e6:.0f} MB", "60 MB"


def nodes(model: Path) -> Iterator[Row]:
    return many_nodes.compare(with_one_layer(model))


PARTS: dict[str, Callable[[Path], Iterator[Row]]] = {
    part.__name__: part
    for part in (first_token, paced, unpaced, handoff_rate, handoff_tls, handoff_delay, start, at_rest, nodes)
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="runtime", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="what to measure")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    files = ["*config.json", "tokenizer.json", "model*.safetensors*"]
    model = Path(snapshot_download(DEFAULT_MODEL, allow_patterns=files))
    rows: list[Row] = []
    for name in arguments.parts:
        for row in PARTS[name](model):
            print(f"{row[0]}: {row[1]}", file=sys.stderr)
            rows.append(row)
    figures = {title: figure for title, figure, _ in rows}
    print_table("", {"Measured": figures, "Target": {title: target for title, _, target in rows}})


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"runtime: {error}")
