"""The families with experts through whole clusters, and DeepSeek-V4's state on every path."""

import os
import re
import signal

import pytest
from cluster import mixed, pair
from lib.fixture_checks import check_fixture
from paths import FIXTURES, ROOT
from streams import request

V4 = FIXTURES / "deepseek_v4_official"
NAMES = ["qwen3_moe", "deepseek_v3", "deepseek_v4_official", "deepseek_v4_quant"]
PAGE = 256
STATE_PAGES = 4
EDGES = [1, 3, 4, 5, 127, 128, 129, 255, 256, 257, 512, 513]
HICACHE = {"host_size": "64MB", "patience": "1m", "max_storage_wait": "1m"}
PATIENT = {"max_wait": "10m"}


def ask(prompt_tokens, max_tokens=6, seed=1):
    body = request(prompt_tokens, max_tokens, seed)
    return body | {"prompt": [token % 512 for token in body["prompt"]]}


@pytest.fixture
def hits(cold):
    """Asks, demands the bits of a cold run, and says how many tokens were cached."""

    def cached_tokens(cluster, body, path=V4):
        stream = cluster.send(body)
        assert stream.finish() == cold(body, path)
        cluster.wait_until_clean()
        return int(cluster.ending(stream).get("cached_tokens", 0))

    return cached_tokens


@pytest.mark.parametrize("name", NAMES)
def test_a_cluster_agrees_with_transformers(tmp_path, name):
    assert check_fixture(FIXTURES / name, "cpu", 2, tmp_path / "log") < 4e-4


@pytest.mark.parametrize(("name", "tps"), list(zip(NAMES, [(8, 1), (2, 8), (8, 2), (1, 4)], strict=True)))
def test_a_handoff_at_any_edge_gives_the_same_bits(start_cluster, cold, name, tps):
    cluster = start_cluster(pair(*tps, chunk_tokens=100), FIXTURES / name, admission=PATIENT)
    bodies = [ask(length, seed=length) for length in EDGES]
    assert cluster.answer_together(bodies) == [cold(body, FIXTURES / name) for body in bodies]
    cluster.wait_until_clean()


