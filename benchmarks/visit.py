"""Proves and measures baton on this machine, and prints one table. It runs from a bundle."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from baton_server import BatonClient
from baton_up import BUILD, ROOT, baton_up, cluster_config
from deepseek_v4 import measure_speed, speed_cells
from fixture_checks import check_fixture, check_kill
from shape import Shape
from table import print_table
from work import WORKS, Work

FIXTURES = ROOT / "fixtures"
# racecheck is slow, so it gets the kernels that use shared memory, at their smaller sizes.
SANITIZERS = {
    "memcheck": "*",
    "racecheck": "attention for a prompt*,add and norm,extreme settings*,experts*,latent attention*",
}

Figures = Mapping[str, float]
Row = dict[str, str]


class SkippedError(Exception):
    pass


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="visit", description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], help="by default, a GPU if there is one")
    parser.add_argument(
        "--shape", type=Path, help="a folder with the config.json and tokenizer.json to measure"
    )
    parser.add_argument(
        "--sparse-shape", type=Path, default=ROOT / "shapes/deepseek-v4-cut", help="the same, of DeepSeek-V4"
    )
    parser.add_argument("--logs", type=Path, default=Path("visit-logs"), help="where each step's output goes")
    return parser.parse_args()


def use_pytorchs_cuda_libraries() -> None:
    """On many machines its wheels hold the only copy. They go last, so that LD_LIBRARY_PATH chooses."""
    if python := shutil.which("python3"):
        query = "import site; print(*site.getsitepackages(), sep=':')"
        sites = subprocess.check_output([python, "-c", query], text=True).strip().split(":")
        folders = [str(folder) for site in sites for folder in sorted(Path(site).glob("nvidia/*/lib"))]
        os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *folders]))


def find_gpu(logs: Path) -> str:
    """The plan's line on GPU 0, or on why there is none."""
    config = logs / "probe.toml"
    config.write_text(cluster_config(str(FIXTURES / "llama"), ""), encoding="utf-8")
    plan = subprocess.check_output([BUILD / "baton", "check", config], text=True)
    return " ".join(next(line for line in plan.splitlines() if line.startswith("GPU")).split())


class Visit:
    def __init__(self, device: str, shape: Path, sparse_shape: Path, logs: Path) -> None:
        self.device = device
        self.shape = shape
        self.sparse_shape = sparse_shape
        self.logs = logs
        self.prompt_tokens = 4096 if device == "cuda" else 512
        self.ours: dict[str, float] = {}
        self.sparse: dict[str, float] = {}
        self.peer: dict[str, float] = {}

    def run(self, name: str, command: Sequence[str | Path], seconds: int) -> str:
        """Returns its output."""
        environment = os.environ | {"BATON_TEST_DEVICE": self.device, "BATON_FIXTURES": str(FIXTURES)}
        log = self.logs / f"{name}.log"
        with log.open("w") as file:
            result = subprocess.run(command, stdout=file, stderr=file, env=environment, timeout=seconds)
        if result.returncode != 0:
            raise RuntimeError(f"see {log}")
        return log.read_text()

    def figures(self, name: str, command: Sequence[str | Path]) -> Figures:
        """From the one line of JSON among whatever the libraries print."""
        (line,) = [line for line in self.run(name, command, 60).splitlines() if line.startswith("{")]
        return dict(json.loads(line))

    def kernel_tests(self) -> None:
        self.run("kernels", [BUILD / "kernels_test"], 60)

    def sanitizer(self, tool: str) -> None:
        program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
        if self.device != "cuda" or program is None:
            raise SkippedError("it needs a GPU and compute-sanitizer")
        tests: list[str | Path] = [BUILD / "kernels_test", f"--test-case={SANITIZERS[tool]}"]
        self.run(tool, [program, "--tool", tool, "--error-exitcode", "1", *tests], 90)

    def fixtures(self, tp: int) -> str:
        names = ("llama", "qwen2", "qwen3", "qwen3_moe", "deepseek_v3", "deepseek_v4_quant")
        errors = [
            check_fixture(FIXTURES / name, self.device, tp, self.logs / f"{name}-tp{tp}.log")
            for name in names
        ]
        return f"logprobs within {max(errors):.0e}"

    def measure_kernels(self) -> None:
        self.ours |= self.figures("device", [BUILD / "device_benchmark", self.device, self.shape])

    def measure_serving(self) -> None:
        group = f'[[group]]\nrole = "mixed"\ndevice = "{self.device}"\nkv_tokens = 16384\n'
        works = {"decode": WORKS["decode"], "prefill": Work("prefill", self.prompt_tokens, steps=0)}
        with baton_up(str(self.shape), group, self.logs / "serving.log", 'load_format = "dummy"') as cluster:
            client = BatonClient(cluster.port, Shape.of(self.shape).vocabulary)
            for name, work in works.items():
                self.ours[name] = max(client.tokens_per_second(work) for _ in range(3))

    def measure_sparse(self) -> None:
        self.sparse = measure_speed(self.sparse_shape, self.device, self.logs / "deepseek-v4.log")

    def measure_pytorch(self) -> None:
        python = shutil.which("python3")
        if (
            python is None
            or subprocess.run([python, "-c", "import torch"], capture_output=True).returncode != 0
        ):
            raise SkippedError("python3 has no PyTorch")
        peer = Path(__file__).with_name("torch_peer.py")
        self.peer |= self.figures("pytorch", [python, peer, self.device, self.shape, str(self.prompt_tokens)])

    def steps(self) -> dict[str, Callable[[], str | None]]:
        return {
            "Kernel tests": self.kernel_tests,
            "compute-sanitizer, memcheck": lambda: self.sanitizer("memcheck"),
            "compute-sanitizer, racecheck": lambda: self.sanitizer("racecheck"),
            "Fixtures, TP1 + TP1": lambda: self.fixtures(1),
            "Fixtures, TP2 + TP2": lambda: self.fixtures(2),
            "A killed rank": lambda: check_kill(FIXTURES / "llama", self.device, self.logs / "kill.log"),
            "Kernel benchmarks": self.measure_kernels,
            "Serving benchmarks": self.measure_serving,
            "DeepSeek-V4 benchmarks": self.measure_sparse,
            "PyTorch's benchmarks": self.measure_pytorch,
        }


