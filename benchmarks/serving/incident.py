"""Replays a burst at ten times capacity, with the admission limits off and on.

The small size runs a real model on prefill TP4 and decode TP4, and plots both runs. The real size runs
prompts of up to 512K tokens on the dummy device, with the model's tokenizer.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from lib.baton_up import BUILD, DEFAULT_MODEL, ROOT, baton_up, cluster_config
from lib.burst_figures import burst_goodput, count, time_to_normal
from lib.load import LIMITS_OFF, Burst, Goodput, Try, bench, closed_loop, read_tries, warm_up
from lib.table import print_table

from serving import real_incident

GROUPS = '[[group]]\nrole = "prefill"\ntp = 4\n[[group]]\nrole = "decode"\ntp = 4\n'
BURST = Burst(factor=10, before=10, seconds=20, after=40)
CLIENT_FLAGS = ("--patience", "6", "--retries", "2")
RUNS = {"Limits off": LIMITS_OFF, "Limits on (the default)": ""}
LONG_PROMPT = 256
FOLDER = BUILD / "incident"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="incident", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a hub name or a folder")
    parser.add_argument("--plot", type=Path, default=ROOT / "docs/incident.svg", help="the picture to write")
    sizes = ["small", "real"]
    parser.add_argument("--sizes", nargs="+", choices=sizes, default=sizes, help="which to run")
    parser.add_argument("--seconds", type=float, default=180, help="of the flood at the real size")
    parser.add_argument("--seed", type=int, default=1, help="of the arrivals at the real size")
    parser.add_argument("--limits-on-only", action="store_true", help="at the real size")
    return parser.parse_args()


def measure_capacity(model: str) -> Goodput:
    with baton_up(model, LIMITS_OFF + GROUPS, FOLDER / "capacity.log") as cluster:
        warm_up(cluster, FOLDER)
        return closed_loop(cluster, FOLDER, clients=16, seconds=20)


def replay(model: str, title: str, result: Path, capacity: Goodput) -> list[Try]:
    with baton_up(model, RUNS[title] + GROUPS, result.with_suffix(".log")) as cluster:
        warm_up(cluster, FOLDER)
        bench(cluster, result, title, [*BURST.flags(capacity), *CLIENT_FLAGS])
        shutil.rmtree(result.with_suffix(""), ignore_errors=True)
        shutil.copytree(cluster.config.with_name("state") / "traces", result.with_suffix(""))
    return read_tries(result, cluster.log)


def what_if(model: str) -> dict[str, dict[str, str]]:
    """Compares the recorded limits-on run with what `baton replay` predicts from the limits-off trace."""
    config = FOLDER / "limits-on.toml"
    config.write_text(cluster_config(model, GROUPS), encoding="utf-8")
    columns = {}
    for run, column in (("limits-on", "recorded"), ("limits-off", "predicted")):
        command = [str(BUILD / "baton"), "replay", str(FOLDER / run), "--with", str(config), "--json"]
        outcome = json.loads(subprocess.check_output(command))
        columns[column] = {name: f"{figure[column]:.4g}" for name, figure in outcome.items()}
    return columns


def figures(tries: Sequence[Try], capacity: Goodput) -> dict[str, str]:
    served = burst_goodput(BURST, tries)
    long_prompts = [record for record in tries if record.prompt_tokens >= LONG_PROMPT]
    unanswered = [record.ended - record.planned for record in tries if record.outcome != "completed"]
    return {
        "Tries completed": str(count(tries, "completed")),
        f"Those with {LONG_PROMPT} prompt tokens or more": str(count(long_prompts, "completed")),
        "Tries refused": str(count(tries, "refused")),
        "Tries whose client gave up": str(count(tries, "gave_up")),
        "Tries in all": str(len(tries)),
        "Goodput in requests, of capacity": f"{served.requests / capacity.requests:.0%}",
        "Goodput in tokens, of capacity": f"{served.tokens / capacity.tokens:.0%}",
        "Median time lost on a try with no answer": f"{statistics.median(unanswered or [0]):.3f} s",
        "Normal again after": f"{time_to_normal(BURST, tries):.1f} s",
    }


def run_small(arguments: argparse.Namespace) -> None:
    results = dict(zip(RUNS, [FOLDER / "limits-off.json", FOLDER / "limits-on.json"], strict=True))
    # A shared machine's speed drifts, so capacity is measured both before and after the runs.
    before = measure_capacity(arguments.model)
    runs = {title: replay(arguments.model, title, result, before) for title, result in results.items()}
    after = measure_capacity(arguments.model)
    capacity = Goodput((before.requests + after.requests) / 2, (before.tokens + after.tokens) / 2)
    subprocess.run(
        [BUILD / "baton", "bench", "--compare", *results.values(), "--plot", arguments.plot], check=True
    )

    print(f"\nDrew {arguments.plot}. Each run's JSON and log are in {FOLDER}", file=sys.stderr)
    print(f"Capacity: {capacity.requests:.2f} requests/s, {capacity.tokens:.0f} tokens/s")
    print_table("", {title: figures(tries, capacity) for title, tries in runs.items()})
    print_table("Limits on", what_if(arguments.model))


def main() -> None:
    arguments = parse_arguments()
    FOLDER.mkdir(exist_ok=True)
    if "small" in arguments.sizes:
        run_small(arguments)
    if "real" in arguments.sizes:
        titles = list(real_incident.RUNS)[1 if arguments.limits_on_only else 0 :]
        real_incident.run(arguments.model, FOLDER, arguments.seconds, arguments.seed, titles)


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"incident: {error}")
