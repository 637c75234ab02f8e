"""A dead rank is a pause: its streams go on, with the same bits."""

import os
import signal
import time

import pytest
from cluster import mixed, pair, wait_until
from faults import freeze, frozen, reset_link, reset_transfers, stick_thread
from streams import ENDLESS, BrokenStreamError, RefusedError, request
from tiny_model import write_model

QUICK = {"watchdog": "1s"}
PATIENT = {"watchdog": "10m", "handoff_timeout": "10m"}


def greedy_and_sampled(cluster):
    return [cluster.send(request(70, ENDLESS, seed)).read(3) for seed in (0, 1)]


@pytest.mark.parametrize(
    ("groups", "rank"),
    [(pair(1, 2), "decode-0/rank-0"), (pair(2, 4), "decode-0/rank-3"), (mixed(tp=2), "mixed-0/rank-1")],
)
def test_streams_wait_for_a_killed_group(start_cluster, goes_on_the_same, groups, rank):
    cluster = start_cluster(groups)
    streams = greedy_and_sampled(cluster)
    cluster.kill(rank)
    goes_on_the_same(cluster, streams, attempts=[2, 2])
    cluster.wait_until_clean()


def test_streams_move_to_a_group_of_another_size(start_cluster, goes_on_the_same):
    groups = [*pair(1, 2), {"role": "decode", "tp": 1}]
    cluster = start_cluster(groups, recovery={"max_restarts": 0})
    stream = cluster.send(request(70, ENDLESS, seed=1)).read(3)
    cluster.kill("decode-0/rank-1")
    goes_on_the_same(cluster, [stream], attempts=[2])
    cluster.wait_until_clean()


# vllm 57082: a broken stream looked finished.
def test_the_official_client_sees_only_a_pause(start_cluster):
    cluster = start_cluster(pair())
    decode = cluster.pid("decode-0/rank-0")
    question = {
        "model": "test",
        "prompt": "Hi",
        "max_tokens": 40,
        "seed": 7,
        "extra_body": {"ignore_eos": True},
    }
    with cluster.openai() as client:
        expected = client.completions.create(**question).choices[0].text
        chunks = client.completions.create(**question | {"max_tokens": ENDLESS}, stream=True)
        os.kill(decode, signal.SIGKILL)
        cluster.wait_for_log("decode-0 is back")
        text = "".join(next(chunks).choices[0].text for _ in range(40))
        chunks.close()
    assert text.startswith(expected.rstrip("\ufffd"))


# sglang 12779: prefill died, and took decode's health with it.
def test_prefill_dies_in_the_middle_of_a_handoff(start_cluster, stalled_handoff, goes_on_the_same):
    cluster = start_cluster(pair(2, 2), recovery=PATIENT)
    prefill = cluster.pid("prefill-0/rank-0")
    decoding = cluster.send(request(70, ENDLESS)).read(3)
    with stalled_handoff(cluster, request(300, ENDLESS, seed=1)) as handing_off:
        os.kill(prefill, signal.SIGKILL)
        cluster.wait_for_log("prefill-0 is back")
    goes_on_the_same(cluster, [decoding, handing_off], attempts=[1, 2])
    assert cluster.restarts() == {"prefill-0": 1}
    cluster.wait_until_clean()


# llama.cpp 27388: generation stopped while health said OK.
@pytest.mark.parametrize("rank", ["decode-0/rank-0", "decode-0/rank-1"])
def test_a_frozen_rank_is_named_and_replaced(start_cluster, goes_on_the_same, rank):
    cluster = start_cluster(pair(1, 2), recovery=QUICK | {"max_restarts": 0})
    pid = cluster.pid(rank)
    streams = greedy_and_sampled(cluster)
    freeze(pid)
    wait_until(lambda: f"{rank} is frozen" in cluster.health()[1], cluster.log)
    goes_on_the_same(cluster, streams, attempts=[2, 2])
    assert f"{rank} is frozen" in cluster.actors()["decode-0"]["detail"]
    cluster.wait_until_clean()


@pytest.mark.parametrize("tp", [1, 2])
def test_a_stuck_executor_is_found_though_its_process_answers(start_cluster, goes_on_the_same, tp):
    cluster = start_cluster(mixed(tp=tp), recovery=QUICK)
    stick_thread(cluster.pid(f"mixed-0/rank-{tp - 1}"), "baton-steps")
    streams = greedy_and_sampled(cluster)
    cluster.wait_for_log("mixed-0 restarts: a step is stuck")
    goes_on_the_same(cluster, streams, attempts=[2, 1])
    cluster.wait_until_clean()


