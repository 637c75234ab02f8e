"""Reads the CPU time and memory use of a cluster's processes from /proc."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class CpuTime:
    # Nanoseconds, by process name and thread name.
    by_thread: Counter[tuple[str, str]] = field(default_factory=Counter)

    def seconds(self, process: str = "", thread: str = "") -> float:
        """Sums the CPU time of the threads whose process name and thread name start with these prefixes."""
        return 1e-9 * sum(
            spent
            for (its_process, name), spent in self.by_thread.items()
            if its_process.startswith(process) and name.startswith(thread)
        )


def nanoseconds_so_far(pids: Mapping[str, int]) -> Counter[tuple[str, str]]:
    spent: Counter[tuple[str, str]] = Counter()
    for process, pid in pids.items():
        for task in Path(f"/proc/{pid}/task").iterdir():
            name = (task / "comm").read_text().strip()
            spent[process, name] += int((task / "schedstat").read_text().split()[0])
    return spent


@contextmanager
def cpu_time(pids: Mapping[str, int]) -> Iterator[CpuTime]:
    """Measures user and system CPU time over the `with` block. The result is filled in at its end."""
    spent = CpuTime()
    before = nanoseconds_so_far(pids)
    yield spent
    spent.by_thread = nanoseconds_so_far(pids) - before


@dataclass(frozen=True)
class Memory:
    """A process's memory in bytes of PSS, which splits each shared page among the processes that map it."""

    weights: int
    rest: int

    @staticmethod
    def of(pid: int) -> "Memory":
        mappings = re.findall(
            r"^([0-9a-f]+-[^\n]*)\n.*?^Pss: +(\d+)", Path(f"/proc/{pid}/smaps").read_text(), re.M | re.S
        )
        weights = sum(1024 * int(size) for title, size in mappings if "memfd:baton-weights" in title)
        return Memory(weights, sum(1024 * int(size) for _, size in mappings) - weights)


def peak_resident_bytes(pid: int) -> int:
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
