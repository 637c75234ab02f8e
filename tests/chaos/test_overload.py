"""Too much load is refused, leaves nothing behind, and counts against no group."""

import json
import random
import re
import signal
import time

import pytest
from cluster import mixed, pair, run_baton, wait_until
from faults import send_signal
from streams import ENDLESS, SLOW_DUMMY, RefusedError, request

POOL = 2048
SLOTS = 4


def serves_nearly_the_whole_pool(cluster, cold):
    cluster.wait_until_clean()
    body = request(POOL - 24, 20, seed=5)
    assert cluster.answer(body) == cold(body)
    assert cluster.restarts() == {}


def outcome_of(stream, cold):
    try:
        assert stream.finish() == cold(stream.body)
    except RefusedError as refusal:
        assert int(refusal.retry_after) >= 1
        return refusal.status
    return 200


# sglang 9266: aborts leaked decode's slots until it took nothing.
def test_clients_that_leave_at_random_leak_nothing(start_cluster, cold):
    cluster = start_cluster(pair(2, 2, kv_tokens=POOL, max_running_requests=SLOTS, chunk_tokens=32))
    chance = random.Random(0)
    for _ in range(20):
        streams = [cluster.send(request(chance.randint(1, 400), 1000, seed)) for seed in range(10 * SLOTS)]
        chance.shuffle(streams)
        for stream in streams:
            time.sleep(chance.random() / 200)
            stream.hang_up()
        cluster.wait_until_clean()
    serves_nearly_the_whole_pool(cluster, cold)


# sglang 11809: requests piled up before bootstrap. sglang 28175: a refused stream got status 200.
# benchmarks/overload measures the goodput, and how quick the refusals are.
@pytest.mark.parametrize("times", [2, 5, 10])
def test_a_burst_is_served_up_to_the_bound_and_refused_beyond(start_cluster, cold, times):
    groups = pair(kv_tokens=2 * ENDLESS, max_running_requests=SLOTS)
    cluster = start_cluster(groups, admission={"max_queued_requests": 2, "max_wait": "1h"})
    running = [cluster.send(request(10, ENDLESS)).read(1) for _ in range(SLOTS)]
    burst = [cluster.send(request(40, 4, seed)) for seed in range(times * SLOTS)]
    wait_until(lambda: sum(stream.has_news() for stream in burst) >= len(burst) - 2)
    cluster.wait_for_audit(live_requests=SLOTS + 2)
    for stream in running:
        stream.hang_up()
    assert sorted(outcome_of(stream, cold) for stream in burst) == [200] * 2 + [429] * (len(burst) - 2)
    serves_nearly_the_whole_pool(cluster, cold)


def test_nobody_waits_past_max_wait(start_cluster):
    cluster = start_cluster(pair(max_running_requests=1, **SLOW_DUMMY), admission={"max_wait": "300ms"})
    running = cluster.send(request(10, ENDLESS)).read(1)
    with pytest.raises(RefusedError, match="429"):
        cluster.answer(request(10, 2))
    assert cluster.console("audit")["live_requests"] >= 1
    running.hang_up()


# sglang 28651: prefill's aborts never reached decode, and throughput stayed low for over an hour.
def test_service_is_normal_after_a_storm_of_impatient_clients(start_cluster, cold, tmp_path):
    cluster = start_cluster(pair(kv_tokens=POOL, max_running_requests=SLOTS))
    load = ["--rate", "400", "--duration", "2", "--prompt-tokens", "1000", "--output-tokens", "500"]
    habits = ["--patience", "0.05", "--retries", "1", "--ignore-retry-after", "--retry-delay", "0.01"]
    run_baton("bench", "--url", cluster.url, "--token-ids", *load, *habits, "--json", tmp_path / "storm.json")
    outcomes = [each["outcome"] for each in json.loads((tmp_path / "storm.json").read_text())["tries"]]
    assert set(outcomes) <= {"completed", "refused", "gave_up"}
    assert "gave_up" in outcomes
    serves_nearly_the_whole_pool(cluster, cold)
    calm = [cluster.send(request(100, 8, seed)) for seed in range(SLOTS // 2)]
    assert [outcome_of(stream, cold) for stream in calm] == [200] * len(calm)


# sglang 27221: each rank judged a timeout by its own clock.
def test_single_ranks_are_paused_while_waits_run_out(start_cluster, cold):
    groups = pair(4, 4, kv_tokens=POOL, max_running_requests=2)
    cluster = start_cluster(groups, admission={"max_wait": "200ms"}, recovery={"watchdog": "10m"})
    ranks = [row["pid"] for path, row in cluster.actors().items() if path.endswith("/executor")]
    streams = []
    for round_, rank in enumerate(ranks):
        send_signal(rank, signal.SIGSTOP)
        streams += [cluster.send(request(60, 4, seed)) for seed in range(3)]
        time.sleep(0.165 + 0.01 * round_)
        send_signal(rank, signal.SIGCONT)
    assert 429 in [outcome_of(stream, cold) for stream in streams]
    cluster.wait_until_clean()
    assert cluster.restarts() == {}


# sglang 6857: preempted requests waited for a handshake that was already over.
@pytest.mark.parametrize("groups", [pair(2, 1, kv_tokens=POOL), mixed(kv_tokens=POOL)], ids=["pair", "mixed"])
def test_outputs_of_three_times_the_pool_are_all_the_same(start_cluster, cold, groups):
    cluster = start_cluster(groups, admission={"max_wait": "1h"})
    streams = [cluster.send(request(20, POOL // 2, seed)) for seed in range(6)]
    assert [outcome_of(stream, cold) for stream in streams] == [200] * 6
    assert max(int(cluster.ending(stream)["attempts"]) for stream in streams) > 1
    serves_nearly_the_whole_pool(cluster, cold)


# sglang 18701: what was kept for preempted requests stayed after they were aborted.
def test_preempted_requests_that_hang_up_leave_nothing(start_cluster, cold):
    cluster = start_cluster(pair(kv_tokens=POOL), admission={"max_wait": "1h"})
    for round_ in range(1, 5):
        streams = [cluster.send(request(20, POOL - 20, seed)) for seed in range(6)]
        streams[0].read(POOL // 2)
        for stream in reversed(streams):
            stream.hang_up()
        cluster.wait_until_clean()
        assert len(re.findall(r"cause=hang_up .* attempts=[2-9]", cluster.log())) >= round_
    serves_nearly_the_whole_pool(cluster, cold)


def test_a_client_that_reads_nothing_holds_no_pages_and_slows_nobody(start_cluster, cold):
    cluster = start_cluster(pair(kv_tokens=POOL))
    slow = cluster.send(request(20, POOL - 20, logprobs=20)).read(1)
    assert cluster.ending(slow)["cause"] == "length"
    serves_nearly_the_whole_pool(cluster, cold)
    assert slow.finish() == cold(slow.body)
