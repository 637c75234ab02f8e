"""Times any build of llama-batched-bench, from llama.cpp or a fork of it, and finds its best settings."""

import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from lib.work import Work

from peers.llama_peer import LlamaPeer

TRIES = 3  # The tool sometimes exits without printing its last result.
# A change of settings must gain this much, so that noise does not pile up changes that do nothing.
LEAST_GAIN = 1.01
# The GGUF types that compete with each of baton's quantizations.
FILE_TYPES = {"none": ["f16", "bf16"], "int8": ["q8_0"], "int4": ["q4_0"]}


@dataclass(frozen=True)
class Change:
    """A change of settings, which a build gets only if its help names the first flag."""

    flags: tuple[str, ...]
    # Has glibc's malloc ask for huge pages, as baton does. It matters only for weights that are not mapped.
    huge_pages: bool = False

    def __str__(self) -> str:
        return " ".join(self.flags) + (" in huge pages" if self.huge_pages else "")


CHANGES = [
    Change(("-rtr",)),
    Change(("--no-mmap",), huge_pages=True),
    Change(("--load-mode", "none"), huge_pages=True),
    Change(("-mqkv",)),
    Change(("-fa", "off")),
    Change(("-ctk", "bf16", "-ctv", "bf16")),
]
PREFILL_CHANGES = [Change(("-ub", "128"))]
BATCH_CHANGES = [Change(("-kvu",))]


@dataclass(frozen=True)
class Settings:
    file_type: str
    changes: tuple[Change, ...] = ()

    def __str__(self) -> str:
        return ", ".join([self.file_type, *map(str, self.changes)])


class NoResultError(RuntimeError):
    pass


def name_of(tool: Path) -> str:
    """Names a build by its project's folder: ik_llama.cpp/build/bin/llama-batched-bench is ik_llama.cpp."""
    folders = (folder.name for folder in tool.resolve().parents)
    return next((name for name in folders if name != "bin" and not name.startswith("build")), "") or tool.name


def read_table(output: str) -> list[dict[str, str]]:
    """Forks print only the Markdown table, and not llama.cpp's JSON."""
    rows = [
        [cell.strip() for cell in line.split("|")] for line in output.splitlines() if line.startswith("|")
    ]
    return [dict(zip(rows[0], row, strict=False)) for row in rows[2:]]


class BatchedBench:
    def __init__(self, tool: Path, scratch: Path) -> None:
        self.tool = tool.resolve()
        self.scratch = scratch  # Some builds leave a log in the working folder.
        self.name = name_of(tool)
        self.options = self.run(["--help"]).stdout.replace(",", " ").split()
        if "-npp" not in self.options:
            raise RuntimeError(f"{tool} is not a build of llama-batched-bench: its help has no -npp")

    def run(self, words: list[str], huge_pages: bool = False) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.tool, *words],
            cwd=self.scratch,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            env=os.environ | ({"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"} if huge_pages else {}),
        )

    def tokens_per_second(self, model: LlamaPeer, work: Work, settings: Settings) -> float:
        # A prefill workload runs twice, and only the second, warm run is timed.
        prompts = [work.prompt_tokens] * (1 if work.steps else 2)
        options = {
            "--model": model.weights(settings.file_type),
            "--threads": model.threads,
            "--threads-batch": model.threads,
            "--ctx-size": work.kv_tokens,
            "-npp": ",".join(map(str, prompts)),
            "-ntg": max(work.steps, 1),
            "-npl": work.streams,
        }
        words = [str(word) for option in options.items() for word in option]
        words += [flag for change in settings.changes for flag in change.flags]
        for _ in range(TRIES):
            run = self.run(words, any(change.huge_pages for change in settings.changes))
            results = read_table(run.stdout)
            if run.returncode == 0 and len(results) == len(prompts):
                return float(results[-1]["S_TG t/s" if work.steps else "S_PP t/s"])
        raise NoResultError(f"{self.tool} gave no result, and status {run.returncode}:\n{run.stdout[-2000:]}")

    def best_settings(self, model: LlamaPeer, work: Work) -> Settings:
        """Changes one setting at a time, and keeps each change that is faster."""

        def rate_with(settings: Settings) -> float:
            # A prefill takes a fraction of a second, so one slow moment could hide its best setting.
            rate = max(self.tokens_per_second(model, work, settings) for _ in range(1 if work.steps else 2))
            print(f"{work.title}: {self.name} with {settings}: {rate:.1f}", file=sys.stderr)
            return rate

        rates = {Settings(each): rate_with(Settings(each)) for each in FILE_TYPES[work.quantization]}
        best = max(rates, key=lambda tried: rates[tried])
        changes = (
            CHANGES + ([] if work.steps else PREFILL_CHANGES) + (BATCH_CHANGES if work.streams > 1 else [])
        )
        for change in changes:
            if change.flags[0] not in self.options:
                continue
            changed = replace(best, changes=(*best.changes, change))
            try:
                rates[changed] = rate_with(changed)
            except NoResultError:
                print(f"{work.title}: {self.name} does not run with {changed}", file=sys.stderr)
                continue
            if rates[changed] > LEAST_GAIN * rates[best]:
                best = changed
        return best
