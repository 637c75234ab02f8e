"""The families with windows, delta nets and sparse MLA through whole clusters."""

import json
import os
import signal

import pytest
from cluster import mixed, pair
from lib.fixture_checks import check_fixture
from paths import FIXTURES
from streams import request

# One for each kind of cache. The prefill's and the decode's TP size split its heads differently.
TPS = {"qwen3_5_moe": (4, 2), "gpt_oss": (1, 8), "glm_moe_dsa": (2, 4), "gemma4": (8, 1)}
HICACHE = {"host_size": "64MB", "patience": "1m", "max_storage_wait": "1m"}
PATIENT = {"max_wait": "10m"}


def ask(prompt_tokens, max_tokens=6, seed=1):
    body = request(prompt_tokens, max_tokens, seed)
    return body | {"prompt": [token % 512 for token in body["prompt"]]}


def cached_tokens(cluster, body, expected):
    stream = cluster.send(body)
    assert stream.finish() == expected
    cluster.wait_until_clean()
    return int(cluster.ending(stream).get("cached_tokens", 0))


@pytest.mark.parametrize("name", ["qwen3_5", "gpt_oss", "deepseek_v32", "gemma4_small"])
def test_a_cluster_agrees_with_transformers(tmp_path, name):
    assert check_fixture(FIXTURES / name, "cpu", 2, tmp_path / "log") < 4e-4


@pytest.mark.parametrize("name", TPS)
def test_every_tier_and_topology_gives_the_same_bits(start_cluster, cold, tmp_path, name):
    path = FIXTURES / name
    page = 64 if name == "glm_moe_dsa" else 32
    hicache = HICACHE | {"storage_dir": str(tmp_path), "storage_size": "64MB"}
    bodies = [ask(length, seed=length) for length in (1, 3, 63, 64, 65, 300)]
    reusable = [(len(body["prompt"]) - 1) // page * page for body in bodies]

    def hits(cluster):
        return [cached_tokens(cluster, body, cold(body, path)) for body in bodies]

    cluster = start_cluster(mixed(tp=2), path, hicache=hicache, admission=PATIENT)
    assert hits(cluster) == [0] * len(bodies)
    assert hits(cluster) == reusable
    cluster.kill("mixed-0/rank-1")
    cluster.wait_for_log("mixed-0 is back")
    cluster.wait_until_whole()
    assert hits(cluster) == reusable
    assert cluster.cached_tokens() == {"device": sum(reusable), "host": sum(reusable), "storage": 0}
    cluster.stop()

    cluster = start_cluster(pair(*TPS[name], chunk_tokens=100), path, hicache=hicache, admission=PATIENT)
    assert hits(cluster) == reusable
    assert cluster.cached_tokens()["storage"] == sum(reusable)
    fresh = [ask(length, seed=length) for length in (2, 31, 32, 33, 257)]
    assert cluster.answer_together(fresh) == [cold(body, path) for body in fresh]
    cluster.wait_until_clean()


def test_a_next_turn_hits_though_it_drops_the_tokens_that_opened_the_reply(start_cluster, cold):
    path = FIXTURES / "qwen3_5"
    cluster = start_cluster(mixed(), path, admission=PATIENT)
    first = ask(130)
    cluster.answer(first)
    second = first | {"prompt": first["prompt"][:126] + ask(50, seed=1)["prompt"]}
    assert cached_tokens(cluster, second, cold(second, path)) == 96


@pytest.mark.parametrize("name", TPS)
def test_a_failover_gives_the_same_bits(start_cluster, cold, name):
    cluster = start_cluster(pair(1, 2), FIXTURES / name, hicache=HICACHE, admission=PATIENT)
    victim = cluster.pid("decode-0/rank-1")
    stream = cluster.send(ask(300, 1500)).read(3)
    os.kill(victim, signal.SIGKILL)
    assert stream.finish() == cold(stream.body, FIXTURES / name)
    assert cluster.ending(stream)["attempts"] == "2"
    cluster.wait_until_clean()


@pytest.mark.parametrize("hicache", [{}, {"hicache": HICACHE}], ids=["recomputed", "swapped"])
@pytest.mark.parametrize("name", ["qwen3_5", "gemma4_small"])
def test_preempted_requests_give_the_same_bits(start_cluster, cold, name, hicache):
    cluster = start_cluster(mixed(tp=2, kv_tokens=1024), FIXTURES / name, admission=PATIENT, **hicache)
    streams = [cluster.send(ask(20, 900, seed)) for seed in range(2)]
    assert [stream.finish() for stream in streams] == [
        cold(stream.body, FIXTURES / name) for stream in streams
    ]
    assert sum(int(cluster.ending(stream)["attempts"]) for stream in streams) > len(streams)
    cluster.wait_until_clean()


def test_overrides_set_yarn_and_keep_their_stored_pages_apart(start_cluster, cold, tmp_path):
    path = FIXTURES / "qwen3"
    hicache = HICACHE | {"storage_dir": str(tmp_path), "storage_size": "64MB"}
    body = ask(100)
    cluster = start_cluster(mixed(), path, hicache=hicache)
    assert cached_tokens(cluster, body, cold(body, path)) == 0
    cluster.stop()

    yarn = json.dumps({"rope_scaling": {"rope_type": "yarn", "factor": 2}})
    cluster = start_cluster(
        mixed(), path, model={"config_overrides": yarn}, hicache=hicache, admission=PATIENT
    )
    assert cluster.answer(body) != cold(body, path)
    assert cluster.cached_tokens()["storage"] == 0
    assert len(cluster.answer(ask(5000))) == 6
