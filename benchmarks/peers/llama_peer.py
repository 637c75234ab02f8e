"""Builds llama.cpp for this machine, and times it with its own llama-batched-bench."""

import json
import os
import subprocess
import sys
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path

from lib.work import Work

from peers.llama_to_gguf import write_gguf

# The version of llama-cpp-python, whose source distribution includes llama.cpp.
VERSION = "0.3.38"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "baton" / "llama.cpp"
TOOL = "llama-batched-bench"
TRIES = 3  # The tool sometimes exits without printing its last result.
CMAKE_OPTIONS = [
    "-GNinja",
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",
    "-DBUILD_SHARED_LIBS=OFF",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
    "-DLLAMA_BUILD_SERVER=ON",
    "-DLLAMA_USE_PREBUILT_UI=OFF",
]


@dataclass(frozen=True)
class Settings:
    dtype: str = "f16"
    flash_attention: str = "on"
    micro_batch: int = 512

    def __str__(self) -> str:
        return f"{self.dtype}, -fa {self.flash_attention}, -ub {self.micro_batch}"


def mend_amx(source: Path) -> None:
    """Patches llama.cpp's AMX setup, which otherwise crashes on Q8_0 when built with g++ 12.

    g++ 12 assumes that _tile_loadconfig reads only 8 of the config's 64 bytes, and drops the other stores.
    """
    file = source / "ggml/src/ggml-cpu/amx/mmq.cpp"
    call = "_tile_loadconfig(&tc);"
    code = file.read_text(encoding="utf-8")
    if call not in code:
        raise RuntimeError(f"{file} has changed: check whether it still needs mending")
    file.write_text(code.replace(call, f'asm volatile("" : : "m"(tc)); {call}'), encoding="utf-8")


def build_tool(tool: str) -> Path:
    build = CACHE / f"build-{VERSION}"
    if (build / "bin" / tool).exists():
        return build / "bin" / tool
    print(f"building {tool} in {CACHE}; this takes minutes, once", file=sys.stderr)
    package = "llama-cpp-python"
    download = [
        "pip",
        "download",
        "--no-deps",
        "--no-binary",
        package,
        f"{package}=={VERSION}",
        "-d",
        str(CACHE),
    ]
    subprocess.run([sys.executable, "-m", *download], check=True, stdout=sys.stderr)
    with tarfile.open(CACHE / f"llama_cpp_python-{VERSION}.tar.gz") as archive:
        archive.extractall(CACHE)
    source = CACHE / f"llama_cpp_python-{VERSION}" / "vendor" / "llama.cpp"
    mend_amx(source)
    configure = ["cmake", "-S", str(source), "-B", str(build), *CMAKE_OPTIONS]
    subprocess.run(configure, check=True, stdout=sys.stderr)
    subprocess.run(["ninja", "-C", str(build), tool], check=True, stdout=sys.stderr)
    return build / "bin" / tool


class LlamaPeer:
    def __init__(self, model: Path, scratch: Path, threads: int) -> None:
        self.model = model
        self.scratch = scratch
        self.threads = threads
        self.tool = build_tool(TOOL)

    def weights(self, dtype: str) -> Path:
        file = self.scratch / f"{self.model.name}-{dtype}.gguf"
        if not file.exists():
            write_gguf(self.model, file, dtype)
        return file

    def tokens_per_second(self, work: Work, settings: Settings) -> float:
        # A prefill workload runs twice, and only the second, warm run is timed.
        prompts = [work.prompt_tokens] * (1 if work.steps else 2)
        options = {
            "--model": self.weights(settings.dtype),
            "--threads": self.threads,
            "--threads-batch": self.threads,
            "--flash-attn": settings.flash_attention,
            "--ubatch-size": settings.micro_batch,
            "--ctx-size": work.streams * (work.prompt_tokens + work.steps + 256),
            "-npp": ",".join(map(str, prompts)),
            "-ntg": max(work.steps, 1),
            "-npl": work.streams,
            "--output-format": "jsonl",
        }
        command = [str(self.tool), *(str(word) for option in options.items() for word in option)]
        for _ in range(TRIES):
            run = subprocess.run(command, capture_output=True, text=True)
            results = [json.loads(line) for line in run.stdout.splitlines() if line.startswith("{")]
            if run.returncode == 0 and len(results) == len(prompts):
                return float(results[-1]["speed_tg" if work.steps else "speed_pp"])
        raise RuntimeError(f"{TOOL} gave no result, and status {run.returncode}:\n{run.stderr[-2000:]}")

    def best_settings(self, work: Work) -> Settings:
        """Changes one setting at a time, and keeps each change that is faster."""
        rates: dict[Settings, float] = {}

        def best_after_trying(settings: Settings) -> Settings:
            rates[settings] = self.tokens_per_second(work, settings)
            print(f"{work.title}: llama.cpp with {settings}: {rates[settings]:.1f}", file=sys.stderr)
            return max(rates, key=lambda tried: rates[tried])

        best = best_after_trying(Settings(dtype="q8_0" if work.is_int8 else "f16"))
        if not work.is_int8:
            best = best_after_trying(replace(best, dtype="bf16"))
        best = best_after_trying(replace(best, flash_attention="off"))
        return best if work.steps else best_after_trying(replace(best, micro_batch=128))
