"""Where a cluster's nodes run: side by side on loopback, or each in a network namespace of its own.

A host's name is one letter.
"""

import ctypes
import random
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TextIO

CLONE_NEWNET = 0x40000000


class Loopback:
    """Each cluster has addresses of its own, so all can use the default port."""

    def __init__(self) -> None:
        self.prefix = f"127.{random.SystemRandom().randint(1, 254)}.{random.SystemRandom().randint(1, 254)}"

    def address(self, host: str) -> str:
        return f"{self.prefix}.{ord(host)}"

    def inside(self, host: str) -> AbstractContextManager[None]:
        return nullcontext()


def enter(namespace_file: TextIO) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace_file.fileno(), CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


class Namespace:
    """It has no name, and ends with the process that holds it, which ends with this program."""

    def __init__(self) -> None:
        command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
        self.holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not (self.holder.stdout and self.holder.stdout.readline()):
            raise RuntimeError("only root can make network namespaces")
        self.run("ip link set lo up")

    @contextmanager
    def entered(self) -> Iterator[None]:
        """For this thread. Sockets and processes that it makes meanwhile stay inside."""
        with open("/proc/thread-self/ns/net") as outer, open(f"/proc/{self.holder.pid}/ns/net") as inner:
            enter(inner)
            try:
                yield
            finally:
                enter(outer)

    def run(self, command: str) -> str:
        with self.entered():
            return subprocess.check_output(command.split(), text=True)

    def close(self) -> None:
        self.holder.communicate()


class Switched:
    """Hosts with one interface each, joined by a bridge. No packet can leave them."""

    def __init__(self, hosts: Iterable[str]) -> None:
        self.switch = Namespace()
        self.switch.run("ip link add bridge0 up type bridge")
        self.hosts: dict[str, Namespace] = {}
        for host in hosts:
            self.plug_in(host)

    def address(self, host: str) -> str:
        return f"10.77.0.{ord(host)}"

    def inside(self, host: str) -> AbstractContextManager[None]:
        return self.hosts[host].entered()

    def plug_in(self, host: str) -> None:
        """With a kernel that knows of no connection."""
        namespace = self.hosts[host] = Namespace()
        peer = f"peer name eth0 address 02:00:00:00:00:{ord(host):x} netns {namespace.holder.pid}"
        self.switch.run(f"ip link add port-{host} master bridge0 up type veth {peer}")
        namespace.run(f"ip address add {self.address(host)}/24 dev eth0")
        namespace.run("ip link set eth0 up")
        namespace.run("nft add table inet faults")
        namespace.run("nft add chain inet faults in { type filter hook input priority 0 ; }")

    def unplug(self, host: str) -> None:
        self.switch.run(f"ip link delete port-{host}")
        self.hosts.pop(host).close()

    def drop(self, source: str, target: str, percent: int = 100) -> None:
        """At the target, so that the source's kernel learns nothing."""
        match = f"ip saddr {self.address(source)} numgen random mod 100 <= {percent - 1}"
        self.hosts[target].run(f"nft add rule inet faults in {match} counter drop")

    def dropped(self, target: str) -> int:
        words = self.hosts[target].run("nft list chain inet faults in").split()
        return sum(int(words[index + 1]) for index, word in enumerate(words) if word == "packets")

    def heal(self) -> None:
        for namespace in self.hosts.values():
            namespace.run("nft flush chain inet faults in")

    def close(self) -> None:
        for namespace in [*self.hosts.values(), self.switch]:
            namespace.close()
