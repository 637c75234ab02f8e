"""The prefix cache on the devices, which needs no [hicache] table."""

import pytest
from cluster import mixed, pair, wait_until
from streams import RefusedError, request
from tiers import CACHED, PAGE_TOKENS, PATIENT, PROMPT, next_turn


@pytest.mark.parametrize("groups", [mixed(), pair(), pair(4, 2)], ids=["mixed", "pair", "tp4-tp2"])
def test_a_prompt_is_computed_once(start_cluster, hits, groups):
    cluster = start_cluster(groups)
    assert hits(cluster, PROMPT) == {}
    assert hits(cluster, PROMPT) == {"device": CACHED}
    for common in (1, 31, 32, 33, 64, 299):
        body = PROMPT | {"prompt": [*PROMPT["prompt"][:common], *request(200, 1, common + 1000)["prompt"]]}
        assert hits(cluster, body).get("device", 0) == common // PAGE_TOKENS * PAGE_TOKENS


def test_the_last_token_is_always_computed(start_cluster, hits):
    cluster = start_cluster(pair())
    assert [hits(cluster, request(64, 3)) for _ in range(2)] == [{}, {"device": 32}]


def test_the_official_client_sees_cached_tokens(start_cluster):
    client = start_cluster(pair()).openai()
    ask = {"model": "test", "prompt": PROMPT["prompt"], "max_tokens": 2}
    assert client.completions.create(**ask).usage.prompt_tokens_details.cached_tokens == 0
    assert client.completions.create(**ask).usage.prompt_tokens_details.cached_tokens == CACHED
    *_, last = client.completions.create(**ask, stream=True, stream_options={"include_usage": True})
    assert last.usage.prompt_tokens_details.cached_tokens == CACHED


# At 31 tokens the one that prefill samples fills a page.
@pytest.mark.parametrize("prompt_tokens", [30, 31, 32])
def test_the_next_turn_hits_the_answer(start_cluster, hits, cold, prompt_tokens):
    cluster = start_cluster(pair(2, 1))
    first = request(prompt_tokens, 110, seed=3)
    hits(cluster, first)
    assert hits(cluster, next_turn(first, cold(first))) == {"device": 4 * PAGE_TOKENS}


def test_requests_that_come_together_compute_their_prefix_once(start_cluster, cold):
    cluster = start_cluster(pair(replicas=2), admission=PATIENT)
    prefix = request(100 * PAGE_TOKENS, 1)["prompt"]
    bodies = [request(1, 3, seed) | {"prompt": [*prefix, seed]} for seed in range(6)]
    assert cluster.answer_together(bodies) == [cold(body) for body in bodies]
    assert cluster.cached_tokens()["device"] == 5 * len(prefix)


def test_requests_share_the_pages_of_their_prefix(start_cluster):
    """Each alone takes most of the pool."""
    cluster = start_cluster(mixed(kv_tokens=32768), admission=PATIENT)
    body = request(17000, 15000)
    first = cluster.send(body).read(1)
    second = cluster.send(body | {"max_tokens": 2})
    assert second.finish() == first.read(2).tokens[:2]
    assert cluster.console("audit")["leased_pages"] > 0
    first.hang_up()


def test_a_client_that_gives_up_and_tries_again_makes_progress(start_cluster, hits):
    cluster = start_cluster(pair(chunk_tokens=32))
    body = request(12000, 2)
    stream = cluster.send(body)
    wait_until(lambda: ", 0 cached" not in cluster.actors()["prefill-0/rank-0"]["detail"])
    stream.hang_up()
    cluster.wait_until_clean()
    assert hits(cluster, body)["device"] > 0


def test_a_request_goes_to_the_group_that_has_its_prefix(start_cluster, hits):
    cluster = start_cluster(mixed(replicas=3))
    bodies = [request(300, 2, seed) for seed in range(5)]
    assert [hits(cluster, body) for body in bodies] == [{}] * 5
    assert [hits(cluster, body) for body in bodies] == [{"device": CACHED}] * 5


def test_a_new_front_learns_what_the_groups_have(start_cluster, hits):
    cluster = start_cluster(mixed(replicas=2))
    bodies = [request(300, 2, seed) for seed in range(2)]
    cluster.answer_together(bodies)
    cluster.kill("front")
    cluster.wait_for_log("front is back")
    cluster.wait_until_whole()
    assert [hits(cluster, body) for body in reversed(bodies)] == [{"device": CACHED}] * 2


def test_a_salt_keeps_tenants_apart(start_cluster, hits):
    cluster = start_cluster(pair())
    salts = [None, "a", "b", "a", ""]
    found = [hits(cluster, PROMPT | {"cache_salt": salt}).get("device", 0) for salt in salts]
    assert found == [0, 0, 0, CACHED, CACHED]


@pytest.mark.parametrize("salt", [7, "x" * 1025])
def test_a_bad_salt_is_refused(start_cluster, salt):
    with pytest.raises(RefusedError, match="400: 'cache_salt'"):
        start_cluster(mixed()).answer(PROMPT | {"cache_salt": salt})


def test_a_flush_forgets_all_and_disturbs_no_stream(start_cluster, hits, cold):
    cluster = start_cluster(pair())
    hits(cluster, PROMPT)
    running = cluster.send(request(100, 2000, seed=2)).read(1)
    cluster.flush_cache()
    assert running.finish() == cold(running.body)
    assert hits(cluster, PROMPT) == {}
    assert hits(cluster, PROMPT) == {"device": CACHED}


def test_the_cache_can_be_turned_off(start_cluster, hits):
    cluster = start_cluster(pair(), cluster={"prefix_cache": False})
    assert [hits(cluster, PROMPT) for _ in range(2)] == [{}, {}]
