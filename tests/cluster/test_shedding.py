"""Under a flood the queue is kept short, decode helps prefill, and a slow client holds up only itself."""

import os
from pathlib import Path

import pytest
from cluster import fetch, mixed, pair, wait_until
from faults import frozen
from streams import ENDLESS, ENDLESS_WAIT, SLOW_DUMMY, RefusedError, request


def test_the_queue_sees_the_first_refusal_and_the_gateway_makes_the_rest(start_cluster):
    """A refusal starts the shedding, so one that the queue never heard of would leave it long."""
    limits = {"max_queued_requests": 1, **ENDLESS_WAIT}
    cluster = start_cluster(pair(max_running_requests=1, **SLOW_DUMMY), admission=limits)
    running = cluster.send(request(10, ENDLESS)).read(1)
    queued = cluster.send(request(10, 2))
    cluster.wait_for_audit(live_requests=2)

    def is_refused_by_the_gateway():
        with pytest.raises(RefusedError, match="429"):
            cluster.answer(request(10, 2))
        return "cause=overloaded status=429" in cluster.log()

    assert not is_refused_by_the_gateway()
    cluster.wait_for_log("cause=overloaded prompt_tokens=10")
    wait_until(is_refused_by_the_gateway)
    running.hang_up()
    assert len(queued.finish()) == 2
    cluster.wait_until_clean()
    assert len(cluster.answer(request(10, 2))) == 2


def causes_in(cluster):
    return [finding["cause"] for finding in cluster.poll("why")["findings"]]


def loads_in(cluster):
    """Each group's last report, as the admission queue has it."""
    accounts = cluster.console("inspect front/admission")["registry"]["accounts"]
    return {each["load"]["group"]: each["load"] for each in accounts}


def is_idle_and_measured(load):
    return bool(load.get("cost")) and "sequences" not in load


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="groups that share a core do not lend")
def test_decode_prefills_what_would_be_refused_and_gives_the_same_bits(start_cluster, cold):
    """The lent request asks for one token. Whether decode lends to a longer one depends on how fast prefill
    is, since the streams of such requests must fit in decode's slots."""
    limits = {"max_queued_requests": 0, "max_token_gap": "10m"}
    cluster = start_cluster(pair(), admission=limits, recovery={"watchdog": "10m"})
    cluster.answer(request(600, 2))
    wait_until(lambda: all(map(is_idle_and_measured, loads_in(cluster).values())))
    first, lent, refused = request(600, 2, seed=1), request(600, 1, seed=2), request(600, 1, seed=3)
    with frozen(cluster.pid("prefill-0/rank-0")):
        held = cluster.send(first)
        wait_until(lambda: "sequences" in loads_in(cluster)["decode-0"])
        assert cluster.answer(lent) == cold(lent)
        cluster.console("set max_token_gap 0s")
        with pytest.raises(RefusedError, match="429"):
            cluster.answer(refused)
    assert held.finish() == cold(first)
    assert cluster.metrics()["baton_lent_prompts_total"] == 1

    # Decode has cached the pages that it prefilled, and now decodes from them.
    cluster.wait_until_clean()
    wait_until(lambda: all(map(is_idle_and_measured, loads_in(cluster).values())))
    longer = lent | {"max_tokens": 8}
    assert cluster.answer(longer) == cold(longer)


def test_a_slow_reader_is_paused_and_preempted_and_loses_no_bit(start_cluster, cold):
    cluster = start_cluster(mixed(max_running_requests=1))
    body = request(10, 2500, seed=1, logprobs=128)
    slow = cluster.send(body).read(1)
    wait_until(lambda: cluster.metrics()['baton_requests_live{stage="paused"}'] == 1)
    assert causes_in(cluster) == ["slow_clients"]
    assert cluster.answer(request(10, 2)) == cold(request(10, 2))
    assert slow.finish() == cold(body)
    assert int(cluster.ending(slow)["attempts"]) > 1


def test_every_response_is_counted_by_route_and_status(start_cluster):
    cluster = start_cluster(mixed(), server={"api_key": "right"})
    assert fetch(cluster.port, "POST", "/v1/completions", {"prompt": "a"}, key="wrong")[0] == 401
    assert fetch(cluster.port, "GET", "/any/path", key="right")[0] == 404
    metrics = cluster.metrics(cluster.port)
    assert metrics['baton_http_responses_total{route="/v1/completions",status="401"}'] == 1
    assert metrics['baton_http_responses_total{route="other",status="404"}'] == 1


def test_a_flood_has_a_warning_and_few_lines_in_the_log(start_cluster):
    cluster = start_cluster(mixed(max_running_requests=1, **SLOW_DUMMY), admission={"max_queued_requests": 0})
    running = cluster.send(request(10, ENDLESS)).read(1)
    for _ in range(300):
        with pytest.raises(RefusedError):
            cluster.answer(request(10, 2))
    running.hang_up()
    assert cluster.log().count("overload began") == 1
    assert 100 <= cluster.log().count("cause=overloaded") < 300


def test_the_answers_of_one_request_give_way_and_count_as_no_refusal(start_cluster):
    groups = mixed(max_running_requests=8, **SLOW_DUMMY)
    cluster = start_cluster(groups, admission={"max_queued_requests": 2})
    status, _ = fetch(cluster.port, "POST", "/v1/completions", request(10, 4, seed=1, n=24))
    metrics = cluster.metrics()
    assert (status, metrics['baton_requests_ended_total{cause="length"}']) == (200, 24)
    assert metrics['baton_requests_ended_total{cause="deferred"}'] > 0
    assert metrics['baton_requests_ended_total{cause="overloaded"}'] == 0


def test_the_front_gives_a_huge_requests_memory_back(start_cluster):
    cluster = start_cluster(mixed())
    status = Path(f"/proc/{cluster.pid('front')}/status")

    def megabytes(field):
        return int(status.read_text().split(field)[1].split()[0]) // 1024

    before = megabytes("VmRSS:")
    messages = [{"role": "user", "content": "word " * 40}] * 50_000
    assert fetch(cluster.port, "POST", "/v1/chat/completions", {"messages": messages})[0] == 400
    assert megabytes("VmHWM:") > before + 40
    wait_until(lambda: megabytes("VmRSS:") < before + 15)