def outcome(step: Callable[[], str | None]) -> str:
    try:
        detail = step()
    except SkippedError as reason:
        return f"skipped: {reason}"
    except Exception as error:  # The visit is short, so the other steps still get their turn.
        return f"FAILED: {' '.join(str(error).split())[-200:]}"
    return f"passed: {detail}" if detail else "passed"


def cells(figures: Figures, ceilings: Figures, shape: Shape, prompt_tokens: int) -> Row:
    # The figure's name, how it is shown, and what share of a ceiling one unit of it is.
    rows = {
        "Memory bandwidth": ("bandwidth", 1e9, "GB/s", 1 / ceilings["bandwidth"]),
        "Dense matrix rate": ("matrix_rate", 1e12, "TFLOP/s", 1 / ceilings["matrix_rate"]),
        "Decode, one stream": ("decode", 1, "tokens/s", shape.decode_bytes() / ceilings["bandwidth"]),
        "Prefill": ("prefill", 1, "tokens/s", shape.prefill_flops(prompt_tokens) / ceilings["matrix_rate"]),
        "Decode attention": ("attention", 1e9, "GB/s", 1 / ceilings["bandwidth"]),
    }
    return {
        title: f"{figures[name] / scale:.5g} {unit} ({figures[name] * share:.0%})"
        for title, (name, scale, unit, share) in rows.items()
        if name in figures
    }


def report(visit: Visit, outcomes: Row) -> None:
    columns = {"baton": outcomes}
    if "bandwidth" in visit.ours:
        ceilings = {
            name: max(visit.ours[name], visit.peer.get(name, 0)) for name in ("bandwidth", "matrix_rate")
        }
        shape = Shape.of(visit.shape)
        columns["baton"] = outcomes | cells(visit.ours, ceilings, shape, visit.prompt_tokens)
        columns["baton"] |= speed_cells(visit.sparse, ceilings, visit.sparse_shape)
        columns["PyTorch"] = cells(visit.peer, ceilings, shape, visit.prompt_tokens)
    if visit.device == "cuda":
        columns["Target on an H100"] = {
            "Decode, one stream": "75%",
            "Prefill": "60%",
            "Decode attention": "80%",
        }
    print_table(f"{visit.device}, {visit.shape.name}, prompts of {visit.prompt_tokens} tokens", columns)


def main() -> None:
    arguments = parse_arguments()
    arguments.logs.mkdir(parents=True, exist_ok=True)
    use_pytorchs_cuda_libraries()
    gpu = find_gpu(arguments.logs)
    has_driver = Path("/dev/nvidiactl").exists()
    device = arguments.device or ("cuda" if has_driver or gpu.startswith("GPU 0") else "cpu")
    if device == "cuda" and not gpu.startswith("GPU 0"):
        sys.exit(f"visit: {gpu}. To measure the CPU, pass --device cpu.")
    shape = arguments.shape or ROOT / "shapes" / ("llama-3.1-8b" if device == "cuda" else "smollm2-135m")
    visit = Visit(device, shape.resolve(), arguments.sparse_shape.resolve(), arguments.logs)
    start = time.monotonic()
    outcomes = {}
    print(gpu)
    for title, step in visit.steps().items():
        outcomes[title] = outcome(step)
        print(f"{time.monotonic() - start:3.0f} s  {title}: {outcomes[title]}", file=sys.stderr)
    report(visit, outcomes)
    sys.exit(any(text.startswith("FAILED") for text in outcomes.values()))


if __name__ == "__main__":
    main()
