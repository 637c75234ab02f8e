"""Measures the tokens per second of baton and llama.cpp on each workload, and the machine's roofline."""

import json
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from lib.baton_server import serve
from lib.baton_up import BUILD
from lib.shape import Shape
from lib.table import format_table
from lib.work import Work

from peers.llama_peer import LlamaPeer, Settings

# The size of int8 weights relative to 16-bit: one byte per weight, plus a 2-byte scale per 32 weights.
INT8_SIZE = 17 / 32


@dataclass(frozen=True)
class Machine:
    bandwidth: float
    flops: float

    @staticmethod
    def measure(threads: int) -> "Machine":
        return Machine(
            **json.loads(subprocess.check_output([BUILD / "benchmarks/machine_limits", str(threads)]))
        )

    def limit(self, shape: Shape, work: Work) -> float:
        """Returns the roofline in tokens per second. It assumes f32 arithmetic, so int8 GEMMs can beat it."""
        if not work.steps:
            return self.flops / shape.prefill_flops(work.prompt_tokens)
        context = work.prompt_tokens + work.steps // 2
        weights = shape.decode_bytes() * (INT8_SIZE if work.is_int8 else 1)
        read = weights / work.streams + shape.kv_bytes(context)
        return min(self.bandwidth / read, self.flops / shape.decode_flops(context))


@dataclass(frozen=True)
class Rates:
    work: Work
    ours: list[float]
    theirs: list[float]
    settings: Settings
    limit: float

    @property
    def ratio(self) -> float:
        return statistics.median(self.ours) / statistics.median(self.theirs)


def measure_rates(work: Work, peer: LlamaPeer, machine: Machine, rounds: int) -> Rates:
    """Alternates between the engines, so that noise on the machine affects both alike."""
    rates = Rates(work, [], [], peer.best_settings(work), machine.limit(Shape.of(peer.model), work))
    with serve(peer.model, peer.scratch, peer.threads, work.is_int8) as baton:
        baton.tokens_per_second(Work("warm-up", prompt_tokens=256, steps=4))
        for _ in range(rounds):
            rates.ours.append(baton.tokens_per_second(work))
            rates.theirs.append(peer.tokens_per_second(work, rates.settings))
            print(
                f"{work.title}: baton {rates.ours[-1]:.1f}, llama.cpp {rates.theirs[-1]:.1f}", file=sys.stderr
            )
    return rates


def spread(rates: list[float]) -> str:
    digits = 0 if min(rates) >= 100 else 1
    return f"{statistics.median(rates):.{digits}f} ({min(rates):.{digits}f} to {max(rates):.{digits}f})"


def rates_table(title: str, rows: Sequence[Rates]) -> str:
    return format_table(
        title,
        {
            "baton": {row.work.title: spread(row.ours) for row in rows},
            "llama.cpp": {row.work.title: spread(row.theirs) for row in rows},
            "Ratio": {row.work.title: f"{row.ratio:.2f}" for row in rows},
            "Limit": {row.work.title: f"{row.limit:.0f}" for row in rows},
            "baton's share": {
                row.work.title: f"{statistics.median(row.ours) / row.limit:.0%}" for row in rows
            },
            "llama.cpp's best": {row.work.title: f"`{row.settings}`" for row in rows},
        },
    )
