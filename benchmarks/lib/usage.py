"""What a cluster's processes take of the machine, by /proc."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class CpuTime:
    by_thread: Counter[tuple[str, str]] = field(default_factory=Counter)  # Nanoseconds, by process and name.

    def seconds(self, process: str = "", thread: str = "") -> float:
        """Of the threads whose process and name start so."""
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
    """Is filled in when the block ends. It includes the kernel's time."""
    spent = CpuTime()
    before = nanoseconds_so_far(pids)
    yield spent
    spent.by_thread = nanoseconds_so_far(pids) - before


@dataclass(frozen=True)
class Memory:
    """In bytes of PSS, which divides each shared page among those that map it."""

    weights: int
    rest: int

    @staticmethod
    def of(pid: int) -> "Memory":
        mappings = re.findall(
            r"^([0-9a-f]+-[^\n]*)\n.*?^Pss: +(\d+)", Path(f"/proc/{pid}/smaps").read_text(), re.M | re.S
        )
        weights = sum(1024 * int(size) for title, size in mappings if "memfd:baton-weights" in title)
        return Memory(weights, sum(1024 * int(size) for _, size in mappings) - weights)
