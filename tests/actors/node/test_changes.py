"""A cluster is changed while it serves, and no request fails. A single failed attempt would end one."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from cluster import pair, run_baton, wait_until
from fleet import on
from streams import ENDLESS, RefusedError, request

STRICT = {"recovery": {"max_attempts": 1, "watchdog": "10m"}, "admission": {"max_wait": "10m"}}
TWO_PAIRS = [on("b", "prefill"), on("c", "prefill"), on("b", "decode", tp=2), on("c", "decode")]
BODIES = [request(60 + 40 * seed, 200, seed) for seed in range(3)]


@pytest.fixture
def under_load(cold):
    """Clients ask again and again, from before the change until after it, and check every answer."""

    @contextmanager
    def load(front):
        expected = [cold(body) for body in BODIES]
        is_over = threading.Event()

        def ask(body, answer):
            while not is_over.is_set():
                assert front.answer(body) == answer
            assert front.answer(body) == answer

        with ThreadPoolExecutor(len(BODIES)) as pool:
            clients = [pool.submit(ask, *case) for case in zip(BODIES, expected, strict=True)]
            try:
                front.wait_for_log("cause=length")
                yield
            finally:
                is_over.set()
            for client in clients:
                client.result()
        front.wait_until_clean()

    return load


def causes_beside_an_unread_stream(front):
    """Once such a stream has run far enough, its client is rightly named too."""
    return [finding for finding in front.causes() if finding != ("slow_clients", [])]


def test_a_node_that_the_running_config_lacks_is_added(fleet, under_load):
    front = fleet.configure([on("a", "prefill"), on("b", "decode")], **STRICT).start_all()
    with under_load(front):
        fleet.configure([on("a", "prefill"), on("b", "decode"), on("c", "decode")], **STRICT).start("c")
        fleet.wait_until_whole()
        wait_until(lambda: front.metrics().get('baton_pages_cached{group="decode-1"}'), front.log)
        fleet.stop("b")
    assert front.states() == {"a": "front", "b": "left", "c": "joined"}
    assert all(cause != "node_down" for cause, _ in front.causes())


def test_the_streams_of_a_drained_node_move(fleet, go_on_the_same):
    front = fleet.configure(TWO_PAIRS, **STRICT).start_all()
    streams = [front.send(request(70, ENDLESS, seed)).read(3) for seed in (0, 1)]
    front.console("drain b")
    front.wait_for_sequences("decode-0", 0)
    front.wait_for_sequences("decode-1", 2)
    assert front.states()["b"] == "joined, drained"
    assert sorted(go_on_the_same(front, streams)) == [1, 2]

    front.console("undrain b")
    front.console("drain c")
    stream = front.send(request(70, ENDLESS)).read(3)
    front.wait_for_sequences("decode-0", 1)
    stream.hang_up()
    front.wait_until_clean()
    assert front.restarts() == {}


@pytest.mark.parametrize(
    "groups", [TWO_PAIRS, [on("b", "prefill"), on("c", "decode")]], ids=["spare", "no spare"]
)
def test_every_worker_restarts_in_turn(fleet, under_load, groups):
    front = fleet.configure(
        groups, server={"drain_timeout": "1s"}, hicache={"host_size": "8MB"}, **STRICT
    ).start_all()
    with under_load(front):
        for name in "bcbc":
            fleet.stop(name)
            fleet.start(name)
            fleet.wait_until_whole()


def test_a_clear_of_storage_names_a_worker_that_is_away_even_to_a_front_that_never_met_it(fleet, tmp_path):
    def clear():
        return fleet.nodes["a"].fetch(fleet.nodes["a"].port, "POST", "/hicache/storage-backend/clear")

    hicache = {"host_size": "8MB", "storage_dir": str(tmp_path / "storage")}
    fleet.configure([on("a", "mixed"), on("b", "mixed")], hicache=hicache).start_all()
    fleet.stop("b")
    fleet.nodes["a"].wait_for_state("b", "left")
    answers = [clear()]
    fleet.stop("a")
    front = fleet.start("a")
    front.port = int(front.wait_for_log(r"serving .* at http://127.0.0.1:(\d+)")[1])
    answers.append(clear())
    for status, body in answers:
        assert status == 503 and "node b has no HiCache manager up" in body
    fleet.start("b")
    wait_until(lambda: clear()[0] == 200, front.log)


def test_sigterm_ends_a_worker_in_time_though_its_stream_has_nowhere_to_go(fleet, go_on_the_same):
    front = fleet.configure([on("b", "mixed")], server={"drain_timeout": "200ms"}, **STRICT).start_all()
    stream = front.send(request(70, ENDLESS, seed=1)).read(3)
    fleet.stop("b")
    front.wait_for_state("b", "left")
    assert causes_beside_an_unread_stream(front) == [("node_down", ["b"])]
    fleet.start("b")
    assert go_on_the_same(front, [stream]) == [2]


UNEQUAL = [on("a", "prefill"), on("b", "decode", kv_tokens=32768), on("c", "decode", kv_tokens=256)]


def test_a_stream_that_no_other_node_can_hold_stays_while_the_rest_move(fleet, go_on_the_same):
    front = fleet.configure(UNEQUAL, server={"drain_timeout": "10m"}, **STRICT).start_all()
    stream = front.send(request(70, ENDLESS, seed=1)).read(3)
    fleet.nodes["b"].process.terminate()
    front.wait_for_state("b", "leaving")
    assert len(front.answer(request(20, 5))) == 5
    assert go_on_the_same(front, [stream]) == [1]
    front.wait_for_state("b", "left")
    fleet.nodes["b"].process.wait()


def test_without_its_largest_node_a_cluster_serves_what_fits(fleet):
    front = fleet.configure(UNEQUAL, admission={"max_wait": "3s"}).start_all()
    fleet.stop("b")
    front.wait_for_state("b", "left")
    with front.openai() as client:
        question = {"messages": [{"role": "user", "content": "Hi"}], "extra_body": {"ignore_eos": True}}
        assert client.chat.completions.create(model="test", **question).usage.total_tokens == 256
    with pytest.raises(RefusedError, match="503: no other group can hold the request, .*node b has left"):
        front.answer(request(70, 1000))


def test_a_leaving_node_with_no_spare_keeps_its_idle_prefill(fleet, cold):
    groups = [on("b", "prefill"), on("b", "decode")]
    front = fleet.configure(groups, server={"drain_timeout": "10m"}).start_all()
    front.answer(request(200, 5))
    stream = front.send(request(200, ENDLESS)).read(3)  # It is cached, and so skips prefill.
    fleet.nodes["b"].process.terminate()
    front.wait_for_state("b", "leaving")
    assert front.answer(BODIES[1]) == cold(BODIES[1])

    front.kill("front")  # The next one must hear of it too.
    front.wait_for_state("b", "left")
    fleet.nodes["b"].process.wait()
    stream.hang_up()


def test_roll_restarts_every_group_of_every_node(fleet, under_load):
    front = fleet.configure([*TWO_PAIRS, on("a", "mixed")], **STRICT).start_all()
    with under_load(front):
        front.console("roll")
    assert front.restarts() == dict.fromkeys(["mixed-0", "prefill-0", "prefill-1", "decode-0", "decode-1"], 1)


def test_roll_on_one_host_is_not_taken_for_a_crash_loop(start_cluster, under_load):
    cluster = start_cluster(pair(), **STRICT)
    with under_load(cluster):
        for _ in range(4):
            cluster.console("roll")
    assert cluster.restarts() == {"prefill-0": 4, "decode-0": 4}
    assert cluster.metrics()['baton_diagnosis{cause="crash_loop"}'] == 0


def test_the_front_restarts_without_its_workers(fleet, cold):
    front = fleet.configure([on("b", "prefill"), on("c", "decode")], **STRICT).start_all()
    front.answer(BODIES[0])
    front.kill("front")
    front.wait_for_log("front is back")
    front.wait_until_whole()
    assert front.answer(BODIES[0]) == cold(BODIES[0])
    assert front.restarts() == {"front": 1}
    assert front.cached_tokens()["device"] > 0


def test_a_worker_sends_orders_to_the_first_node(fleet):
    fleet.configure([on("b", "mixed")]).start_all()
    result = run_baton("console", fleet.config, "--node", "b", "-c", "drain b")
    assert result.returncode == 1
    assert "give that order on a node that runs the front" in result.stderr


def test_one_reload_changes_the_groups_and_the_nodes_of_the_whole_cluster(fleet, go_on_the_same, cold):
    prefill, west, east = on("a", "prefill"), on("b", "decode", name="west"), on("a", "decode", name="east")
    spare = on("b", "prefill", name="spare")
    front = fleet.configure([prefill, west], **STRICT).start_all()
    stream = front.send(request(70, ENDLESS, seed=1)).read(3)

    fleet.configure([prefill, on("a", "decode", name="west"), spare], **STRICT)
    assert "cannot move a name to node a" in run_baton("console", fleet.config, "-c", "reload").stderr

    fleet.configure([prefill, east, spare, on("c", "decode")], **STRICT)
    outcomes = front.console("reload")
    assert [outcome["node"] for outcome in outcomes] == ["a", "b"]
    assert {"node c is added", "group west is removed"} <= set(outcomes[1]["applied"])
    assert causes_beside_an_unread_stream(front) == [("node_down", ["c"])]
    fleet.start("c")
    fleet.wait_until_whole()
    assert [row["groups"] for row in front.poll("nodes")] == ["prefill-0 east", "spare", "decode-0"]
    assert go_on_the_same(front, [stream]) == [2]
    assert front.answer(request(50, 20)) == cold(request(50, 20))
