"""Times baton, through HTTP, beside llama.cpp and any other peers, on the same weights and threads."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import snapshot_download
from lib.baton_up import BUILD, DEFAULT_MODEL
from lib.work import WORKS

from peers.batched_bench import BatchedBench
from peers.divergence import compare_divergence
from peers.llama_peer import LlamaPeer, build_tool
from peers.random_model import write_random_model
from peers.rates import Machine, Rates, rates_table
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
    parser.add_argument(
        "--peer",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="another build of llama-batched-bench, such as ik_llama.cpp's; may be repeated",
    )
    parser.add_argument("--runs", type=positive, default=3, help="passes over all the work")
    parser.add_argument("--rounds", type=positive, default=3, help="measurements of each engine in a run")
    parser.add_argument(
        "--transformers",
        type=Path,
        metavar="PYTHON",
        help="a Python that has transformers, for its loss in bf16",
    )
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


def open_benches(tools: list[Path], scratch: Path) -> list[BatchedBench]:
    """The given tools are tried first, since building llama.cpp takes minutes."""
    given = [BatchedBench(tool, scratch) for tool in tools]
    benches = [BatchedBench(build_tool("llama-batched-bench"), scratch), *given]
    for number, bench in enumerate(benches, 1):
        if any(earlier.name == bench.name for earlier in benches[: number - 1]):
            bench.name += f" ({number})"
    return benches


def describe(machines: list[Machine], arguments: argparse.Namespace) -> str:
    def spread(values: list[float]) -> str:
        return (
            f"{statistics.median(values) / 1e9:,.0f} ({min(values) / 1e9:,.0f} to {max(values) / 1e9:,.0f})"
        )

    return (
        f"On {machines[0].cpu} with {machines[0].instruction_set}, {arguments.threads} threads"
        f" read {spread([each.bandwidth for each in machines])} GB/s,"
        f" and do {spread([each.float_rate for each in machines])} GFLOP/s on 16-bit weights"
        f" and {spread([each.integer_rate for each in machines])} GOP/s on integers."
        f" Rates are tokens a second: the median of {arguments.runs} runs of {arguments.rounds} rounds."
    )


def compare_rates(arguments: argparse.Namespace, peer: LlamaPeer) -> Iterator[str]:
    if not {"rates", "larger"} & set(arguments.parts):
        return
    benches = open_benches(arguments.peer, peer.scratch)
    models = {Path(arguments.model).name: peer} if "rates" in arguments.parts else {}
    if "larger" in arguments.parts:
        larger = write_random_model(peer.model, peer.scratch / "larger")
        models["0.52B, random weights"] = LlamaPeer(larger, peer.scratch, peer.threads)
    results: dict[str, list[Rates]] = {}
    for title, model in models.items():
        rows = results[title] = [Rates.begin(WORKS[name], model, benches) for name in arguments.work]
        machines = [each for row in rows * arguments.runs for each in row.add_run(model, arguments.rounds)]
        yield describe(machines, arguments)
        plot_rates(results, arguments.output / "rates.svg")
        yield rates_table(title, rows)


def tables(arguments: argparse.Namespace, peer: LlamaPeer) -> Iterator[str]:
    yield from compare_rates(arguments, peer)
    if "divergence" in arguments.parts:
        yield compare_divergence(peer, arguments.transformers)
    if arguments.trace:
        yield race(arguments.trace, peer)


def main() -> None:
    arguments = parse_arguments()
    for file in [arguments.trace, arguments.transformers, *arguments.peer]:
        if file and not file.is_file():
            raise RuntimeError(f"there is no file {file}")
    for program in [arguments.transformers, *arguments.peer]:
        if program and not os.access(program, os.X_OK):
            raise RuntimeError(f"{program} is not executable")
    arguments.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        peer = LlamaPeer(model_folder(arguments.model), Path(scratch), arguments.threads)
        text = ""
        for table in tables(arguments, peer):
            print(table, end="\n\n", flush=True)
            # Earlier results stay until there are new ones.
            text += f"{table}\n\n"
            (arguments.output / "tables.md").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except (RuntimeError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare: {error}")
