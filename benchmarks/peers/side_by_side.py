"""Times baton, through HTTP, beside llama.cpp compiled for this machine, on the same weights and threads."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import snapshot_download
from lib.baton_up import BUILD, DEFAULT_MODEL
from lib.work import WORKS

from peers.divergence import compare_divergence
from peers.llama_peer import LlamaPeer
from peers.random_model import write_random_model
from peers.rates import Machine, Rates, measure_rates, rates_table
from peers.rates_plot import plot_rates
from peers.trace_race import race

PARTS = ["rates", "larger", "divergence"]


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a hub name or a folder")
    parser.add_argument(
        "--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for each engine"
    )
    parser.add_argument("--rounds", type=positive, default=5, help="measurements of each engine on each work")
    parser.add_argument("--work", nargs="+", choices=WORKS, default=list(WORKS), help="what to measure")
    parser.add_argument(
        "--parts",
        nargs="*",
        choices=PARTS,
        default=PARTS,
        help="`larger` repeats `rates` on a random model of 0.52B",
    )
    parser.add_argument("--trace", type=Path, help="an Azure trace, to race llama-server on as well")
    parser.add_argument("--output", type=Path, default=BUILD / "compare", help="for tables.md and rates.svg")
    return parser.parse_args()


def model_folder(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model).resolve()
    return Path(
        snapshot_download(model, allow_patterns=["*config.json", "tokenizer.json", "model*.safetensors*"])
    )


def compare_rates(arguments: argparse.Namespace, peer: LlamaPeer) -> Iterator[str]:
    peers = {Path(arguments.model).name: peer} if "rates" in arguments.parts else {}
    if "larger" in arguments.parts:
        larger = write_random_model(peer.model, peer.scratch / "larger")
        peers["0.52B, random weights"] = LlamaPeer(larger, peer.scratch, peer.threads)
    if not peers:
        return
    machine = Machine.measure(peer.threads)
    yield (
        f"{peer.threads} threads read {machine.bandwidth / 1e9:.1f} GB/s"
        f" and do {machine.flops / 1e9:.0f} GFLOP/s."
        f" Rates are tokens a second: the median and range of {arguments.rounds} rounds."
    )
    results: dict[str, list[Rates]] = {}
    for title, its_peer in peers.items():
        results[title] = [
            measure_rates(WORKS[name], its_peer, machine, arguments.rounds) for name in arguments.work
        ]
        plot_rates(results, arguments.output / "rates.svg")
        yield rates_table(title, results[title])


def tables(arguments: argparse.Namespace, peer: LlamaPeer) -> Iterator[str]:
    yield from compare_rates(arguments, peer)
    if "divergence" in arguments.parts:
        yield compare_divergence(peer)
    if arguments.trace:
        yield race(arguments.trace, peer)


def main() -> None:
    arguments = parse_arguments()
    if arguments.trace and not arguments.trace.is_file():
        raise RuntimeError(f"there is no file {arguments.trace}")
    arguments.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, (arguments.output / "tables.md").open("w") as output:
        peer = LlamaPeer(model_folder(arguments.model), Path(scratch), arguments.threads)
        for table in tables(arguments, peer):
            for file in (sys.stdout, output):
                print(table, end="\n\n", file=file, flush=True)


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare: {error}")
