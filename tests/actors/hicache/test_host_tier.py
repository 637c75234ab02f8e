"""The host tier, and the HiCache manager's death."""

import random
import re
import signal
import time

import pytest
from cluster import mixed, pair, run_baton, write_config
from faults import frozen, send_signal
from streams import ENDLESS, request
from tiers import CACHED, HICACHE, PAGE_BYTES, PAGE_TOKENS, PATIENT, PROMPT, next_turn

POOL = 10 * PAGE_TOKENS
OTHER = request(300, 5, seed=2)  # It pushes all of PROMPT out of such a pool.


@pytest.mark.parametrize("policy", ["through", "back"])
@pytest.mark.parametrize(
    "groups",
    [mixed(kv_tokens=POOL), pair(2, 4, kv_tokens=POOL), pair(8, 1, kv_tokens=POOL)],
    ids=["mixed", "2-4", "8-1"],
)
def test_what_the_devices_evict_comes_back_from_the_host(start_cluster, hits, groups, policy):
    cluster = start_cluster(groups, hicache=HICACHE | {"write_policy": policy}, admission=PATIENT)
    assert [hits(cluster, body) for body in (PROMPT, OTHER)] == [{}, {}]
    assert [hits(cluster, body) for body in (PROMPT, OTHER)] == [{"host": CACHED}] * 2


@pytest.mark.parametrize(("policy", "pages"), [("through", 9), ("back", 0)])
def test_a_page_is_kept_once_however_many_ranks_hold_it(start_cluster, hits, policy, pages):
    cluster = start_cluster(pair(4, 2), hicache=HICACHE | {"write_policy": policy})
    hits(cluster, PROMPT)
    assert cluster.actors()["hicache/manager"]["detail"] == f"{pages} of {16_000_000 // PAGE_BYTES} pages"


def test_a_full_host_tier_keeps_the_start_of_a_prompt(start_cluster, hits):
    hicache = HICACHE | {"host_size": f"{13 * PAGE_BYTES}B"}
    cluster = start_cluster(mixed(kv_tokens=POOL, chunk_tokens=64), hicache=hicache, admission=PATIENT)
    assert [hits(cluster, body) for body in (PROMPT, OTHER, PROMPT)] == [{}, {}, {"host": 4 * PAGE_TOKENS}]


def test_an_answer_outlives_its_group(start_cluster, hits, cold):
    cluster = start_cluster(pair(2, 4), hicache=HICACHE, admission=PATIENT)
    first = request(40, 100, seed=3)
    hits(cluster, first)
    cluster.kill("decode-0/rank-1")
    cluster.wait_for_log("decode-0 is back")
    cluster.wait_until_whole()
    assert hits(cluster, next_turn(first, cold(first))) == {"host": 4 * PAGE_TOKENS}


def test_a_failover_does_not_compute_the_prompt_again(start_cluster, cold):
    cluster = start_cluster(mixed(tp=2), hicache=HICACHE, admission=PATIENT)
    hit = request(4000, 1)
    cluster.answer(hit)
    cluster.wait_until_clean()
    stream = cluster.send(hit | {"max_tokens": 20000}).read(10)
    cluster.kill("mixed-0/rank-1")
    cluster.wait_for_log("mixed-0 is back")
    cluster.wait_for_sequences("mixed-0", 1)
    stream.read(PAGE_TOKENS * cluster.console("audit")["leased_pages"] - 4000).hang_up()
    ending = cluster.ending(stream)
    assert ending["attempts"] == "2"
    assert 0 < int(ending["recomputed_tokens"]) < 4000
    assert stream.tokens == cold(stream.body | {"max_tokens": len(stream.tokens)})


@pytest.mark.parametrize("policy", ["through", "back"])
def test_preempted_requests_swap(start_cluster, cold, policy):
    hicache = HICACHE | {"write_policy": policy}
    cluster = start_cluster(pair(kv_tokens=2048), hicache=hicache, admission=PATIENT)
    streams = [cluster.send(request(20, 1500, seed)) for seed in range(3)]
    assert [stream.finish() for stream in streams] == [cold(stream.body) for stream in streams]
    endings = [cluster.ending(stream) for stream in streams]
    retries = sum(int(ending["attempts"]) - 1 for ending in endings)
    assert retries > 0
    assert sum(int(ending.get("recomputed_tokens", 0)) for ending in endings) <= 3 * PAGE_TOKENS * retries


