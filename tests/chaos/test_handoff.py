"""However late, a hand-off never gives a request the wrong KV. The simulator has each story step by step."""

import os
import signal
from contextlib import ExitStack

from cluster import pair
from faults import frozen
from streams import request

PATIENT = {"watchdog": "10m", "handoff_timeout": "10m"}
POOL = 1024


def serves_nearly_the_whole_pool(cluster, cold):
    cluster.wait_until_clean()
    body = request(POOL - 24, 20, seed=5)
    assert cluster.answer(body) == cold(body)


# sglang 24527: prefill's late write landed in pages that decode had given to another request.
def test_the_kv_of_a_cancelled_request_comes_late(start_cluster, stalled_handoff, cold):
    cluster = start_cluster(pair(2, 2, kv_tokens=POOL), recovery=PATIENT)
    with stalled_handoff(cluster, request(900, 20)) as first:
        first.hang_up()
        assert cluster.ending(first)["cause"] == "hang_up"
        second = cluster.send(request(900, 20, seed=1))
    assert second.finish() == cold(second.body)
    serves_nearly_the_whole_pool(cluster, cold)


# vllm 46283: decode held pages for a word from a prefill that had died.
def test_a_stalled_handoff_is_cancelled_and_then_prefill_dies(start_cluster, stalled_handoff, cold):
    cluster = start_cluster(pair(2, 2, kv_tokens=POOL), recovery=PATIENT)
    prefill = cluster.pid("prefill-0/rank-0")
    with stalled_handoff(cluster, request(900, 20)) as stream:
        stream.hang_up()
        os.kill(prefill, signal.SIGKILL)
        cluster.wait_for_log("prefill-0 is back")
    serves_nearly_the_whole_pool(cluster, cold)
    assert cluster.restarts() == {"prefill-0": 1}


# vllm 21570: prefill freed its pages on a timer, and decode read them afterwards.
def test_decode_is_paused_while_the_pool_of_prefill_churns(start_cluster, stalled_handoff, cold):
    groups = pair(2, 2, kv_tokens=POOL, chunk_tokens=POOL)
    cluster = start_cluster(groups, recovery=PATIENT | {"handoff_timeout": "200ms"})
    with stalled_handoff(cluster, request(400, 20)) as stream:
        cluster.wait_for_sequences("decode-0", 2)  # The attempt that timed out, and the next.
        for seed in range(5):
            # One token needs no decode group. The rest of the pool is promised to the next attempt.
            cluster.answer(request(POOL - 450, 1, seed))
    assert stream.finish() == cold(stream.body)
    serves_nearly_the_whole_pool(cluster, cold)


# Mooncake 4247: a transfer timed out, and then wrote anyway.
def test_prefill_is_frozen_past_the_timeout_and_thawed(start_cluster, stalled_handoff, cold):
    cluster = start_cluster(pair(2, 2, kv_tokens=POOL), recovery=PATIENT | {"handoff_timeout": "2s"})
    prefill = [cluster.pid(f"prefill-0/rank-{rank}") for rank in (0, 1)]
    with ExitStack() as prefill_frozen:
        with stalled_handoff(cluster, request(400, 20)) as stream:
            prefill_frozen.enter_context(frozen(*prefill))
            cluster.wait_for_sequences("decode-0", 2)  # The attempt that timed out, and the next.
        later = cluster.send(request(400, 20, seed=1))
    assert stream.finish() == cold(stream.body)
    assert later.finish() == cold(later.body)
    serves_nearly_the_whole_pool(cluster, cold)
    assert cluster.restarts() == {}
