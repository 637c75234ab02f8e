"""Floods a cluster from one tenant or two, and measures what each tenant gets."""

import argparse
import asyncio
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise

from lib.baton_up import BUILD, DEFAULT_MODEL, Cluster, baton_up
from lib.table import print_table
from lib.tenant_load import Load, Try, offer

FOLDER = BUILD / "tenants"
CHUNK_TOKENS = 256
SETTLING_SECONDS = 5
DUMMY = 'device = "dummy"\ndummy_step_time = "20ms"\ndummy_token_rate = 10000\nmax_running_requests = 32'
NODES = "".join(
    f'[[node]]\nname = "{name}"\nhost = "127.0.31.{number}"\nfront = true\n'
    for number, name in enumerate("ab", 1)
)


@dataclass(frozen=True)
class Setup:
    title: str
    group_keys: str
    gateways: int
    light: Load
    long_answers: Load  # These two come at over ten times the rate that the cluster serves.
    long_prompts: Load


ON_DUMMY = Setup(
    "Dummy device", DUMMY, 1, Load("chat", 5, 100, 20), Load("", 40, 100, 500), Load("", 65, 2000, 4)
)
SETUPS = {
    "one": ON_DUMMY,
    "two": replace(ON_DUMMY, title="The same, two gateways", gateways=2),
    "real": Setup(
        "Real model",
        "threads = 1\nmax_running_requests = 8",
        1,
        Load("chat", 1, 32, 8),
        Load("", 40, 32, 150),
        Load("", 40, 512, 4),
    ),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tenants", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a hub name or a folder")
    parser.add_argument("--setups", nargs="+", choices=SETUPS, default=list(SETUPS), help="which to run")
    parser.add_argument("--seconds", type=float, default=40, help="of each run")
    return parser.parse_args()


@contextmanager
def serving(model: str, setup: Setup) -> Iterator[tuple[Cluster, list[int]]]:
    """Yields the cluster and the ports of its gateways."""
    tables = NODES if setup.gateways == 2 else ""
    for role, node in (("prefill", "a"), ("decode", "b")):
        tables += f'[[group]]\nrole = "{role}"\nchunk_tokens = {CHUNK_TOKENS}\n{setup.group_keys}\n'
        tables += f'node = "{node}"\n' if setup.gateways == 2 else ""
    for name, keys in (("chat", ""), ("batch", "max_priority = 100"), ("heavy", "weight = 3")):
        (FOLDER / name).write_text(name, encoding="utf-8")
        tables += f'[[tenant]]\nname = "{name}"\nkey_file = "{FOLDER / name}"\n{keys}\n'
    weights = 'load_format = "dummy"' if setup.group_keys == DUMMY else ""
    with baton_up(model, tables, FOLDER / "log", weights) as cluster:
        time.sleep(1)
        logs = [cluster.log, cluster.log.with_suffix(".b.log")][: setup.gateways]
        yield cluster, [int(re.findall(r"serving .*:(\d+)", log.read_text())[0]) for log in logs]


def p99_first_token(tries: Sequence[Try]) -> float:
    times = [each.token_times[0] - each.sent_at for each in tries if each.token_times]
    return statistics.quantiles(times, n=100, method="inclusive")[-1]


def tokens_after(start: float, tries: Sequence[Try]) -> int:
    return sum(at >= start for each in tries for at in each.token_times)


async def beside_a_flood(
    cluster: Cluster, ports: list[int], light: Load, flood: Load, idle: float, seconds: float
) -> dict[str, str]:
    """A step is decode's while answers flood, and a full step of prefill while prompts do."""
    flooding = asyncio.create_task(offer(ports, replace(flood, key="batch", priority=100), seconds + 2))
    tries = await offer(ports, light, seconds, grace=10)
    rate = re.findall(r'^baton_prefill_tokens_per_second{group="prefill-0"} (.*)$', cluster.metrics(), re.M)
    floods = await flooding
    step = statistics.median(later - at for each in tries for at, later in pairwise(each.token_times))
    if flood.prompt_tokens > CHUNK_TOKENS:
        step = CHUNK_TOKENS / float(rate[0])
    served = sum(len(each.token_times) for each in floods) / flood.output_tokens
    return {
        "offered, times what it got": f"{len(floods) / served:.0f}",
        "the other tenant's requests served": f"{sum(each.is_complete for each in tries)} of {len(tries)}",
        "its p99 TTFT": f"{1000 * p99_first_token(tries):.0f} ms",
        "twice idle plus three steps": f"{1000 * (2 * idle + 3 * step):.0f} ms",
    }


async def token_ratio(ports: list[int], flood: Load, seconds: float) -> float:
    start = time.perf_counter() + SETTLING_SECONDS
    heavy, light = await asyncio.gather(
        *(offer(ports, replace(flood, key=key), SETTLING_SECONDS + seconds) for key in ("heavy", "batch"))
    )
    return tokens_after(start, heavy) / tokens_after(start, light)


async def measure(cluster: Cluster, ports: list[int], setup: Setup, seconds: float) -> dict[str, str]:
    idle = p99_first_token(await offer(ports, setup.light, seconds / 2, grace=10))
    rows = {"Idle p99 TTFT": f"{1000 * idle:.0f} ms"}
    for title, flood in (("Long answers", setup.long_answers), ("Long prompts", setup.long_prompts)):
        figures = await beside_a_flood(cluster, ports, setup.light, flood, idle, seconds)
        figures["tokens of weights 3 and 1"] = f"{await token_ratio(ports, flood, seconds):.2f} to 1"
        rows |= {f"{title}: {name}": figure for name, figure in figures.items()}
    return rows


def main() -> None:
    arguments = parse_arguments()
    FOLDER.mkdir(exist_ok=True)
    columns = {}
    for setup in (SETUPS[name] for name in arguments.setups):
        with serving(arguments.model, setup) as (cluster, ports):
            columns[setup.title] = asyncio.run(measure(cluster, ports, setup, arguments.seconds))
    print_table("", columns)


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"tenants: {error}")
