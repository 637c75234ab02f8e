"""Fixtures for clusters of several nodes."""

import os
import subprocess
from contextlib import closing

import pytest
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
