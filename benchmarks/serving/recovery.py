"""Kills and freezes the ranks of a default cluster, and times the pause that its streams see."""

import argparse
import os
import random
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from lib.baton_server import token_times
from lib.baton_up import BUILD, DEFAULT_MODEL, Cluster, baton_up
from lib.table import print_table

PROMPT_TOKENS = 512
OUTPUT_TOKENS = 384
VOCABULARY = 256  # Every model has at least this many token ids.
LOG = BUILD / "recovery.log"


@dataclass(frozen=True)
class Fault:
    group: str
    signal: signal.Signals
    streams: int  # How many streams the fault hits. A prefill group runs one prompt of this size at a time.
    # When the fault happens, as a multiple of the time that the streams' prompts take to prefill.
    moment: float


FAULTS = {
    "Decode killed": Fault("decode-0", signal.SIGKILL, streams=4, moment=1.8),
    "Decode frozen": Fault("decode-0", signal.SIGSTOP, streams=4, moment=1.8),
    "Prefill killed": Fault("prefill-0", signal.SIGKILL, streams=1, moment=0.5),
    "Prefill frozen": Fault("prefill-0", signal.SIGSTOP, streams=1, moment=0.5),
}


@dataclass(frozen=True)
class Recovery:
    """The timings of one recovery, in seconds."""

    serves: float  # From the fault until the group is back.
    resumes: float  # From the fault until the last stream has its next token.
    cold_prefill: float  # To prefill the streams' prompts and output so far, on the idle cluster.


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="recovery", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a hub name or a folder")
    parser.add_argument("--rounds", type=int, default=3, help="of each fault")
    return parser.parse_args()


def new_prompt(tokens: int) -> list[int]:
    return random.choices(range(VOCABULARY), k=tokens)


def prefill_seconds(cluster: Cluster, lengths: Sequence[int]) -> float:
    """Sends prompts of these lengths together, and returns the seconds until each has its first token."""
    sent = time.perf_counter()
    with ThreadPoolExecutor(len(lengths)) as pool:
        streams = pool.map(lambda length: token_times(cluster.port, new_prompt(length), 2), lengths)
        return max(times[0] for times in streams) - sent


def strike(cluster: Cluster, fault: Fault, delay: float) -> tuple[float, float]:
    """Signals the group's rank 0 after `delay`. Returns the times of the fault and of the group's return."""
    pid = cluster.pid(f"{fault.group}/rank-0")
    is_back = f"{fault.group} is back"
    earlier = cluster.log.read_text().count(is_back)
    time.sleep(delay)
    struck = time.perf_counter()
    os.kill(pid, fault.signal)
    while cluster.log.read_text().count(is_back) == earlier:
        if time.perf_counter() > struck + 120:
            raise RuntimeError(f"{fault.group} did not come back; see {cluster.log}")
        time.sleep(0.005)
    return struck, time.perf_counter()


def measure(cluster: Cluster, fault: Fault) -> Recovery:
    delay = fault.moment * prefill_seconds(cluster, [PROMPT_TOKENS] * fault.streams)
    with ThreadPoolExecutor(fault.streams) as pool:
        prompts = [new_prompt(PROMPT_TOKENS) for _ in range(fault.streams)]
        running = [pool.submit(token_times, cluster.port, prompt, OUTPUT_TOKENS) for prompt in prompts]
        struck, back = strike(cluster, fault, delay)
        streams = [stream.result() for stream in running]
    if any(times[-1] < back for times in streams):
        raise RuntimeError("a stream had ended before the fault")
    had = [sum(at < back for at in times) for times in streams]
    resumed = max(times[count] for times, count in zip(streams, had, strict=True))
    cold_prefill = prefill_seconds(cluster, [PROMPT_TOKENS + count for count in had])
    return Recovery(back - struck, resumed - struck, cold_prefill)


def spread(values: Sequence[float], unit: str) -> str:
    return f"{statistics.median(values):.2f}{unit} ({min(values):.2f} to {max(values):.2f})"


def figures(rounds: Sequence[Recovery]) -> dict[str, str]:
    further = [(one.resumes - one.serves) / one.cold_prefill for one in rounds]
    return {
        "The group serves again": spread([one.serves for one in rounds], " s"),
        "The last stream resumes": spread([one.resumes for one in rounds], " s"),
        "The difference, in cold prefills": spread(further, "x"),
    }


def main() -> None:
    arguments = parse_arguments()
    results = {}
    for title, fault in FAULTS.items():
        print(title, file=sys.stderr)
        with baton_up(arguments.model, "", LOG) as cluster:
            prefill_seconds(cluster, [PROMPT_TOKENS])  # Warms the cluster up.
            results[title] = figures([measure(cluster, fault) for _ in range(arguments.rounds)])
    print_table("After the fault", results)


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"recovery: {error}")
