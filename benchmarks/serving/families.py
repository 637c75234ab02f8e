"""Times the forward pass of each family at a release's widths, cut to a few layers, with random weights.

Prefill is held against the CPU's peak rate of multiply-adds, and one stream's decode against its memory
bandwidth. Both limits are measured before and after each run, and the higher value counts.
"""

import argparse
import json
import os
import statistics
import subprocess
from typing import Any

from lib.baton_up import BUILD, ROOT
from lib.table import print_table

# Each keeps one whole period of its kinds of layer. The largest MoEs keep 32 experts, to fit in memory.
SPARSE_MLA_CUT = {"num_hidden_layers": 4, "first_k_dense_replace": 1, "n_routed_experts": 32}
CUTS: dict[str, dict[str, int]] = {
    "qwen3.5-4b": {"num_hidden_layers": 4},
    "qwen3.5-27b": {"num_hidden_layers": 4},
    "qwen3.5-35b-a3b": {"num_hidden_layers": 4},
    "gpt-oss-20b": {"num_hidden_layers": 4},
    "glm-5.2": SPARSE_MLA_CUT,
    "deepseek-v3.2": SPARSE_MLA_CUT,
    "gemma-4-31b": {"num_hidden_layers": 6},
    "gemma-4-26b-a4b": {"num_hidden_layers": 6},
    "gemma-4-e4b": {"num_hidden_layers": 12, "num_kv_shared_layers": 6},
}


def run(program: str, *arguments: object) -> dict[str, Any]:
    command = [str(BUILD / "benchmarks" / program), *map(str, arguments)]
    figures: dict[str, Any] = json.loads(subprocess.check_output(command))
    return figures


def measure(name: str, options: argparse.Namespace) -> dict[str, float]:
    before = run("machine_limits", options.threads)
    shape = ROOT / "config/shapes" / name
    times = run("step_benchmark", shape, json.dumps(CUTS[name]), options.threads, options.prompt)
    after = run("machine_limits", options.threads)
    rate, bandwidth = (max(before[key], after[key]) for key in ("float_rate", "bandwidth"))
    return {
        "Prefill, tokens/s": options.prompt / times["prefill_seconds"],
        "Matrix rate, GFLOP/s": rate / 1e9,
        "Prefill's share, %": 100 * times["prefill_flops"] / times["prefill_seconds"] / rate,
        "Decode, tokens/s": 1 / times["decode_seconds"],
        "Bandwidth, GB/s": bandwidth / 1e9,
        "Decode's share, %": 100 * times["decode_bytes"] / times["decode_seconds"] / bandwidth,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/families", description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=CUTS, default=list(CUTS))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--prompt", type=int, default=1024, help="also the context of the decode steps")
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of these")
    options = parser.parse_args()
    columns: dict[str, dict[str, str]] = {}
    for name in options.shapes:
        runs = [measure(name, options) for _ in range(options.runs)]
        for title in runs[0]:
            columns.setdefault(title, {})[name] = f"{statistics.median(each[title] for each in runs):,.0f}"
    print_table("Shape", columns)


if __name__ == "__main__":
    main()
