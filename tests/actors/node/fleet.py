"""The nodes of one cluster, each a `baton up` of its own. Node a runs the front, unless told otherwise."""

import os
import signal
from contextlib import ExitStack, suppress

from cluster import Cluster, fetch, processes_of_session, run_baton, wait_until, write_config
from streams import PATIENCE


def on(node, role, **keys):
    return {"role": role, "node": node, **keys}


class Node(Cluster):
    def __init__(self, network, config, name, **options):
        self.inside = lambda: network.inside(name)
        with self.inside():
            super().__init__(config, node=name, **options)

    def fetch(self, port, method, path):
        with self.inside():
            return super().fetch(port, method, path)

    def post(self, path, body):
        with self.inside():
            return fetch(self.port, "POST", path, body)

    def send(self, body, client_id=None, **options):
        with self.inside():
            return super().send(body, client_id, **options)

    def signal_all(self, number):
        for pid in processes_of_session(self.process.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def states(self):
        return {row["node"]: row["state"] for row in self.poll("nodes")}

    def wait_for_state(self, node, state):
        wait_until(lambda: self.states().get(node) == state, self.log)

    def causes(self):
        return [(finding["cause"], finding["actors"]) for finding in self.poll("why")["findings"]]


class Fleet:
    def __init__(self, network, folder, model):
        self.network = network
        self.folder = folder
        self.model = model
        self.nodes = {}

    def configure(self, groups, path=None, fronts="", **tables):
        """Nodes that start from now on read it."""
        self.names = sorted({"a", *fronts, *(group["node"] for group in groups)})
        nodes = [{"name": name, "host": self.network.address(name)} for name in self.names]
        nodes = [node | {"front": True} if node["name"] in fronts else node for node in nodes]
        self.fronts = fronts or "a"
        self.config = write_config(self.folder, path or self.model, groups, nodes, **tables)
        assert run_baton("certs", self.config).returncode == 0
        return self

    def start(self, name, **options):
        self.nodes[name] = Node(self.network, self.config, name, **options)
        return self.nodes[name]

    def start_all(self):
        for name in self.names:
            self.start(name)
        for name in self.fronts:
            self.nodes[name].wait_until_started()
        return self.nodes["a"]

    def coordinator(self, asked):
        """The node that coordinates, as that one knows it. None while it knows of none."""
        return next((row["node"] for row in self.nodes[asked].poll("nodes") if row["coordinator"]), None)

    def stop(self, name):
        self.nodes.pop(name).stop()

    def kill(self, name):
        node = self.nodes.pop(name)
        node.signal_all(signal.SIGKILL)
        node.process.wait()

    def last_words(self, name):
        """Of a node that gives up."""
        node = self.nodes.pop(name)
        assert node.process.wait(PATIENCE) == 1, node.log()
        assert processes_of_session(node.process.pid) == []
        return node.log().splitlines()[-1]

    def wait_until_whole(self):
        for name in self.nodes.keys() - {"a"}:
            self.nodes["a"].wait_for_state(name, "joined")
        self.nodes["a"].wait_until_whole()

    def close(self):
        with ExitStack() as stack:
            for node in self.nodes.values():
                stack.callback(node.stop)
                node.signal_all(signal.SIGCONT)
