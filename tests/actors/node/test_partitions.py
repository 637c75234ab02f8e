"""Three hosts on a network that fails. Streams keep their bits, and nothing stays held."""

import signal
from http.client import IncompleteRead

import pytest
from cluster import wait_until
from fleet import on
from streams import ENDLESS, BrokenStreamError, request

QUICK = {"watchdog": "2s", "handoff_timeout": "2s", "max_attempts": 20}
# Either worker can serve alone.
TWO_PAIRS = [on("b", "prefill", tp=2), on("c", "prefill"), on("b", "decode"), on("c", "decode", tp=2)]
ACROSS = [on("b", "prefill", tp=2), on("c", "decode", tp=2)]
BODIES = [request(100 + 50 * seed, 20, seed) for seed in range(6)]


def one_stream_on_each(front):
    streams = [front.send(request(70, ENDLESS, seed)).read(3) for seed in (0, 1)]
    for group in ("decode-0", "decode-1"):
        front.wait_for_sequences(group, 1)
    return streams


def assert_whole_again(hosts, cold):
    hosts.wait_until_whole()
    front = hosts.nodes["a"]
    assert front.answer_together(BODIES) == [cold(body) for body in BODIES]
    front.wait_until_clean()


@pytest.mark.parametrize("ways", ["ab ba bc cb", "ba bc", "ab cb"], ids=["cut off", "unheard", "deaf"])
def test_streams_leave_a_partitioned_host(hosts, go_on_the_same, cold, ways):
    front = hosts.configure(TWO_PAIRS, recovery=QUICK).start_all()
    streams = one_stream_on_each(front)
    for source, target in ways.split():
        hosts.network.drop(source, target)
    front.wait_for_state("b", "lost")
    assert ("node_down", ["b"]) in front.causes()
    assert front.metrics()['baton_node_up{node="b"}'] == 0
    assert max(go_on_the_same(front, streams, retried=any)) > 1

    hosts.nodes["b"].wait_for_log("lost node a")
    assert hosts.nodes["b"].causes()[0] == ("node_down", ["b"])
    hosts.network.heal()
    assert_whole_again(hosts, cold)


def test_a_stream_waits_for_the_only_host_that_decodes(hosts, go_on_the_same, cold):
    front = hosts.configure(ACROSS, recovery=QUICK).start_all()
    stream = front.send(request(70, ENDLESS, seed=1)).read(3)
    hosts.network.drop("a", "c")
    hosts.network.drop("c", "a")
    front.wait_for_state("c", "lost")
    hosts.nodes["c"].wait_for_log("cannot reach the node at")  # So its old connection is over.
    assert front.health()[0] == 503
    hosts.network.heal()
    assert go_on_the_same(front, [stream], retried=all) > [1]
    assert_whole_again(hosts, cold)


def test_requests_are_served_while_kv_cannot_cross(hosts, cold):
    front = hosts.configure(ACROSS, recovery=QUICK).start_all()
    assert front.answer(BODIES[0]) == cold(BODIES[0])
    hosts.network.drop("b", "c")
    stream = front.send(BODIES[1])
    assert stream.finish() == cold(BODIES[1])
    assert int(front.ending(stream)["attempts"]) > 1
    hosts.network.heal()
    assert_whole_again(hosts, cold)


def test_packet_loss_changes_no_bit(hosts, cold):
    front = hosts.configure(ACROSS, recovery={"max_attempts": 20}, admission={"enabled": False}).start_all()
    for source, target in ["ab", "ba", "ac", "ca", "bc", "cb"]:
        hosts.network.drop(source, target, percent=10)
    for round_ in range(3):
        bodies = [body | {"cache_salt": str(round_)} for body in BODIES]
        assert front.answer_together(bodies) == [cold(body) for body in BODIES]
    assert all(hosts.network.dropped(host) > 0 for host in "abc")
    hosts.network.heal()
    assert_whole_again(hosts, cold)


def test_a_killed_host_comes_back(hosts, go_on_the_same, cold):
    front = hosts.configure(TWO_PAIRS, recovery=QUICK).start_all()
    streams = one_stream_on_each(front)
    hosts.network.unplug("b")
    hosts.kill("b")
    front.wait_for_state("b", "lost")
    hosts.network.plug_in("b")
    hosts.start("b")
    hosts.wait_until_whole()
    assert max(go_on_the_same(front, streams, retried=any)) > 1

    hosts.stop("c")
    assert front.answer_together(BODIES) == [cold(body) for body in BODIES]
    front.wait_until_clean()


def test_the_workers_rejoin_a_front_whose_host_was_killed(hosts, cold):
    front = hosts.configure(ACROSS, recovery=QUICK).start_all()
    stream = front.send(request(70, ENDLESS)).read(3)
    hosts.network.unplug("a")
    hosts.kill("a")
    with pytest.raises((BrokenStreamError, ConnectionError, IncompleteRead)):
        stream.finish()
    hosts.network.plug_in("a")
    hosts.start("a").wait_until_started()
    assert_whole_again(hosts, cold)


# Its kernel keeps its connections open, so all that it was about to say arrives once it runs again.
def test_a_returning_host_cannot_touch_live_requests(hosts, go_on_the_same, cold):
    recovery = QUICK | {"handoff_timeout": "10m"}
    groups = [on("b", "prefill"), on("b", "decode"), on("c", "decode"), on("c", "prefill")]
    front = hosts.configure(groups, recovery=recovery).start_all()
    streams = one_stream_on_each(front)
    hosts.nodes["b"].signal_all(signal.SIGSTOP)
    streams += [front.send(request(200, ENDLESS, seed)) for seed in (2, 3)]
    front.wait_for_state("b", "lost")
    front.wait_for_sequences("decode-1", 4)

    hosts.nodes["b"].signal_all(signal.SIGCONT)
    hosts.wait_until_whole()
    wait_until(lambda: front.restarts().keys() >= {"prefill-0", "decode-0"}, front.log)
    assert max(go_on_the_same(front, streams, retried=any)) > 1
    assert_whole_again(hosts, cold)
