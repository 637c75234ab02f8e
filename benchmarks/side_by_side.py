"""Times baton, through HTTP, beside llama.cpp compiled for this machine, on the same weights and threads."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from baton_server import BatonClient, serve
from baton_up import DEFAULT_MODEL
from huggingface_hub import snapshot_download
from llama_peer import LlamaPeer
from work import WORKS, Work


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
    return parser.parse_args()


def model_folder(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model).resolve()
    return Path(
        snapshot_download(model, allow_patterns=["*config.json", "tokenizer.json", "model*.safetensors*"])
    )


def summary(rates: list[float]) -> str:
    return f"{statistics.median(rates):.1f} ({min(rates):.1f} to {max(rates):.1f})"


def compare(work: Work, baton: BatonClient, peer: LlamaPeer, rounds: int) -> str:
    """One row of the table. The engines take turns, so that a noisy minute falls on both."""
    settings = peer.best_settings(work)
    baton.tokens_per_second(work)  # Warms it up.
    ours = []
    theirs = []
    for _ in range(rounds):
        ours.append(baton.tokens_per_second(work))
        theirs.append(peer.tokens_per_second(work, settings))
        print(f"{work.title}: baton {ours[-1]:.1f}, llama.cpp {theirs[-1]:.1f}", file=sys.stderr)
    ratio = statistics.median(ours) / statistics.median(theirs)
    return f"| {work.title} | {summary(ours)} | {summary(theirs)} | {ratio:.2f}x | `{settings}` |"


def main() -> None:
    arguments = parse_arguments()
    model = model_folder(arguments.model)
    with tempfile.TemporaryDirectory() as scratch:
        peer = LlamaPeer(model, Path(scratch), arguments.threads)
        with serve(model, Path(scratch), arguments.threads) as baton:
            rows = [compare(WORKS[name], baton, peer, arguments.rounds) for name in arguments.work]
    print(f"Tokens/s on {arguments.threads} threads: the median and range of {arguments.rounds} rounds.\n")
    print("| Work | baton | llama.cpp | Ratio | llama.cpp's settings |")
    print("|---|--:|--:|--:|---|")
    print("\n".join(rows))


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare: {error}")