def test_a_paused_machine_restarts_nothing(start_cluster, goes_on_the_same):
    cluster = start_cluster(pair(2, 2), recovery=QUICK)
    pids = sorted(
        {row["pid"] for row in cluster.actors().values()}, key=lambda pid: pid != cluster.process.pid
    )
    streams = greedy_and_sampled(cluster)
    with frozen(*pids):
        time.sleep(2)
    goes_on_the_same(cluster, streams, attempts=[1, 1])
    assert cluster.restarts() == {}


def test_a_step_that_outlasts_the_watchdog_restarts_nothing(start_cluster):
    cluster = start_cluster(pair(2, 1, chunk_tokens=16384), recovery={"watchdog": "100ms"})
    stream = cluster.send(request(16384, 2))
    stream.finish()
    assert cluster.ending(stream)["attempts"] == "1"
    assert cluster.restarts() == {}


# sglang 13054: one transfer error barred a healthy pair for good.
def test_service_returns_after_each_link_is_reset_and_each_side_restarted(start_cluster, cold):
    cluster = start_cluster(pair())

    def serves_the_same(seed):
        assert cluster.answer(request(100, 8, seed)) == cold(request(100, 8, seed))
        cluster.wait_until_clean()

    serves_the_same(0)
    reset_transfers(cluster.pid("prefill-0/rank-0"))
    serves_the_same(1)
    assert cluster.restarts() == {}
    reset_link(cluster.pid("decode-0/rank-0"), cluster.pid("front"))
    serves_the_same(4)
    assert cluster.restarts() == {}
    reset_link(cluster.pid("coordinator"), cluster.pid("decode-0/rank-0"))
    cluster.wait_for_log("decode-0 is back")
    serves_the_same(2)
    cluster.kill("prefill-0/rank-0")
    cluster.wait_for_log("prefill-0 is back")
    serves_the_same(3)


def test_a_lost_link_between_ranks_restarts_their_group(start_cluster, goes_on_the_same):
    cluster = start_cluster(pair(1, 2))
    stream = cluster.send(request(50, ENDLESS, seed=1)).read(5)
    reset_link(cluster.pid("decode-0/rank-1"), cluster.pid("decode-0/rank-0"))
    goes_on_the_same(cluster, [stream], [2])
    assert cluster.restarts() == {"decode-0": 1}


# llm-d 2433: a mismatched pair hung the client. On one host, a restarted rank reads neither file again.
def test_an_edited_config_or_model_cannot_reach_a_restarted_rank(start_cluster, cold, tmp_path):
    cluster = start_cluster(pair(), write_model(tmp_path))
    decode = cluster.pid("decode-0/rank-0")
    write_model(tmp_path, heads=4, kv_heads=2, seed=1)
    cluster.config.write_text(cluster.config.read_text().replace("[model]", '[model]\nkv_dtype = "f32"'))
    os.kill(decode, signal.SIGKILL)
    cluster.wait_for_log("decode-0 is back")
    assert cluster.answer(request(70, 8)) == cold(request(70, 8))


def test_a_group_past_its_budget_gives_quick_503s_and_is_tried_again(start_cluster, cold):
    cluster = start_cluster(pair(), recovery={"max_restarts": 0}, admission={"max_wait": "100ms"})
    cluster.kill("decode-0/rank-0")
    cluster.wait_for_log("decode-0 keeps failing, and starts again in 1 s")
    cluster.wait_until_whole()
    cluster.kill("decode-0/rank-0")
    wait_until(lambda: cluster.health()[0] == 503)
    with pytest.raises(RefusedError, match="503: decode-0 is restarting") as refusal:
        cluster.answer(request(10, 2))
    assert int(refusal.value.retry_after) >= 1
    cluster.wait_for_log("starts again in 2 s")
    cluster.wait_until_whole()
    assert cluster.answer(request(70, 8)) == cold(request(70, 8))


def test_a_stream_waits_no_longer_than_max_pause(start_cluster):
    cluster = start_cluster(pair(), recovery={"max_restarts": 0, "max_pause": "100ms"})
    stream = cluster.send(request(10, ENDLESS)).read(3)
    cluster.kill("decode-0/rank-0")
    with pytest.raises(BrokenStreamError, match="decode-0 is restarting"):
        stream.finish()
    assert cluster.ending(stream)["cause"] == "unavailable"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_the_front_restarts_and_the_ranks_drop_its_requests(start_cluster, cold, number):
    cluster = start_cluster(pair(2, 2), recovery=QUICK)
    front = cluster.pid("front")
    stream = cluster.send(request(70, ENDLESS)).read(3)
    os.kill(front, number)
    with pytest.raises(BrokenStreamError):
        stream.finish()
    assert cluster.answer(request(70, 8)) == cold(request(70, 8))
    cluster.wait_until_clean()
    assert cluster.restarts() == {"front": 1}
