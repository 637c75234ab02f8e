"""Several gateways in front of one coordinator, which needs no etcd."""

import signal
from http.client import IncompleteRead

import pytest
from cluster import run_baton, wait_until
from fleet import on
from streams import ENDLESS, BrokenStreamError, RefusedError, request


def test_gateways_share_the_cache_and_the_queue(fleet, cold):
    groups = [on("c", "mixed", max_running_requests=1)]
    first = fleet.configure(groups, fronts="ab", admission={"max_queued_requests": 1}).start_all()
    second = fleet.nodes["b"]
    body = request(200, 4)
    assert first.answer(body) == second.answer(body) == cold(body)
    assert first.cached_tokens()["device"] == 192

    running = first.send(request(10, ENDLESS)).read(1)
    waiting = second.send(body)
    wait_until(lambda: first.actors()["front/admission"]["detail"].startswith("1 waiting"))
    with pytest.raises(RefusedError, match=r"429.*max_queued_requests is 1"):
        first.answer(request(20, 2))
    running.hang_up()
    assert waiting.finish() == cold(body)


def test_an_abort_reaches_every_gateway_or_says_that_it_did_not(fleet):
    first = fleet.configure([on("c", "mixed")], fronts="ab").start_all()
    second = fleet.nodes["b"]
    named, other = (first.send(request(10, ENDLESS, seed)).read(1) for seed in (0, 1))
    assert second.post("/abort_request", {"rid": named.id})[0] == 200
    named.finish()
    assert named.finish_reason == "abort"
    assert [row["request"] for row in first.console("top")["requests"]] == [other.id]
    assert second.post("/abort_request", {"abort_all": True})[0] == 200
    other.finish()
    assert other.finish_reason == "abort"

    fleet.kill("a")
    status, text = second.post("/abort_request", {"abort_all": True})
    assert status == 503 and "Only this gateway's requests" in text


def test_streams_wait_for_the_first_node_and_groups_stay(fleet, go_on_the_same):
    fleet.configure([on("c", "prefill"), on("c", "decode")], fronts="ab").start_all()
    second = fleet.nodes["b"]
    stream = second.send(request(70, ENDLESS, seed=1)).read(3)
    fleet.kill("a")
    wait_until(lambda: second.health()[0] == 503)
    first = fleet.start("a").wait_until_started()
    assert go_on_the_same(second, [stream]) == [2]
    assert first.restarts() == {}


def test_a_stream_is_resumed_at_another_gateway(fleet, cold):
    fleet.configure([on("c", "prefill"), on("c", "decode")], fronts="ab").start_all()
    body = request(70, ENDLESS, seed=1, resumable=True)
    broken = fleet.nodes["b"].send(body).read(30)
    fleet.kill("b")
    with pytest.raises((BrokenStreamError, ConnectionError, IncompleteRead)):
        broken.finish()
    first = fleet.nodes["a"]
    rest = first.send(body, resumes=broken).read(len(broken.tokens) + 30)
    rest.hang_up()
    assert rest.id == broken.id
    assert rest.tokens == cold(request(70, len(rest.tokens), seed=1))
    generated = int(first.ending(rest)["output_tokens"]) - (len(broken.tokens) - 1)
    assert generated >= 31
    assert int(first.ending(rest)["cached_tokens"]) == 70
    assert int(first.ending(rest)["resumed_tokens"]) == len(broken.tokens) - 1
    assert first.console(f"request {rest.id}")["ending"] in first.log()
    assert first.console("inspect front/gateway")["meter"]["vitals"]["counts"]["output_tokens"] == str(
        generated
    )


def test_a_frozen_gateway_holds_up_no_other(fleet, go_on_the_same, cold):
    groups = [on("c", "mixed", max_running_requests=2)]
    first = fleet.configure(groups, fronts="ab", recovery={"watchdog": "2s"}).start_all()
    second = fleet.nodes["b"]
    streams = [second.send(request(70, ENDLESS, seed)).read(3) for seed in (0, 1)]
    second.signal_all(signal.SIGSTOP)
    assert first.answer(request(50, 20)) == cold(request(50, 20))
    first.wait_for_log("dropped the requests of front@b")
    second.signal_all(signal.SIGCONT)
    first.wait_until_whole()
    assert min(go_on_the_same(second, streams, retried=all)) > 1


def test_tokens_go_round_a_cut_between_a_gateway_and_a_group(hosts, go_on_the_same, cold):
    first = hosts.configure([on("c", "mixed")], fronts="ab", recovery={"watchdog": "2s"}).start_all()
    second = hosts.nodes["b"]
    stream = second.send(request(70, ENDLESS, seed=1)).read(3)
    hosts.network.drop("b", "c")
    hosts.network.drop("c", "b")
    assert go_on_the_same(second, [stream]) == [2]
    assert second.answer(request(50, 20)) == cold(request(50, 20))
    hosts.network.heal()

    def goes_straight():
        assert second.answer(request(50, 20)) == cold(request(50, 20))
        (outlet,) = first.console("inspect mixed-0/rank-0")["outlets"]["outlets"]
        return "is_lost" not in outlet

    wait_until(goes_straight)
    assert first.restarts() == {}


def test_certificates_without_the_secret_are_renewed(fleet):
    fleet.configure([on("b", "mixed")], fronts="ab")
    for file in (fleet.folder / "tls").iterdir():
        file.write_text(file.read_text().partition("-----END BATON CLUSTER SECRET-----\n")[2])
    fleet.start("a")
    assert "baton certs --renew" in fleet.last_words("a")
    assert run_baton("certs", fleet.config, "--renew").returncode == 0
    fleet.start_all()


def test_a_refusal_names_only_a_few_of_many_missing_groups(fleet):
    first = fleet.configure([on("b", "mixed", replicas=30)]).start("a")
    first.wait_for_log("waiting for node b")
    # An actor is listed while its process still starts. It has a mailbox once it answers.
    wait_until(lambda: first.actors().get("front/admission", {}).get("mailbox") is not None)
    reason = wait_until(lambda: first.console("inspect front/admission").get("gate", {}).get("reason"))
    assert reason.count("is awaited from node b") == 8 and reason.endswith("and more groups")
