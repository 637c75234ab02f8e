"""Serves DeepSeek-V4's shape with random weights, from a prefill and a decode group.

`speed` times the real widths, cut to four layers, against this machine's limits. `long` gives a narrow
model ever longer prompts, and reports the memory that they take.
"""

import argparse
import json
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from lib.baton_server import token_times
from lib.baton_up import BUILD, ROOT, Cluster, baton_up
from lib.sparse_shape import SparseShape
from lib.table import print_table

SHAPES = ROOT / "config/shapes"
# Long enough to run the indexer's top-k, which starts after 2,051 tokens.
PROMPT_TOKENS = 2304
DECODE_STEPS = 32
RANKS = ("prefill-0/rank-0", "decode-0/rank-0")


@contextmanager
def serve(shape: Path, device: str, tokens: int, log: Path) -> Iterator[Cluster]:
    keys = f'device = "{device}"\nkv_tokens = {tokens}\nmax_running_requests = 4\n'
    groups = "".join(f'[[group]]\nrole = "{role}"\n{keys}' for role in ("prefill", "decode"))
    model_keys = f'load_format = "dummy"\nkv_dtype = "fp8"\ncontext_length = {tokens}'
    with baton_up(str(shape), groups, log, model_keys) as cluster:
        yield cluster


def time_request(cluster: Cluster, shape: Path, prompt_tokens: int) -> dict[str, float]:
    """Returns the prefill and decode rates of one request, in tokens per second."""
    prompt = random.Random(prompt_tokens).choices(range(SparseShape(shape).vocabulary), k=prompt_tokens)
    sent = time.perf_counter()
    first, second, *_, last = token_times(cluster.port, prompt, DECODE_STEPS + 2)
    return {"prefill": prompt_tokens / (first - sent), "decode": DECODE_STEPS / (last - second)}


def measure_speed(shape: Path, device: str, log: Path) -> dict[str, float]:
    with serve(shape, device, PROMPT_TOKENS + 2 * DECODE_STEPS, log) as cluster:
        time_request(cluster, shape, 32)  # A warm-up, which pages in the weights.
        return time_request(cluster, shape, PROMPT_TOKENS)


def speed_cells(rates: Mapping[str, float], ceilings: Mapping[str, float], shape: Path) -> dict[str, str]:
    work = SparseShape(shape)
    limits = {
        "prefill": ceilings["matrix_rate"] / work.prefill_flops(PROMPT_TOKENS),
        "decode": ceilings["bandwidth"] / work.decode_bytes(),
    }
    return {
        f"DeepSeek-V4, {name}": f"{rate:.4g} tokens/s ({rate / limits[name]:.0%})"
        for name, rate in rates.items()
    }


def report_speed(device: str, log: Path) -> None:
    shape = SHAPES / "deepseek-v4-cut"
    probe = [str(BUILD / "benchmarks/device_benchmark"), device]
    ceilings = json.loads(subprocess.check_output(probe))
    cells = {
        "Memory bandwidth": f"{ceilings['bandwidth'] / 1e9:.3g} GB/s",
        "Dense matrix rate": f"{ceilings['matrix_rate'] / 1e9:.3g} GFLOP/s",
    }
    cells |= speed_cells(measure_speed(shape, device, log), ceilings, shape)
    print_table(f"{device}, a prompt of {PROMPT_TOKENS} tokens", {"baton (share of the limit)": cells})


def resident_mebibytes(pid: int) -> float:
    """A rank never frees its pools and buffers, so their current size is also their peak."""
    (kibibytes,) = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) / 1024


def measure_long(tokens: int, device: str, log: Path) -> dict[str, str]:
    shape = SHAPES / "deepseek-v4-narrow"
    with serve(shape, device, tokens + 2 * DECODE_STEPS, log) as cluster:
        pids = {rank: cluster.pid(rank) for rank in RANKS}
        idle = {rank: resident_mebibytes(pid) for rank, pid in pids.items()}
        rates = time_request(cluster, shape, tokens)
        return {
            **{
                f"{rank} grows by": f"{resident_mebibytes(pid) - idle[rank]:.0f} MiB"
                for rank, pid in pids.items()
            },
            "First token after": f"{tokens / rates['prefill']:.1f} s",
            "Decode": f"{rates['decode']:.0f} tokens/s",
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/deepseek", description=__doc__)
    parser.add_argument("part", choices=["speed", "long"])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--lengths", type=int, nargs="+", default=[2**16, 2**17, 2**18, 2**19])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "baton.log"
        if arguments.part == "speed":
            report_speed(arguments.device, log)
        else:
            columns = {
                f"{tokens:,}": measure_long(tokens, arguments.device, log) for tokens in arguments.lengths
            }
            print_table("Prompt tokens", columns)


if __name__ == "__main__":
    main()
