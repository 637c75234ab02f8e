"""Prints the kernels of each kind of step, from a dry run at real shapes and from their machine code.

scripts/test cuda && PYTHONPATH=tests/harness .venv/bin/python tests/kernels/cuda/kernel_table.py
"""

import json
import os
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass, field

from machine_code import main_loops, short_name
from paths import BUILD, ROOT

REAL_MODULE = BUILD / "kernels/cuda/libbaton-cuda.so"
EMULATED_MODULE = BUILD / "tests/kernels/cuda/unsanitized/libbaton-cuda.so"
FP8_WEIGHTS = {"quantization_config": {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}}


@dataclass(frozen=True)
class Setup:
    tp: int
    kv: str
    longest: int  # The longest prompt, in tokens. With GQA it decides how long the dry run takes.
    overrides: dict = field(default_factory=dict)


MODELS = {
    "llama-3.1-8b": Setup(1, "bf16", 128 << 10),
    "deepseek-v4-flash": Setup(4, "fp8", 512 << 10),
    "llama_8b_formats": Setup(1, "bf16", 128 << 10),
    "qwen3.5-35b-a3b": Setup(2, "bf16", 16 << 10),
    "gpt-oss-120b": Setup(1, "bf16", 32 << 10),
    "glm-5.2": Setup(8, "fp8", 1 << 20, FP8_WEIGHTS),
    "gemma-4-31b": Setup(2, "bf16", 16 << 10),
}
# Four of Llama's layers, in NVFP4, int4, int8 and fp8 with a scale for each row.
FOLDERS = {"llama_8b_formats": ROOT / "tests/fixtures/llama_8b_formats"}

# An H100's, roughly. They only decide which kernels matter.
SMS = 132
BYTES_PER_SECOND = 3e12
FLOPS_PER_SECOND = 8e14
F32_FLOPS_PER_SECOND = 6e13
LAUNCH_SECONDS = 2e-6


@dataclass(frozen=True)
class Launch:
    kernel: str
    blocks: int
    busy_blocks: int
    most_blocks: int
    bytes_read: int
    bytes_needed: int
    flops: int

    @property
    def uses_tensor_cores(self):
        return not self.kernel.startswith("delta_rule")

    @property
    def seconds(self):
        rate = FLOPS_PER_SECOND if self.uses_tensor_cores else F32_FLOPS_PER_SECOND
        return LAUNCH_SECONDS + max(self.bytes_needed / BYTES_PER_SECOND, self.flops / rate)


def dry_run(model):
    """For each step, how often it makes each launch."""
    symbols = subprocess.check_output(["nm", "--demangle", "--defined-only", EMULATED_MODULE], text=True)
    names = {str(int(line[:16], 16)): short_name(line[19:]) for line in symbols.splitlines()}
    with tempfile.NamedTemporaryFile("r") as counts:
        environment = os.environ | {
            "LD_LIBRARY_PATH": str(EMULATED_MODULE.parent),
            "EMULATED_DRY_RUN": counts.name,
        }
        environment |= {"EMULATED_SMS": str(SMS), "EMULATED_GPU_MIB": "81920"}
        setup = MODELS[model]
        arguments = [str(setup.tp), setup.kv, str(setup.longest), json.dumps(setup.overrides)]
        folder = FOLDERS.get(model, ROOT / "config/shapes" / model)
        command = [BUILD / "tests/kernels/cuda/dry_run", folder, *arguments]
        subprocess.run(command, env=environment, check=True, stderr=subprocess.DEVNULL)
        sections = [section.splitlines() for section in counts.read().split("# ")[1:]]
    steps = {}
    for title, *lines in sections:
        fields = (line.split("\t") for line in lines)
        steps[title] = Counter(Launch(names.get(name, name), *map(int, rest)) for name, *rest in fields)
    del steps["first run"]
    return steps


def main_launches(step):
    """Those that stream their operands and take over 2% of the step's estimated time, each with its share."""
    total = sum(launch.seconds * count for launch, count in step.items())
    shares = {launch: launch.seconds * count / total for launch, count in step.items() if launch.bytes_needed}
    return sorted(
        ((launch, share) for launch, share in shares.items() if share > 0.02), key=lambda pair: -pair[1]
    )


def main():
    loops = main_loops(REAL_MODULE)
    for model, setup in MODELS.items():
        for title, step in dry_run(model).items():
            print(f"\n{model}, TP{setup.tp}, {setup.kv} KV: {title}, {step.total()} launches\n")
            print("| Kernel | Share | Busy blocks | Most blocks | Read / needed | Instructions an MMA |")
            print("|---|--:|--:|--:|--:|--:|")
            for launch, share in main_launches(step):
                figures = ["", "", "", ""]
                if launch.kernel != "cuBLASLt":
                    ratio = launch.bytes_read / launch.bytes_needed
                    figures = [
                        launch.busy_blocks,
                        launch.most_blocks,
                        f"{ratio:.2f}",
                        f"{loops[launch.kernel].per_mma:.1f}" if launch.uses_tensor_cores else "",
                    ]
                print("|", " | ".join(map(str, [launch.kernel, f"{share:.0%}", *figures])), "|")


if __name__ == "__main__":
    main()
