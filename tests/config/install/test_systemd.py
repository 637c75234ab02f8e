"""What `baton up` tells a service manager, whose socket the test holds."""

import os
import signal
import socket
from contextlib import suppress

import pytest
from cluster import Cluster, pair, write_config
from streams import PATIENCE


@pytest.fixture
def manager():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("")  # Linux picks an abstract name.
        listener.settimeout(PATIENCE)
        yield listener


@pytest.fixture
def service(tmp_path, model, manager):
    variables = {"NOTIFY_SOCKET": "@" + manager.getsockname()[1:].decode(), "WATCHDOG_USEC": "200000"}
    config = write_config(tmp_path, model, pair(), recovery={"watchdog": "1h"})
    cluster = Cluster(config, env=os.environ | variables)
    yield cluster
    cluster.stop()


def forget_notices(manager):
    manager.setblocking(False)
    with suppress(BlockingIOError):
        while manager.recv(64):
            pass
    manager.settimeout(PATIENCE)


def test_it_is_ready_only_once_its_groups_are_up(manager, service):
    assert manager.recv(64) == b"READY=1"
    states = {path: row["state"] for path, row in service.actors().items()}
    assert (states["prefill-0"], states["decode-0"], states["front"]) == ("running",) * 3


def test_the_watchdog_is_fed_while_the_front_is_frozen(manager, service):
    assert manager.recv(64) == b"READY=1"
    front = service.pid("front")
    os.kill(front, signal.SIGSTOP)
    try:
        forget_notices(manager)
        assert [manager.recv(64) for _ in range(2)] == [b"WATCHDOG=1"] * 2
    finally:
        os.kill(front, signal.SIGCONT)