@pytest.mark.parametrize("name", NAMES[:3])
def test_every_tier_gives_the_same_bits(start_cluster, hits, tmp_path, name):
    path = FIXTURES / name
    page = PAGE if path == V4 else 32
    hicache = HICACHE | {"storage_dir": str(tmp_path), "storage_size": "64MB"}
    bodies = [ask(length, seed=length) for length in (255, 256, 257, 512, 600)]
    reusable = [(len(body["prompt"]) - 1) // page * page for body in bodies]

    cluster = start_cluster(mixed(tp=2), path, hicache=hicache, admission=PATIENT)
    assert [hits(cluster, body, path) for body in bodies * 2] == [0] * len(bodies) + reusable
    cluster.kill("mixed-0/rank-1")
    cluster.wait_for_log("mixed-0 is back")
    cluster.wait_until_whole()
    assert [hits(cluster, body, path) for body in bodies] == reusable
    assert cluster.cached_tokens() == {"device": sum(reusable), "host": sum(reusable), "storage": 0}
    cluster.stop()

    cluster = start_cluster(pair(4, 1), path, hicache=hicache, admission=PATIENT)
    assert [hits(cluster, body, path) for body in bodies] == reusable
    assert cluster.cached_tokens()["storage"] == sum(reusable)


def test_storage_serves_a_prefix_longer_than_the_host_up_to_a_regular_checkpoint(start_cluster, tmp_path):
    shape, model = (
        ROOT / "config/shapes/deepseek-v4-narrow",
        {"load_format": "dummy", "context_length": 16384},
    )
    hicache = HICACHE | {"storage_dir": str(tmp_path), "storage_size": "64MB"}
    body = ask(60 * PAGE + 1)
    cluster = start_cluster(mixed(), shape, model=model, hicache=hicache, admission=PATIENT)
    expected = cluster.answer(body)
    cluster.stop()
    page_bytes = 64 * (64 + 32) + 2 * 64
    hicache["host_size"] = f"{50 * page_bytes}B"
    cluster = start_cluster(mixed(), shape, model=model, hicache=hicache, admission=PATIENT)
    assert cluster.answer(body) == expected
    assert cluster.cached_tokens()["storage"] == 32 * PAGE


def test_pages_are_no_hit_until_a_branch_has_its_checkpoint(start_cluster, hits):
    cluster = start_cluster(mixed(), V4)
    bodies = [ask(0) | {"prompt": ask(600)["prompt"] + ask(400, seed=seed)["prompt"]} for seed in (2, 3, 4)]
    assert [hits(cluster, body) for body in bodies] == [0, 0, 2 * PAGE]


@pytest.mark.parametrize("groups", [mixed(), pair(1, 2)], ids=["mixed", "pair"])
def test_the_next_turn_goes_on_from_the_reply(start_cluster, hits, cold, groups):
    cluster = start_cluster(groups, V4, hicache=HICACHE, admission=PATIENT)
    first = ask(200, 600)
    hits(cluster, first)
    reply = [token for token, *_ in cold(first, V4)]
    assert hits(cluster, ask(0) | {"prompt": [*first["prompt"], *reply, 7]}) == 3 * PAGE
    # Three pages and one state checkpoint, once for all ranks.
    assert cluster.actors()["hicache/manager"]["detail"].startswith(f"{3 + STATE_PAGES} of")


@pytest.mark.parametrize("hicache", [{}, {"hicache": HICACHE}], ids=["recomputed", "swapped"])
def test_preempted_requests_give_the_same_bits(start_cluster, cold, hicache):
    groups = mixed(kv_tokens=8 * PAGE)
    cluster = start_cluster(groups, V4, admission=PATIENT, **hicache)
    streams = [cluster.send(ask(20, 1500, seed)) for seed in range(2)]
    assert [stream.finish() for stream in streams] == [cold(stream.body, V4) for stream in streams]
    assert sum(int(cluster.ending(stream)["attempts"]) for stream in streams) > len(streams)
    cluster.wait_until_clean()


@pytest.mark.parametrize("name", NAMES[:3])
def test_a_failover_gives_the_same_bits(start_cluster, cold, name):
    cluster = start_cluster(pair(1, 2), FIXTURES / name, hicache=HICACHE, admission=PATIENT)
    victim = cluster.pid("decode-0/rank-1")
    stream = cluster.send(ask(300, 1500)).read(3)
    os.kill(victim, signal.SIGKILL)
    assert stream.finish() == cold(stream.body, FIXTURES / name)
    ending = cluster.ending(stream)
    assert ending["attempts"] == "2"
    cluster.wait_until_clean()


def test_a_running_request_is_charged_its_state(start_cluster):
    cluster = start_cluster(mixed(), V4, cluster={"prefix_cache": False})
    stream = cluster.send(ask(10, 4000)).read(1)
    detail = cluster.actors()["mixed-0/rank-0"]["detail"]
    stream.hang_up()
    assert int(re.match(r"1 sequences, (\d+) of", detail)[1]) >= 2 + STATE_PAGES


def test_chat_has_deepseek_v4s_encoding(start_cluster):
    client = start_cluster(mixed(), V4).openai()
    greedy = {"model": "test", "max_tokens": 8, "temperature": 0}
    modes = [({}, "</think>", "content"), ({"thinking": True}, "<think>", "reasoning_content")]
    for arguments, opening, field in modes:
        chat = client.chat.completions.create(
            messages=[{"role": "user", "content": "Hi"}],
            extra_body={"chat_template_kwargs": arguments},
            **greedy,
        )
        prompt = f"<｜begin▁of▁sentence｜><｜User｜>Hi<｜Assistant｜>{opening}"
        assert (
            getattr(chat.choices[0].message, field)
            == client.completions.create(prompt=prompt, **greedy).choices[0].text
        )
