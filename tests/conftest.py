"""Fixtures for the tests that run whole clusters."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from authority import Authority
from cluster import Cluster, mixed, wait_until, write_config
from tiny_model import write_model
from tls_cluster import TlsCluster

# scripts/package and scripts/bundle would otherwise build again, while other tests use the build.
os.environ["BATON_AS_BUILT"] = "1"


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """It has SmolLM2's uneven heads."""
    return write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def start_cluster(tmp_path_factory, model):
    with ExitStack() as stack:

        def start(groups, path=model, **tables):
            cluster = Cluster(write_config(tmp_path_factory.mktemp("cluster"), path, groups, **tables))
            stack.callback(cluster.stop)
            return cluster.wait_until_started()

        yield start


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def start_tls_cluster(tmp_path_factory, model, authority):
    with ExitStack() as stack:

        def start(groups, pair, **server):
            config = write_config(
                tmp_path_factory.mktemp("cluster"), model, groups, server=pair.keys | server
            )
            cluster = TlsCluster(config, authority)
            stack.callback(cluster.stop)
            return cluster.wait_until_started()

        yield start


@pytest.fixture(scope="session")
def cold(tmp_path_factory, model):
    """Gives a request's answer from an idle cluster of one rank, with no cache and no speculation."""
    clusters = {}
    answers = {}
    with ExitStack() as stack:

        def answer(body, path=model):
            if path not in clusters:
                folder = tmp_path_factory.mktemp("cold")
                plain = {"cluster": {"prefix_cache": False}, "speculation": {"method": "off"}}
                clusters[path] = Cluster(write_config(folder, path, mixed(), **plain))
                stack.callback(clusters[path].stop)
                clusters[path].wait_until_started()
            key = (path, json.dumps(body))
            if key not in answers:
                answers[key] = clusters[path].answer(body)
            return answers[key]

        yield answer


@pytest.fixture
def go_on_the_same(cold, model):
    """For endless streams: reads each past all that it has emitted so far. Returns their attempts.

    A first attempt can go on giving tokens after its node has noticed a fault. So with `retried`, which is
    `any` or `all`, this first waits until the gateway has seen that many of them begin another attempt.
    """

    def check(front, streams, retried=None, path=model):
        gateway = "front/gateway" if front.name in (None, "a") else f"front/gateway@{front.name}"
        if retried:
            wait_until(lambda: retried(each.get("attempts", 0) > 1 for each in front.open_requests(gateway)))
        length = max(front.emitted(gateway)) + 40
        with ThreadPoolExecutor(len(streams)) as pool:
            list(pool.map(lambda stream: stream.read(length).hang_up(), streams))
        for stream in streams:
            assert stream.tokens == cold(stream.body | {"max_tokens": len(stream.tokens)}, path)
        return [int(front.ending(stream)["attempts"]) for stream in streams]

    return check
