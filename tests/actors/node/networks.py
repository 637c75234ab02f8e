"""Where the nodes of a test run: side by side on loopback, or each in a network namespace of its own."""

import ctypes
import random
import subprocess
from contextlib import contextmanager, nullcontext

CLONE_NEWNET = 0x40000000


class Loopback:
    """Each test has addresses of its own, so all can use the default port."""

    def __init__(self):
        self.prefix = f"127.{random.SystemRandom().randint(1, 254)}.{random.SystemRandom().randint(1, 254)}"

    def address(self, host):
        return f"{self.prefix}.{ord(host)}"

    def inside(self, host):
        return nullcontext()


def enter(namespace_file):
    if ctypes.CDLL(None, use_errno=True).setns(namespace_file.fileno(), CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")


class Namespace:
    """It has no name, and ends with the process that holds it, which ends with the tests."""

    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.holder = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec cat"], **pipes)
        assert self.holder.stdout.readline(), "unshare failed"
        self.run("ip link set lo up")

    @contextmanager
    def entered(self):
        """For this thread. Sockets and processes that it makes meanwhile stay inside."""
        with open("/proc/thread-self/ns/net") as outer, open(f"/proc/{self.holder.pid}/ns/net") as inner:
            enter(inner)
            try:
                yield
            finally:
                enter(outer)

    def run(self, command):
        with self.entered():
            return subprocess.check_output(command.split(), text=True)

    def close(self):
        self.holder.communicate()


class Switched:
    """Hosts with one interface each, joined by a bridge. No packet can leave them."""

    def __init__(self, hosts):
        self.switch = Namespace()
        self.switch.run("ip link add bridge0 up type bridge")
        self.hosts = {}
        for host in hosts:
            self.plug_in(host)

    def address(self, host):
        return f"10.77.0.{ord(host)}"

    def inside(self, host):
        return self.hosts[host].entered()

    def plug_in(self, host):
        """With a kernel that knows of no connection."""
        namespace = self.hosts[host] = Namespace()
        peer = f"peer name eth0 address 02:00:00:00:00:{ord(host):x} netns {namespace.holder.pid}"
        self.switch.run(f"ip link add port-{host} master bridge0 up type veth {peer}")
        namespace.run(f"ip address add {self.address(host)}/24 dev eth0")
        namespace.run("ip link set eth0 up")
        namespace.run("nft add table inet faults")
        namespace.run("nft add chain inet faults in { type filter hook input priority 0 ; }")

    def unplug(self, host):
        self.switch.run(f"ip link delete port-{host}")
        self.hosts.pop(host).close()

    def drop(self, source, target, percent=100):
        """At the target, so that the source's kernel learns nothing."""
        match = f"ip saddr {self.address(source)} numgen random mod 100 <= {percent - 1}"
        self.hosts[target].run(f"nft add rule inet faults in {match} counter drop")

    def dropped(self, target):
        words = self.hosts[target].run("nft list chain inet faults in").split()
        return sum(int(words[index + 1]) for index, word in enumerate(words) if word == "packets")

    def heal(self):
        for namespace in self.hosts.values():
            namespace.run("nft flush chain inet faults in")

    def close(self):
        for namespace in [*self.hosts.values(), self.switch]:
            namespace.close()
