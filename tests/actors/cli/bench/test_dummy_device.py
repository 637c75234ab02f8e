"""The device that computes nothing, and the client with which benchmarks/runtime loads it."""

import pytest
from cluster import mixed, pair, run_baton
from lib.bare_client import ask, connect, flood
from streams import request
from tiny_model import VOCABULARY


def test_a_dummy_cluster_samples_by_the_seed_whatever_its_groups(start_cluster):
    clusters = [
        start_cluster(mixed(device="dummy")),
        start_cluster(pair(2, 1, device="dummy", dummy_step_time="1ms")),
    ]
    first, second = (cluster.answer(request(100, 40, seed=1)) for cluster in clusters)
    assert first == second
    assert first != clusters[0].answer(request(100, 40, seed=3))
    assert "dummy, which computes nothing" in run_baton("check", clusters[0].config).stdout


def test_a_flood_is_served_whole_and_replays(start_cluster):
    cluster = start_cluster(pair(device="dummy"))
    with connect(cluster.port) as client:
        first, second = ask(client, {"prompt": [1, 2, 3]})
        assert 0 < first <= second
        with pytest.raises(RuntimeError, match="400"):
            ask(client, {"prompt": [VOCABULARY]})

    run = flood(cluster.port, 50, 200, {"prompt": [1, 2, 3]})
    assert run.tokens == 10000
    assert 50 <= run.writes <= run.tokens + 50
    assert 1 <= run.most_open <= 50
    cluster.stop()
    assert cluster.log().count("cause=length prompt_tokens=3 output_tokens=200 ") == 50
    replay = run_baton("replay", cluster.config.with_name("state") / "traces")
    assert replay.returncode == 0, replay.stderr
