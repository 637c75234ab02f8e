"""Overloads a cluster on the dummy device, with and without decode lending its idle time to prefill."""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from lib.baton_up import BUILD, DEFAULT_MODEL
from lib.load import bench, goodput, read_tries
from lib.stand_in import make_model, stand_in
from lib.table import print_table

FOLDER = BUILD / "lending"
NO_LENDING = '[admission]\nmax_token_gap = "0s"\n'
SETTLING_SECONDS = 20  # Goodput is counted from here to the last arrival.


@dataclass(frozen=True)
class Overload:
    title: str
    prompt_tokens: str
    output_tokens: str
    rate: float  # Requests a second: three to ten times what the cluster serves without lending.


OVERLOADS = {
    "prefill": Overload("Prefill-bound", "2000-30000", "50-150", rate=10),
    "long": Overload("Prefill-bound, long prompts", "100000-524288", "100-300", rate=1),
    "both": Overload("Both nearly full", "500-3500", "200-400", rate=70),
    "decode": Overload("Decode-bound", "100-1100", "300-500", rate=70),
}


@dataclass(frozen=True)
class Measured:
    tokens_per_second: float
    p99_gap: float
    lent_prompts: float


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="lending", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a hub name or a folder, for its tokenizer")
    parser.add_argument("--loads", nargs="+", choices=OVERLOADS, default=list(OVERLOADS), help="which to run")
    parser.add_argument("--seconds", type=float, default=80, help="of each run")
    return parser.parse_args()


def measure(model: Path, load: Overload, admission: str, seconds: float, result: Path) -> Measured:
    lengths = ["--prompt-tokens", load.prompt_tokens, "--output-tokens", load.output_tokens]
    flags = ["--rate", str(load.rate), "--duration", str(seconds), "--seed", "1"]
    with stand_in(model, result.with_suffix(".log"), admission) as cluster:
        bench(cluster, result, load.title, flags, lengths)
        lent_prompts = cluster.total("baton_lent_prompts_total")
    served = goodput(read_tries(result, cluster.log), SETTLING_SECONDS, seconds)
    gaps = json.loads(result.read_text(encoding="utf-8"))["summary"]["inter_token"]
    return Measured(served.tokens, gaps["p99"], lent_prompts)


def main() -> None:
    arguments = parse_arguments()
    model = make_model(arguments.model, FOLDER / "model")
    columns = {}
    for name in arguments.loads:
        load = OVERLOADS[name]
        without = measure(model, load, NO_LENDING, arguments.seconds, FOLDER / f"{name}-without.json")
        lending = measure(model, load, "", arguments.seconds, FOLDER / f"{name}-lending.json")
        columns[load.title] = {
            "Prompt tokens, output tokens": f"{load.prompt_tokens}, {load.output_tokens}",
            "Goodput without lending, tokens/s": f"{without.tokens_per_second:,.0f}",
            "With lending, times that": f"{lending.tokens_per_second / without.tokens_per_second:.2f}",
            "Prompts that decode took": f"{lending.lent_prompts:.0f}",
            "p99 gap between tokens, without": f"{1000 * without.p99_gap:.0f} ms",
            "The same with lending": f"{1000 * lending.p99_gap:.0f} ms",
        }
    print(f"\nEach run's JSON, plot and log are in {FOLDER}", file=sys.stderr)
    print_table("", columns)


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"lending: {error}")