def test_the_managers_death_costs_hits_and_no_request(start_cluster, hits, cold):
    cluster = start_cluster(pair(2, 2), hicache=HICACHE, admission=PATIENT)
    stream = cluster.send(request(100, ENDLESS)).read(1)
    for restarts in range(1, 4):
        cluster.kill("hicache")
        assert cluster.answer(request(200, 3, restarts)) == cold(request(200, 3, restarts))
        cluster.wait_for_log(rf"(?s)(hicache is back.*){{{restarts}}}")
        cluster.wait_until_whole()
    stream.read(500).hang_up()
    assert stream.tokens == cold(stream.body | {"max_tokens": 500})
    assert cluster.ending(stream)["attempts"] == "1"
    assert cluster.restarts() == {"hicache": 3}
    hits(cluster, request(400, 5, seed=9))
    cluster.kill("prefill-0/rank-0")
    cluster.wait_for_log("prefill-0 is back")
    cluster.wait_until_whole()
    assert hits(cluster, request(400, 1, seed=9)) == {"host": 12 * PAGE_TOKENS}


def test_a_frozen_manager_holds_up_no_request(start_cluster, cold):
    hicache = {"host_size": "16MB", "write_policy": "back"}
    cluster = start_cluster(pair(kv_tokens=POOL), hicache=hicache, recovery={"watchdog": "10m"})
    with frozen(cluster.pid("hicache")):
        for body in (PROMPT, OTHER, PROMPT):
            assert cluster.answer(body) == cold(body)
    cluster.wait_until_clean()
    assert cluster.restarts() == {}


# sglang 26921: copies ended at different times on different ranks, and eviction drifted apart.
# sglang 30760: one rank's storage was slow, and the ranks made different numbers of collective calls.
@pytest.mark.parametrize("policy", ["through", "back"])
def test_single_ranks_lag_under_constant_eviction(start_cluster, cold, storage, policy):
    hicache = storage | {"host_size": f"{20 * PAGE_BYTES}B", "write_policy": policy}
    tables = {"hicache": hicache, "admission": PATIENT, "recovery": {"watchdog": "10m"}}
    cluster = start_cluster(pair(4, 4, kv_tokens=12 * PAGE_TOKENS), **tables)
    ranks = [row["pid"] for path, row in cluster.actors().items() if path.endswith("/executor")]
    chance = random.Random(0)
    for _ in range(25):
        streams = [cluster.send(request(150, 4, chance.randrange(8))) for _ in range(3)]
        for rank in chance.sample(ranks, 3):
            send_signal(rank, signal.SIGSTOP)
            time.sleep(chance.random() / 50)
            send_signal(rank, signal.SIGCONT)
        assert [stream.finish() for stream in streams] == [cold(stream.body) for stream in streams]
    cluster.wait_until_clean()
    assert cluster.restarts() == {}
    assert all(cluster.cached_tokens().values())


def test_check_shows_each_tier_in_bytes_and_tokens(tmp_path, model):
    hicache = {"host_size": "1GB", "storage_dir": "kv", "storage_size": "2TB"}
    plan = run_baton("check", write_config(tmp_path, model, pair(4, 4), hicache=hicache)).stdout
    assert re.search(rf"^host .*\(1 GB\), {10**9 // PAGE_BYTES * PAGE_TOKENS} tokens", plan, re.MULTILINE)
    assert re.search(
        rf"^storage .* {2 * 10**12 // (PAGE_BYTES + 32) * PAGE_TOKENS} tokens", plan, re.MULTILINE
    )
    assert not (tmp_path / "kv").exists()


@pytest.mark.parametrize(("size", "cause"), [("300TB", "is left for it"), ("1kB", "less than one page")])
def test_a_host_size_that_cannot_be_had_is_refused(tmp_path, model, size, cause):
    result = run_baton("check", write_config(tmp_path, model, pair(), hicache={"host_size": size}))
    assert result.returncode == 1
    assert re.search(rf"cluster.toml:2: .*host_size.*{cause}", result.stderr)
