"""Measures capacity with the admission limits off, then offers multiples of it with the limits on."""

import argparse
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from lib.baton_up import BUILD, DEFAULT_MODEL, baton_up
from lib.burst_figures import burst_goodput, count, of_burst, refusal_times, time_to_normal
from lib.load import LIMITS_OFF, Burst, Goodput, Try, bench, closed_loop, read_tries, warm_up
from lib.table import print_table

MAX_WAIT = 10
LIMITS_ON = f'[admission]\nmax_wait = "{MAX_WAIT}s"\n'
CLIENTS = (8, 32)
QUICK_REFUSAL = 0.05
FOLDER = BUILD / "overload"

TARGETS = {
    "Goodput in requests, of capacity": "90% or more",
    "Goodput in tokens, of capacity": "90% or more",
    "Longest wait of an admitted request": f"{MAX_WAIT} s or less",
    "Refusals under 50 ms": "95% or more",
    "Slowest refusal": f"{MAX_WAIT} s or less",
    "Normal again after": f"{MAX_WAIT + 1} s or less",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="overload", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a hub name or a folder")
    parser.add_argument("--factors", type=float, nargs="+", default=[2, 5, 10], help="multiples of capacity")
    parser.add_argument("--seconds", type=float, default=30, help="of each closed loop and each burst")
    parser.add_argument("--patience", help="seconds after which a client with no token hangs up")
    return parser.parse_args()


def measure_capacity(model: str, seconds: float) -> dict[int, Goodput]:
    with baton_up(model, LIMITS_OFF, FOLDER / "limits-off.log") as cluster:
        warm_up(cluster, FOLDER)
        return {clients: closed_loop(cluster, FOLDER, clients, seconds) for clients in CLIENTS}


def longest_wait(log: Path) -> float:
    """Returns the longest queue time of any request whose prefill started, even if its client then left."""
    return max(int(milliseconds) for milliseconds in re.findall(r" wait_ms=(\d+)", log.read_text())) / 1000


def offer(model: str, burst: Burst, flags: Sequence[str]) -> tuple[list[Try], float]:
    """Runs a burst with the limits on. Returns the tries, and the longest queue time in seconds."""
    result = FOLDER / f"{burst.factor:g}x.json"
    with baton_up(model, LIMITS_ON, FOLDER / f"{burst.factor:g}x.log") as cluster:
        warm_up(cluster, FOLDER)
        bench(cluster, result, f"{burst.factor:g} times capacity", flags)
    return read_tries(result, cluster.log), longest_wait(cluster.log)


def figures(burst: Burst, tries: Sequence[Try], wait: float, capacity: Goodput) -> dict[str, str]:
    served = burst_goodput(burst, tries)
    refusals = refusal_times(tries)
    quick = sum(seconds < QUICK_REFUSAL for seconds in refusals)
    cells = [
        f"{served.requests / capacity.requests:.0%}",
        f"{served.tokens / capacity.tokens:.0%}",
        f"{wait:.1f} s",
        f"{quick / len(refusals):.1%}" if refusals else "none",
        f"{max(refusals):.3f} s" if refusals else "none",
        f"{time_to_normal(burst, tries):.1f} s",
    ]
    other_endings = len(tries) - count(tries, "completed") - len(refusals)
    counts = f"{count(tries, 'completed')}, {len(refusals)}, {other_endings}"
    return dict(zip(TARGETS, cells, strict=True)) | {"Completed, refused, other": counts}


def refusals_by_length(tries: Sequence[Try]) -> dict[str, str]:
    cells = {}
    for bits in sorted({record.prompt_tokens.bit_length() for record in tries}):
        alike = [record for record in tries if record.prompt_tokens.bit_length() == bits]
        cells[f"{2 ** (bits - 1)} to {2**bits - 1}"] = (
            f"{count(alike, 'refused') / len(alike):.0%} of {len(alike)}"
        )
    return cells


def main() -> None:
    arguments = parse_arguments()
    FOLDER.mkdir(exist_ok=True)
    closed_loops = measure_capacity(arguments.model, arguments.seconds)
    capacity = max(closed_loops.values(), key=lambda measured: measured.tokens)
    patience = ["--patience", arguments.patience] if arguments.patience else []
    results = {}
    refusals = {}
    for factor in arguments.factors:
        burst = Burst(factor, before=5, seconds=arguments.seconds, after=MAX_WAIT + 5)
        tries, wait = offer(arguments.model, burst, [*burst.flags(capacity), *patience])
        results[f"{factor:g}x"] = figures(burst, tries, wait, capacity)
        refusals[f"{factor:g}x"] = refusals_by_length(of_burst(burst, tries))

    print(f"\nEach run's JSON, plot and log are in {FOLDER}", file=sys.stderr)
    rates = {
        f"{clients} clients": {"Requests/s": f"{measured.requests:.2f}", "Tokens/s": f"{measured.tokens:.0f}"}
        for clients, measured in closed_loops.items()
    }
    print_table("Closed loop, limits off", rates)
    print_table("Limits on", {"Target": TARGETS} | results)
    print_table("Refused in the burst, by prompt tokens", refusals)


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"overload: {error}")
