"""Fixtures for clusters of several nodes."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from cluster import wait_until
from etcd_server import Etcd
from fleet import Fleet
from lib.networks import Loopback, Switched


@pytest.fixture
def fleet(tmp_path, model):
    with closing(Fleet(Loopback(), tmp_path, model)) as made:
        yield made


@pytest.fixture
def hosts(tmp_path, model):
    """A fleet on three hosts, whose network can fail. A fourth host is for etcd."""
    if os.geteuid() != 0 or subprocess.run(["unshare", "--net", "true"]).returncode != 0:
        pytest.skip("only root can make network namespaces")
    with closing(Switched("abce")) as network, closing(Fleet(network, tmp_path, model)) as made:
        yield made


@pytest.fixture
def etcd(fleet, tmp_path):
    with closing(Etcd(fleet.network, tmp_path, is_plain=True)) as made:
        yield made


@pytest.fixture
def secure_etcd(hosts, tmp_path):
    with closing(Etcd(hosts.network, tmp_path)) as made:
        yield made


@pytest.fixture
def go_on_the_same(cold):
    """For endless streams: reads each past all that it has emitted so far. Returns their attempts.

    A first attempt can go on giving tokens after its node has noticed a fault. So with `retried`, which is
    `any` or `all`, this first waits until the gateway has seen that many of them begin another attempt.
    """

    def check(front, streams, retried=None):
        gateway = "front/gateway" if front.name in (None, "a") else f"front/gateway@{front.name}"
        if retried:
            wait_until(lambda: retried(each.get("attempts", 0) > 1 for each in front.open_requests(gateway)))
        length = max(front.emitted(gateway)) + 40
        with ThreadPoolExecutor(len(streams)) as pool:
            list(pool.map(lambda stream: stream.read(length).hang_up(), streams))
        for stream in streams:
            assert stream.tokens == cold(stream.body | {"max_tokens": len(stream.tokens)})
        return [int(front.ending(stream)["attempts"]) for stream in streams]

    return check
