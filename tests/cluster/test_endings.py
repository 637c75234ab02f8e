"""However a request ends, it ends once, with a cause, and frees everything on every rank."""

import os
import signal

import openai
import pytest
from cluster import mixed, pair, wait_until
from streams import ENDLESS, ENDLESS_WAIT, SLOW_DUMMY, BrokenStreamError, RefusedError, request

NO_FAILOVER = {"max_attempts": 1}
RANKS = ["prefill-0/rank-0", "prefill-0/rank-1", "decode-0/rank-0", "decode-0/rank-1"]


@pytest.mark.parametrize("groups", [pair(2, 4), mixed(tp=2)], ids=["pair", "mixed"])
def test_a_hang_up_during_decode(start_cluster, groups):
    cluster = start_cluster(groups)
    stream = cluster.send(request(100, ENDLESS)).read(5)
    audit = cluster.console("audit")
    assert audit["live_requests"] == 1
    assert audit["leased_pages"] >= 4
    stream.hang_up()
    assert cluster.ending(stream)["cause"] == "hang_up"
    cluster.wait_until_clean()
    assert cluster.restarts() == {}


@pytest.mark.parametrize("streaming", [True, False])
def test_a_hang_up_during_prefill(start_cluster, streaming):
    cluster = start_cluster(pair(2, 2, chunk_tokens=8))
    stream = cluster.send(request(ENDLESS, 5, stream=streaming))
    cluster.wait_for_sequences("prefill-0", 1)
    stream.hang_up()
    cluster.wait_for_log(f"cause=hang_up prompt_tokens={ENDLESS} output_tokens=0")
    cluster.wait_until_clean()


def test_a_stop_string_frees_the_rest(start_cluster):
    cluster = start_cluster(pair())
    stream = cluster.send(request(10, ENDLESS, seed=1, stop="e"))
    stream.finish()
    assert stream.finish_reason == "stop"
    assert cluster.ending(stream)["cause"] == "stop_string"
    cluster.wait_until_clean()


@pytest.mark.parametrize("rank", RANKS)
def test_a_killed_rank_restarts_its_whole_group_and_no_other(start_cluster, cold, rank):
    cluster = start_cluster(pair(2, 2))
    group = rank.split("/")[0]
    before = cluster.actors()
    cluster.kill(rank)
    cluster.wait_for_log(f"{group} restarts: {rank} was killed by SIGKILL")
    cluster.wait_until_whole()
    after = cluster.actors()
    for path in RANKS:
        assert (after[path]["pid"] != before[path]["pid"]) == path.startswith(group)
    assert cluster.restarts() == {group: 1}
    assert cluster.answer(request(70, 8)) == cold(request(70, 8))
    cluster.wait_until_clean()


def test_without_failover_a_killed_rank_ends_its_streams_with_an_error(start_cluster):
    cluster = start_cluster(pair(2, 2), recovery=NO_FAILOVER)
    stream = cluster.send(request(50, ENDLESS)).read(3)
    with cluster.openai() as client:
        official = client.completions.create(
            model="test", prompt="Hi", max_tokens=ENDLESS, stream=True, extra_body={"ignore_eos": True}
        )
        cluster.kill("decode-0/rank-1")
        with pytest.raises(openai.APIError, match="decode-0/rank-"):
            list(official)
    with pytest.raises(BrokenStreamError, match="decode-0/rank-"):
        stream.finish()
    assert cluster.ending(stream)["cause"] == "failed"
    cluster.wait_until_clean()


def test_the_queue_is_bounded(start_cluster):
    limits = {"max_queued_requests": 2, **ENDLESS_WAIT}
    cluster = start_cluster(pair(max_running_requests=1, **SLOW_DUMMY), admission=limits)
    running = cluster.send(request(10, ENDLESS)).read(1)
    queued = [cluster.send(request(10, 2)) for _ in range(2)]
    cluster.wait_for_audit(live_requests=3)
    with pytest.raises(RefusedError, match="429: .*max_queued_requests") as refusal:
        cluster.answer(request(10, 2))
    assert int(refusal.value.retry_after) >= 1
    running.hang_up()
    assert [len(stream.finish()) for stream in queued] == [2, 2]
    cluster.wait_until_clean()


def test_a_request_that_can_never_fit_is_a_400(start_cluster):
    cluster = start_cluster(pair(kv_tokens=256))
    assert len(cluster.answer(request(200, 56))) == 56
    for body in (request(300, 1), request(200, 57)):
        with pytest.raises(RefusedError, match="400"):
            cluster.answer(body)


def test_a_signal_lets_open_streams_finish_and_refuses_new_ones(start_cluster):
    cluster = start_cluster(pair())
    decode = cluster.pid("decode-0/rank-0")
    os.kill(decode, signal.SIGSTOP)
    stream = cluster.send(request(10, 50))
    cluster.wait_for_audit(live_requests=1)
    cluster.process.send_signal(signal.SIGINT)
    wait_until(lambda: cluster.health()[0] == 503)
    with pytest.raises(RefusedError, match="503: .*shutting down"):
        cluster.answer(request(10, 2))
    os.kill(decode, signal.SIGCONT)
    assert len(stream.finish()) == 50
    assert cluster.process.wait() == 0


def test_a_drain_ends_what_outlasts_it_with_an_error(start_cluster):
    cluster = start_cluster(pair(), server={"drain_timeout": "100ms"})
    stream = cluster.send(request(10, ENDLESS)).read(1)
    cluster.process.terminate()
    with pytest.raises(BrokenStreamError, match="shutting down"):
        stream.finish()
    assert cluster.process.wait() == 0
