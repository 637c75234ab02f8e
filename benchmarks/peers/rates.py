"""Measures the tokens per second of baton and its peers on each workload, and the machine's roofline."""

import json
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from lib.baton_server import serve
from lib.baton_up import BUILD
from lib.shape import Shape
from lib.table import format_table
from lib.work import Work

from peers.batched_bench import BatchedBench, Settings
from peers.llama_peer import LlamaPeer


@dataclass(frozen=True)
class Machine:
    cpu: str
    instruction_set: str
    bandwidth: float
    # Operations a second, in the arithmetic that baton uses for 16-bit weights and for integer weights.
    float_rate: float
    integer_rate: float

    @staticmethod
    def measure(threads: int) -> "Machine":
        return Machine(
            **json.loads(subprocess.check_output([BUILD / "benchmarks/machine_limits", str(threads)]))
        )

    def limit(self, shape: Shape, work: Work) -> float:
        """Returns the roofline in tokens per second."""
        gemm_rate = self.float_rate if work.quantization == "none" else self.integer_rate
        if not work.steps:
            attention = shape.attention_flops(work.prompt_tokens // 2)
            return 1 / (shape.prefill_gemm_flops() / gemm_rate + attention / self.float_rate)
        context = work.prompt_tokens + work.steps // 2
        read = shape.decode_bytes(work.quantization) / work.streams + shape.kv_bytes(context)
        computing = shape.decode_gemm_flops() / gemm_rate + shape.attention_flops(context) / self.float_rate
        return 1 / max(read / self.bandwidth, computing)


@dataclass(frozen=True)
class PeerRates:
    bench: BatchedBench
    settings: Settings
    rates: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Rates:
    """Each list has a figure for each run. A rate is the median of that run's rounds."""

    work: Work
    peers: list[PeerRates]
    ours: list[float] = field(default_factory=list)
    limits: list[float] = field(default_factory=list)

    @staticmethod
    def begin(work: Work, model: LlamaPeer, benches: Sequence[BatchedBench]) -> "Rates":
        return Rates(work, [PeerRates(bench, bench.best_settings(model, work)) for bench in benches])

    @property
    def fastest(self) -> PeerRates:
        return max(self.peers, key=lambda peer: statistics.median(peer.rates))

    @property
    def ratios(self) -> list[float]:
        """Against whichever peer was the fastest in each run."""
        return [ours / max(peer.rates[run] for peer in self.peers) for run, ours in enumerate(self.ours)]

    def shares_of_limit(self, rates: Sequence[float]) -> list[float]:
        return [rate / limit for rate, limit in zip(rates, self.limits, strict=True)]

    def add_run(self, model: LlamaPeer, rounds: int) -> list[Machine]:
        """Alternates between the engines, so that noise on the machine affects all alike."""
        ours: list[float] = []
        machines: list[Machine] = []
        theirs: list[list[float]] = [[] for _ in self.peers]
        with serve(model.model, model.scratch, model.threads, self.work) as baton:
            for _ in range(rounds):
                ours.append(baton.tokens_per_second(self.work))
                machines.append(Machine.measure(model.threads))
                for peer, rates in zip(self.peers, theirs, strict=True):
                    rates.append(peer.bench.tokens_per_second(model, self.work, peer.settings))
        self.limits.append(
            statistics.median(each.limit(Shape.of(model.model), self.work) for each in machines)
        )
        self.ours.append(statistics.median(ours))
        for peer, rates in zip(self.peers, theirs, strict=True):
            peer.rates.append(statistics.median(rates))
        others = ", ".join(f"{peer.bench.name} {peer.rates[-1]:.1f}" for peer in self.peers)
        print(f"{self.work.title}: baton {self.ours[-1]:.1f}, {others}", file=sys.stderr)
        return machines


def rate_cell(rates: Sequence[float]) -> str:
    median = statistics.median(rates)
    return f"{median:,.0f}" if median >= 100 else f"{median:.1f}"


def rates_table(title: str, rows: Sequence[Rates]) -> str:
    columns: dict[str, dict[str, str]] = {}
    for row in rows:
        cells = {
            "baton": rate_cell(row.ours),
            **{peer.bench.name: rate_cell(peer.rates) for peer in row.peers},
            "Ratio": f"{statistics.median(row.ratios):.2f} ({min(row.ratios):.2f} to {max(row.ratios):.2f})",
            "Limit": rate_cell(row.limits),
            "baton's share": f"{statistics.median(row.shares_of_limit(row.ours)):.0%}",
            "The fastest peer's settings": f"`{row.fastest.settings}`",
        }
        for column, cell in cells.items():
            columns.setdefault(column, {})[row.work.title] = cell
    return format_table(title, columns)
